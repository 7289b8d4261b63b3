"""What a worker runs. A job is a generator, so that one thread can keep many going on a GPU."""

from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from dlmf.config.run import RunSettings
from dlmf.errors import DlmfError
from dlmf.lightning.data import TrainingData
from dlmf.training.lanes import Lane
from dlmf.training.loop import Loop, open_loop
from dlmf.training.run import run_in_turns


class Job(Protocol):
    def turns(self, data: TrainingData, lane: Lane) -> Generator[None, None, Any]:
        """Do the work, yielding wherever another job may take a turn, and return the result."""

    def failed(self, reason: str) -> Any:
        """The result when the job had no room, or its process died. This may raise instead."""


@dataclass(frozen=True)
class TrialResult:
    """`state` is the name of an Optuna state; `rungs` has the best validation score so far at each rung."""

    state: str
    value: float | None = None
    epochs: int = 0
    rungs: dict[int, float] = field(default_factory=dict)
    error: str | None = None


@dataclass(frozen=True)
class Trial:
    """Train as `dlmf train` would, on the training and validation splits alone.

    `thresholds` maps each rung's epoch to the score that the trial must have reached by then, if any. They
    are set before it starts, so nothing that runs beside it can change its result. With a `patience`, it is
    complete as soon as `History.overfits`.
    """

    settings: RunSettings
    thresholds: dict[int, float | None] = field(default_factory=dict)
    patience: int | None = None

    def turns(self, data: TrainingData, lane: Lane) -> Generator[None, None, TrialResult]:
        loop = None
        try:
            with open_loop(self.settings, data, lane) as loop:
                return (yield from self._train(loop))
        except DlmfError as error:
            return TrialResult("FAIL", epochs=loop.history.epochs if loop else 0, error=str(error))

    def _train(self, loop: Loop) -> Generator[None, None, TrialResult]:
        history, rungs = loop.history, {}
        while not history.finished:
            yield from loop.epoch()
            if history.epochs in self.thresholds:
                rungs[history.epochs], threshold = history.best, self.thresholds[history.epochs]
                if (
                    threshold is not None
                    and history.sign * (history.best - threshold) > 0
                    and not history.finished
                ):
                    return TrialResult("PRUNED", history.best, history.epochs, rungs)
            if self.patience and history.overfits(self.patience):
                break
        return TrialResult("COMPLETE", history.best, history.epochs, rungs)

    def failed(self, reason: str) -> TrialResult:
        return TrialResult("FAIL", error=reason)


@dataclass(frozen=True)
class FullRun:
    """`dlmf train` itself, with its test and its folder."""

    settings: RunSettings
    folder: Path

    def turns(self, data: TrainingData, lane: Lane) -> Generator[None, None, None]:
        yield from run_in_turns(self.settings, data, self.folder, lane)

    def failed(self, reason: str) -> None:
        raise DlmfError(f"the run in {self.folder} failed: {reason}")
