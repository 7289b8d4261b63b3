"""Passes over (samples, steps, features), in blocks that fit the processor's cache and need no big copy."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

VALUES_PER_BLOCK = 2**18


def sample_blocks(shape: Sequence[int]) -> list[slice]:
    """Slices over the first axis of an array of this shape."""
    size = max(1, VALUES_PER_BLOCK // max(1, math.prod(shape[1:])))
    return [slice(start, start + size) for start in range(0, shape[0], size)]


def present_steps(features: NDArray[np.float32]) -> NDArray[np.bool_]:
    """(samples, steps): true where a step holds a finite value other than zero."""
    present = np.empty(features.shape[:2], bool)
    for block in sample_blocks(features.shape):
        present[block] = (np.isfinite(features[block]) & (features[block] != 0)).any(axis=2)
    return present


def count_non_finite(features: NDArray[np.float32]) -> tuple[int, int]:
    """The numbers of NaN and of infinite values."""
    blocks = (features[block] for block in sample_blocks(features.shape))
    spoiled = [block for block in blocks if not np.isfinite(block).all()]
    return int(sum(np.isnan(b).sum() for b in spoiled)), int(sum(np.isinf(b).sum() for b in spoiled))
