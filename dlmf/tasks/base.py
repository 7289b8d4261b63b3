"""What the rest of dlmf needs from a task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError
from dlmf.files import csv_text
from dlmf.tasks.metrics import ONCE, Draws, Rule, Scores

if TYPE_CHECKING:
    import pandas as pd

ClassWeights = Literal["balanced"] | Mapping[Any, float] | None


class Task(nn.Module, ABC):
    """Links labels, a model's outputs, and the predictions that users read.

    Args:
        offset, scale: per output. `forward` gives offset + scale × output, in the labels' units or as logits.

    Attributes:
        loss_names: the losses that it can train on, the default first.
        predicts_classes: whether labels and predictions are class names.
        rules: its metrics.
    """

    loss_names: ClassVar[tuple[str, ...]]
    predicts_classes: ClassVar[bool] = False
    rules: Sequence[Rule]
    offset: Tensor
    scale: Tensor

    def __init__(
        self, name: str, label_names: Sequence[str], offset: Sequence[float], scale: Sequence[float]
    ) -> None:
        super().__init__()
        self.name = name
        self.label_names = [str(name) for name in label_names]
        self.out_dim = len(offset)
        self.criterion = self.loss_names[0]
        # Host copies, so that scoring never waits for the device.
        self.host_offset, self.host_scale = np.array(offset, float), np.array(scale, float)
        self.register_buffer("offset", torch.tensor(offset, dtype=torch.float32), persistent=False)
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32), persistent=False)

    def describe(self) -> dict[str, Any]:
        """The constructor's arguments, as plain values."""
        offset, scale = self.host_offset.tolist(), self.host_scale.tolist()
        return {"name": self.name, "label_names": self.label_names, "offset": offset, "scale": scale}

    def forward(self, outputs: Tensor) -> Tensor:
        return self.offset + self.scale * outputs

    def with_loss(
        self, loss: str | None = None, class_weights: ClassWeights = None, label_smoothing: float = 0.0
    ) -> Self:
        """A fresh copy on the CPU that trains on `loss`, or on the default one."""
        if loss not in (None, *self.loss_names):
            choices = ", ".join(self.loss_names)
            raise DlmfError(f"trainer.loss={loss} does not suit the task {self.name}; choose from {choices}")
        task = type(self)(**self.describe())
        task.criterion = loss or self.loss_names[0]
        task.weigh_classes(class_weights, label_smoothing)
        return task

    def weigh_classes(self, class_weights: ClassWeights, label_smoothing: float) -> None:
        if class_weights is not None or label_smoothing:
            setting = "label_smoothing" if class_weights is None else "class_weights"
            raise DlmfError(f"trainer.{setting} needs classes, and the task {self.name} has none")

    @property
    def loss_name(self) -> str:
        """The key of `validation_loss` in `evaluate`'s result."""
        return self.criterion

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The training loss: the weighted mean over the targets that are not missing, in float32 or more."""
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        known, targets = ~targets.isnan(), targets.nan_to_num()
        return (self.losses(outputs, targets) * known).sum() / self.total_weight(targets, known)

    def total_weight(self, targets: Tensor, known: Tensor) -> Tensor:
        """What the sum of the losses is divided by. Never zero."""
        return known.sum().clamp(min=1)

    def in_label_units(self, loss: float) -> float:
        """A mean training loss in the units of `validation_loss`."""
        return loss

    @abstractmethod
    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The loss of each target, (..., targets), from outputs (..., out_dim)."""

    @abstractmethod
    def read_labels(self, labels: np.ndarray) -> np.ndarray:
        """A split's labels in the form of `decide`'s predictions: (samples, targets)."""

    @abstractmethod
    def targets(self, labels: np.ndarray) -> np.ndarray:
        """What `loss` compares outputs with: (samples, targets) numbers, NaN where missing."""

    @abstractmethod
    def decide(self, outputs: np.ndarray) -> np.ndarray:
        """Predictions, (samples, targets), from outputs (samples, out_dim)."""

    @abstractmethod
    def known(self, labels: np.ndarray) -> np.ndarray:
        """Which of `read_labels`'s labels are not missing."""

    @abstractmethod
    def mean_loss(self, name: str, labels: np.ndarray, outputs: np.ndarray) -> float:
        """The default loss or the chosen one, over all samples at once and without smoothing."""

    def validation_loss(self, labels: np.ndarray, outputs: np.ndarray) -> float:
        return self.mean_loss(self.loss_name, labels, outputs)

    @property
    def metric_names(self) -> list[str]:
        """The numbers in `evaluate`'s result. The default loss is always one, so that all runs compare."""
        scored = (name for rule in self.rules for name in rule.metrics)
        return list(dict.fromkeys([self.loss_names[0], self.loss_name, *scored]))

    def scores(
        self,
        labels: np.ndarray,
        predictions: np.ndarray,
        draws: Draws = ONCE,
        rules: Sequence[Rule] | None = None,
        train_labels: np.ndarray | None = None,
    ) -> dict[str, Scores]:
        """The metrics of each target that has labels. With `train_labels`, rules put in their constants."""
        per_target: dict[str, Scores] = {}
        with np.errstate(divide="ignore", invalid="ignore"):
            for target, name in enumerate(self.label_names):
                if not (known := self.known(labels[:, target])).any():
                    continue
                true, predicted = labels[known, target], predictions[known, target]
                per_target[name] = {}
                for rule in rules or self.rules:
                    guess = predicted
                    if train_labels is not None:
                        train = train_labels[:, target]
                        if (constant := rule.constant(train[self.known(train)])) is not None:
                            guess = np.full(len(true), constant)
                    per_target[name] |= rule.score(true, guess, draws.of(known))
        return per_target

    def metrics(
        self, labels: np.ndarray, predictions: np.ndarray, train_labels: np.ndarray | None = None
    ) -> dict[str, Any]:
        """Each metric's mean over targets, or None. Several targets keep their own under `per_target`."""
        names = [name for rule in self.rules for name in rule.metrics]
        scores = self.scores(labels, predictions, train_labels=train_labels)
        metrics: dict[str, Any] = {name: _mean(name, scores) for name in names}
        if len(self.label_names) > 1:
            metrics["per_target"] = {
                target: {name: float(own[name]) if name in own else None for name in names}
                for target, own in scores.items()
            }
        return metrics

    def metric(self, name: str, labels: np.ndarray, outputs: np.ndarray) -> float:
        """One of `evaluate`'s numbers, without the cost of the others."""
        if name in (self.loss_names[0], self.loss_name):
            return self.mean_loss(name, labels, outputs)
        if not (rules := [rule for rule in self.rules if name in rule.metrics]):
            choices = ", ".join(self.metric_names)
            raise DlmfError(f"the task {self.name} has no metric {name!r}; choose from {choices}")
        if (value := _mean(name, self.scores(labels, self.decide(outputs), rules=rules))) is None:
            raise DlmfError(f"no label here counts towards {name}; follow another metric")
        return value

    def evaluate(self, labels: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        """The losses and the metrics, by name."""
        losses = {name: self.mean_loss(name, labels, outputs) for name in self._losses_beside_metrics()}
        return losses | self.metrics(labels, self.decide(outputs))

    def floor(self, labels: np.ndarray, train_labels: np.ndarray) -> dict[str, Any]:
        """`evaluate` for constants: the training median or class frequencies, and the majority class."""
        start = np.zeros((len(labels), self.out_dim))
        losses = {name: self.mean_loss(name, labels, start) for name in self._losses_beside_metrics()}
        return losses | self.metrics(labels, self.decide(start), train_labels)

    def _losses_beside_metrics(self) -> list[str]:
        return [name for name in self.metric_names if not any(name in rule.metrics for rule in self.rules)]

    def read_predictions(self, path: Path) -> "pd.DataFrame":
        """A predictions.csv, with ids and class names as they were given."""
        import pandas as pd

        text = dict.fromkeys(["id", *(("label", "prediction") if self.predicts_classes else ())], csv_text)
        missing = {name: [""] for name in pd.read_csv(path, nrows=0) if name not in text}
        return pd.read_csv(path, converters=text, keep_default_na=False, na_values=missing)


def _mean(metric: str, per_target: Mapping[str, Scores]) -> float | None:
    values = [float(scores[metric]) for scores in per_target.values() if metric in scores]
    return sum(values) / len(values) if values else None
