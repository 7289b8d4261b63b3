"""Classification: one class per sample."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from dlmf.errors import DlmfError
from dlmf.tasks.base import Task
from dlmf.tasks.metrics import accuracy, weighted_f1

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
            raise DlmfError(f"classification labels with {labels.shape[1]} columns must be one-hot rows")
        numbers = numbers.argmax(1)
    elif (fractions := numbers[numbers != np.round(numbers)]).size:
        raise DlmfError(f"the label {fractions[0]:g} is not a class; for scores, set dataset.task=regression")
    names = np.full(len(labels), MISSING, object)
    names[known] = [str(int(number)) for number in numbers.ravel()]
    return names.astype(str)[:, None]


class Classification(Task):
    """Trains on cross-entropy. Logits start at the log of the training split's class frequencies."""

    loss_name = "cross_entropy"

    def __init__(self, classes: Sequence[str], **task: Any) -> None:
        super().__init__(**task)
        self.classes = np.array(classes, str)

    @classmethod
    def fit(cls, label_names: Sequence[str], labels: np.ndarray) -> Self:
        names = _as_class_names(labels)
        classes, counts = np.unique(names[names != MISSING], return_counts=True)
        if not 2 <= len(classes) <= MAX_CLASSES:
            raise DlmfError(
                f"classification needs 2 to {MAX_CLASSES:,} classes in training, not {len(classes)}"
            )
        return cls(
            classes.tolist(),
            name="classification",
            label_names=label_names if len(label_names) == 1 else ["class"],
            offset=np.log(counts / counts.sum()).tolist(),
            scale=[1.0] * len(classes),
        )

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"classes": self.classes.tolist()}

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return -self(outputs).log_softmax(-1).gather(-1, targets.long())

    def read_labels(self, labels: np.ndarray) -> np.ndarray:
        return _as_class_names(labels)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Class numbers. A class that training never saw has no loss, though it counts as an error."""
        numbers = np.searchsorted(self.classes, labels).clip(max=len(self.classes) - 1)
        return np.where(self.classes[numbers] == labels, numbers, np.nan)

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return self.classes[(self.host_offset + outputs).argmax(1), None]

    def validation_loss(self, labels: np.ndarray, outputs: np.ndarray) -> float:
        targets = self.targets(labels)[:, 0]
        known = ~np.isnan(targets)
        logits = torch.from_numpy(self.host_offset + outputs[known])
        return torch.nn.functional.cross_entropy(logits, torch.from_numpy(targets[known]).long()).item()

    def metrics(self, labels: np.ndarray, predictions: np.ndarray) -> dict[str, Any]:
        known = labels != MISSING
        pair = labels[known], predictions[known]
        return {"acc": accuracy(*pair), "f1": weighted_f1(*pair)}
