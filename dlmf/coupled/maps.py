"""Matrices that take factors sampled on different grids to one common grid, for `Coupling(maps=...)`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dlmf.errors import DlmfError, require_positive_integers


def dirichlet_map(samples: int, at: int | ArrayLike, period: float = 1.0) -> NDArray[np.float64]:
    """Band-limited interpolation of a periodic signal from K samples, at 0, T, 2T, ...; T = period / K.

        H[l, k] = sin(K x) / (K sin x),   x = π (t_l − k T) / period,

    with tan x in place of sin x when K is even. It is exact for frequencies below K / (2 period).

    Args:
        samples: K.
        at: the times t_l, or how many equally spaced ones to take in a period.

    Returns:
        (times, samples).
    """
    require_positive_integers(samples=samples)
    if not 0 < period < np.inf:
        raise DlmfError(f"period must be a positive number, not {period!r}")
    if np.ndim(at) == 0:
        require_positive_integers(at=at)
        phases = np.linspace(0, 1, int(np.asarray(at)), endpoint=False)
    else:
        phases = _axis(at, "at") / period
    turns = (phases[:, None] - np.arange(samples) / samples + 0.5) % 1 - 0.5
    kernel = np.sinc(samples * turns) / np.sinc(turns)
    return kernel if samples % 2 else kernel * np.cos(np.pi * turns)


def interpolation_map(coordinates: ArrayLike, at: ArrayLike, degree: int = 1) -> NDArray[np.float64]:
    """Spline interpolation along an axis that is not periodic: (len(at), len(coordinates)).

    Args:
        coordinates: where the mode was sampled, in any order and at any spacing.
        at: where to interpolate. Points outside the coordinates' range are refused.
        degree: 1 is linear, which keeps nonnegative factors nonnegative; 3 is cubic.
    """
    from scipy.interpolate import make_interp_spline

    require_positive_integers(degree=degree)
    source, target = _axis(coordinates, "coordinates"), _axis(at, "at")
    if len(np.unique(source)) != len(source) or len(source) <= degree:
        raise DlmfError(
            f"interpolation of degree {degree} needs more than {degree} coordinates, all different"
        )
    slack = 1e-9 * np.ptp(source)
    if target.min() < source.min() - slack or target.max() > source.max() + slack:
        raise DlmfError(
            f"cannot interpolate at {target.min():g} to {target.max():g} "
            f"from coordinates that cover only {source.min():g} to {source.max():g}"
        )
    order = np.argsort(source)
    matrix = make_interp_spline(source[order], np.eye(len(source))[order], k=degree)(target)
    # The solver is fastest on narrow maps, and a spline's far weights are below rounding.
    matrix[np.abs(matrix) < 1e-14] = 0
    return matrix


def overlap_maps(
    coordinates: Mapping[Any, ArrayLike] | Sequence[ArrayLike], degree: int = 1
) -> dict[Any, NDArray[np.float64]]:
    """For each dataset, the map to the coarsest of the grids, over the range that they all cover.

    Example:
        >>> maps = overlap_maps({0: np.arange(250, 451), 1: np.arange(241, 482, 2)})
        >>> maps[0].shape, maps[1].shape
        ((100, 201), (100, 121))
    """
    given = coordinates if isinstance(coordinates, Mapping) else dict(enumerate(coordinates))
    axes = {name: _axis(axis, f"the coordinates of dataset {name}") for name, axis in given.items()}
    low, high = max(axis.min() for axis in axes.values()), min(axis.max() for axis in axes.values())
    inside = [axis[(axis >= low) & (axis <= high)] for axis in axes.values()]
    common = min(inside, key=len)
    if len(common) < 2:
        ranges = ", ".join(
            f"dataset {name} covers {axis.min():g} to {axis.max():g}" for name, axis in axes.items()
        )
        raise DlmfError(f"the grids overlap in fewer than two points: {ranges}")
    return {name: interpolation_map(axis, np.sort(common), degree) for name, axis in axes.items()}


def _axis(values: ArrayLike, what: str) -> NDArray[np.float64]:
    axis = np.atleast_1d(np.squeeze(np.asarray(values, dtype=float)))
    if axis.ndim != 1 or axis.size == 0 or not np.isfinite(axis).all():
        raise DlmfError(f"{what} must be a list of finite numbers")
    return axis
