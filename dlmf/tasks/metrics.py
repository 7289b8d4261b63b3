"""Metrics of one target. Each is a function of sums over samples, so it also scores a bootstrap's draws."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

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
    """Per class, (classes, ...): how often it is the label, the prediction, and both. Scores are percent."""

    classes: np.ndarray
    support: np.ndarray
    chosen: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, predictions: np.ndarray, draws: Draws = ONCE) -> Self:
        classes, codes = np.unique(np.concatenate([labels, predictions]), return_inverse=True)
        true, predicted, size = codes[: len(labels)], codes[len(labels) :], len(classes)
        hits = draws.of(true == predicted).counts(true[true == predicted], size)
        return cls(classes, draws.counts(true, size), draws.counts(predicted, size), hits)

    @property
    def precision(self) -> np.ndarray:
        return _percent(self.hits, self.chosen)

    @property
    def recall(self) -> np.ndarray:
        return _percent(self.hits, self.support)

    @property
    def f1(self) -> np.ndarray:
        return _percent(2 * self.hits, self.support + self.chosen)


def _percent(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Zero where there is no whole."""
    return 100 * part / np.where(whole > 0, whole, 1)


def accuracy(counts: ClassCounts) -> np.ndarray:
    return 100 * counts.hits.sum(0) / counts.support.sum(0)


def unweighted_accuracy(counts: ClassCounts) -> np.ndarray:
    """The mean recall of the classes among the labels."""
    return counts.recall.sum(0) / (counts.support > 0).sum(0)


def weighted_f1(counts: ClassCounts) -> np.ndarray:
    """Each class's F1, weighted by its share of the labels."""
    return (counts.support * counts.f1).sum(0) / counts.support.sum(0)


def macro_f1(counts: ClassCounts) -> np.ndarray:
    """The mean F1 of the classes among the labels or the predictions."""
    return counts.f1.sum(0) / (counts.support + counts.chosen > 0).sum(0)


def positive_f1(counts: ClassCounts) -> np.ndarray:
    """The F1 of the class 1."""
    return counts.f1[counts.classes == 1].sum(0)


class Rule(ABC):
    """Metrics that read labels and predictions in the same way. A `joint` rule reads all targets at once."""

    metrics: Collection[str]
    joint = False

    @abstractmethod
    def score(self, labels: np.ndarray, predictions: np.ndarray, draws: Draws) -> Scores:
        """From known labels. Metrics that they leave undefined are left out."""

    def constant(self, train_labels: np.ndarray) -> np.generic | None:
        """The prediction to beat, where it is not the one that a model starts at."""
        return None

    def candidates(self, labels: np.ndarray) -> np.ndarray:
        """A label for each value that `constant` could take, as far as these labels tell."""
        return labels[:0]


class NumberRule(Rule):
    """A metric of the numbers themselves."""

    metrics: Mapping[str, Callable[[np.ndarray, np.ndarray, Draws], np.ndarray]]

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
        counts = ClassCounts.of(self.classify(labels), self.classify(predictions), draws)
        return {name: metric(counts) for name, metric in self.metrics.items()}

    def constant(self, train_labels: np.ndarray) -> np.generic | None:
        """A label of the majority class."""
        labels = train_labels[train_labels != 0] if self.drop_zero_labels else train_labels
        _, first, counts = np.unique(self.classify(labels), return_index=True, return_counts=True)
        return labels[first[counts.argmax()]] if len(labels) else None

    def candidates(self, labels: np.ndarray) -> np.ndarray:
        return labels[np.unique(self.classify(labels), return_index=True)[1]]


class LabelSetRule(Rule):
    """Metrics, in percent, of (samples, classes) of 0 and 1. A missing label counts for nothing.

    The micro averages pool all classes. Jaccard is a sample's |true ∩ predicted| / |true ∪ predicted|, or
    zero where both are empty, averaged over the samples.
    """

    metrics, joint = ("f1_micro", "precision_micro", "recall_micro", "jaccard"), True

    def score(self, labels: np.ndarray, predictions: np.ndarray, draws: Draws) -> Scores:
        true, predicted = labels == 1, (predictions == 1) & ~np.isnan(labels)
        sizes = [part.sum(1) for part in (true, predicted, true & predicted)]
        *means, jaccard = draws.means(*sizes, _percent(sizes[2], (true | predicted).sum(1)))
        pooled = ClassCounts(np.ones(1), *means)
        return dict(zip(self.metrics, (pooled.f1, pooled.precision, pooled.recall, jaccard), strict=True))
