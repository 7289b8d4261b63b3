"""What training needs from a task."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class Task(nn.Module, ABC):
    """Links labels, a model's outputs, and the predictions that users read.

    Args:
        offset, scale: per output. `forward` gives offset + scale × output, in the labels' units or as logits.

    Attributes:
        loss_name: the key, in `evaluate`'s result, of the figure that stopping and sweeps minimise.
    """

    loss_name: str
    offset: Tensor
    scale: Tensor

    def __init__(
        self, name: str, label_names: Sequence[str], offset: Sequence[float], scale: Sequence[float]
    ) -> None:
        super().__init__()
        self.name = name
        self.label_names = [str(name) for name in label_names]
        self.out_dim = len(offset)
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

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The training loss: the mean over the targets that are not missing."""
        known = ~targets.isnan()
        return (self.losses(outputs, targets.nan_to_num()) * known).sum() / known.sum().clamp(min=1)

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
    def validation_loss(self, labels: np.ndarray, outputs: np.ndarray) -> float:
        """The figure called `loss_name`, over all samples at once."""

    @abstractmethod
    def metrics(self, labels: np.ndarray, predictions: np.ndarray) -> dict[str, Any]:
        """Metrics by name; accuracies and F1 in percent, and None where one is undefined."""

    def evaluate(self, labels: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        loss = {self.loss_name: self.validation_loss(labels, outputs)}
        return loss | self.metrics(labels, self.decide(outputs))

    def floor(self, labels: np.ndarray, train_labels: np.ndarray) -> dict[str, Any]:
        """The metrics of the best constant on the training split."""
        return self.evaluate(labels, np.zeros((len(labels), self.out_dim)))
