"""Regression on one or many targets, and the classes that named datasets read from it."""

import logging
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from torch import Tensor

from dlmf.errors import DlmfError
from dlmf.tasks.base import Task
from dlmf.tasks.metrics import ClassRule, NumberRule, accuracy, correlation, mean_absolute_error, weighted_f1

log = logging.getLogger(__name__)

# Whole-number labels with no more values than this, each shared by a few samples, look like classes.
MOST_CLASS_VALUES, SAMPLES_PER_VALUE = 100, 4

# np.round takes halves to the even side, as the published figures did.
CLASS_RULES: dict[str, tuple[ClassRule, ...]] = {
    "regression": (),
    "mosi": (
        ClassRule({"acc2": accuracy, "f1": weighted_f1}, lambda x: x >= 0),
        ClassRule(
            {"acc2_nonzero": accuracy, "f1_nonzero": weighted_f1}, lambda x: x >= 0, drop_zero_labels=True
        ),
        ClassRule({"acc7": accuracy}, lambda x: np.round(np.clip(x, -3, 3))),
        ClassRule({"acc5": accuracy}, lambda x: np.round(np.clip(x, -2, 2))),
    ),
    "sims": (
        ClassRule({"acc2": accuracy, "f1": weighted_f1}, lambda x: x > 0),
        ClassRule({"acc3": accuracy}, lambda x: np.searchsorted([-0.1, 0.1], x)),
        ClassRule({"acc5": accuracy}, lambda x: np.searchsorted([-0.7, -0.1, 0.1, 0.7], x)),
    ),
    "pom": (ClassRule({"acc": accuracy}, np.round),),
    "youtube": (ClassRule({"acc3": accuracy, "f1": weighted_f1}, lambda x: np.round(np.clip(x, -1, 1))),),
    "mmmo": (ClassRule({"acc2": accuracy, "f1": weighted_f1}, lambda x: x > 3.5),),
}
NUMBER_RULES = (NumberRule("mae", mean_absolute_error), NumberRule("corr", correlation))


def _penalty(loss: str, sizes: Any) -> Any:
    """Of the errors' sizes, in a tensor or an array. Huber's is quadratic up to 1, and linear beyond."""
    if loss == "huber":
        inner = sizes.clip(max=1)
        return inner * (sizes - inner / 2)
    return sizes**2 if loss == "mse" else sizes


def _as_numbers(labels: np.ndarray) -> np.ndarray:
    try:
        numbers = labels.astype(float)
    except ValueError as error:
        raise DlmfError(
            f"regression needs numbers as labels ({error}); for classes, set dataset.task=classification"
        ) from None
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _warn_of_classes(labels: np.ndarray) -> None:
    values = np.unique(known := labels[~np.isnan(labels)])
    if (values % 1).any() or not 2 <= len(values) <= min(MOST_CLASS_VALUES, len(known) / SAMPLES_PER_VALUE):
        return
    several = labels.shape[1] > 1 and values.tolist() == [0, 1] and (np.nansum(labels, 1) != 1).any()
    if several or labels.shape[1] == 1 or values.tolist() == [0, 1]:
        log.warning(
            "The labels are whole numbers with only %d values, and are being trained as scores. "
            "If they are classes, set dataset.task=%s",
            *(len(values), "multilabel" if several else "classification"),
        )


class Regression(Task):
    """Each target is measured from its training median, in units of its mean absolute deviation.

    So a model starts at the median, and the same settings suit labels in any unit.
    """

    loss_names = ("mae", "mse", "huber")
    main_metric, trend_metric = "mae", "corr"

    def __init__(self, name: str, *task: Any, **named: Any) -> None:
        super().__init__(name, *task, **named)
        self.rules = (*NUMBER_RULES, *CLASS_RULES[name])

    @classmethod
    def fit(cls, name: str, label_names: Sequence[str], labels: np.ndarray) -> Self:
        labels = _as_numbers(labels)
        for label_name, column in zip(label_names, labels.T, strict=True):
            if np.isnan(column).all():
                raise DlmfError(f"no training sample has a finite label for {label_name!r}")
        if name == "regression":
            _warn_of_classes(labels)
        median = np.nanmedian(labels, axis=0)
        spread = np.nanmean(np.abs(labels - median), axis=0)
        return cls(name, label_names, median.tolist(), np.where(spread > 0, spread, 1).tolist())

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return _penalty(self.loss_name, (outputs - targets).abs())

    def _units(self, loss: str) -> np.ndarray:
        return self.host_scale ** (2 if loss == "mse" else 1)

    def in_label_units(self, loss: float) -> float:
        """Exact for one target. Several are taken to share the loss evenly."""
        return loss * float(self._units(self.loss_name).mean())

    def read_labels(self, labels: np.ndarray) -> np.ndarray:
        return _as_numbers(labels)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return (labels - self.host_offset) / self.host_scale

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return self.host_offset + self.host_scale * outputs

    def mean_loss(self, name: str, labels: np.ndarray, outputs: np.ndarray) -> float:
        known = self.known(labels)
        errors = np.where(known, np.abs(labels - self.decide(outputs)), 0)
        if name != "mae":
            errors = _penalty(name, errors / self.host_scale) * self._units(name)
        totals, counts = errors.sum(0)[self.main_targets], known.sum(0)[self.main_targets]
        return float(np.mean(totals[counts > 0] / counts[counts > 0]))

    def best_constant(self, loss: str, train_labels: np.ndarray) -> np.ndarray:
        """The median for MAE, the mean for MSE, and Huber's estimate of location."""
        targets, constant = self.targets(train_labels), np.zeros(self.out_dim)
        if loss == "huber":
            for _ in range(50):
                constant += np.nanmean((targets - constant).clip(-1, 1), 0)
        return np.nanmean(targets, 0) if loss == "mse" else constant


class Sims(Regression):
    """CH-SIMS: predictions are clipped to ±1. Labels per modality may follow the sentiment, as targets."""

    main_targets = slice(1)

    def link(self, values: Tensor) -> Tensor:
        return values.clamp(-1, 1)

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return self.readable(outputs)
