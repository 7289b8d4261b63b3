"""What is learnt from the data before any model is, and the tensors that models then share."""

import logging
from collections.abc import Sequence

import numpy as np
import torch

from dlmf.data.batches import Inputs, Layout, TrainingSet, evaluation_batches
from dlmf.data.blocks import count_non_finite
from dlmf.data.dataset import SPLITS, MultimodalDataset
from dlmf.data.standardise import Standardiser
from dlmf.errors import DlmfError
from dlmf.models import Model
from dlmf.models.tuned_text import is_fine_tuned
from dlmf.pretrained.settings import TEXT
from dlmf.tasks import fit_task

log = logging.getLogger(__name__)


def _labels_of(dataset: MultimodalDataset, name: str) -> np.ndarray:
    split = dataset.splits.get(name)
    if split is None or len(split) == 0 or split.labels is None:
        raise DlmfError(f"training needs labelled samples in the {name} split, and this data has none")
    return split.labels


class TrainingData:
    """The task and standardiser, fitted on the training split; that split and validation as tensors."""

    def __init__(
        self, dataset: MultimodalDataset, task: str, unstandardised: Sequence[str], device: torch.device
    ) -> None:
        self.dataset = dataset
        self.device = device
        self.task = fit_task(task, dataset.label_names, _labels_of(dataset, "train")).to(device)
        self.labels = {name: self.task.read_labels(_labels_of(dataset, name)) for name in SPLITS}
        for name, labels in self.labels.items():
            if np.isnan(self.task.targets(labels)).all():
                raise DlmfError(
                    f"every label of the {name} split is missing, or a class not seen in training"
                )
        if unknown := set(unstandardised) - dataset.dims.keys():
            raise DlmfError(
                f"trainer.unstandardised names {min(unknown)!r}, which is not in {list(dataset.dims)}"
            )
        self.standardiser = Standardiser(dataset.dims)
        # Pretrained layers need their input as the layers below made it.
        skip = (*unstandardised, TEXT) if is_fine_tuned(dataset) else tuple(unstandardised)
        self.standardiser.fit(dataset.splits["train"], skip=skip)
        self.standardiser.to(device)
        self._tensors: dict[Layout, tuple[TrainingSet, list[tuple[np.ndarray, Inputs]]]] = {}

    def layout_for(self, model: Model) -> Layout:
        grouped = all(split.groups is not None for split in self.dataset.splits.values())
        return Layout(by_group=model.batched_by == "group" and grouped, aligned=model.needs_aligned_steps)

    def tensors(self, layout: Layout) -> tuple[TrainingSet, list[tuple[np.ndarray, Inputs]]]:
        """The training set and the validation batches, made once per layout."""
        if layout not in self._tensors:
            splits, arrangement = self.dataset.splits, (self.standardiser, layout, self.device)
            self._tensors[layout] = (
                TrainingSet(splits["train"], self.task.targets(self.labels["train"]), *arrangement),
                list(evaluation_batches(splits["valid"], *arrangement)),
            )
            if self.device.type == "cuda":
                # Other streams will read these.
                torch.cuda.synchronize(self.device)
        return self._tensors[layout]

    def log_summary(self) -> None:
        splits = self.dataset.splits
        sizes = ", ".join(f"{len(split)} {name}" for name, split in splits.items())
        widths = ", ".join(f"{name} ({dim})" for name, dim in self.dataset.dims.items())
        log.info("Data: %s; %s", sizes, widths)
        for name, split in splits.items():
            for modality, steps in split.features.items():
                if count := sum(count_non_finite(steps)):
                    log.warning("%s %s: %d NaN or infinite values count as missing", name, modality, count)
            if count := int(np.isnan(self.task.targets(self.labels[name])).sum()):
                log.warning("%s labels: %d are missing or unknown, and are left out of the loss", name, count)
