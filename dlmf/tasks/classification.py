"""Classification: one class per sample."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from dlmf.errors import DlmfError
from dlmf.tasks.base import ClassWeights, Task
from dlmf.tasks.metrics import ClassRule, accuracy, weighted_f1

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


def _penalty(loss: str, log_probabilities: Tensor) -> Tensor:
    """The loss that each class would bring as the label."""
    if loss.endswith("focal"):
        return -log_probabilities * log_probabilities.expm1() ** 2
    return -log_probabilities


class Classification(Task):
    """Logits start at the log of the training split's class frequencies.

    Class weights and label smoothing act as in `torch.nn.functional.cross_entropy`. The focal loss is
    −(1 − p)² log p (Lin et al., 2017).
    """

    loss_names = ("cross_entropy", "focal")
    main_metric = trend_metric = "acc"
    output_kind, label_type, predicts_classes = "probabilities", str, True
    rules = (ClassRule({"acc": accuracy, "f1": weighted_f1}),)
    weights: Tensor | None

    def __init__(self, classes: Sequence[str], **task: Any) -> None:
        super().__init__(**task)
        self.classes = np.array(classes, str)
        self.host_weights: np.ndarray | None = None
        self.smoothing = 0.0
        self.register_buffer("weights", None, persistent=False)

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

    def weigh_classes(self, class_weights: ClassWeights, label_smoothing: float) -> None:
        """ "balanced" gives each class the same total weight in training. A class not named has weight 1."""
        if not 0 <= label_smoothing < 1:
            raise DlmfError(f"trainer.label_smoothing must be at least 0 and below 1, not {label_smoothing}")
        self.smoothing = label_smoothing
        if class_weights is None:
            return
        if class_weights == "balanced":
            self.host_weights = np.exp(-self.host_offset) / self.out_dim
        elif isinstance(class_weights, str):
            raise DlmfError(
                f"trainer.class_weights takes balanced or a weight per class, not {class_weights!r}"
            )
        else:
            given = {str(name): weight for name, weight in class_weights.items()}
            if unknown := sorted(set(given) - set(self.classes)):
                classes = ", ".join(self.classes[:20]) + (", …" if self.out_dim > 20 else "")
                raise DlmfError(f"trainer.class_weights names {unknown[0]!r}, but the classes are {classes}")
            self.host_weights = np.array([given.get(name, 1) for name in self.classes], float)
            if not (np.isfinite(self.host_weights) & (self.host_weights > 0)).all():
                raise DlmfError("trainer.class_weights must be finite and above 0")
        self.weights = torch.tensor(self.host_weights, dtype=torch.float32)
        self.loss_name = f"weighted_{self.loss_name}"

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        penalties = _penalty(self.loss_name, self(outputs).log_softmax(-1))
        if self.weights is not None:
            penalties = penalties * self.weights
        own = penalties.gather(-1, targets.long())
        return own.lerp(penalties.mean(-1, keepdim=True), self.smoothing) if self.smoothing else own

    def total_weight(self, targets: Tensor, known: Tensor) -> Tensor:
        if self.weights is None:
            return super().total_weight(targets, known)
        total = (self.weights[targets.long()] * known).sum()
        return total + (total == 0)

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

    def probabilities(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.output_names, self.readable(outputs).T, strict=True))

    def known(self, labels: np.ndarray) -> np.ndarray:
        return labels != MISSING

    def mean_loss(self, name: str, labels: np.ndarray, outputs: np.ndarray) -> float:
        targets = self.targets(labels)[:, 0]
        known = ~np.isnan(targets)
        numbers = torch.from_numpy(targets[known]).long()
        penalties = _penalty(name, torch.from_numpy(self.host_offset + outputs[known]).log_softmax(-1))
        weights = torch.from_numpy(self.host_weights) if name.startswith("weighted_") else None
        return -torch.nn.functional.nll_loss(penalties, numbers, weights).item()

    def best_constant(self, loss: str, train_labels: np.ndarray) -> np.ndarray:
        """The class frequencies, weighted as the loss is. For the focal loss they are close to the best."""
        weights = self.host_weights if loss.startswith("weighted_") else None
        return np.zeros(self.out_dim) if weights is None else np.log(weights)
