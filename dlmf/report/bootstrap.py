"""Paired bootstrap intervals for a score, or the difference between two, over test samples and seeds.

A seed's score varies for three reasons: the test set, the seed, and their interaction. Resampling the test
set, alike for both models, measures the first and the third; the spread between seeds measures the second
and the third. So

    variance = test variance + Σ_models (seed variance − interaction) / seeds,

and the interval is Student's, with Welch and Satterthwaite's degrees of freedom. Resampling a handful of
seeds instead gives intervals that are too narrow where seeds matter most.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from dlmf.tasks import Task
from dlmf.tasks.metrics import Draws
from dlmf.tasks.scoring import Predictions

RESAMPLES = 2000
# More independent units than this are dealt at random into this many, which keeps the variance.
MAX_UNITS = 1000
# Folds share training data, so their mean varies more than their spread shows: from no more, for a stable
# model, to about twice as much for one that fits noise. This lies between.
FOLD_INFLATION = 1.5


@dataclass(frozen=True)
class _Weighted(Draws):
    """Samples in units, `unit_of` (samples,), and how often each draw takes each unit, (draws, units)."""

    unit_of: np.ndarray
    weights: np.ndarray

    def of(self, keep: np.ndarray) -> Self:
        return replace(self, unit_of=self.unit_of[keep])

    def means(self, *columns: np.ndarray) -> np.ndarray:
        units = self.weights.shape[1]
        sums = (
            np.array([np.bincount(self.unit_of, part, units) for part in (None, *columns)]) @ self.weights.T
        )
        return sums[1:] / sums[0]

    def counts(self, codes: np.ndarray, classes: int) -> np.ndarray:
        units = self.weights.shape[1]
        cells = np.bincount(codes * units + self.unit_of, minlength=classes * units)
        return cells.reshape(classes, units).astype(float) @ self.weights.T


class Resampling:
    """Every metric on the test set and on `RESAMPLES` draws of its groups, the same draws for every run.

    Args:
        labels: (samples, targets), as the task reads them.
        groups: (samples,); samples of one group are drawn together.
        inflation: the factor on the draws' variance, where the groups are not independent.
    """

    def __init__(
        self, task: Task, labels: np.ndarray, groups: np.ndarray, seed: int = 0, inflation: float = 1
    ) -> None:
        self.task, self.labels, self.inflation = task, labels, inflation
        random = np.random.default_rng(seed)
        names, group_of = np.unique(groups, return_inverse=True)
        self.unit_of = random.permutation(len(names))[group_of] % MAX_UNITS
        sizes = np.bincount(self.unit_of)
        # Unequal groups tell less than as many equal ones (Kish's effective number).
        self.effective_units = float(sizes.sum() ** 2 / (sizes**2).sum())
        draws = random.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), RESAMPLES)
        self.weights = np.vstack([np.ones(len(sizes)), draws])

    def score(self, predictions: Predictions) -> dict[str, np.ndarray]:
        """Per metric, (1 + RESAMPLES,): the test set's own score, then each draw's, or NaN if it has none."""
        return self.task.scores(self.labels, predictions, _Weighted(self.unit_of, self.weights))

    def breakdown(self, predictions: Predictions) -> dict[str, dict[str, np.ndarray]]:
        """The same for each class or target."""
        return self.task.breakdown(self.labels, predictions, _Weighted(self.unit_of, self.weights))


@dataclass(frozen=True)
class Estimate:
    """A model's mean score over seeds.

    Attributes:
        draws: that mean on each draw of the test set.
        seed_variance: the variance that seeds add to the mean, beyond what the draws show. It is an unbiased
            estimate, so it may be negative.
    """

    by_seed: np.ndarray
    draws: np.ndarray
    seed_variance: float

    @classmethod
    def over_seeds(cls, scores: list[np.ndarray]) -> Self:
        """From `Resampling.score` of each seed."""
        own, draws = np.array(scores)[:, 0], np.array(scores)[:, 1:]
        variance = 0.0
        if len(own) > 1:
            shifts = draws - np.nanmean(draws, 1, keepdims=True)
            variance = float(own.var(ddof=1) - np.nanmean(shifts.var(0, ddof=1))) / len(own)
        return cls(own, draws.mean(0), variance)

    @property
    def value(self) -> float:
        return float(self.by_seed.mean())

    @property
    def seeds(self) -> int:
        return len(self.by_seed)

    @property
    def sd(self) -> float | None:
        return float(self.by_seed.std(ddof=1)) if self.seeds > 1 else None

    def interval(self, resampling: Resampling) -> tuple[float, float]:
        """That of its difference from zero."""
        return difference(self, Estimate(np.zeros(1), np.zeros(1), 0), resampling).interval()


@dataclass(frozen=True)
class Difference:
    value: float
    standard_error: float
    degrees_of_freedom: float

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        reach = float(special.stdtrit(self.degrees_of_freedom, (1 + level) / 2)) * self.standard_error
        return self.value - reach, self.value + reach

    @property
    def p_value(self) -> float:
        """Two-sided: below 1 − level exactly where the interval excludes zero."""
        if not self.standard_error:
            return float(self.value == 0)
        return 2 * float(special.stdtr(self.degrees_of_freedom, -abs(self.value) / self.standard_error))


def difference(first: Estimate, second: Estimate, resampling: Resampling) -> Difference:
    """first − second, on the same draws, whose `effective_units` must be above 1."""
    freedom = resampling.effective_units - 1
    test_variance = float(np.nanvar(first.draws - second.draws, ddof=1))
    test_variance *= resampling.inflation * resampling.effective_units / freedom
    variance = test_variance + max(0, first.seed_variance + second.seed_variance)
    unsteadiness = test_variance**2 / freedom + sum(
        max(0, side.seed_variance) ** 2 / (side.seeds - 1) for side in (first, second) if side.seeds > 1
    )
    degrees = max(1, variance**2 / unsteadiness) if unsteadiness else freedom
    return Difference(first.value - second.value, variance**0.5, degrees)
