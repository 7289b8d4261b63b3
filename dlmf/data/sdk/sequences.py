"""The SDK's computational sequences, from .csd files or an `mmdataset`, and which one plays which part."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dlmf.data.naming import as_text, modality_name, plain_name
from dlmf.data.sdk.alignment import Intervals
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

# What a sequence's name contains, best first: where there is a choice, the paper's features win.
_ROLE_PATTERNS = {
    "labels": ("label",),
    "text": ("wordvec", "glove", "bert|text|language"),
    "audio": ("covarep", "smile|audio|acoustic"),
    "video": ("facet41", "facet", "openface|visual|vision|video"),
}
_ALIGNED_KEY = re.compile(r"(.+?)(?:\[(\d+)\])+")


def video_of(key: str) -> str:
    """The video of an entry. Aligning names entries `video[i]`."""
    match = _ALIGNED_KEY.fullmatch(key)
    return match[1] if match else key


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


class TimedSequence:
    """One stream of timed rows: per video, `features` (rows, width) and `intervals` (rows, 2) in seconds."""

    def __init__(
        self, name: str, entries: Mapping[Any, Any], metadata: Any, path: Path | None = None
    ) -> None:
        self.name, self.path = name, path
        self._entries, self._metadata = entries, metadata
        self.root_name = ""

    @classmethod
    def from_file(cls, path: Path, file: h5py.File) -> "TimedSequence":
        root = next(iter(file.values()), None)
        if not isinstance(root, h5py.Group) or not isinstance(root.get("data"), h5py.Group):
            raise DlmfError(f"{path} is not a computational sequence: it has no group <name>/data")
        sequence = cls(path.stem, root["data"], root.get("metadata"), path)
        sequence.root_name = root.name
        return sequence

    @cached_property
    def keys(self) -> dict[str, Any]:
        return {as_text(key): key for key in self._entries}

    @cached_property
    def _pieces(self) -> dict[str, list[str]]:
        pieces = defaultdict(list)
        for key in self.keys:
            pieces[video_of(key)].append(key)
        return dict(pieces)

    @cached_property
    def _example(self) -> Any:
        """The features of the first entry that has any."""
        for key in self.keys:
            if (features := self._entry(key)[1]).shape[0]:
                return features
        raise DlmfError(f"{self.path or self.name} holds no rows")

    @property
    def width(self) -> int:
        return int(self._example.shape[1])

    @property
    def is_numeric(self) -> bool:
        return self._example.dtype.kind in "fiub"

    @property
    def column_names(self) -> list[str] | None:
        """The names in the metadata, if they fit. It is often junk."""
        try:
            names = self._metadata["dimension names"]
            if isinstance(names, h5py.Dataset):
                names = [as_text(name) for name in np.ravel(names[()])]
                names = json.loads(names[0]) if names[0].startswith("[") else names
            fit = isinstance(names, list) and len(set(map(as_text, names))) == len(names) == self.width
        except (IndexError, KeyError, TypeError, ValueError):
            return None
        return [as_text(name) for name in names] if fit else None

    def _keys_for(self, key: str) -> list[str]:
        video = video_of(key)
        if key in self.keys or video in self.keys:
            return [key if key in self.keys else video]
        return self._pieces.get(key, [])

    def covers(self, key: str) -> bool:
        return bool(self._keys_for(key))

    def rows(self, key: str) -> tuple[Intervals, Any]:
        """The intervals and features for a video or an aligned segment. The features may still be on disk."""
        entries = []
        for piece in self._keys_for(key):
            intervals, features = self._entry(piece)
            if not features.shape[0]:
                continue
            if features.shape[1] != self.width or (features.dtype.kind in "fiub") != self.is_numeric:
                raise DlmfError(
                    f"{self.name}: {piece} has {features.shape[1]} features of type {features.dtype}, "
                    f"but other entries have {self.width} of type {self._example.dtype}"
                )
            entries.append((np.asarray(intervals[()], np.float64), features))
        if not entries:
            return np.empty((0, 2)), np.empty((0, self.width), self._example.dtype)
        if len(entries) == 1:
            return entries[0]
        return np.concatenate([pair[0] for pair in entries]), np.concatenate([pair[1] for pair in entries])

    def _entry(self, key: str) -> tuple[Any, Any]:
        try:
            entry = self._entries[self.keys[key]]
            intervals, features = (
                part if isinstance(part, h5py.Dataset) else np.asarray(part)
                for part in (entry["intervals"], entry["features"])
            )
        except (KeyError, TypeError, ValueError) as error:
            raise DlmfError(f"{self.name}: {key} must hold the arrays features and intervals") from error
        if features.ndim != 2:
            features = np.atleast_1d(features)
            rows = 1 if features.size and intervals.size == 2 else len(features)
            features = features.reshape(rows, features.size // max(rows, 1))
        if intervals.shape == (2,):
            intervals = np.reshape(intervals, (1, 2))
        if (features.shape[0] or intervals.size) and intervals.shape != (features.shape[0], 2):
            raise DlmfError(
                f"{self.name}: {key} has {features.shape[0]} rows, but intervals of shape {intervals.shape}"
            )
        return intervals, features


def assign_roles(
    sequences: Sequence[TimedSequence], chosen: Mapping[str, str | None]
) -> dict[str, TimedSequence]:
    """The sequences for "labels", "words" and each modality.

    `chosen` maps a role to part of a sequence's name. The other roles are told from the names, and a
    sequence of numbers that fits none is a modality under its own name.
    """
    roles = {modality_name(role): _find(sequences, role, str(part)) for role, part in chosen.items() if part}
    candidates: dict[str, list[tuple[int, TimedSequence]]] = defaultdict(list)
    for sequence in sequences:
        if sequence not in roles.values():
            role, rank = _guess_role(sequence)
            candidates[role].append((rank, sequence))
    for role, ranked in candidates.items():
        if role in roles or not role:
            continue
        best_rank = min(rank for rank, _ in ranked)
        best = [sequence for rank, sequence in ranked if rank == best_rank]
        if len(best) > 1:
            names = " and ".join(sequence.name for sequence in best)
            raise DlmfError(f"{names} could each be the {role}; choose with dataset.sequences.{role}=NAME")
        roles[role] = best[0]
    for role, sequence in roles.items():
        if role != "labels" and sequence.is_numeric == (role == "words"):
            holds = "numbers" if sequence.is_numeric else "strings"
            raise DlmfError(f"{sequence.name} holds {holds}, so it cannot be the {role}")
    return roles


def _find(sequences: Sequence[TimedSequence], role: str, part: str) -> TimedSequence:
    letters = _letters(part.removesuffix(".csd"))
    matches = [sequence for sequence in sequences if letters == _letters(sequence.name)]
    matches = matches or [sequence for sequence in sequences if letters in _letters(sequence.name)]
    if len(matches) != 1:
        names = ", ".join(sequence.name for sequence in sequences)
        raise DlmfError(f"dataset.sequences.{role}={part} must match exactly one of {names}")
    return matches[0]


def _guess_role(sequence: TimedSequence) -> tuple[str, int]:
    """A role, or "" for none, and how far down that role's preferences the sequence is."""
    for name in map(_letters, (sequence.name, sequence.root_name)):
        for role, patterns in _ROLE_PATTERNS.items():
            for rank, pattern in enumerate(patterns):
                if re.search(pattern, name) and (role == "labels" or sequence.is_numeric):
                    return role, rank
    if sequence.is_numeric:
        return plain_name(sequence.name), 0
    return "" if "phon" in sequence.name.lower() else "words", int("word" not in sequence.name.lower())
