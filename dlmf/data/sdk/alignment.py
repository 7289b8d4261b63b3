"""Which timed rows fall in which interval, and their mean there."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# The SDK's tolerance: rows that only touch an interval's edge do not belong to it.
MIN_OVERLAP_SECONDS = 1e-5

Intervals = NDArray[np.float64]
Indices = NDArray[np.intp]


def overlapping_pairs(references: Intervals, rows: Intervals) -> tuple[Indices, Indices]:
    """Indices (reference, row) of every pair that overlaps, by reference and then by the row's start.

    Both arguments are (count, 2) with start and end, in any order, and may have gaps and overlaps. Of two
    intervals that overlap, one starts inside the other, so two binary searches find every pair.
    """
    by_start = np.argsort(rows[:, 0], kind="stable")
    rows = rows[by_start]
    reference_order = np.argsort(references[:, 0], kind="stable")
    outer_references, inner_rows = _starts_inside(references, rows[:, 0], "left")
    outer_rows, inner_references = _starts_inside(rows, references[reference_order, 0], "right")
    reference = np.concatenate([reference_order[inner_references], outer_references])
    row = np.concatenate([outer_rows, inner_rows])
    overlap = np.minimum(references[reference, 1], rows[row, 1])
    overlap -= np.maximum(references[reference, 0], rows[row, 0])
    kept = np.flatnonzero(overlap > MIN_OVERLAP_SECONDS)
    # Rows that start before a reference come first above, so a stable sort leaves each one's rows in order.
    kept = kept[np.argsort(reference[kept], kind="stable")]
    return reference[kept], by_start[row[kept]]


def _starts_inside(intervals: Intervals, starts: NDArray[np.float64], side: Any) -> tuple[Indices, Indices]:
    """Index pairs (interval, start) with the start inside. An equal start counts if `side` is "left"."""
    first = np.searchsorted(starts, intervals[:, 0], side)
    counts = np.maximum(np.searchsorted(starts, intervals[:, 1]) - first, 0)
    offsets = np.repeat(first - (np.cumsum(counts) - counts), counts)
    return np.repeat(np.arange(len(intervals)), counts), np.arange(len(offsets)) + offsets


def interval_means(references: Intervals, rows: Intervals, features: Any) -> NDArray[np.float32]:
    """(references, width): the unweighted mean of the finite values in the rows that overlap each reference.

    The mean is NaN for a feature that is finite in none of those rows, and zero where there are no rows.
    `features` is (rows, width), and may be on disk: only the stretch that is needed is read.
    """
    from scipy.sparse import csr_array

    reference, row = overlapping_pairs(references, rows)
    if not len(row):
        return np.zeros((len(references), features.shape[1]), np.float32)
    first = row.min()
    values = np.asarray(features[first : row.max() + 1])
    values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
    counts = np.bincount(reference, minlength=len(references))
    members = csr_array(
        (np.ones(len(row), values.dtype), row - first, np.concatenate([[0], np.cumsum(counts)])),
        shape=(len(references), len(values)),
    )
    with np.errstate(invalid="ignore", over="ignore"):
        means = members @ values / np.maximum(counts, 1)[:, None].astype(values.dtype)
        # Non-finite values sit in few features, so only those are summed again.
        spoiled = np.flatnonzero(~np.isfinite(means).all(axis=0))
        if len(spoiled):
            suspects = values[:, spoiled].astype(np.float64)
            finite = np.isfinite(suspects)
            mended = (members @ np.where(finite, suspects, 0)) / (members @ finite)
            means[:, spoiled] = np.where(counts[:, None] > 0, mended, 0)
        return means.astype(np.float32, copy=False)
