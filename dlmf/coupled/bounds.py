"""Cramér-Rao bounds on the factors of CP models in Gaussian noise.

The scale is pinned as by `coupled_cp(pin_scale=True)`: the first row of each uncoupled mode is known.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
import scipy.linalg
import torch
from numpy.typing import NDArray

from dlmf.coupled.api import pinned_modes
from dlmf.coupled.couplings import Coupling, Dimensions, check_positive, read_links
from dlmf.coupled.inputs import as_tensor, per_dataset
from dlmf.coupled.labels import Array
from dlmf.coupled.solver.algebra import Key
from dlmf.coupled.solver.links import Link
from dlmf.errors import DlmfError

Matrix = NDArray[np.float64]

MOST_PARAMETERS = 10_000


def cramer_rao_bound(
    factors: Sequence[Sequence[Array]], noise: float | Sequence[float], couplings: Sequence[Coupling] = ()
) -> list[list[Matrix]]:
    """The least variance of each entry of each factor that an unbiased estimator can reach.

    Without couplings this is the standard bound. With them it is the hybrid bound, whose information matrix
    is the data's plus [H_1, −H_2]ᵀ [H_1, −H_2] / σ_c²; at σ_c = 0, the constrained bound.

    Args:
        factors: for each dataset, its true factors, each (rows, rank).
        noise: σ, one for all datasets or one each.

    Returns:
        Variances shaped like `factors`, zero in pinned rows. A factor's sum bounds its total squared error.
    """
    draws = [[_as_matrix(factor, k, 2)[None] for factor in own] for k, own in enumerate(factors)]
    return _bound(draws, noise, couplings, {})


def bayesian_bound(
    draws: Sequence[Sequence[Array]],
    noise: float | Sequence[float],
    couplings: Sequence[Coupling] = (),
    prior_std: Mapping[Key, float] | None = None,
) -> list[list[Matrix]]:
    """The bound for random factors: the data's information is averaged over draws from their prior.

    Args:
        draws: for each dataset, its factors drawn from the prior, each (draws, rows, rank).
        prior_std: by (dataset, mode), the standard deviation of an independent Gaussian prior on that
            factor's entries. Leave out a factor that a coupling draws around another.
    """
    matrices = [[_as_matrix(factor, k, 3) for factor in own] for k, own in enumerate(draws)]
    return _bound(matrices, noise, couplings, prior_std or {})


def fisher_information(factors: Sequence[Matrix]) -> Matrix:
    """JᵀJ of one CP model, averaged over draws. Factors are (draws, rows, rank), and flattened by row."""
    grams = [factor.mT @ factor for factor in factors]

    def block(m: int, n: int) -> Matrix:
        others = math.prod(
            (g for mode, g in enumerate(grams) if mode not in (m, n)), start=np.ones_like(grams[0])
        )
        if m == n:
            return np.kron(np.eye(factors[m].shape[1]), others.mean(0))
        products = np.einsum("dis,djr,drs->irjs", factors[m], factors[n], others, optimize=True) / len(others)
        return products.reshape(factors[m][0].size, -1)

    return np.block([[block(m, n) for n in range(len(factors))] for m in range(len(factors))])


def _as_matrix(factor: Array, dataset: int, axes: int) -> Matrix:
    matrix = as_tensor(factor, f"a factor of dataset {dataset}").double().cpu().numpy()
    if matrix.ndim != axes or not np.isfinite(matrix).all():
        shape = "(rows, rank)" if axes == 2 else "(draws, rows, rank)"
        raise DlmfError(f"each factor of dataset {dataset} must be finite and {shape}; one is {matrix.shape}")
    return matrix


def _bound(
    draws: list[list[Matrix]],
    noise: float | Sequence[float],
    couplings: Sequence[Coupling],
    prior_std: Mapping[Key, float],
) -> list[list[Matrix]]:
    for k, own in enumerate(draws):
        if len(own) < 2 or len({factor.shape[::2] for factor in own}) > 1:
            raise DlmfError(
                f"dataset {k} needs two or more factors of one rank, not {[f.shape[1:] for f in own]}"
            )
    dimensions = [
        Dimensions(str(k), tuple(f.shape[1] for f in own), own[0].shape[2]) for k, own in enumerate(draws)
    ]
    links = read_links(couplings, Coupling, dimensions, torch.device("cpu"))
    shapes = {(k, mode): factor.shape[1:] for k, own in enumerate(draws) for mode, factor in enumerate(own)}
    *firsts, total = accumulate((math.prod(shape) for shape in shapes.values()), initial=0)
    if total > MOST_PARAMETERS:
        raise DlmfError(f"the factors have {total} entries; bounds are limited to {MOST_PARAMETERS}")
    places = {
        key: first + np.arange(math.prod(shape)).reshape(shape)
        for (key, shape), first in zip(shapes.items(), firsts, strict=True)
    }

    sigmas = [check_positive(sigma, "noise") for sigma in per_dataset(noise, len(draws), "noise")]
    information = scipy.linalg.block_diag(
        *(fisher_information(own) / sigmas[k] ** 2 for k, own in enumerate(draws))
    )
    for key, spread in prior_std.items():
        if key not in places:
            raise DlmfError(f"prior_std names {key}, which is not the (dataset, mode) of a factor")
        information[places[key], places[key]] += check_positive(spread, "prior_std") ** -2
    exact = np.zeros((0, total))
    for link in links:
        gaps, variances = _gap_matrix(link, places, total)
        soft = variances > 0
        information += gaps[soft].T @ (gaps[soft] / variances[soft, None])
        exact = np.vstack([exact, gaps[~soft]])

    free = np.ones(total, dtype=bool)
    for k, sizes in enumerate(dimensions):
        for mode in pinned_modes(k, len(sizes.shape), links):
            free[places[k, mode][0]] = False
    bound = np.zeros(total)
    bound[free] = _diagonal_of_inverse(information[np.ix_(free, free)], exact[:, free])
    return [[bound[places[k, mode]] for mode in range(len(own))] for k, own in enumerate(draws)]


def _gap_matrix(link: Link, places: Mapping[Key, NDArray[np.int64]], total: int) -> tuple[Matrix, Matrix]:
    """[H_1, −H_2] over all parameters, with a row per entry of the gap, and each row's σ_c²."""
    gaps = np.zeros((link.rows * link.size, total))
    for side, sign in zip(link.sides, (1, -1), strict=True):
        matrix = np.eye(link.rows) if side.map is None else side.map.numpy()
        gaps[:, places[side.key][:, side.components].ravel()] = sign * np.kron(matrix, np.eye(link.size))
    return gaps, link.variance.expand(link.rows).numpy().repeat(link.size)


def _diagonal_of_inverse(information: Matrix, exact: Matrix) -> Matrix:
    """diag(Z (Zᵀ F Z)⁻¹ Zᵀ), where Z spans the changes that keep the exact couplings."""
    # Noise levels can differ by orders of magnitude, so work with a unit diagonal.
    scale = np.sqrt(np.diag(information)).clip(min=1e-150)
    scaled, constraints = information / np.outer(scale, scale), exact / scale
    basis = np.eye(len(scale))
    if len(exact):
        basis = scipy.linalg.null_space(
            constraints / np.abs(constraints).max(1, keepdims=True).clip(min=1e-300)
        )
    values, vectors = np.linalg.eigh(basis.T @ scaled @ basis)
    if values[0] < 1e-14 * values[-1]:
        raise DlmfError(
            "the information matrix is singular, so no bound exists: the factors are not identifiable "
            "(as for a matrix alone), a pinned first row holds a zero, or a tiny sigma should be 0"
        )
    return ((basis @ vectors) ** 2 / values).sum(1) / scale**2
