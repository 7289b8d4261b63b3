"""Reads new data for a trained model, and checks that it is the kind that the model knows."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.data.naming import choose_modalities, modality_name
from dlmf.data.settings import as_names
from dlmf.errors import DlmfError
from dlmf.pretrained.settings import TEXT
from dlmf.pretrained.text_features import load_for_encoder, transcripts_of
from dlmf.runs.predictor import Predictor
from dlmf.tasks import Task

log = logging.getLogger(__name__)


def read_dataset(
    predictor: Predictor, load: Callable[..., MultimodalDataset], modalities: Any
) -> MultimodalDataset:
    """`load(modalities=...)`, with the model's targets. Text that an encoder will make is not in it yet.

    Args:
        modalities: those of the model's to use.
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
    splits = {}
    for name, part in dataset.splits.items():
        if encodes:
            transcripts_of(part)
        splits[name] = replace(
            part, labels=_matching_labels(predictor.task, dataset.label_names, part.labels)
        )
    return replace(dataset, splits=splits)


def with_absent_modalities(split: Split, predictor: Predictor, modalities: Any) -> Split:
    """The model's modalities that are not among `modalities` count as missing from every sample."""
    dims = predictor.standardiser.dims
    used = choose_modalities(dims, as_names(modalities))
    return _with_empty(split, {name: width for name, width in dims.items() if name not in used})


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
