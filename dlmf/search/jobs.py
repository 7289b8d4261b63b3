"""What a worker runs. A job is a generator, so that one thread can keep many going on a GPU."""

from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import torch

from dlmf.errors import DlmfError
from dlmf.training.lanes import Lane
from dlmf.training.learner import Learner
from dlmf.training.run import train_run
from dlmf.training.workshop import Workshop

STEPS_PER_TURN = 4


class Job(Protocol):
    def turns(self, workshop: Workshop, lane: Lane) -> Generator[None, None, Any]:
        """Do the work, yielding wherever another job may take a turn, and return the result."""


@dataclass(frozen=True)
class TrialResult:
    """`state` is the name of an Optuna state; `rungs` has the best validation loss so far at each rung."""

    state: str
    value: float | None = None
    epochs: int = 0
    rungs: dict[int, float] = field(default_factory=dict)
    error: str | None = None


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)


@dataclass(frozen=True)
class Trial:
    """Train as `dlmf train` would, on the training and validation splits alone.

    `bars` maps each rung's epoch to the loss that the trial must have reached by then, if any. They are set
    before it starts, so nothing that runs beside it can change its result.
    """

    config: dict[str, Any]
    bars: dict[int, float | None]

    def turns(self, workshop: Workshop, lane: Lane) -> Generator[None, None, TrialResult]:
        learner = None
        try:
            learner = workshop.learner(self.config, lane)
            return (yield from self._train(learner))
        except (DlmfError, MemoryError, RuntimeError) as error:
            if not (isinstance(error, DlmfError) or _is_out_of_memory(error)):
                raise
            reason = str(error) if isinstance(error, DlmfError) else "it ran out of memory"
            return TrialResult("FAIL", epochs=learner.stopping.epochs if learner else 0, error=reason)
        finally:
            if learner is not None:
                learner.close()

    def _train(self, learner: Learner) -> Generator[None, None, TrialResult]:
        stopping, rungs = learner.stopping, {}
        while not stopping.finished:
            batches = learner.start_epoch()
            for start in range(0, len(batches), STEPS_PER_TURN):
                learner.step(*batches[start : start + STEPS_PER_TURN])
                yield
            learner.validate()
            while not learner.lane.is_idle():
                yield
            learner.finish_epoch()
            if stopping.epochs in self.bars:
                rungs[stopping.epochs], bar = stopping.best_loss, self.bars[stopping.epochs]
                if bar is not None and stopping.best_loss > bar and not stopping.finished:
                    return TrialResult("PRUNED", stopping.best_loss, stopping.epochs, rungs)
        return TrialResult("COMPLETE", stopping.best_loss, stopping.epochs, rungs)


@dataclass(frozen=True)
class FullRun:
    """`dlmf train` itself, with its test and its folder."""

    config: dict[str, Any]
    folder: Path

    def turns(self, workshop: Workshop, lane: Lane) -> Generator[None, None, None]:
        yield
        train_run(self.config, workshop, self.folder, lane)
