"""Neighbouring segments of a video or a dialogue, as context for a segment's text."""

from collections.abc import Sequence

import numpy as np

from dlmf.data.dataset import Split


def spoken_order(split: Split) -> np.ndarray:
    """The rows by group, and within a group by position."""
    if split.groups is None or split.positions is None:
        return np.arange(len(split))
    return np.lexsort((split.positions, split.groups))


def neighbours(split: Split, rows: np.ndarray, before: int, after: int) -> list[np.ndarray]:
    """For each of `rows`, those of up to so many segments of its group on each side."""
    if split.groups is None or split.positions is None or not before + after:
        return [rows[:0]] * len(rows)
    order = spoken_order(split)
    places, groups = order.argsort()[rows], split.groups[order]
    firsts = np.maximum(places - before, groups.searchsorted(split.groups[rows]))
    ends = np.minimum(places + after + 1, groups.searchsorted(split.groups[rows], "right"))
    return [
        np.concatenate([order[first:place], order[place + 1 : end]])
        for first, place, end in zip(firsts, places, ends, strict=True)
    ]


def in_context(tokens: np.ndarray, means: Sequence[np.ndarray], weight: float) -> np.ndarray:
    """x_t + weight (c - mean(x)), where c is the mean of the neighbours' `means`.

    So the tokens keep their differences, and a segment without neighbours stays as it is.
    """
    return tokens + weight * (np.mean(means, 0) - tokens.mean(0)) if len(tokens) and means else tokens
