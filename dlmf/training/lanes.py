"""Where one model's steps run. Models in different lanes share a device without affecting each other."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch import Tensor

log = logging.getLogger(__name__)

# CUDA reads this when it starts. Its default of 8 makes many streams queue behind each other.
os.environ.setdefault("CUDA_DEVICE_MAX_CONNECTIONS", "32")


# Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then it gives each step's
# tensors back to the system, and the next step pays for fresh pages.
torch.empty(30 * 2**20, dtype=torch.uint8)


class Lane:
    """The CPU's lane: work runs at once, and draws from torch's global generator."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)

    @contextmanager
    def active(self) -> Iterator[None]:
        """Work queued inside this block belongs to the lane."""
        yield

    def accelerate(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A stand-in for a function of tensors, which may be faster from its second call."""
        return function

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
        super().__init__(device)
        self.stream = torch.cuda.Stream(device)
        self.generator = torch.Generator(device)
        self.pool = torch.cuda.graph_pool_handle()
        # A pool lasts as long as a graph that uses it. This one lets new graphs reuse old ones' memory.
        with self.active():
            self._pool_keeper = self.capture(lambda: torch.zeros(1, device=device))[0]

    def seed(self, seed: int) -> None:
        self.generator.manual_seed(seed)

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
        # The torch.cuda.graph context would synchronise the whole device, and so stall every other lane.
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(pool=self.pool, capture_error_mode="thread_local")
        try:
            result = function()
        except BaseException:
            with suppress(RuntimeError):
                graph.capture_end()
            raise
        graph.capture_end()
        return graph, result

    def accelerate(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return CapturedFunction(function, self)

    def send_to_host(self, values: Tensor) -> Tensor:
        return torch.empty(values.shape, dtype=values.dtype, pin_memory=True).copy_(values, non_blocking=True)

    def is_idle(self) -> bool:
        return self.stream.query()

    def wait(self) -> None:
        self.stream.synchronize()


def make_lane(device: torch.device) -> Lane:
    return CudaLane(device) if device.type == "cuda" else Lane(device)


@contextmanager
def _watch_for_reads() -> Iterator[list[warnings.WarningMessage]]:
    """Collect a warning for each operation that makes the host wait for the GPU."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", message=".*called a synchronizing CUDA operation")
        mode = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield caught
        finally:
            torch.cuda.set_sync_debug_mode(mode)


class CapturedFunction:
    """Replays a function of tensors as a CUDA graph, one graph for each shape of the arguments.

    The first call with a shape runs eagerly. That is the warm-up which capture needs, and since it is a real
    call, no step is lost or taken twice. A result holds only until the lane's next replay.
    """

    def __init__(self, function: Callable[..., Any], lane: CudaLane) -> None:
        self.function = function
        self.lane = lane
        self.capturable = True
        self.warmed_up: set[tuple[torch.Size, ...]] = set()
        self.graphs: dict[tuple[torch.Size, ...], tuple[list[Tensor], torch.cuda.CUDAGraph, Any]] = {}

    def __call__(self, *arguments: Tensor) -> Any:
        shapes = tuple(argument.shape for argument in arguments)
        if self.capturable and shapes not in self.warmed_up:
            self.warmed_up.add(shapes)
            return self._warm_up(arguments)
        if self.capturable and shapes not in self.graphs:
            self._capture(shapes, [argument.clone() for argument in arguments])
        if not self.capturable:
            return self.function(*arguments)
        slots, graph, result = self.graphs[shapes]
        for slot, argument in zip(slots, arguments, strict=True):
            slot.copy_(argument)
        graph.replay()
        return result

    def _warm_up(self, arguments: tuple[Tensor, ...]) -> Any:
        with _watch_for_reads() as reads:
            result = self.function(*arguments)
        if reads:
            self._give_up(f"it reads a value back from the GPU ({reads[0].filename}:{reads[0].lineno})")
        return result

    def _capture(self, shapes: tuple[torch.Size, ...], slots: list[Tensor]) -> None:
        try:
            self.graphs[shapes] = (slots, *self.lane.capture(lambda: self.function(*slots)))
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            self._give_up(str(error).splitlines()[0])

    def _give_up(self, reason: str) -> None:
        self.capturable = False
        log.warning("This model cannot be captured as a CUDA graph, so it runs eagerly: %s", reason)
