"""What the tasks whose outputs are logits share: class weights, label smoothing and the focal loss."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlmf.errors import DlmfError
from dlmf.tasks.base import ClassWeights, Task


def penalty(loss: str, log_probabilities: Tensor) -> Tensor:
    """Each outcome's loss as the label: −log p, or the focal −(1 − p)² log p (Lin et al., 2017)."""
    if loss.endswith("focal"):
        return -log_probabilities * log_probabilities.expm1() ** 2
    return -log_probabilities


class ClassTask(Task):
    """A task with an output per class."""

    output_kind = "probabilities"
    weights: Tensor | None

    def __init__(self, *task: Any, **named: Any) -> None:
        super().__init__(*task, **named)
        self.host_weights: np.ndarray | None = None
        self.smoothing = 0.0
        self.register_buffer("weights", None, persistent=False)

    @abstractmethod
    def balanced_weights(self) -> np.ndarray:
        """What `class_weights=balanced` stands for, (classes,)."""

    def weigh_classes(self, class_weights: ClassWeights, label_smoothing: float) -> None:
        """A class that is not named has weight 1."""
        if not 0 <= label_smoothing < 1:
            raise DlmfError(f"trainer.label_smoothing must be at least 0 and below 1, not {label_smoothing}")
        self.smoothing, names = label_smoothing, self.output_names
        if class_weights is None:
            return
        if class_weights == "balanced":
            self.host_weights = self.balanced_weights()
        elif isinstance(class_weights, str):
            raise DlmfError(
                f"trainer.class_weights takes balanced or a weight per class, not {class_weights!r}"
            )
        else:
            given = {str(name): weight for name, weight in class_weights.items()}
            if unknown := sorted(set(given) - set(names)):
                classes = ", ".join(names[:20]) + (", …" if self.out_dim > 20 else "")
                raise DlmfError(f"trainer.class_weights names {unknown[0]!r}, but the classes are {classes}")
            self.host_weights = np.array([given.get(name, 1) for name in names], float)
            if not (np.isfinite(self.host_weights) & (self.host_weights > 0)).all():
                raise DlmfError("trainer.class_weights must be finite and above 0")
        self.weights = torch.tensor(self.host_weights, dtype=torch.float32)
        self.loss_name = f"weighted_{self.loss_name}"

    def probabilities(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.output_names, self.readable(outputs).T, strict=True))

    def best_constant(self, loss: str, train_labels: np.ndarray) -> np.ndarray:
        """The class frequencies, weighted as the loss is. For the focal loss they are close to the best."""
        weights = self.host_weights if loss.startswith("weighted_") else None
        return np.zeros(self.out_dim) if weights is None else np.log(weights)
