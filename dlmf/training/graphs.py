"""Replays a model's steps as CUDA graphs, and runs them eagerly wherever that would give another result."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from dlmf.runtime import is_out_of_memory
from dlmf.training.lanes import CudaLane, Lane

log = logging.getLogger(__name__)

# How far a replay may be from the eager call, as a share of what that call changed.
TOLERANCE = 1e-3

# Lists of all the tensors that a call may change in place. Each list is compared on its own scale.
State = list[list[Tensor]]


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


def _kept_tensors(model: nn.Module) -> dict[str, Tensor]:
    """Its buffers, and any tensors that it keeps as plain attributes."""
    kept = (item for part in model.modules() for item in vars(part).items())
    return dict(model.named_buffers()) | {name: value for name, value in kept if isinstance(value, Tensor)}


def _as_vectors(state: State) -> list[Tensor]:
    return [
        torch.cat([values.detach().flatten().float() for values in group]).nan_to_num() for group in state
    ]


class Graphs:
    """One model's graphs: one for each function, each shape of its tensors and each of its fixed values.

    The first call of a kind runs eagerly. That is the warm-up which capture needs, and since it is a real
    call, no step is lost or taken twice. Each function's first replay is checked against an eager call.
    """

    def __init__(self, model: nn.Module, lane: Lane, wanted: bool) -> None:
        self.model, self.lane = model, lane if wanted and isinstance(lane, CudaLane) else None
        self.graphs: dict[Any, tuple[list[Tensor], torch.cuda.CUDAGraph, Any] | None] = {}
        self.checked: set[str] = set()

    def call(
        self, function: Callable[..., Any], arguments: list[Tensor], state: Callable[[], State], **fixed: int
    ) -> Any:
        """`function(*arguments, **fixed)`: None, or a tensor that holds only until the next call."""
        name, function = function.__name__, partial(function, **fixed)
        if self.lane is None:
            return function(*arguments)
        key = name, *fixed.values(), *(argument.shape for argument in arguments)
        if key not in self.graphs:
            self.graphs[key] = None
            return self._warm_up(function, arguments)
        if (captured := self.graphs[key]) is None:
            slots = [argument.clone() for argument in arguments]
            gradients = {weight: weight.grad for weight in self.model.parameters()}
            try:
                captured = self.graphs[key] = slots, *self.lane.capture(lambda: function(*slots))
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise
                self.give_up(str(error).splitlines()[0])
                # Gradients that the broken capture made lie in memory that was never written.
                for weight, gradient in gradients.items():
                    weight.grad = gradient
                return function(*arguments)
        slots, graph, result = captured
        if name not in self.checked:
            self.checked.add(name)
            return self._check(lambda: function(*arguments), graph, result, state)
        for slot, argument in zip(slots, arguments, strict=True):
            slot.copy_(argument)
        graph.replay()
        return result

    def _warm_up(self, function: Callable[..., Any], arguments: list[Tensor]) -> Any:
        before = _kept_tensors(self.model)
        with _watch_for_reads() as reads:
            result = function(*arguments)
        if reads:
            self.give_up(f"it reads a value back from the GPU ({reads[0].filename}:{reads[0].lineno})")
        for name, values in _kept_tensors(self.model).items():
            if values is not before.get(name, values):
                self.give_up(f"it assigns a new tensor to {name}, and a graph can only change one in place")
        return result

    def _check(self, eager: Callable[[], Any], graph: Any, output: Any, state: Callable[[], State]) -> Any:
        """Replay, undo that, and make the call eagerly. So the result is right whatever the check finds."""
        assert self.lane is not None
        groups = [group for group in state() if group]
        tensors = [values.detach() for group in groups for values in group]
        saved, randomness = [values.clone() for values in tensors], self.lane.generator.get_state()
        before = _as_vectors(groups)
        graph.replay()
        replayed = _as_vectors(groups if output is None else [[output]])
        for values, earlier in zip(tensors, saved, strict=True):
            values.copy_(earlier)
        self.lane.generator.set_state(randomness)
        result = eager()
        expected = _as_vectors(groups if result is None else [[result]])
        starts = before if result is None else [torch.zeros_like(expected[0])]
        differs = [
            (found - right).norm() > TOLERANCE * (right - start).norm()
            for found, right, start in zip(replayed, expected, starts, strict=True)
        ]
        if torch.stack(differs).any():
            self.give_up("a replay differs from the eager step, as when Python code keeps a count")
        return result

    def give_up(self, reason: str) -> None:
        if self.lane is not None:
            log.warning("This model cannot be captured as a CUDA graph, so it runs eagerly: %s", reason)
            self.close()

    def close(self) -> None:
        """Drop all graphs together, since freeing one can free a workspace that the others use."""
        if self.lane is not None:
            self.lane.wait()
        self.lane, self.graphs = None, {}
