"""Reads new data for a trained model, and checks that it is the kind that the model knows."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.data.loading import as_names
from dlmf.data.naming import choose_modalities, modality_name, split_name
from dlmf.errors import DlmfError
from dlmf.pretrained.settings import TEXT
from dlmf.pretrained.text_features import load_for_encoder, transcripts_of
from dlmf.runs.predictor import Predictor
from dlmf.tasks import Task

log = logging.getLogger(__name__)


def read_splits(
    predictor: Predictor, load: Callable[..., MultimodalDataset], modalities: Any, split: str | None
) -> dict[str, Split]:
    """The wanted splits of `load(modalities=...)`. Text that an encoder will make is not in them yet.

    Args:
        modalities: those of the model's to use. The others count as missing from every sample.
    """
    dims = predictor.standardiser.dims
    names = as_names(modalities)
    if unknown := [name for name in names or () if not {name, modality_name(name)} & dims.keys()]:
        raise DlmfError(f"the model has no modality {unknown[0]!r}; it reads {', '.join(dims)}")
    used = choose_modalities(dims, names)
    encodes = predictor.text_encoder is not None and TEXT in used
    dataset = load_for_encoder(load, used) if encodes else load(modalities=used)
    for name, width in dataset.dims.items():
        if width != dims[name]:
            raise DlmfError(f"{name} has {width} features a step, but the model was trained on {dims[name]}")
    if split is not None and split_name(split) not in dataset.splits:
        raise DlmfError(f"no split {split!r}; the data has {', '.join(dataset.splits)}")
    absent = {name: width for name, width in dims.items() if name not in used}
    splits = {
        name: part for name, part in dataset.splits.items() if split is None or name == split_name(split)
    }
    for name, part in splits.items():
        if encodes:
            transcripts_of(part)
        labels = _matching_labels(predictor.task, dataset.label_names, part.labels)
        splits[name] = replace(_with_empty(part, absent), labels=labels)
    return splits


def _with_empty(split: Split, widths: dict[str, int]) -> Split:
    features = {name: np.broadcast_to(np.float32(0), (len(split), 1, dim)) for name, dim in widths.items()}
    masks = {name: np.zeros((len(split), 1), bool) for name in widths}
    return replace(split, features={**split.features, **features}, masks={**split.masks, **masks})


def _matching_labels(task: Task, names: tuple[str, ...], labels: np.ndarray | None) -> np.ndarray | None:
    matched = None if labels is None else task.match_labels(names, labels)
    if labels is not None and matched is None:
        log.warning(
            "The labels are left out, since they are not the model's: %s", ", ".join(task.label_names)
        )
    return matched
