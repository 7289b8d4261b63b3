"""Classification: one class per sample."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from dlmf.errors import DlmfError
from dlmf.tasks.classes import ClassTask, penalty
from dlmf.tasks.metrics import (
    ONCE,
    ClassCounts,
    ClassRule,
    Draws,
    Scores,
    accuracy,
    macro_f1,
    unweighted_accuracy,
    weighted_f1,
)
from dlmf.tasks.scoring import Predictions

MISSING = ""
MAX_CLASSES = 10_000


def _as_class_names(labels: np.ndarray) -> np.ndarray:
    """(samples, 1) strings, from strings, whole numbers or one-hot rows."""
    if labels.dtype.kind in "OSUT":
        if labels.shape[1] > 1:
            raise DlmfError(f"classification takes one class name per sample, not {labels.shape[1]}")
        return labels.astype(str)
    known = np.isfinite(labels).all(1)
    numbers = labels[known]
    if labels.shape[1] > 1:
        if not np.isin(numbers, (0, 1)).all() or (numbers.sum(1) != 1).any():
            raise DlmfError(
                f"classification labels with {labels.shape[1]} columns must be one-hot rows; where a sample "
                "can have several classes or none, set dataset.task=multilabel"
            )
        numbers = numbers.argmax(1)
    elif (fractions := numbers[numbers != np.round(numbers)]).size:
        raise DlmfError(f"the label {fractions[0]:g} is not a class; for scores, set dataset.task=regression")
    names = np.full(len(labels), MISSING, object)
    names[known] = [str(int(number)) for number in numbers.ravel()]
    return names.astype(str)[:, None]


class Classification(ClassTask):
    """Logits start at the log of the training split's class frequencies.

    Class weights and label smoothing act as in `torch.nn.functional.cross_entropy`.
    """

    loss_names = ("cross_entropy", "focal")
    main_metric = trend_metric = "acc"
    label_type, predicts_classes, breakdown_key = str, True, "per_class"
    rules = (
        ClassRule(
            {"acc": accuracy, "f1": weighted_f1, "f1_macro": macro_f1, "acc_unweighted": unweighted_accuracy}
        ),
    )

    def __init__(self, classes: Sequence[str], **task: Any) -> None:
        super().__init__(**task)
        self.classes = np.array(classes, str)

    @classmethod
    def fit(cls, name: str, label_names: Sequence[str], labels: np.ndarray) -> Self:
        names = _as_class_names(labels)
        classes, counts = np.unique(names[names != MISSING], return_counts=True)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise DlmfError(
                f"classification needs 2 to {MAX_CLASSES:,} classes in training, not {len(classes)}"
            )
        return cls(
            classes.tolist(),
            name=name,
            label_names=label_names if len(label_names) == 1 else ["class"],
            offset=np.log(counts / counts.sum()).tolist(),
            scale=[1.0] * len(classes),
        )

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"classes": self.classes.tolist()}

    def balanced_weights(self) -> np.ndarray:
        """Each class gets the same total weight in training."""
        return np.exp(-self.host_offset) / self.out_dim

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        penalties = penalty(self.loss_name, self(outputs).log_softmax(-1))
        if self.weights is not None:
            penalties = penalties * self.weights
        own = penalties.gather(-1, targets.long())
        return own.lerp(penalties.mean(-1, keepdim=True), self.smoothing) if self.smoothing else own

    def total_weight(self, targets: Tensor, known: Tensor) -> Tensor:
        if self.weights is None:
            return super().total_weight(targets, known)
        total = (self.weights[targets.long()] * known).sum()
        return total + (total == 0)

    def signed_targets(self, targets: Tensor) -> Tensor:
        own = targets == torch.arange(self.out_dim, device=targets.device)
        return torch.where(targets.isnan(), targets, 2 * own - 1)

    def read_labels(self, labels: np.ndarray) -> np.ndarray:
        return _as_class_names(labels)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Class numbers. A class that training never saw has no loss, though it counts as an error."""
        numbers = np.searchsorted(self.classes, labels).clip(max=len(self.classes) - 1)
        return np.where(self.classes[numbers] == labels, numbers, np.nan)

    def match_labels(self, names: tuple[str, ...], labels: np.ndarray) -> np.ndarray:
        return labels

    def link(self, values: Tensor) -> Tensor:
        return values.softmax(-1)

    @property
    def output_names(self) -> list[str]:
        return self.classes.tolist()

    def deciding_outputs(self, outputs: np.ndarray) -> np.ndarray:
        return (self.host_offset + outputs).argmax(1, keepdims=True)

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return self.classes[self.deciding_outputs(outputs)]

    def breakdown(
        self, labels: np.ndarray, predictions: Predictions, draws: Draws = ONCE
    ) -> dict[str, Scores]:
        """The scores of each class among the labels."""
        ((_, guess),), known = self._by_rule(predictions), self.known(labels[:, 0])
        counts = ClassCounts.of(labels[known, 0], guess[known, 0], draws.of(known))
        scores = {name: getattr(counts, name) for name in ("precision", "recall", "f1", "support")}
        # A draw that lacks a class says nothing of it.
        scores = {name: np.where(counts.support > 0, values, np.nan) for name, values in scores.items()}
        return {
            str(counts.classes[place]): {name: values[place] for name, values in scores.items()}
            for place in np.flatnonzero(np.isin(counts.classes, labels))
        }

    @property
    def breakdown_metric(self) -> str:
        return "f1"

    def known(self, labels: np.ndarray) -> np.ndarray:
        return labels != MISSING

    def mean_loss(self, name: str, labels: np.ndarray, outputs: np.ndarray) -> float:
        targets = self.targets(labels)[:, 0]
        known = ~np.isnan(targets)
        numbers = torch.from_numpy(targets[known]).long()
        penalties = penalty(name, torch.from_numpy(self.host_offset + outputs[known]).log_softmax(-1))
        weights = torch.from_numpy(self.host_weights) if name.startswith("weighted_") else None
        return -torch.nn.functional.nll_loss(penalties, numbers, weights).item()


class DialogueEmotions(Classification):
    """Emotions in conversation, as in MELD, where the field ranks by weighted F1."""

    main_metric = trend_metric = "f1"
