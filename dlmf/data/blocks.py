"""Passes over large arrays, in blocks that fit the processor's cache and need no big copy."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

VALUES_PER_BLOCK = 2**18


def sample_blocks(shape: Sequence[int], multiple_of: int = 1) -> list[slice]:
    """Slices over the first axis of an array of this shape."""
    size = max(1, VALUES_PER_BLOCK // max(1, math.prod(shape[1:])) // multiple_of) * multiple_of
    return [slice(start, start + size) for start in range(0, shape[0], size)]


def present_steps(features: NDArray[Any], zero_is_value: bool = False) -> NDArray[np.bool_]:
    """From (..., features) to (...): true where a step holds a finite value, by default other than zero."""
    present = np.empty(features.shape[:-1], bool)
    for block in sample_blocks(features.shape):
        finite = np.isfinite(features[block])
        present[block] = (finite if zero_is_value else finite & (features[block] != 0)).any(axis=-1)
    return present
