"""Regression on one or many targets, and the classes that the paper's datasets read from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from torch import Tensor

from dlmf.errors import DlmfError
from dlmf.tasks.base import Task
from dlmf.tasks.metrics import accuracy, correlation, majority, mean_absolute_error, weighted_f1


@dataclass(frozen=True)
class ClassRule:
    """Turns labels and predictions alike into classes, and names the accuracy and any F1 taken on them."""

    accuracy_name: str
    f1_name: str | None
    classify: Callable[[np.ndarray], np.ndarray]
    drop_zero_labels: bool = False

    def keep(self, labels: np.ndarray) -> np.ndarray:
        return labels != 0 if self.drop_zero_labels else np.ones(len(labels), bool)

    def score(self, labels: np.ndarray, predictions: np.ndarray, train: np.ndarray | None) -> dict[str, Any]:
        """With `train` labels, their majority class stands in for the predictions."""
        keep = self.keep(labels)
        true, predicted = self.classify(labels[keep]), self.classify(predictions[keep])
        if train is not None and self.keep(train).any():
            predicted = np.full_like(true, majority(self.classify(train[self.keep(train)])))
        metrics = {self.accuracy_name: accuracy, self.f1_name: weighted_f1}
        return {
            name: metric(true, predicted) if keep.any() else None for name, metric in metrics.items() if name
        }


# np.round takes halves to the even side, as the published figures did.
CLASS_RULES: dict[str, tuple[ClassRule, ...]] = {
    "regression": (),
    "mosi": (
        ClassRule("acc2", "f1", lambda values: values >= 0),
        ClassRule("acc2_nonzero", "f1_nonzero", lambda values: values >= 0, drop_zero_labels=True),
        ClassRule("acc7", None, lambda values: np.round(np.clip(values, -3, 3))),
    ),
    "pom": (ClassRule("acc", None, np.round),),
    "youtube": (ClassRule("acc3", "f1", lambda values: np.round(np.clip(values, -1, 1))),),
    "mmmo": (ClassRule("acc2", "f1", lambda values: values > 3.5),),
}


def _as_numbers(labels: np.ndarray) -> np.ndarray:
    try:
        numbers = labels.astype(float)
    except ValueError as error:
        raise DlmfError(
            f"regression needs numbers as labels ({error}); for classes, set dataset.task=classification"
        ) from None
    return np.where(np.isfinite(numbers), numbers, np.nan)


class Regression(Task):
    """Trains on MAE, each target measured from its training median in units of its mean absolute deviation.

    So a model starts at the median, and the same settings suit labels in any unit.
    """

    loss_name = "mae"

    @classmethod
    def fit(cls, name: str, label_names: Sequence[str], labels: np.ndarray) -> Self:
        labels = _as_numbers(labels)
        for label_name, column in zip(label_names, labels.T, strict=True):
            if np.isnan(column).all():
                raise DlmfError(f"no training sample has a finite label for {label_name!r}")
        median = np.nanmedian(labels, axis=0)
        spread = np.nanmean(np.abs(labels - median), axis=0)
        return cls(name, label_names, median.tolist(), np.where(spread > 0, spread, 1).tolist())

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return (outputs - targets).abs()

    def read_labels(self, labels: np.ndarray) -> np.ndarray:
        return _as_numbers(labels)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return (labels - self.host_offset) / self.host_scale

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return self.host_offset + self.host_scale * outputs

    def validation_loss(self, labels: np.ndarray, outputs: np.ndarray) -> float:
        known = ~np.isnan(labels)
        errors = np.where(known, np.abs(labels - self.decide(outputs)), 0)
        scored = known.any(0)
        return float(np.mean(errors.sum(0)[scored] / known.sum(0)[scored]))

    def metrics(
        self, labels: np.ndarray, predictions: np.ndarray, train_labels: np.ndarray | None = None
    ) -> dict[str, Any]:
        """Each metric per target, then averaged. Several targets keep their own values under `per_target`."""
        per_target = {}
        for target, name in enumerate(self.label_names):
            known = ~np.isnan(labels[:, target])
            if not known.any():
                continue
            pair = labels[known, target], predictions[known, target]
            train = None if train_labels is None else train_labels[~np.isnan(train_labels[:, target]), target]
            per_target[name] = {"mae": mean_absolute_error(*pair), "corr": correlation(*pair)}
            for rule in CLASS_RULES[self.name]:
                per_target[name] |= rule.score(*pair, train)
        means: dict[str, Any] = {}
        for metric in next(iter(per_target.values()), {}):
            values = [scores[metric] for scores in per_target.values() if scores[metric] is not None]
            means[metric] = sum(values) / len(values) if values else None
        return means | ({"per_target": per_target} if self.out_dim > 1 else {})

    def floor(self, labels: np.ndarray, train_labels: np.ndarray) -> dict[str, Any]:
        """The training median for MAE, and the training majority for each class metric."""
        return self.metrics(labels, self.decide(np.zeros(labels.shape)), train_labels)
