"""The many names that people give to splits, modalities and columns, and the one that we use for each."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlmf.data.dataset import in_modality_order
from dlmf.errors import DlmfError

# Stands for a split's name in data that has no splits, until splits are made.
UNSPLIT = "all"

_SPLIT_NAMES = {
    "train": ("train", "training"),
    "valid": ("valid", "val", "dev", "validation", "devel", "development"),
    "test": ("test", "testing"),
}
_MODALITY_NAMES = {
    "text": ("text", "language", "glove", "glove_vectors"),
    "audio": ("audio", "acoustic", "covarep"),
    "video": ("video", "vision", "visual", "facet"),
}
_PEOPLE = ("speaker", "subject", "participant", "patient", "actor", "person", "user")
_OCCASIONS = ("session", "video_id", "video_ids", "dialogue", "dialog", "conversation")
_ENDINGS = ("s", "", "_ids", "_id", "id", "_name")
# Where data holds several names of one column, the earliest here wins.
COLUMN_NAMES = {
    "labels": ("labels", "label", "regression_labels", "y", "targets", "target", "classification_labels"),
    "ids": ("ids", "id", "sample_ids", "sample_id", "segment_ids", "segment_id"),
    "groups": (
        "groups",
        "group",
        *(name + ending for name in (*_PEOPLE, *_OCCASIONS) for ending in _ENDINGS),
    ),
    "positions": ("positions", "position"),
    "transcripts": ("transcripts", "transcript", "raw_text", "transcription", "utterance", "sentence"),
    "split": ("split", "splits"),
}


def as_text(value: object) -> str:
    return value.decode("utf-8", errors="replace") if isinstance(value, bytes) else str(value)


def as_texts(values: Iterable[Any]) -> NDArray[np.str_]:
    return np.array([as_text(value) for value in values], dtype=str)


def plain_name(key: object) -> str:
    """`key` in lower case, with underscores between its words."""
    return re.sub(r"[\s-]+", "_", as_text(key).strip().lower())


def split_name(key: object) -> str | None:
    """The split that `key` names, if any."""
    return next((split for split, names in _SPLIT_NAMES.items() if plain_name(key) in names), None)


def modality_name(key: object) -> str:
    name = plain_name(key)
    return next((modality for modality, names in _MODALITY_NAMES.items() if name in names), name)


def choose_modalities(
    available: Collection[str], wanted: Sequence[str] | None, skip_absent: bool = False
) -> list[str]:
    """The wanted modalities, or all, under their available names and in modality order."""
    if wanted is None:
        return in_modality_order(available)
    chosen = []
    for name in wanted:
        spellings = [str(name), plain_name(name), modality_name(name)]
        if matches := [spelling for spelling in spellings if spelling in available]:
            chosen.append(matches[0])
        elif not skip_absent:
            raise DlmfError(f"no modality {name!r}; the data has {', '.join(in_modality_order(available))}")
    return in_modality_order(chosen)


def describe(split: str, key: str) -> str:
    """An array's name, for a message."""
    return key if split == UNSPLIT else f"{split}/{key}"


def row_ids(split: str, count: int) -> NDArray[np.str_]:
    """What stands in for the ids of data that has none."""
    prefix = "" if split == UNSPLIT else f"{split}_"
    return as_texts(f"{prefix}{row}" for row in range(count))


def default_label_names(count: int) -> tuple[str, ...]:
    return ("label",) if count == 1 else tuple(f"label_{index}" for index in range(count))


def some(names: Iterable[object], limit: int = 3) -> str:
    """The first few names, for a message."""
    texts = [as_text(name) for name in names]
    return ", ".join(texts[:limit]) + (", ..." if len(texts) > limit else "")
