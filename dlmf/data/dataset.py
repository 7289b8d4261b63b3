"""The one in-memory dataset type, which every reader returns."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlmf.data.blocks import sample_blocks

SPLITS = ("train", "valid", "test")
USUAL_MODALITIES = ("text", "audio", "video")


def in_modality_order(names: Iterable[str]) -> list[str]:
    """Text, audio, video, then the rest by name, so that a result never depends on a file's key order."""
    names = set(names)
    return [name for name in USUAL_MODALITIES if name in names] + sorted(names - set(USUAL_MODALITIES))


@dataclass(frozen=True)
class Split:
    """The samples of one split.

    Attributes:
        features: per modality, in modality order, (samples, steps, features). NaN and ±inf are missing
            values. Steps outside the mask may hold anything.
        masks: per modality, (samples, steps), true at real steps.
        labels: (samples, targets), float64 with NaN where missing, or strings that name classes
            (empty where missing). None for unlabelled data.
        ids: (samples,) strings.
        groups: (samples,) strings that name each sample's speaker or video.
        positions: (samples,) integers that order the samples of a group.
        transcripts: (samples,) strings.
    """

    features: Mapping[str, NDArray[np.float32]]
    masks: Mapping[str, NDArray[np.bool_]]
    labels: NDArray[Any] | None
    ids: NDArray[Any]
    groups: NDArray[Any] | None = None
    positions: NDArray[np.int64] | None = None
    transcripts: NDArray[Any] | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: NDArray[np.intp]) -> "Split":
        """A copy of the samples at `rows`."""
        columns = (self.labels, self.ids, self.groups, self.positions, self.transcripts)
        taken: list[Any] = [None if column is None else column[rows] for column in columns]
        return Split(
            {name: values[rows] for name, values in self.features.items()},
            {name: mask[rows] for name, mask in self.masks.items()},
            *taken,
        )

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the real steps, their places, and the labels, ids, groups and positions."""
        digest = hashlib.sha256()
        for name, values in self.features.items():
            digest.update(f"{name}{values.shape}".encode())
            digest.update(self.masks[name].tobytes())
            for block in sample_blocks(values.shape):
                digest.update(np.ascontiguousarray(values[block][self.masks[name][block]]).data)
        for column in (self.labels, self.ids, self.groups, self.positions):
            digest.update(repr(None if column is None else column.tolist()).encode())
        return digest.hexdigest()


@dataclass(frozen=True)
class MultimodalDataset:
    """Named splits with the same modalities and feature widths. Step counts may differ between splits.

    Attributes:
        splits: any of `SPLITS`, in that order. Training needs all three.
        label_names: one name per target.
    """

    splits: Mapping[str, Split]
    label_names: tuple[str, ...]

    @property
    def dims(self) -> dict[str, int]:
        """The feature width of each modality."""
        split = next(iter(self.splits.values()))
        return {name: values.shape[2] for name, values in split.features.items()}

    @property
    def fingerprint(self) -> str:
        parts = [(name, split.fingerprint) for name, split in self.splits.items()]
        return hashlib.sha256(repr(parts).encode()).hexdigest()
