"""Brings labels and ids, however a file holds them, into each named dataset's convention."""

import logging
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.data.naming import default_label_names, plain_name, some
from dlmf.data.readers.columns import parse_segment_ids
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

POM_TRAITS = (
    "confident", "passionate", "voice_pleasant", "dominant", "credible", "vivid", "expertise", "entertaining",
    "reserved", "trusting", "relaxed", "outgoing", "thorough", "nervous", "persuasive", "humorous",
)  # fmt: skip
# Where the traits are in the published arrays (17 columns) and in the SDK's label file (18).
_POM_COLUMNS = {17: [*range(14), 15, 16], 18: [*range(1, 11), *range(12, 16), 17, 16]}
_MOSEI_COLUMNS = 7
_LABEL_RANGES = {"mosi": (-3, 3), "mosei": (-3, 3), "mmmo": (1, 5)}
# Not train_0 and the like, which stand in where the data has no ids.
_NUMBERED_SEGMENT = re.compile(r"(?!(?:train|valid|test)_\d+$)(.+)_(\d+)")

Labels = NDArray[np.float64]


def apply_convention(name: str, dataset: MultimodalDataset) -> MultimodalDataset:
    """`dataset` with the targets that the task of the named dataset scores."""
    splits = dict(dataset.splits)
    if name in ("mosi", "mosei"):
        splits = {key: _with_videos(split) for key, split in splits.items()}
    label_names = POM_TRAITS if name == "pom" else ("sentiment",)
    labelled = {key: split.labels for key, split in splits.items() if split.labels is not None}
    if labelled:
        labels = np.concatenate(list(labelled.values()))
        if labels.dtype.kind != "f":
            raise DlmfError(
                f"dataset={name} needs numeric labels, but these are {some(np.unique(labels))}; "
                "for classes, use dataset=custom dataset.task=classification"
            )
        convert: Callable[[Labels, list[str]], Labels] = {"pom": _traits, "youtube": _polarity}.get(
            name, _sentiment
        )
        labels = convert(labels, [plain_name(label) for label in dataset.label_names])
        low, high = _LABEL_RANGES.get(name, (-np.inf, np.inf))
        if (labels < low).any() or (labels > high).any():
            log.warning(
                "The labels run from %g to %g, but the metrics of dataset=%s assume %g to %g",
                *(np.nanmin(labels), np.nanmax(labels), name, low, high),
            )
        ends = np.cumsum([len(values) for values in labelled.values()])
        for key, values in zip(labelled, np.split(labels, ends[:-1]), strict=True):
            splits[key] = replace(splits[key], labels=np.ascontiguousarray(values))
    return MultimodalDataset(splits, label_names)


def _with_videos(split: Split) -> Split:
    """Groups and positions from ids like `video_11`, which in other data need not mean that."""
    if split.positions is not None:
        return split
    videos, numbers = parse_segment_ids(split.ids, _NUMBERED_SEGMENT)
    if videos is None or (split.groups is not None and (videos != split.groups).any()):
        return split
    return replace(split, groups=videos, positions=numbers)


def _sentiment(labels: Labels, names: list[str]) -> Labels:
    if "sentiment" in names:
        return labels[:, [names.index("sentiment")]]
    if labels.shape[1] not in (1, _MOSEI_COLUMNS):
        raise DlmfError(
            f"the labels have {labels.shape[1]} columns; expected one of sentiment, or MOSEI's "
            f"{_MOSEI_COLUMNS} with sentiment first. For other labels, use dataset=custom"
        )
    return labels[:, :1]


def _traits(labels: Labels, names: list[str]) -> Labels:
    width = labels.shape[1]
    if set(POM_TRAITS) <= set(names):
        return labels[:, [names.index(trait) for trait in POM_TRAITS]]
    if width in _POM_COLUMNS:
        return labels[:, _POM_COLUMNS[width]]
    if tuple(names) != default_label_names(width):
        missing = [trait for trait in POM_TRAITS if trait not in names]
        raise DlmfError(f"the labels lack POM's traits {some(missing, 16)}; use dataset=custom for others")
    if width == len(POM_TRAITS):
        raise DlmfError(
            "these POM labels have 16 unnamed columns, and 16-column files exist with different traits, so "
            "the traits cannot be known. Add label_names to the data, or score the columns as they are "
            "with dataset=custom dataset.task=pom"
        )
    raise DlmfError(f"POM's labels have 17 or 18 columns, or 16 named ones, but these have {width}")


def _polarity(labels: Labels, names: list[str]) -> Labels:
    known: NDArray[Any] = labels[~np.isnan(labels).any(axis=1)]
    if labels.shape[1] == 3 and np.isin(known, (0, 1)).all() and (known.sum(axis=1) == 1).all():
        return labels[:, 2:] - labels[:, :1] + 0 * labels[:, 1:2]  # The last term passes NaN on.
    if labels.shape[1] == 1 and np.isin(known, (-1, 0, 1)).all():
        return labels
    if labels.shape[1] == 1 and np.isin(known, (0, 1, 2)).all():
        log.info("Reading the classes 0, 1 and 2 as -1, 0 and 1")
        return labels - 1
    raise DlmfError(
        "YouTube's labels are -1, 0 and 1, in one column or one-hot in three, but these have "
        f"{labels.shape[1]} column(s) with values such as {some(np.unique(known), 5)}"
    )
