"""A row of a table: predictions for the held-out samples, and the scores that they give."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dlmf.report.bootstrap import Estimate
from dlmf.report.held_out import HeldOut
from dlmf.report.results import DETERMINISTIC, Result, reading
from dlmf.runs.results import Run, summarise
from dlmf.tasks.scoring import Predictions


def _over_seeds(seeds: Sequence[dict[str, np.ndarray]]) -> dict[str, Estimate]:
    return {metric: Estimate.over_seeds([seed[metric] for seed in seeds]) for metric in seeds[0]}


def _metrics(run: Run) -> dict[str, dict[str, float]]:
    with reading(run.folder / "metrics.json"):
        return {split: dict(run.metrics[split]) for split in ("valid", "test")}


class Row(ABC):
    """Test scores come from the predictions, so folds pool, and an older run gains the newer metrics."""

    label: str
    covers_seeds = True

    def __init__(self, held_out: HeldOut) -> None:
        self.held_out = held_out

    @property
    @abstractmethod
    def predictions(self) -> Sequence[Predictions]:
        """Each seed's."""

    @abstractmethod
    def recorded(self, metric: str, split: str) -> tuple[float | None, float | None]:
        """The mean and the sd over seeds of what the runs wrote down, as its mean over the folds."""

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        return _over_seeds(list(map(self.held_out.resampling.score, self.predictions)))

    @cached_property
    def breakdown(self) -> dict[str, dict[str, Estimate]]:
        """The estimates of each class or target."""
        seeds = list(map(self.held_out.resampling.breakdown, self.predictions))
        return {part: _over_seeds([seed[part] for seed in seeds]) for part in seeds[0]}

    def score(self, metric: str) -> tuple[float | None, float | None]:
        """The mean and the sd over seeds, on the test samples."""
        estimate = self.estimates.get(metric)
        return (estimate.value, estimate.sd) if estimate else (None, None)


class ModelRow(Row):
    """One model with one choice of settings, or one search: a result per fold, and the seeds all have."""

    def __init__(self, held_out: HeldOut, results: Sequence[Result]) -> None:
        super().__init__(held_out)
        self.results, self.first = results, results[0]
        self.model, self.trials, self.label = self.first.model, self.first.trials, self.first.model_name
        self.seeds = sorted(set.intersection(*(set(result.runs) for result in results)))
        self.covers_seeds = len(self.seeds) > 1 or self.model in DETERMINISTIC

    @cached_property
    def predictions(self) -> list[np.ndarray]:
        pairs = list(zip(self.held_out.folds, self.results, strict=True))
        return [
            np.concatenate([fold.predictions(own.runs[seed]) for fold, own in pairs]) for seed in self.seeds
        ]

    @cached_property
    def _summary(self) -> tuple[dict[str, dict[str, float]], ...]:
        return summarise(
            [summarise([_metrics(own.runs[seed]) for own in self.results])[0] for seed in self.seeds]
        )

    def recorded(self, metric: str, split: str) -> tuple[float | None, float | None]:
        means, spreads = self._summary
        return means[split].get(metric), spreads[split].get(metric)


class ConstantRow(Row):
    """The floor that every run records. Each fold has the constants of its own training data."""

    label = "Constant"

    @cached_property
    def predictions(self) -> list[Predictions]:
        folds = self.held_out.folds
        found = [fold.task.constants_of_floor(fold.labels, fold.record["floor"]["test"]) for fold in folds]
        return [
            [
                (rule, np.concatenate([own[place] for own in found]))
                for place, rule in enumerate(self.held_out.task.rules)
                if all(place in own for own in found)
            ]
        ]

    def recorded(self, metric: str, split: str) -> tuple[float | None, float | None]:
        values = [fold.record["floor"][split].get(metric) for fold in self.held_out.folds]
        return None if None in values else statistics.fmean(values), None
