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
# Where data holds several names of one column, the earliest here wins.
COLUMN_NAMES = {
    "labels": ("labels", "label", "regression_labels", "y", "targets", "target", "classification_labels"),
    "ids": ("ids", "id", "sample_ids", "sample_id", "segment_ids", "segment_id"),
    "groups": ("groups", "group", "speakers", "speaker", "speaker_ids", "speaker_id", "subjects", "subject",
               "subject_ids", "subject_id", "video_ids", "video_id"),
    "positions": ("positions", "position"),
    "transcripts": ("transcripts", "transcript", "raw_text"),
    "split": ("split", "splits"),
}  # fmt: skip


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


def name_modalities(keys: Collection[str]) -> dict[str, str]:
    """Map each modality's name to its key. Keys that would share a name keep their own."""
    names = [modality_name(key) for key in keys]
    return {name if names.count(name) == 1 else key: key for key, name in zip(keys, names, strict=True)}


def choose_modalities(available: Collection[str], wanted: Sequence[str] | None) -> list[str]:
    """The wanted modalities, or all, under their available names and in modality order."""
    if wanted is None:
        return in_modality_order(available)
    chosen = []
    for name in wanted:
        spellings = [str(name), plain_name(name), modality_name(name)]
        match = next((spelling for spelling in spellings if spelling in available), None)
        if match is None:
            raise DlmfError(f"no modality {name!r}; the data has {', '.join(in_modality_order(available))}")
        chosen.append(match)
    return in_modality_order(chosen)


def default_label_names(count: int) -> tuple[str, ...]:
    return ("label",) if count == 1 else tuple(f"label_{index}" for index in range(count))


def some(names: Iterable[object], limit: int = 3) -> str:
    """The first few names, for a message."""
    texts = [as_text(name) for name in names]
    return ", ".join(texts[:limit]) + (", ..." if len(texts) > limit else "")
