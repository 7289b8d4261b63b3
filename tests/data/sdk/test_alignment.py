import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dlmf.data.sdk.alignment import interval_means, overlapping_pairs

# A coarse grid with offsets about the tolerance makes gaps, overlaps, ties and rows on a boundary common.
times = st.builds(
    lambda tick, offset: tick / 2 + offset, st.integers(0, 12), st.sampled_from([0, 5e-6, 3e-5])
)
intervals = st.lists(st.tuples(times, times).map(sorted), max_size=12).map(
    lambda rows: np.reshape(rows, (-1, 2))
)


def members(reference, rows):
    by_start = sorted(range(len(rows)), key=lambda row: rows[row, 0])
    return [
        row for row in by_start if min(reference[1], rows[row, 1]) - max(reference[0], rows[row, 0]) > 1e-5
    ]


@settings(max_examples=150)
@given(intervals, intervals)
def test_pairs_equal_a_plain_loop(references, rows):
    expected = [
        (index, row) for index, reference in enumerate(references) for row in members(reference, rows)
    ]
    assert list(zip(*overlapping_pairs(references, rows), strict=True)) == expected


@settings(max_examples=100)
@given(intervals, intervals, st.integers(0, 99), st.sampled_from([np.float32, np.float64]))
def test_means_equal_a_plain_loop(references, rows, seed, dtype):
    random = np.random.default_rng(seed)
    features = random.normal(size=(len(rows), 3)).astype(dtype)
    features[:, 1] *= random.choice([1, np.nan, np.inf, -np.inf], len(rows))
    expected = np.zeros((len(references), 3))
    for index, reference in enumerate(references):
        for column in range(3 if members(reference, rows) else 0):
            finite = [value for value in features[members(reference, rows), column] if np.isfinite(value)]
            expected[index, column] = np.mean(finite) if finite else np.nan
    np.testing.assert_allclose(interval_means(references, rows, features), expected, atol=1e-6)
