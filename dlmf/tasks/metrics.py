"""Metrics of one target. NumPy alone, because a bootstrap calls them thousands of times."""

import numpy as np


def mean_absolute_error(labels: np.ndarray, predictions: np.ndarray) -> float:
    return float(np.abs(labels - predictions).mean())


def correlation(labels: np.ndarray, predictions: np.ndarray) -> float:
    """Pearson's r; zero where either side is constant."""
    if np.ptp(labels) == 0 or np.ptp(predictions) == 0:
        return 0.0
    labels, predictions = labels - labels.mean(), predictions - predictions.mean()
    return float(labels @ predictions / np.sqrt((labels @ labels) * (predictions @ predictions)))


def accuracy(labels: np.ndarray, predictions: np.ndarray) -> float:
    """In percent."""
    return float(100 * np.mean(labels == predictions))


def weighted_f1(labels: np.ndarray, predictions: np.ndarray) -> float:
    """Each class's F1 in percent, weighted by its share of the *labels*. The order of arguments matters."""
    classes, codes = np.unique(np.concatenate([labels, predictions]), return_inverse=True)
    true, predicted = codes[: len(labels)], codes[len(labels) :]
    support, chosen, hits = (
        np.bincount(values, minlength=len(classes)) for values in (true, predicted, true[true == predicted])
    )
    return float(100 * np.average(2 * hits / (support + chosen), weights=support))


def majority(labels: np.ndarray) -> np.generic:
    classes, counts = np.unique(labels, return_counts=True)
    return classes[counts.argmax()]
