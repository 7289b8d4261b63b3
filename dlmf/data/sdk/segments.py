"""Cuts timed sequences into labelled segments, with a step per word or at each modality's own rate."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.progress import MofNCompleteColumn

from dlmf.console import progress_bar
from dlmf.data.assembling import assemble_dataset
from dlmf.data.blocks import present_steps
from dlmf.data.dataset import SPLITS, MultimodalDataset, Split
from dlmf.data.naming import UNSPLIT, as_texts, some
from dlmf.data.options import ReadOptions
from dlmf.data.readers.columns import as_labels, parse_segment_ids
from dlmf.data.sdk.alignment import MIN_OVERLAP_SECONDS, Indices, Intervals, interval_means, overlapping_pairs
from dlmf.data.sdk.sequences import TimedSequence, video_of
from dlmf.data.steps import Steps
from dlmf.data.storage import Store
from dlmf.errors import DlmfError

PAUSE = "sp"


@dataclass(slots=True)
class _Segment:
    """What is known of a segment before any features are read.

    Attributes:
        key: the entry that it is cut from.
        split: empty if its video is in no fold.
        words: (words, 2), the intervals of the words that it keeps.
        steps: per modality, how many steps it keeps.
        cut: whether `max_steps` shortened it.
    """

    key: str
    id: str
    split: str
    interval: Intervals
    label: NDArray[Any] | None
    words: Intervals
    transcript: str
    steps: dict[str, int]
    cut: bool


@dataclass(frozen=True)
class Preparation:
    """The paper's preparation of timed sequences.

    A first pass over labels and times settles the segments. The second reads one video's features at
    a time, so memory is that of the output plus one video.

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

    def run(self, store: Store) -> tuple[MultimodalDataset, list[str]]:
        """The dataset, and a sentence for each reason why segments were dropped or lack a modality."""
        segments, dropped = self._plan()
        total = len(segments) + sum(map(len, dropped.values()))
        notes = [f"Dropped {len(ids)} of {total} segments {why}: {some(ids)}" for why, ids in dropped.items()]
        if self.labels and (keys := self._unlabelled(self.labels)):
            notes.append(f"Dropped {len(keys)} videos or aligned segments that have no label: {some(keys)}")
        if not segments:
            raise DlmfError(f"no segment is left. {'. '.join(notes)}")
        if cut := [segment.id for segment in segments if segment.cut]:
            notes.append(
                f"Cut {len(cut)} of {total} segments to their last {self.max_steps} steps (dataset.max_steps)"
            )
        features = {name: store.pack(self._videos(name, segments)) for name in self.modalities}
        homes = np.array([segment.split for segment in segments])
        splits = {
            name: self._as_split(features, segments, np.flatnonzero(homes == name))
            for name in (*SPLITS, UNSPLIT)
            if name in homes
        }
        for why, ids in self._incomplete(segments, list(splits.values())).items():
            notes.append(f"Kept {len(ids)} of {total} segments {why}: {some(ids)}")
        names = self.labels.column_names if self.labels else None
        return assemble_dataset(splits, {UNSPLIT: names} if names else {}, ReadOptions()), notes

    def _incomplete(self, segments: Sequence[_Segment], splits: Sequence[Split]) -> dict[str, list[str]]:
        """The ids of the kept segments that lack something. Dropping them would change the benchmark."""
        found = defaultdict(list)
        for segment in segments:
            if not segment.interval[1] - segment.interval[0] > MIN_OVERLAP_SECONDS:
                found["whose interval has no length"].append(segment.id)
            elif self.align and not len(segment.words):
                found["with no words, as one step"].append(segment.id)
        for modality in self.modalities:
            if empty := [
                name for split in splits for name in split.ids[split.features[modality].lengths == 0]
            ]:
                found[f"that have no {modality}"] = empty
        return found

    def _plan(self) -> tuple[list[_Segment], dict[str, list[str]]]:
        """The segments to keep, and the ids of the others by reason."""
        segments, dropped = [], defaultdict(list)
        for key in segment_keys(self.labels, list(self.modalities.values())):
            covered = any(sequence.covers(key) for sequence in self.modalities.values())
            for segment in self._cut(key):
                if not segment.split:
                    dropped["whose video is in none of the standard folds"].append(segment.id)
                elif not covered:
                    dropped["that are in none of the feature sequences"].append(segment.id)
                else:
                    segments.append(segment)
        return segments, dropped

    def _cut(self, key: str) -> Iterator[_Segment]:
        intervals, labels = self._labelled_intervals(key)
        word_intervals, tokens = self._spoken_words(key)
        words = _rows_per_reference(intervals, word_intervals)
        rows = {
            name: words if self.align else self._own_rows(name, key, intervals) for name in self.modalities
        }
        for index, interval in enumerate(intervals):
            yield _Segment(
                key=key,
                id=key if len(intervals) == 1 and key != video_of(key) else f"{key}[{index}]",
                split=UNSPLIT if self.folds is None else self.folds.get(video_of(key), ""),
                interval=interval,
                label=labels[index],
                words=word_intervals[self._last(words[index])],
                transcript="" if tokens is None else " ".join(tokens[words[index]]),
                steps={name: len(self._last(members[index])) for name, members in rows.items()},
                cut=any(len(members[index]) > (self.max_steps or np.inf) for members in rows.values()),
            )

    def _unlabelled(self, labels: TimedSequence) -> list[str]:
        keys = {key for sequence in self.modalities.values() for key in sequence.keys}
        return sorted(key for key in keys if not labels.covers(key))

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
        tokens = np.char.strip(as_texts(np.asarray(rows)[:, 0].tolist()))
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

    def _videos(self, modality: str, segments: Sequence[_Segment]) -> Iterator[Steps]:
        """The segments of one entry at a time. A step with no rows in this modality is absent."""
        with progress_bar(MofNCompleteColumn()) as bar:
            task = bar.add_task(f"Preparing {modality}", total=len(segments))
            for _, members in groupby(segments, key=lambda segment: segment.key):
                clips = list(self._steps(modality, list(members)))
                values = np.concatenate(clips).astype(np.float32, copy=False)
                yield Steps.from_lengths(values, list(map(len, clips))).only(present_steps(values))
                bar.advance(task, len(clips))

    def _steps(self, modality: str, segments: Sequence[_Segment]) -> Iterator[NDArray[Any]]:
        key = segments[0].key
        intervals, features = self.modalities[modality].rows(key)
        if self.align:
            # A segment in which no word is spoken is one step.
            steps = [s.words if len(s.words) or modality == "text" else s.interval[None] for s in segments]
            means = interval_means(np.concatenate(steps), intervals, features)
            yield from np.split(means, np.cumsum([len(words) for words in steps])[:-1])
        else:
            features = np.asarray(features)
            for rows in self._own_rows(modality, key, np.array([segment.interval for segment in segments])):
                yield features[self._last(rows)]

    def _as_split(self, everyone: Mapping[str, Steps], segments: Sequence[_Segment], rows: Indices) -> Split:
        segments, features = [segments[row] for row in rows], {}
        for name, steps in everyone.items():
            # Padded on the left, so that modalities line up at their ends.
            length = max(1, *(segment.steps[name] for segment in segments))
            features[name] = replace(steps.take(rows), places=length - steps.spans[rows], length=length)
        ids = as_texts(segment.id for segment in segments)
        has_words = self.words is not None and not self.words.is_numeric
        return Split(
            features,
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
