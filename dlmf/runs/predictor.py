"""A trained model with all it needs to predict from raw features: what `best.ckpt` holds."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.build import model_factory
from dlmf.data.batches import Layout, evaluation_batches, in_row_order
from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.data.membership import SplitRecord
from dlmf.data.standardise import Standardiser
from dlmf.errors import DlmfError
from dlmf.models import Constant, Model
from dlmf.models.tuned_text import TunedLayers, TunedTextModel
from dlmf.runs.checkpoints import load_checkpoint, save_checkpoint
from dlmf.tasks import Task, restore_task


class Predictor(nn.Module):
    """A standardiser, one model or an ensemble whose outputs are averaged, and a task.

    Args:
        model_configs: each member's settings, from which it is rebuilt.
        text_encoder: the description of the frozen encoder whose features the members read as text.
        one_step: the modalities that had a single step in training.
        split_records: which samples the members were trained, validated and tested on. Old files have none.
        reading: the training data's `reading`, with its feature names. None for a model from release 0.1.
    """

    def __init__(
        self,
        standardiser: Standardiser,
        members: Sequence[Model],
        task: Task,
        layout: Layout,
        model_configs: Sequence[dict[str, Any]],
        text_encoder: dict[str, Any] | None = None,
        one_step: Sequence[str] = (),
        split_records: Sequence[SplitRecord] = (),
        reading: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.standardiser = standardiser
        self.members = list(members)
        self.registered = nn.ModuleList(members)
        self.task = task
        self.layout = layout
        self.model_configs = list(model_configs)
        self.text_encoder = text_encoder
        self.one_step = list(one_step)
        self.split_records = list(split_records)
        self.reading = reading
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.task.offset.device

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Tensor:
        """From raw features to values in the labels' units, or to logits."""
        return self.task(self.run_members(self.standardiser(features, masks), masks).mean(-2))

    def run_members(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Tensor:
        """(..., members, out_dim) outputs from standardised features."""
        return torch.stack([member(features, masks).prediction for member in self.members], -2)

    @torch.no_grad()
    def member_outputs(self, split: Split) -> np.ndarray:
        """(samples, members, out_dim)."""
        all_rows, outputs = [], []
        for rows, inputs in evaluation_batches(split, self.standardiser, self.layout, self.device):
            all_rows.append(rows)
            outputs.append(self.run_members(*inputs).flatten(0, -3).cpu())
        return in_row_order(all_rows, torch.cat(outputs).numpy())

    def outputs(self, split: Split) -> np.ndarray:
        """(samples, out_dim), for the task's `decide` and `evaluate`."""
        return self.member_outputs(split).mean(1)

    def evaluate(self, dataset: MultimodalDataset, split: str, outputs: np.ndarray) -> dict[str, Any]:
        """The metrics of `outputs` on a split of the data that the model was trained on."""
        given: Any = dataset.splits[split].labels, dataset.splits["train"].labels
        labels, train_labels = map(self.task.read_labels, given)
        if all(isinstance(member, Constant) for member in self.members):
            return self.task.floor(labels, train_labels)
        return self.task.evaluate(labels, outputs)

    def describe(self) -> dict[str, Any]:
        """All that `load` needs besides the weights."""
        members = [
            {"model": config, "text_layers": m.layers.description if isinstance(m, TunedTextModel) else None}
            for m, config in zip(self.members, self.model_configs, strict=True)
        ]
        return {
            "members": members,
            "dims": self.standardiser.dims,
            "task": self.task.describe(),
            "layout": asdict(self.layout),
            "text_encoder": self.text_encoder,
            "one_step": self.one_step,
            "split_records": self.split_records,
            "reading": self.reading,
        }

    def save(self, path: Path) -> None:
        weights = {name: values.cpu() for name, values in self.state_dict().items()}
        save_checkpoint(path, "trained model", self.describe() | {"state_dict": weights})

    @classmethod
    def load(cls, path: Path, trust: Collection[str] = ()) -> Self:
        """`trust` names the modules, beyond dlmf's and those already imported, that the file may import."""
        content = load_checkpoint(path, "trained model")
        task, dims, members = restore_task(content["task"]), content["dims"], []
        # Building a model draws its first weights, which should not move the caller's generator.
        with torch.random.fork_rng(devices=[]):
            for member in content["members"]:
                model = model_factory(member["model"], trust)(dims=dims, out_dim=task.out_dim)
                layers = member["text_layers"]
                members.append(TunedTextModel(model, TunedLayers(**layers), 0.0) if layers else model)
        configs = [member["model"] for member in content["members"]]
        layout = Layout(**content["layout"])
        predictor = cls(
            Standardiser(dims),
            members,
            task,
            layout,
            configs,
            content["text_encoder"],
            content["one_step"],
            *((content["split_records"], content["reading"]) if content["version"] > 1 else ()),
        )
        # In a Lightning checkpoint, the predictor is part of a module.
        weights = {name.removeprefix("predictor."): values for name, values in content["state_dict"].items()}
        try:
            predictor.load_state_dict(weights)
        except RuntimeError as error:
            cause = str(error).splitlines()[-1].strip()
            raise DlmfError(f"the weights in {path} no longer fit the model's code: {cause}") from None
        return predictor
