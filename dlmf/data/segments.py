"""Cuts timed sequences into labelled segments, with a step per word or at each modality's own rate."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.progress import MofNCompleteColumn

from dlmf.console import progress_bar
from dlmf.data.alignment import MIN_OVERLAP_SECONDS, Indices, Intervals, interval_means, overlapping_pairs
from dlmf.data.arrays import assemble_dataset
from dlmf.data.columns import as_labels, parse_segment_ids, present_steps, require_room
from dlmf.data.dataset import SPLITS, MultimodalDataset, Split
from dlmf.data.naming import UNSPLIT, as_text, as_texts, some
from dlmf.data.sequences import TimedSequence, video_of
from dlmf.errors import DlmfError

PAUSE = "sp"


@dataclass(slots=True)
class _Segment:
    """What is known of a segment before any features are read.

    Attributes:
        key: the entry that it is cut from.
        row: its place in its split.
        words: (words, 2), the intervals of the words that it keeps.
        steps: per modality, how many steps it has before the last ones are chosen.
    """

    key: str
    id: str
    split: str
    row: int
    interval: Intervals
    label: NDArray[Any] | None
    words: Intervals
    transcript: str
    steps: dict[str, int]


@dataclass(frozen=True)
class Preparation:
    """The paper's preparation of timed sequences.

    A first pass over labels and times settles the output's shape. The second reads one video's features at
    a time into it, so memory is that of the output plus one video.

    Attributes:
        labels: a row per segment. Without it, each entry is one unlabelled segment.
        words: the spoken words with their pauses or, failing that, the word vectors.
        folds: each video's split, or None for data without splits.
        align: average each modality over each word, instead of keeping its own rows.
        max_steps: how many of a segment's last steps to keep, or None for all.
    """

    modalities: Mapping[str, TimedSequence]
    labels: TimedSequence | None
    words: TimedSequence | None
    folds: Mapping[str, str] | None
    align: bool
    max_steps: int | None

    def run(self) -> tuple[MultimodalDataset, list[str]]:
        """The dataset, and a sentence for each reason why segments were dropped or lack a modality."""
        segments, dropped = self._plan()
        total = len(segments) + sum(map(len, dropped.values()))
        notes = [f"Dropped {len(ids)} of {total} segments {why}: {some(ids)}" for why, ids in dropped.items()]
        if not segments:
            raise DlmfError(f"no segment is left. {'. '.join(notes)}")
        by_split = {name: [s for s in segments if s.split == name] for name in (*SPLITS, UNSPLIT)}
        features = {name: self._allocate(members) for name, members in by_split.items() if members}
        with progress_bar(MofNCompleteColumn()) as bar:
            task = bar.add_task("Preparing segments", total=len(segments))
            for _, members in groupby(segments, key=lambda segment: segment.key):
                together = list(members)
                self._fill(features[together[0].split], together)
                bar.advance(task, len(together))
        splits = {name: self._as_split(arrays, by_split[name]) for name, arrays in features.items()}
        for modality in self.modalities:
            empty = np.concatenate(
                [split.ids[~split.masks[modality].any(axis=1)] for split in splits.values()]
            )
            if len(empty):
                notes.append(f"Kept {len(empty)} of {total} segments that have no {modality}: {some(empty)}")
        return assemble_dataset(splits, self.labels.column_names if self.labels else None), notes

    def _plan(self) -> tuple[list[_Segment], dict[str, list[str]]]:
        segments, dropped = [], defaultdict(list)
        sizes: dict[str, int] = defaultdict(int)
        for key in segment_keys(self.labels, list(self.modalities.values())):
            split = UNSPLIT if self.folds is None else self.folds.get(video_of(key))
            intervals, labels = self._labelled_intervals(key)
            word_intervals, tokens = self._spoken_words(key)
            words = _rows_per_reference(intervals, word_intervals)
            covered = any(sequence.covers(key) for sequence in self.modalities.values())
            own_rows = (
                {} if self.align else {name: self._own_rows(name, key, intervals) for name in self.modalities}
            )
            for index, (start, end) in enumerate(intervals):
                name = key if len(intervals) == 1 and key != video_of(key) else f"{key}[{index}]"
                steps = {m: len((words if self.align else own_rows[m])[index]) for m in self.modalities}
                if split is None:
                    dropped["whose video is in none of the standard folds"].append(name)
                elif not end - start > MIN_OVERLAP_SECONDS:
                    dropped["whose interval has no length"].append(name)
                elif not covered:
                    dropped["that are in none of the feature sequences"].append(name)
                elif not any(steps.values()):
                    dropped["in which no word is spoken" if self.align else "with no rows"].append(name)
                else:
                    transcript = "" if tokens is None else " ".join(tokens[words[index]])
                    kept = word_intervals[self._last(words[index])]
                    segments.append(
                        _Segment(
                            key,
                            name,
                            split,
                            sizes[split],
                            intervals[index],
                            labels[index],
                            kept,
                            transcript,
                            steps,
                        )
                    )
                    sizes[split] += 1
        if self.labels:
            dropped |= self._unlabelled(self.labels)
        return segments, dropped

    def _unlabelled(self, labels: TimedSequence) -> dict[str, list[str]]:
        """Aligned segments, or whole videos, that have features and no label."""
        keys = {
            key for sequence in self.modalities.values() for key in sequence.keys if not labels.covers(key)
        }
        return {"that have no label": sorted(keys)} if keys else {}

    def _labelled_intervals(self, key: str) -> tuple[Intervals, Any]:
        if self.labels is None:
            return np.array([[-np.inf, np.inf]]), [None]
        intervals, labels = self.labels.rows(key)
        return intervals, np.asarray(labels)

    def _spoken_words(self, key: str) -> tuple[Intervals, NDArray[np.str_] | None]:
        if self.words is None:
            return np.empty((0, 2)), None
        intervals, rows = self.words.rows(key)
        if self.words.is_numeric:
            return intervals, None
        tokens = as_texts(as_text(token).strip() for token in np.asarray(rows)[:, 0].tolist())
        return intervals[tokens != PAUSE], tokens[tokens != PAUSE]

    def _own_rows(self, modality: str, key: str, segments: Intervals) -> list[Indices]:
        """Per segment, the modality's rows in it. Text leaves out the vectors of pauses."""
        intervals, _ = self.modalities[modality].rows(key)
        rows = _rows_per_reference(segments, intervals)
        if modality == "text" and self.words and self.words.covers(key):
            spoken = np.zeros(len(intervals), bool)
            spoken[overlapping_pairs(self._spoken_words(key)[0], intervals)[1]] = True
            return [members[spoken[members]] for members in rows]
        return rows

    def _last(self, rows: Indices) -> Indices:
        return rows if self.max_steps is None else rows[-self.max_steps :]

    def _allocate(self, segments: Sequence[_Segment]) -> dict[str, NDArray[np.float32]]:
        arrays = {}
        for name, sequence in self.modalities.items():
            longest = max(1, *(segment.steps[name] for segment in segments))
            shape = (len(segments), min(longest, self.max_steps or longest), sequence.width)
            require_room(shape, f"{name}, unless dataset.max_steps shortens it,")
            arrays[name] = np.zeros(shape, np.float32)
        return arrays

    def _fill(self, arrays: Mapping[str, NDArray[np.float32]], segments: Sequence[_Segment]) -> None:
        """Write the segments of one entry into their split's arrays, padded on the left."""
        for name, array in arrays.items():
            for segment, steps in zip(segments, self._steps(name, segments), strict=True):
                array[segment.row, array.shape[1] - len(steps) :] = steps

    def _steps(self, modality: str, segments: Sequence[_Segment]) -> Iterator[NDArray[Any]]:
        key = segments[0].key
        intervals, features = self.modalities[modality].rows(key)
        if self.align:
            means = interval_means(
                np.concatenate([segment.words for segment in segments]), intervals, features
            )
            yield from np.split(means, np.cumsum([len(segment.words) for segment in segments])[:-1])
        else:
            features = np.asarray(features)
            for rows in self._own_rows(modality, key, np.array([segment.interval for segment in segments])):
                yield features[self._last(rows)]

    def _as_split(self, features: dict[str, NDArray[np.float32]], segments: Sequence[_Segment]) -> Split:
        ids = as_texts(segment.id for segment in segments)
        has_words = self.words is not None and not self.words.is_numeric
        return Split(
            features,
            {name: present_steps(values) for name, values in features.items()},
            as_labels([segment.label for segment in segments], self.labels.name) if self.labels else None,
            ids,
            groups=as_texts(video_of(segment.key) for segment in segments),
            positions=parse_segment_ids(ids)[1],
            transcripts=np.array([segment.transcript for segment in segments], object) if has_words else None,
        )


def segment_keys(labels: TimedSequence | None, modalities: Sequence[TimedSequence]) -> list[str]:
    """The entries to cut segments from: by video, and within a video by number."""
    keys = {key for sequence in ([labels] if labels else modalities) for key in sequence.keys}
    return sorted(keys, key=lambda key: (video_of(key), len(key), key))


def _rows_per_reference(references: Intervals, rows: Intervals) -> list[Indices]:
    reference, row = overlapping_pairs(references, rows)
    return np.split(row, np.searchsorted(reference, np.arange(1, len(references))))
