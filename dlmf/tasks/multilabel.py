"""Multi-label classification: a sample has any number of the classes."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from dlmf.errors import DlmfError
from dlmf.tasks.classes import ClassTask, penalty
from dlmf.tasks.metrics import (
    ClassRule,
    LabelSetRule,
    accuracy,
    positive_f1,
    unweighted_accuracy,
    weighted_f1,
)

# The logit that stands for a label of 1. Regression on ±2 estimates 4p − 2, the logit's tangent at p = ½.
TARGET_LOGIT = 2


def _as_flags(labels: np.ndarray) -> np.ndarray:
    needs = "multilabel needs a column of 0 and 1 for each class"
    try:
        flags = labels.astype(float)
    except ValueError as error:
        raise DlmfError(f"{needs} ({error})") from None
    if (others := flags[~np.isnan(flags) & ~np.isin(flags, (0, 1))]).size:
        raise DlmfError(f"{needs}, but one label is {others[0]:g}")
    return flags


def _losses(loss: str, logits: Tensor, flags: Tensor, weights: Tensor | None) -> Tensor:
    present, absent = penalty(loss, logsigmoid(logits)), penalty(loss, logsigmoid(-logits))
    return flags * (present if weights is None else weights * present) + (1 - flags) * absent


class MultiLabel(ClassTask):
    """A logit per class, which starts at the class's training frequency. A class is predicted above p = ½.

    Class weights act as `pos_weight` in `torch.nn.functional.binary_cross_entropy_with_logits`, and smoothing
    moves labels towards ½. Targets are outputs that would decide rightly, so that a model that is fitted by
    regression, such as the SVM, needs no form of its own.
    """

    loss_names = ("binary_cross_entropy", "focal")
    main_metric = trend_metric = "f1_macro"
    rules = (
        ClassRule(
            {
                "acc": accuracy,
                "f1": weighted_f1,
                "f1_macro": positive_f1,
                "acc_unweighted": unweighted_accuracy,
            }
        ),
        LabelSetRule(),
    )

    @classmethod
    def fit(cls, name: str, label_names: Sequence[str], labels: np.ndarray) -> Self:
        flags = _as_flags(labels)
        ones, zeros = (flags == 1).sum(0), (flags == 0).sum(0)
        if not (ones + zeros).all():
            raise DlmfError(f"no training sample has a label for {label_names[(ones + zeros).argmin()]!r}")
        # Half a sample keeps the logit finite for a class that training never or always has.
        return cls(name, label_names, np.log(ones.clip(0.5) / zeros.clip(0.5)).tolist(), [1.0] * len(ones))

    def balanced_weights(self) -> np.ndarray:
        """A class's ones get the same total weight as its zeros."""
        return np.exp(-self.host_offset)

    def read_labels(self, labels: np.ndarray) -> np.ndarray:
        return _as_flags(labels)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return TARGET_LOGIT * (2 * labels - 1) - self.host_offset

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        flags = 0.5 + (1 - self.smoothing) * (self(targets) / TARGET_LOGIT).clamp(-1, 1) / 2
        return _losses(self.loss_name, self(outputs), flags, self.weights)

    def link(self, values: Tensor) -> Tensor:
        return values.sigmoid()

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return (self.host_offset + outputs > 0).astype(float)

    def mean_loss(self, name: str, labels: np.ndarray, outputs: np.ndarray) -> float:
        weights = torch.from_numpy(self.host_weights) if name.startswith("weighted_") else None
        logits = torch.from_numpy(self.host_offset + outputs)
        return _losses(name, logits, torch.from_numpy(labels), weights).nanmean().item()
