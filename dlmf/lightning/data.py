"""What is learnt from the data before any model is, and the tensors that models then share."""

import logging
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from dlmf.build import model_factory
from dlmf.config.run import RunSettings
from dlmf.data.batches import Inputs, Layout, arrange, evaluation_rows
from dlmf.data.dataset import SPLITS, USUAL_MODALITIES, MultimodalDataset, Split
from dlmf.data.standardise import Standardiser
from dlmf.data.training_set import TrainingSet, can_be_held
from dlmf.errors import DlmfError
from dlmf.models.tuned_text import is_fine_tuned, with_text_layers
from dlmf.pretrained.settings import TEXT
from dlmf.pretrained.text_features import EncodedDataset
from dlmf.runs.predictor import Predictor
from dlmf.tasks import Task, fit_task

log = logging.getLogger(__name__)


class EvaluationBatch(NamedTuple):
    """Standardised inputs. The samples' numbers and their labels stay on the host, where they are scored."""

    inputs: Inputs
    rows: np.ndarray
    labels: np.ndarray


class EvaluationSet:
    """Every sample of a split once. Unless it is `held` on the device, each batch is made when asked for."""

    def __init__(
        self,
        split: Split,
        labels: np.ndarray,
        standardiser: Standardiser,
        layout: Layout,
        device: torch.device,
        held: bool,
    ) -> None:
        self.split, self.arrangement, self.split_labels = split, (standardiser, layout, device), labels
        self.batch_rows = evaluation_rows(split, layout)
        self.rows = np.concatenate([rows.ravel() for rows in self.batch_rows])
        self.labels = labels[self.rows]
        self.held: list[EvaluationBatch] = []
        self.held = list(self) if held else []

    def __len__(self) -> int:
        return len(self.batch_rows)

    def __iter__(self) -> Iterator[EvaluationBatch]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, number: int) -> EvaluationBatch:
        if self.held:
            return self.held[number]
        rows = self.batch_rows[number]
        inputs = arrange(self.split, rows, *self.arrangement)
        return EvaluationBatch(inputs, rows.ravel(), self.split_labels[rows.ravel()])


def _labels_of(dataset: MultimodalDataset, name: str) -> np.ndarray:
    split = dataset.splits.get(name)
    if split is None or len(split) == 0 or split.labels is None:
        remedy = "; dataset.label_key names their column" * (name == "train")
        raise DlmfError(
            f"training needs labelled samples in the {name} split, and this data has none{remedy}"
        )
    return split.labels


class TrainingData:
    """A dataset with a task and a standardiser, and its splits as tensors, each made once."""

    def __init__(self, dataset: MultimodalDataset, task: Task, standardiser: Standardiser) -> None:
        self.dataset, self.task, self.standardiser = dataset, task, standardiser
        self.labels = {name: task.read_labels(_labels_of(dataset, name)) for name in SPLITS}
        for name, labels in self.labels.items():
            if np.isnan(task.targets(labels)).all():
                raise DlmfError(
                    f"every label of the {name} split is missing, or a class not seen in training"
                )
        self._tensors: dict[tuple[str, Layout, torch.device], Any] = {}

    @classmethod
    def fit(cls, dataset: MultimodalDataset, settings: RunSettings) -> Self:
        """With the task and the standardiser fitted on the training split."""
        task = fit_task(settings.dataset["task"], dataset.label_names, _labels_of(dataset, "train"))
        if unknown := set(skip := settings.trainer.unstandardised) - dataset.dims.keys():
            raise DlmfError(
                f"trainer.unstandardised names {min(unknown)!r}, which is not in {list(dataset.dims)}"
            )
        standardiser = Standardiser(dataset.dims)
        # Pretrained layers need their input as the layers below made it.
        standardiser.fit(dataset.splits["train"], skip=(*skip, *[TEXT] * is_fine_tuned(dataset)))
        return cls(dataset, task, standardiser)

    def __getstate__(self) -> dict[str, Any]:
        """Another process makes its own tensors, on its own device."""
        return vars(self) | {"_tensors": {}}

    def new_predictor(self, settings: RunSettings) -> Predictor:
        """An untrained model for this data. It starts on the CPU, so that a seed gives one start anywhere."""
        dataset = self.dataset
        self._require_known_modalities(settings)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            model = model_factory(settings.model)(dims=dataset.dims, out_dim=self.task.out_dim)
            model = with_text_layers(model, dataset)
        grouped = all(split.groups is not None for split in dataset.splits.values())
        return Predictor(
            deepcopy(self.standardiser),
            [model],
            self.task.with_loss(*settings.trainer.loss_settings),
            Layout(by_group=model.batched_by == "group" and grouped, aligned=model.needs_aligned_steps),
            [settings.model],
            dataset.encoder.describe() if isinstance(dataset, EncodedDataset) else None,
            [name for name, steps in dataset.splits["train"].features.items() if steps.length == 1],
            reading=dataset.reading_for_new_data,
        )

    def _require_known_modalities(self, settings: RunSettings) -> None:
        """Where the user has left some modalities out, a name may be that of one of them."""
        for name, values in settings.model.items():
            if isinstance(values, dict) and "other" in values and not settings.dataset.get("modalities"):
                for modality in values.keys() - {*self.dataset.dims, *USUAL_MODALITIES, "other"}:
                    raise DlmfError(f"model.{name}.{modality} is unused: the data has {[*self.dataset.dims]}")

    def training_set(self, layout: Layout, device: torch.device) -> TrainingSet:
        return self._arranged("train", layout, device)

    def batches(self, split: str, layout: Layout, device: torch.device) -> EvaluationSet:
        """Every sample of the validation or the test split once."""
        return self._arranged(split, layout, device)

    def _arranged(self, name: str, layout: Layout, device: torch.device) -> Any:
        if (key := (name, layout, device)) not in self._tensors:
            split, labels = self.dataset.splits[name], self.labels[name]
            arrangement = deepcopy(self.standardiser).to(device), layout, device
            # Asked once, since the room on a GPU shrinks as it fills.
            if (choice := ("held", layout, device)) not in self._tensors:
                self._tensors[choice] = can_be_held(self.dataset, layout, device)
            kind, labels = (
                (TrainingSet, self.task.targets(labels)) if name == "train" else (EvaluationSet, labels)
            )
            self._tensors[key] = kind(split, labels, *arrangement, self._tensors[choice])
            if device.type == "cuda":
                # Other streams will read these.
                torch.cuda.synchronize(device)
        return self._tensors[key]

    def log_summary(self) -> None:
        splits = self.dataset.splits
        sizes = ", ".join(f"{len(split)} {name}" for name, split in splits.items())
        widths = ", ".join(f"{name} ({dim})" for name, dim in self.dataset.dims.items())
        log.info("Data: %s; %s", sizes, widths)
        for name, split in splits.items():
            for modality, steps in split.features.items():
                if count := sum(steps.count_non_finite()):
                    log.warning("%s %s: %d NaN or infinite values count as missing", name, modality, count)
            if count := int(np.isnan(self.task.targets(self.labels[name])).sum()):
                log.warning("%s labels: %d are missing or unknown, and are left out of the loss", name, count)
