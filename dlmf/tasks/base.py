"""What the rest of dlmf needs from a task."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.data.naming import default_label_names
from dlmf.errors import DlmfError
from dlmf.files import csv_text
from dlmf.tasks.scoring import Scoring

if TYPE_CHECKING:
    import pandas as pd

ClassWeights = Literal["balanced"] | Mapping[Any, float] | None


class Task(nn.Module, Scoring):
    """Links labels, a model's outputs, and the predictions that users read.

    Args:
        offset, scale: per output. `forward` gives offset + scale × output, in the labels' units or as logits.

    Attributes:
        main_metric, trend_metric: the metrics by which reports rank models, and follow a setting's effect.
        output_kind: what `readable` gives, and the name of an exported graph's output.
        label_type: of the labels and predictions in a table.
    """

    main_metric: ClassVar[str]
    trend_metric: ClassVar[str]
    output_kind: ClassVar[Literal["prediction", "probabilities"]] = "prediction"
    label_type: ClassVar[type] = float
    predicts_classes: ClassVar[bool] = False
    offset: Tensor
    scale: Tensor

    def __init__(
        self, name: str, label_names: Sequence[str], offset: Sequence[float], scale: Sequence[float]
    ) -> None:
        super().__init__()
        self.name = name
        self.label_names = [str(name) for name in label_names]
        self.out_dim = len(offset)
        self.loss_name = self.loss_names[0]
        # Host copies, so that scoring never waits for the device.
        self.host_offset, self.host_scale = np.array(offset, float), np.array(scale, float)
        self.register_buffer("offset", torch.tensor(offset, dtype=torch.float32), persistent=False)
        self.register_buffer("scale", torch.tensor(scale, dtype=torch.float32), persistent=False)

    @classmethod
    @abstractmethod
    def fit(cls, name: str, label_names: Sequence[str], labels: np.ndarray) -> Self:
        """With its statistics taken from the (samples, targets) training labels."""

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
        task.loss_name = loss or self.loss_names[0]
        task.weigh_classes(class_weights, label_smoothing)
        return task

    def weigh_classes(self, class_weights: ClassWeights, label_smoothing: float) -> None:
        if class_weights is not None or label_smoothing:
            setting = "label_smoothing" if class_weights is None else "class_weights"
            raise DlmfError(f"trainer.{setting} needs classes, and the task {self.name} has none")

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """The training loss: the weighted mean over the targets that are not missing, in float32 or more."""
        if outputs.shape != (shape := (*targets.shape[:-1], self.out_dim)):
            raise DlmfError(f"the model's prediction has shape {tuple(outputs.shape)}, not {shape}")
        outputs = outputs.to(torch.promote_types(outputs.dtype, torch.float32))
        known, targets = ~targets.isnan(), targets.nan_to_num()
        return (self.losses(outputs, targets) * known).sum() / self.total_weight(targets, known)

    def total_weight(self, targets: Tensor, known: Tensor) -> Tensor:
        """What the sum of the losses is divided by. Never zero."""
        return known.sum().clamp(min=1)

    def signed_targets(self, targets: Tensor) -> Tensor:
        """(..., out_dim) numbers that are positive where an output should be high, and negative where low."""
        return targets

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

    def match_labels(self, names: tuple[str, ...], labels: np.ndarray) -> np.ndarray | None:
        """New data's labels in the order of this task's targets, or None if they are not those targets."""
        if set(self.label_names) <= set(names):
            return labels[:, [names.index(name) for name in self.label_names]]
        unnamed = default_label_names(len(names)) in (names, tuple(self.label_names))
        return labels if len(names) == len(self.label_names) and (unnamed or len(names) == 1) else None

    def link(self, values: Tensor) -> Tensor:
        """Turn `forward`'s values into the `output_kind`."""
        return values

    def readable(self, outputs: np.ndarray) -> np.ndarray:
        """Outputs (..., out_dim) in the labels' units, or as probabilities."""
        return self.link(torch.from_numpy(self.host_offset + self.host_scale * outputs)).numpy()

    @property
    def output_names(self) -> list[str]:
        return self.label_names

    def deciding_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """The number of the output that each prediction rests on: (samples, targets)."""
        return np.broadcast_to(np.arange(self.out_dim), outputs.shape)

    def probabilities(self, outputs: np.ndarray) -> dict[str, np.ndarray]:
        """Of each class, if there are classes."""
        return {}

    @property
    def breakdown_metric(self) -> str:
        """The one that a report shows for each class or target."""
        return self.main_metric

    def read_predictions(self, path: Path) -> "pd.DataFrame":
        """A predictions.csv, with ids and class names as they were given."""
        import pandas as pd

        text = dict.fromkeys(["id", *(("label", "prediction") if self.label_type is str else ())], csv_text)
        missing = {name: [""] for name in pd.read_csv(path, nrows=0) if name not in text}
        return pd.read_csv(path, converters=text, keep_default_na=False, na_values=missing)
