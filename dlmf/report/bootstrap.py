"""Paired bootstrap intervals for the difference between two models, over test samples and seeds.

A seed's score varies for three reasons: the test set, the seed, and their interaction. Resampling the test
set, alike for both models, measures the first and the third; the spread between seeds measures the second
and the third. So

    variance = test variance + Σ_models (seed variance − interaction) / seeds,

and the interval is Student's, with Welch and Satterthwaite's degrees of freedom. Resampling a handful of
seeds instead gives intervals that are too narrow where seeds matter most.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special

from dlmf.tasks.regression import CLASS_RULES

RESAMPLES = 2000
# More independent units than this are dealt at random into this many, which keeps the variance.
MAX_UNITS = 1000


class Resampling:
    """Every metric on the test set and on `RESAMPLES` draws of its groups, the same draws for every run.

    The metrics are functions of sums over samples, so one matrix product scores all draws.

    Args:
        task: the task's name.
        labels: (samples, targets), NaN or an empty string where missing.
        groups: (samples,); samples of one group are drawn together.
    """

    def __init__(self, task: str, labels: np.ndarray, groups: np.ndarray, seed: int = 0) -> None:
        self.task, self.labels = task, labels
        random = np.random.default_rng(seed)
        names, group_of = np.unique(groups, return_inverse=True)
        self.unit_of = random.permutation(len(names))[group_of] % MAX_UNITS
        sizes = np.bincount(self.unit_of)
        # Unequal groups tell less than as many equal ones (Kish's effective number).
        self.effective_units = float(sizes.sum() ** 2 / (sizes**2).sum())
        draws = random.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), RESAMPLES)
        self.weights = np.vstack([np.ones(len(sizes)), draws])

    def _sums(self, keep: np.ndarray, *columns: np.ndarray) -> np.ndarray:
        units = self.weights.shape[1]
        return np.array([np.bincount(self.unit_of[keep], part, units) for part in columns]) @ self.weights.T

    def _errors(self, keep: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> dict[str, np.ndarray]:
        x, y = true - true.mean(), predicted - predicted.mean()
        count, *sums = self._sums(keep, np.ones(len(x)), np.abs(true - predicted), x, y, x * x, y * y, x * y)
        error, mean_x, mean_y, xx, yy, xy = sums / count
        spread_x, spread_y = xx - mean_x**2, yy - mean_y**2
        varies = (spread_x > 1e-12 * xx) & (spread_y > 1e-12 * yy)
        correlation = np.where(varies, (xy - mean_x * mean_y) / np.sqrt(spread_x * spread_y), 0)
        return {"mae": error, "corr": np.where(count > 0, correlation, np.nan)}

    def _classes(self, keep: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> list[np.ndarray]:
        """Accuracy and weighted F1."""
        classes, codes = np.unique(np.concatenate([true, predicted]), return_inverse=True)
        true, predicted = np.split(codes, 2)
        shape = (len(classes), self.weights.shape[1])
        support, chosen, hits = (
            sparse.coo_array((values, (rows, self.unit_of[keep])), shape).toarray() @ self.weights.T
            for values, rows in (
                (np.ones(len(true)), true),
                (np.ones(len(true)), predicted),
                (1.0 * (true == predicted), true),
            )
        )
        f1 = 2 * hits / np.maximum(support + chosen, 1)
        return [100 * part.sum(0) / support.sum(0) for part in (hits, support * f1)]

    def _score_target(self, labels: np.ndarray, predictions: np.ndarray) -> dict[str, np.ndarray]:
        if self.task == "classification":
            keep = labels != ""
            return dict(zip(("acc", "f1"), self._classes(keep, labels[keep], predictions[keep]), strict=True))
        known = ~np.isnan(labels)
        scores = self._errors(known, labels[known], predictions[known]) if known.any() else {}
        for rule in CLASS_RULES[self.task]:
            if (keep := known & rule.keep(labels)).any():
                values = self._classes(keep, rule.classify(labels[keep]), rule.classify(predictions[keep]))
                names = (rule.accuracy_name, rule.f1_name)
                scores |= {name: value for name, value in zip(names, values, strict=True) if name}
        return scores

    def score(self, predictions: np.ndarray) -> dict[str, np.ndarray]:
        """Per metric, (1 + RESAMPLES,): the test set's own score, then each draw's, or NaN if it has none."""
        per_target = defaultdict(list)
        with np.errstate(divide="ignore", invalid="ignore"):
            for pair in zip(self.labels.T, predictions.T, strict=True):
                for metric, values in self._score_target(*pair).items():
                    per_target[metric].append(values)
            return {
                metric: np.nansum(values, 0) / np.isfinite(values).sum(0)
                for metric, values in per_target.items()
            }


@dataclass(frozen=True)
class Estimate:
    """A model's mean score over seeds.

    Attributes:
        draws: that mean on each draw of the test set.
        seed_variance: the variance that seeds add to the mean, beyond what the draws show. It is an unbiased
            estimate, so it may be negative.
    """

    value: float
    draws: np.ndarray
    seed_variance: float
    seeds: int

    @classmethod
    def over_seeds(cls, scores: list[np.ndarray]) -> Self:
        """From `Resampling.score` of each seed."""
        own, draws = np.array(scores)[:, 0], np.array(scores)[:, 1:]
        variance = 0.0
        if len(own) > 1:
            shifts = draws - np.nanmean(draws, 1, keepdims=True)
            variance = float(own.var(ddof=1) - np.nanmean(shifts.var(0, ddof=1))) / len(own)
        return cls(float(own.mean()), draws.mean(0), variance, len(own))


@dataclass(frozen=True)
class Difference:
    value: float
    standard_error: float
    degrees_of_freedom: float

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        reach = float(special.stdtrit(self.degrees_of_freedom, (1 + level) / 2)) * self.standard_error
        return self.value - reach, self.value + reach


def difference(first: Estimate, second: Estimate, effective_units: float) -> Difference:
    """first − second, on the same draws. `effective_units` must be above 1."""
    freedom = effective_units - 1
    test_variance = float(np.nanvar(first.draws - second.draws, ddof=1)) * effective_units / freedom
    variance = test_variance + max(0, first.seed_variance + second.seed_variance)
    unsteadiness = test_variance**2 / freedom + sum(
        max(0, side.seed_variance) ** 2 / (side.seeds - 1) for side in (first, second) if side.seeds > 1
    )
    degrees = max(1, variance**2 / unsteadiness) if unsteadiness else freedom
    return Difference(first.value - second.value, variance**0.5, degrees)
