"""Where one model's steps run. Models in different lanes share a device without affecting each other."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor


class Lane:
    """The CPU's lane: work runs at once, and draws from torch's global generator."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.generator = torch.default_generator

    @contextmanager
    def active(self) -> Iterator[None]:
        """Work queued inside this block belongs to the lane."""
        yield

    def send_to_host(self, values: Tensor) -> Tensor:
        """Start a copy, which may be read once the lane is idle."""
        return values.clone()

    def is_idle(self) -> bool:
        return True

    def wait(self) -> None:
        """Block until the lane is idle."""


class CudaLane(Lane):
    """A stream, a random generator and a memory pool, which one model after another can use."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device)
        self.generator = torch.Generator(device)
        self.pool = torch.cuda.graph_pool_handle()
        # A pool lasts as long as a graph that uses it. This one lets new graphs reuse old ones' memory.
        with self.active():
            self._pool_keeper = self.capture(lambda: torch.zeros(1, device=device))[0]

    @contextmanager
    def active(self) -> Iterator[None]:
        default = torch.cuda.default_generators[self.device.index]
        shared = default.graphsafe_get_state()
        default.graphsafe_set_state(self.generator)
        try:
            with torch.cuda.stream(self.stream):
                yield
        finally:
            default.graphsafe_set_state(shared)

    def capture(self, function: Callable[[], Any]) -> tuple[torch.cuda.CUDAGraph, Any]:
        """Record the function's kernels without running them. Call it inside `active`."""
        graph, randomness, was_collecting = torch.cuda.CUDAGraph(), self.generator.get_state(), gc.isenabled()
        # The garbage collector could destroy an old graph, which would break this capture.
        gc.disable()
        try:
            # The torch.cuda.graph context would synchronise the whole device, and so stall every other lane.
            graph.capture_begin(pool=self.pool, capture_error_mode="thread_local")
            result = function()
            graph.capture_end()
        except BaseException:
            with suppress(RuntimeError):
                graph.capture_end()
            # A failed capture can leave its generator unusable.
            self.generator = torch.Generator(self.device)
            self.generator.set_state(randomness)
            torch.cuda.default_generators[self.device.index].graphsafe_set_state(self.generator)
            raise
        finally:
            if was_collecting:
                gc.enable()
        return graph, result

    def send_to_host(self, values: Tensor) -> Tensor:
        return torch.empty(values.shape, dtype=values.dtype, pin_memory=True).copy_(values, non_blocking=True)

    def is_idle(self) -> bool:
        return self.stream.query()

    def wait(self) -> None:
        self.stream.synchronize()


def make_lane(device: torch.device) -> Lane:
    return CudaLane(device) if device.type == "cuda" else Lane(device)
