"""Labels for each step of a dialogue. Each real step becomes a sample, and its dialogue a group."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from dlmf.data.dataset import Split
from dlmf.data.matching import is_pandas
from dlmf.data.naming import as_texts
from dlmf.data.readers.columns import as_array, as_labels, as_transcripts
from dlmf.data.steps import NO_SAMPLE, Indices, Mask, Steps
from dlmf.errors import DlmfError

# Fewer equal labels than this at the padding may be chance.
_MIN_PADDED_LABELS = 10


def _real_steps(features: Mapping[str, Steps]) -> Mask | None:
    """(samples, steps), true where any modality has a real step. None unless the modalities are aligned."""
    sequences = [steps for steps in features.values() if steps.length > 1]
    if len({steps.shape[:2] for steps in sequences}) != 1:
        return None
    return np.logical_or.reduce([steps.mask() for steps in sequences])


def has_labels_per_step(labels: Any, features: Mapping[str, Steps]) -> bool:
    """Whether the labels can only be one per step: they end, or turn to padding, where the steps do."""
    if labels is None or (is_pandas(labels) and labels.ndim == 2):
        return False
    labels = as_array(labels)
    is_ragged = labels.dtype.kind == "O" and labels.ndim == 1 and len(labels) > 0 and np.ndim(labels[0]) > 0
    if not is_ragged and (labels.ndim < 2 or labels.shape[1] not in {s.length for s in features.values()}):
        return False
    real = _real_steps(features)
    if real is None or len(real) != len(labels):
        return False
    if is_ragged:
        counts = np.array([len(row) if np.ndim(row) else 0 for row in labels])
        return bool(np.ptp(counts) and (counts >= real.sum(1)).all() and counts.max() == real.shape[1])
    if labels.shape[:2] != real.shape:
        return False
    padding = np.unique(labels[~real].astype(str))
    return labels[0, 0].size > 1 or (len(padding) == 1 and int(np.count_nonzero(~real)) >= _MIN_PADDED_LABELS)


def steps_as_samples(
    split: Split, stepwise: Mapping[str, Any], what: str, task: str | None
) -> tuple[Split, Indices]:
    """A sample per real step, and the row in `split` of each one's dialogue.

    Args:
        stepwise: the "labels" and "transcripts", if any, as (samples, steps, ...) or a list per sample.
    """
    real = _real_steps(split.features)
    if real is None:
        raise DlmfError("labels per step need modalities that are aligned step by step")
    dialogue, place = np.nonzero(real)

    def at_each_step(values: Any) -> list[Any] | None:
        rows = as_array(values)
        ends = real.shape[1] - real[:, ::-1].argmax(1)
        if len(rows) != len(real) or any(
            not np.ndim(rows[row]) or len(rows[row]) < ends[row] for row in set(dialogue)
        ):
            return None
        return [rows[row][step] for row, step in zip(dialogue, place, strict=True)]

    def one_each(steps: Steps) -> Steps:
        if steps.length == 1:
            return steps.take(dialogue)
        stored, located = np.full(real.shape, NO_SAMPLE), steps.locate()
        stored[located.sample, located.place] = located.stored
        starts = stored[real]
        spans = (starts != NO_SAMPLE).astype(np.intp)
        return replace(steps, starts=starts, spans=spans, places=np.zeros_like(spans), length=1, present=None)

    found = {key: at_each_step(values) for key, values in stepwise.items()}
    if "labels" in found and found["labels"] is None:
        raise DlmfError(f"{what} must hold a label for each step of each sample")
    samples = Split(
        {name: one_each(steps) for name, steps in split.features.items()},
        as_labels(found["labels"], what, task) if "labels" in found else None,
        as_texts(f"{name}[{step}]" for name, step in zip(split.ids[dialogue], place, strict=True)),
        groups=(split.ids if split.groups is None else split.groups)[dialogue],
        # A speaker's dialogues follow one another.
        positions=place if split.groups is None else np.arange(len(place)),
        transcripts=as_transcripts(found["transcripts"]) if found.get("transcripts") else None,
    )
    return samples, dialogue
