"""Reads new data for a trained model, and checks that it is the kind that the model knows."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dlmf.data.assembling import with_feature_order
from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.data.naming import choose_modalities, modality_name
from dlmf.data.settings import as_names
from dlmf.data.steps import Steps
from dlmf.data.storage import Store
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
    load = partial(load, trained=_as_trained(predictor))
    dataset = load_for_encoder(load, used) if encodes else load(modalities=used)

    def conformed(split: Split) -> Split:
        if encodes:
            transcripts_of(split)
        features = {name: _matching_features(predictor, name, x) for name, x in split.features.items()}
        labels = _matching_labels(predictor.task, dataset.label_names, split.labels)
        return replace(split, features=features, labels=labels)

    return dataset.changed(conformed)


def with_absent_modalities(split: Split, predictor: Predictor, modalities: Any) -> Split:
    """The model's modalities that are not among `modalities` count as missing from every sample."""
    dims = predictor.standardiser.dims
    used = choose_modalities(dims, as_names(modalities))
    absent = {name: Steps.absent(len(split), width) for name, width in dims.items() if name not in used}
    return split.with_features({**split.features, **absent})


def _as_trained(predictor: Predictor) -> dict[str, Any]:
    """How the model's own data was read."""
    if (reading := predictor.reading) is None:
        return {"zeros_are_absent": True, "task": None}
    dims = predictor.standardiser.dims
    return reading | {
        "task": predictor.task.name,
        "columns": reading["columns"] | reading["feature_names"],
        "sequence_widths": {name: width for name, width in dims.items() if name not in predictor.one_step},
    }


def _matching_features(predictor: Predictor, name: str, steps: Steps) -> Steps:
    width = predictor.standardiser.dims[name]
    if not steps.width:
        return Steps.absent(len(steps), width)
    names = predictor.reading["feature_names"].get(name) if predictor.reading else None
    steps = with_feature_order(steps, names, name, Store())
    if steps.width != width:
        raise DlmfError(f"{name} has {steps.width} features a step, but the model was trained on {width}")
    return steps


def _matching_labels(task: Task, names: tuple[str, ...], labels: np.ndarray | None) -> np.ndarray | None:
    matched = None if labels is None else task.match_labels(names, labels)
    if labels is not None and matched is None:
        log.warning(
            "The labels are left out, since they are not the model's: %s", ", ".join(task.label_names)
        )
    return matched
