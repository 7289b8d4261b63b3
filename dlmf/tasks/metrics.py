"""Metrics of one target. Each is a function of sums over samples, so it also scores a bootstrap's draws."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Scores = dict[str, np.ndarray]


class Draws:
    """How often each sample counts. Here, once; a bootstrap's subclass adds a last axis of draws to sums."""

    def of(self, keep: np.ndarray) -> "Draws":
        """The draws of the samples in a mask."""
        return self

    def means(self, *columns: np.ndarray) -> np.ndarray:
        """(columns, ...), from columns with a value per sample."""
        return np.array([column.sum() for column in columns]) / len(columns[0])

    def counts(self, codes: np.ndarray, classes: int) -> np.ndarray:
        """(classes, ...), from each sample's class number."""
        return np.bincount(codes, minlength=classes)


ONCE = Draws()


def mean_absolute_error(labels: np.ndarray, predictions: np.ndarray, draws: Draws) -> np.ndarray:
    return draws.means(np.abs(labels - predictions))[0]


def correlation(labels: np.ndarray, predictions: np.ndarray, draws: Draws) -> np.ndarray:
    """Pearson's r; zero where either side is constant."""
    x, y = labels - labels.mean(), predictions - predictions.mean()
    mean_x, mean_y, xx, yy, xy = draws.means(x, y, x * x, y * y, x * y)
    spread_x, spread_y = xx - mean_x**2, yy - mean_y**2
    constant = (spread_x <= 1e-12 * xx) | (spread_y <= 1e-12 * yy)
    return np.where(constant, 0, (xy - mean_x * mean_y) / np.sqrt(spread_x * spread_y))


class ClassCounts(NamedTuple):
    """Per class, (classes, ...): how often it is the label, the prediction, and both."""

    support: np.ndarray
    chosen: np.ndarray
    hits: np.ndarray


def accuracy(counts: ClassCounts) -> np.ndarray:
    return 100 * counts.hits.sum(0) / counts.support.sum(0)


def weighted_f1(counts: ClassCounts) -> np.ndarray:
    """Each class's F1, weighted by its share of the labels."""
    f1 = 2 * counts.hits / np.maximum(counts.support + counts.chosen, 1)
    return 100 * (counts.support * f1).sum(0) / counts.support.sum(0)


class Rule(ABC):
    """Metrics that read labels and predictions in the same way."""

    metrics: Mapping[str, Callable[..., np.ndarray]]

    @abstractmethod
    def score(self, labels: np.ndarray, predictions: np.ndarray, draws: Draws) -> Scores:
        """From one target's known labels. Metrics that they leave undefined are left out."""

    def constant(self, train_labels: np.ndarray) -> np.generic | None:
        """The prediction to beat, where it is not the one that a model starts at."""
        return None


class NumberRule(Rule):
    """A metric of the numbers themselves."""

    def __init__(self, name: str, metric: Callable[[np.ndarray, np.ndarray, Draws], np.ndarray]) -> None:
        self.metrics = {name: metric}

    def score(self, labels: np.ndarray, predictions: np.ndarray, draws: Draws) -> Scores:
        return {name: metric(labels, predictions, draws) for name, metric in self.metrics.items()}


@dataclass(frozen=True)
class ClassRule(Rule):
    """Metrics, in percent, of the classes that `classify` makes of labels and predictions alike."""

    metrics: Mapping[str, Callable[[ClassCounts], np.ndarray]]
    classify: Callable[[np.ndarray], np.ndarray] = np.asarray
    drop_zero_labels: bool = False

    def score(self, labels: np.ndarray, predictions: np.ndarray, draws: Draws) -> Scores:
        if self.drop_zero_labels:
            keep = labels != 0
            labels, predictions, draws = labels[keep], predictions[keep], draws.of(keep)
        if not len(labels):
            return {}
        classes, codes = np.unique(self.classify(np.concatenate([labels, predictions])), return_inverse=True)
        true, predicted, size = codes[: len(labels)], codes[len(labels) :], len(classes)
        hit = true == predicted
        counts = ClassCounts(
            draws.counts(true, size), draws.counts(predicted, size), draws.of(hit).counts(true[hit], size)
        )
        return {name: metric(counts) for name, metric in self.metrics.items()}

    def constant(self, train_labels: np.ndarray) -> np.generic | None:
        """A label of the majority class."""
        labels = train_labels[train_labels != 0] if self.drop_zero_labels else train_labels
        _, first, counts = np.unique(self.classify(labels), return_index=True, return_counts=True)
        return labels[first[counts.argmax()]] if len(labels) else None
