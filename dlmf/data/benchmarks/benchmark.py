"""What dlmf knows of a named dataset: its download, its standard folds, and what its labels and ids mean."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dlmf.data.benchmarks.published import PublishedArrays
from dlmf.data.benchmarks.sources import Locate, Source
from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.data.naming import plain_name, some
from dlmf.data.readers.columns import parse_segment_ids
from dlmf.data.readers.formats import SUPPORTED
from dlmf.data.sdk.folds import read_fold_file
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

_WITH_EMOTIONS = 7
# Not train_0 and the like, which stand in where the data has no ids.
_NUMBERED_SEGMENT = re.compile(r"(?!(?:train|valid|test)_\d+$)(.+)_(\d+)")

Labels = NDArray[np.float64]


@dataclass(frozen=True)
class Benchmark:
    """A named dataset: the `BENCHMARK` of a module in this folder, with its conf/dataset/NAME.yaml.

    Attributes:
        sources: the files that may be downloaded for it.
        published: how its arrays lie in those files, if they can be downloaded.
        fold_file: the source in which the SDK lists its standard folds.
        label_range: what its metrics assume.
        numbered_ids: whether an id like `video_11` names a video and a segment's place in it.
        columns: what its own tables call the labels, ids and so on, as `dataset.columns` would say it.
    """

    name: str
    sources: Mapping[str, Source] = field(default_factory=dict)
    published: PublishedArrays | None = None
    fold_file: str | None = None
    label_names: tuple[str, ...] = ("sentiment",)
    label_range: tuple[float, float] = (-np.inf, np.inf)
    numbered_ids: bool = False
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def download(self, modalities: Sequence[str] | None, fetch: Locate) -> MultimodalDataset:
        """The data, where the user gives none. `fetch` gives the local copy of a source."""
        if self.published is None:
            raise DlmfError(f"dataset={self.name} has no download, so it needs dataset.path: {SUPPORTED}")
        return self.published.download(modalities, fetch)

    def standard_folds(
        self, videos: Collection[str], folder: Path | None, fetch: Locate
    ) -> dict[str, str] | None:
        """Each video's split, for the SDK's sequences, which are in `folder` or in memory."""
        if self.fold_file is None:
            return None
        beside = folder / Path(self.fold_file).name if folder else None
        return read_fold_file(beside if beside and beside.exists() else fetch(self.fold_file))

    def targets(self, labels: Labels, names: list[str]) -> Labels:
        """From a file's columns of labels, with their plain names, to a column for each of `label_names`."""
        if "sentiment" in names:
            return labels[:, [names.index("sentiment")]]
        if labels.shape[1] not in (1, _WITH_EMOTIONS):
            raise DlmfError(
                f"the labels have {labels.shape[1]} columns; expected one of sentiment, or "
                f"{_WITH_EMOTIONS} with sentiment before the emotions. For other labels, use dataset=custom"
            )
        return labels[:, :1]

    def conform(self, dataset: MultimodalDataset, task: str | None) -> MultimodalDataset:
        """`dataset` with the targets that this one's task scores, and the groups that its ids imply."""
        splits = {
            key: _with_videos(split) if self.numbered_ids else split for key, split in dataset.splits.items()
        }
        labelled = {key: split.labels for key, split in splits.items() if split.labels is not None}
        if labelled:
            labels = np.concatenate(list(labelled.values()))
            if labels.dtype.kind != "f":
                raise DlmfError(
                    f"dataset={self.name} needs numeric labels, but these are {some(np.unique(labels))}; "
                    "for classes, use dataset=custom dataset.task=classification"
                )
            labels = self.targets(labels, [plain_name(label) for label in dataset.label_names])
            low, high = self.label_range
            if (labels < low).any() or (labels > high).any():
                log.warning(
                    "The labels run from %g to %g, but the metrics of dataset=%s assume %g to %g",
                    *(np.nanmin(labels), np.nanmax(labels), self.name, low, high),
                )
            ends = np.cumsum([len(values) for values in labelled.values()])
            for key, values in zip(labelled, np.split(labels, ends[:-1]), strict=True):
                splits[key] = replace(splits[key], labels=np.ascontiguousarray(values))
        return MultimodalDataset(splits, self.label_names)


def _with_videos(split: Split) -> Split:
    """Groups and positions from ids like `video_11`, which in other data need not mean that."""
    if split.positions is not None:
        return split
    videos, numbers = parse_segment_ids(split.ids, _NUMBERED_SEGMENT)
    if videos is None or (split.groups is not None and (videos != split.groups).any()):
        return split
    return replace(split, groups=videos, positions=numbers)
