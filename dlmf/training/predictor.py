"""A trained model with all it needs to predict from raw features: what `best.ckpt` holds."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.config import model_factory
from dlmf.data.batches import Layout, evaluation_batches, in_row_order
from dlmf.data.dataset import Split
from dlmf.data.standardise import Standardiser
from dlmf.models import Model
from dlmf.tasks import Task, restore_task
from dlmf.training.checkpoints import load_checkpoint, save_checkpoint


class Predictor(nn.Module):
    """Standardiser, model and task. `model_config` is the model's settings, from which it is rebuilt."""

    def __init__(
        self,
        standardiser: Standardiser,
        model: Model,
        task: Task,
        layout: Layout,
        model_config: dict[str, Any],
    ) -> None:
        super().__init__()
        self.standardiser = standardiser
        self.model = model
        self.task = task
        self.layout = layout
        self.model_config = model_config
        self.eval()

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Tensor:
        """From raw features to values in the labels' units, or to logits."""
        return self.task(self.model(self.standardiser(features, masks), masks).prediction)

    @torch.no_grad()
    def outputs(self, split: Split) -> np.ndarray:
        """The model's outputs, (samples, out_dim), for the task's `decide` and `evaluate`."""
        all_rows, outputs = [], []
        for rows, inputs in evaluation_batches(
            split, self.standardiser, self.layout, self.task.offset.device
        ):
            all_rows.append(rows)
            outputs.append(self.model(*inputs).prediction.flatten(0, -2).cpu())
        return in_row_order(all_rows, torch.cat(outputs).numpy())

    def save(self, path: Path) -> None:
        content = {
            "model": self.model_config,
            "dims": self.standardiser.dims,
            "task": self.task.describe(),
            "layout": asdict(self.layout),
            "state_dict": {name: values.cpu() for name, values in self.state_dict().items()},
        }
        save_checkpoint(path, "trained model", content)

    @classmethod
    def load(cls, path: Path, trust: Collection[str] = ()) -> Self:
        """`trust` names the modules, beyond dlmf's and those already imported, that the file may import."""
        content = load_checkpoint(path, "trained model")
        task = restore_task(content["task"])
        model = model_factory(content["model"], trust)(dims=content["dims"], out_dim=task.out_dim)
        predictor = cls(
            Standardiser(content["dims"]), model, task, Layout(**content["layout"]), content["model"]
        )
        predictor.load_state_dict(content["state_dict"])
        return predictor
