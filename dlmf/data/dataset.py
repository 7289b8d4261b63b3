"""The one dataset type, which every reader returns."""

import hashlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dlmf.data.steps import ALL, Indices, Mask, Rows, Steps
from dlmf.data.storage import Store

SPLITS = ("train", "valid", "test")
USUAL_MODALITIES = ("text", "audio", "video")
COLUMNS = ("labels", "ids", "groups", "positions", "transcripts")


def in_modality_order(names: Iterable[str]) -> list[str]:
    """Text, audio, video, then the rest by name, so that a result never depends on a file's key order."""
    names = set(names)
    return [name for name in USUAL_MODALITIES if name in names] + sorted(names - set(USUAL_MODALITIES))


@dataclass(frozen=True)
class Split:
    """The samples of one split.

    Example:
        >>> features, masks = split.padded(np.arange(32))  # doctest: +SKIP
        >>> split.features["audio"][7]  # The real steps of one sample.  # doctest: +SKIP

    Attributes:
        features: each modality's steps, in modality order.
        labels: (samples, targets), float64 with NaN where missing, or strings that name classes
            (empty where missing). None for unlabelled data.
        ids: (samples,) strings.
        groups: (samples,) strings that name each sample's speaker or video.
        positions: (samples,) integers that order the samples of a group.
        transcripts: (samples,) strings.
        modality_labels: labels that were given to a modality on its own, as in CH-SIMS.
    """

    features: Mapping[str, Steps]
    labels: NDArray[Any] | None
    ids: NDArray[Any]
    groups: NDArray[Any] | None = None
    positions: NDArray[np.int64] | None = None
    transcripts: NDArray[Any] | None = None
    modality_labels: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def from_padded(
        cls, features: Mapping[str, NDArray[Any]], masks: Mapping[str, Mask], *columns: Any, **named: Any
    ) -> Self:
        """Undo `padded`. The other arguments are the attributes after `features`."""
        return cls(
            {name: Steps.from_padded(x, masks[name]) for name, x in features.items()}, *columns, **named
        )

    def __len__(self) -> int:
        return len(self.ids)

    def padded(self, rows: Rows = ALL) -> tuple[dict[str, NDArray[Any]], dict[str, Mask]]:
        """Per modality, the raw (samples, steps, features) at `rows`, and masks of the real steps."""
        pairs = {name: steps.padded(rows) for name, steps in self.features.items()}
        return {name: pair[0] for name, pair in pairs.items()}, {
            name: pair[1] for name, pair in pairs.items()
        }

    @property
    def masks(self) -> dict[str, Mask]:
        """Those of `padded` for all samples, made anew each time."""
        return {name: steps.mask() for name, steps in self.features.items()}

    def with_features(self, features: Mapping[str, Steps]) -> Self:
        return replace(self, features={name: features[name] for name in in_modality_order(features)})

    def take(self, rows: Indices) -> "Split":
        """The samples at `rows`. Their steps are shared, and not copied."""
        columns = (getattr(self, name) for name in COLUMNS)
        taken: dict[str, Any] = {
            name: None if column is None else column[rows]
            for name, column in zip(COLUMNS, columns, strict=True)
        }
        return Split(
            {name: steps.take(rows) for name, steps in self.features.items()},
            modality_labels={name: labels[rows] for name, labels in self.modality_labels.items()},
            **taken,
        )

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the real steps, their places, and the labels, ids, groups and positions."""
        digest = hashlib.sha256()
        for name, steps in self.features.items():
            digest.update(f"{name}{steps.shape}".encode())
            for read in (steps.mask, steps.real):
                for block in steps.blocks():
                    digest.update(read(block).data)
        for column in (self.labels, self.ids, self.groups, self.positions):
            digest.update(repr(None if column is None else column.tolist()).encode())
        return digest.hexdigest()


def concatenate(splits: Sequence[Split], store: Store | None = None) -> Split:
    """The samples of all. Labels that some lack are missing, and any other such column is left out."""
    if len(splits) == 1:
        return splits[0]
    if known := [split.labels for split in splits if split.labels is not None]:
        shape, missing = known[0].shape[1:], np.nan if known[0].dtype.kind == "f" else ""
        splits = [
            replace(split, labels=np.full((len(split), *shape), missing)) if split.labels is None else split
            for split in splits
        ]

    def joined(parts: list[Any]) -> Any:
        return None if any(part is None for part in parts) else np.concatenate(parts)

    store = store or Store()
    own = {name: joined([s.modality_labels.get(name) for s in splits]) for name in splits[0].modality_labels}
    return Split(
        {name: store.concatenate([s.features[name] for s in splits]) for name in splits[0].features},
        modality_labels={name: labels for name, labels in own.items() if labels is not None},
        **{name: joined([getattr(split, name) for split in splits]) for name in COLUMNS},
    )


@dataclass(frozen=True)
class MultimodalDataset:
    """Named splits with the same modalities and feature widths. Step counts may differ between splits.

    Attributes:
        splits: any of `SPLITS`, in that order. Training needs all three.
        label_names: one name per target.
        reading: how the data was read, as plain values, so that a trained model reads new data alike.
    """

    splits: Mapping[str, Split]
    label_names: tuple[str, ...]
    reading: Mapping[str, Any] = field(default_factory=dict, kw_only=True)

    @property
    def dims(self) -> dict[str, int]:
        """The feature width of each modality."""
        return {name: steps.width for name, steps in next(iter(self.splits.values())).features.items()}

    @property
    def reading_for_new_data(self) -> dict[str, Any]:
        """`reading`, with the names of the features for each modality that has them."""
        features = next(iter(self.splits.values())).features
        names = {name: list(steps.names) for name, steps in features.items() if steps.names}
        return {"columns": {}, **self.reading, "feature_names": names}

    @property
    def fingerprint(self) -> str:
        parts = [(name, split.fingerprint) for name, split in self.splits.items()]
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def changed(self, change: Callable[[Split], Split]) -> Self:
        """With `change` applied to each split."""
        return replace(self, splits={name: change(split) for name, split in self.splits.items()})
