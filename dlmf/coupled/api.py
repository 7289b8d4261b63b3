"""The two functions that fit coupled CP models."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import torch

from dlmf.coupled.couplings import (
    Coupling,
    Dimensions,
    TweedieCoupling,
    check_positive,
    check_power,
    read_links,
)
from dlmf.coupled.inputs import Datasets, first_position, named_arrays, per_dataset, read_datasets
from dlmf.coupled.result import CoupledFit, build_result, warn_of_trouble
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.descent import Progress, SearchOptions
from dlmf.coupled.solver.fitting import Solution, fit, fit_compressed
from dlmf.coupled.solver.gaps import block_unknowns
from dlmf.coupled.solver.least_squares import LeastSquares
from dlmf.coupled.solver.links import Link, linked_groups
from dlmf.coupled.solver.objective import Objective
from dlmf.coupled.solver.tweedie import Tweedie
from dlmf.errors import DlmfError, require_positive_integers

# Couplings through dense maps solve one system of common rows × shared components.
MOST_DENSE_UNKNOWNS = 10_000


def coupled_cp(
    datasets: Datasets,
    rank: int | Sequence[int],
    *,
    couplings: Sequence[Coupling] = (),
    noise: float | Sequence[float | None] | None = None,
    nonnegative: bool | Sequence[bool | Sequence[int]] = False,
    pin_scale: bool = False,
    shrink_missing: float = 0.0,
    compress: int | None = None,
    starts: int | None = None,
    max_iterations: int = 1000,
    tolerance: float = 1e-8,
    seed: int | None = 0,
    batched: bool = False,
    device: str | torch.device | None = None,
    progress: Progress | None = None,
    warn: bool = True,
) -> CoupledFit:
    """Fit a CP model to each dataset, with some of their factors tied together. It minimises

        Σ_k ‖Y_k − [[A_k, B_k, C_k]]‖² / σ_k²  +  Σ_couplings ‖H_1 C_1 − H_2 C_2‖² / σ_c².

    Args:
        datasets: arrays or torch tensors with two or more modes, as a list or by name. NaN means missing.
        rank: one for all datasets, or one each.
        couplings: see `Coupling`. Without any, each dataset is fitted alone.
        noise: σ_k, one for all or one each. Where None, it is estimated from the dataset's own fit.
        nonnegative: one flag for all, or for each dataset a flag or a list of modes.
        pin_scale: hold the first row of every uncoupled mode at 1 (in a dataset with no coupling, of every
            mode but the last), and compare coupled factors as they are. By default only directions count.
        shrink_missing: count missing entries as zeros with this small weight, such as 0.01. It keeps
            components from growing without limit where whole regions are missing.
        compress: first project each mode on this many singular vectors, with one basis for coupled modes.
        starts: how many starting points to try. The default is 10, or 3 for a large tensor with missing
            values or nonnegativity.
        max_iterations: the most sweeps in each stage.
        tolerance: stop when a sweep lowers the objective by less than this share.
        seed: fixes the starts. None draws fresh ones.
        batched: the first axis of every dataset runs over independent problems.
        device: "cpu" or "cuda". The default is where the data is.
        progress: called after each sweep with the stage's name, the sweep's number and the objective.
        warn: log a warning if the fit is degenerate or has not converged.

    Example:
        >>> import numpy as np
        >>> a, b, c, d = np.random.default_rng(0).normal(size=(4, 10, 2))
        >>> tensor, matrix = np.einsum("ir,jr,kr->ijk", a, b, c), a @ d.T
        >>> fit = coupled_cp([tensor, matrix], rank=2, couplings=[Coupling(modes={0: 0, 1: 0})])
        >>> weights, (shared, loadings) = fit.cp_tensors[1]
        >>> np.allclose(shared * weights @ loadings.T, matrix)
        True
    """
    search = _read_search(starts, max_iterations, tolerance, seed, progress)
    data = read_datasets(datasets, rank, batched, device)
    dimensions = [Dimensions(dataset.name, dataset.shape, dataset.rank) for dataset in data]
    links = read_links(couplings, Coupling, dimensions, data[0].values.device)
    _check_solvable(links, data, pin_scale)
    for index, modes in enumerate(per_dataset(nonnegative, len(data), "nonnegative")):
        pinned = pinned_modes(index, len(data[index].shape), links) if pin_scale else frozenset()
        data[index] = replace(data[index], nonnegative=_read_modes(modes, data[index]), pinned=pinned)
    variances = [None if sigma is None else sigma**2 for sigma in _read_levels(noise, data, "noise")]
    model = LeastSquares(_with_shrinkage(data, shrink_missing), links, pin_scale)
    if compress is None:
        solution = fit(model, variances, search)
    else:
        _check_compressible(data, compress)
        solution = fit_compressed(model, variances, search, compress)
    return _finish(replace(model, datasets=dict(enumerate(data))), solution, datasets, batched, warn)


def tweedie_cp(
    datasets: Datasets,
    rank: int | Sequence[int],
    *,
    power: float | Sequence[float],
    couplings: Sequence[TweedieCoupling] = (),
    dispersion: float | Sequence[float | None] | None = None,
    starts: int | None = None,
    max_iterations: int = 3000,
    tolerance: float = 1e-7,
    seed: int | None = 0,
    batched: bool = False,
    device: str | torch.device | None = None,
    progress: Progress | None = None,
    warn: bool = True,
) -> CoupledFit:
    """Fit nonnegative CP models to data whose variance is φ × mean^β, by multiplicative updates. It minimises

        Σ_k d_β(Y_k | [[A_k, B_k, C_k]]) / φ_k  +  Σ_couplings Σ_ij (β/2) log C_ij + d_β(C_ij | C′_ij) / φ_c.

    The columns of every uncoupled mode sum to 1 (in a dataset with no coupling, of every mode but the last),
    so the coupled factors carry the scale, and their datasets must be in comparable units.

    Args:
        power: β, one for all datasets or one each: 1 Poisson, 2 Gamma, 3 inverse Gaussian, or any between.
        couplings: see `TweedieCoupling`.
        dispersion: φ_k. Where None, it is estimated from the Pearson residuals of the dataset's own fit.

    The other arguments are those of `coupled_cp`.
    """
    search = _read_search(starts, max_iterations, tolerance, seed, progress)
    data = read_datasets(datasets, rank, batched, device)
    dimensions = [Dimensions(dataset.name, dataset.shape, dataset.rank) for dataset in data]
    links = read_links(couplings, TweedieCoupling, dimensions, data[0].values.device)
    for index, its_power in enumerate(per_dataset(power, len(data), "power")):
        dataset = data[index]
        data[index] = replace(
            dataset,
            power=check_power(its_power, f"the power of dataset {dataset.name}"),
            nonnegative=frozenset(dataset.modes),
            pinned=pinned_modes(index, len(dataset.shape), links),
        )
        _check_tweedie_support(data[index], batched)
    dispersions = _read_levels(dispersion, data, "dispersion")
    in_float64 = {
        index: replace(dataset, values=dataset.values.double()) for index, dataset in enumerate(data)
    }
    solution = fit(Tweedie(in_float64, links, pin_scale=True), dispersions, search)
    return _finish(Tweedie(dict(enumerate(data)), links, pin_scale=True), solution, datasets, batched, warn)


def pinned_modes(index: int, order: int, links: Sequence[Link]) -> frozenset[int]:
    """The uncoupled modes of a dataset or, if it has no coupling, all but its last."""
    coupled = {side.key[1] for link in links for side in link.sides if side.key[0] == index}
    return frozenset(range(order)) - (coupled or {order - 1})


def _finish(
    model: Objective, solution: Solution, datasets: Datasets, batched: bool, warn: bool
) -> CoupledFit:
    result = build_result(model, solution, list(named_arrays(datasets).values()))
    if warn:
        warn_of_trouble(result)
    return result if batched else result[0]


def seeded_generator(seed: int | None) -> torch.Generator:
    generator = torch.Generator()
    if seed is None:
        generator.seed()
        return generator
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise DlmfError(f"seed must be a whole number of at least 0, not {seed!r}")
    return generator.manual_seed(int(seed))


def _read_search(
    starts: int | None, max_iterations: int, tolerance: float, seed: int | None, progress: Progress | None
) -> SearchOptions:
    require_positive_integers(starts=1 if starts is None else starts, max_iterations=max_iterations)
    if not isinstance(tolerance, Real) or not 0 <= tolerance < 1:
        raise DlmfError(f"tolerance must be at least 0 and below 1, not {tolerance!r}")
    return SearchOptions(starts, max_iterations, tolerance, seeded_generator(seed), progress)


def _read_levels(setting: Any, data: Sequence[Dataset], what: str) -> list[float | None]:
    return [
        None if level is None else check_positive(level, f"the {what} of dataset {dataset.name}")
        for dataset, level in zip(data, per_dataset(setting, len(data), what), strict=True)
    ]


def _read_modes(setting: Any, dataset: Dataset) -> frozenset[int]:
    if isinstance(setting, bool):
        return frozenset(dataset.modes if setting else ())
    if not isinstance(setting, Sequence) or any(mode not in dataset.modes for mode in setting):
        raise DlmfError(
            f"nonnegative for dataset {dataset.name} must be true, false or a list of its modes "
            f"(0 to {dataset.modes[-1]}), not {setting!r}"
        )
    return frozenset(setting)


def _with_shrinkage(data: Sequence[Dataset], weight: float) -> dict[int, Dataset]:
    if not isinstance(weight, Real) or not 0 <= weight <= 1:
        raise DlmfError(f"shrink_missing must be from 0 to 1, not {weight!r}")
    return {
        index: replace(dataset, mask=dataset.mask.clamp(min=weight))
        if weight and dataset.mask is not None
        else dataset
        for index, dataset in enumerate(data)
    }


def _check_solvable(links: Sequence[Link], data: Sequence[Dataset], pin_scale: bool) -> None:
    if not pin_scale and any(link.offset is not None for link in links):
        raise DlmfError("an offset has no meaning while the factors' scale is free; set pin_scale to true")
    for keys, group in linked_groups(links):
        for (index, mode), (next_index, next_mode) in pairwise(keys):
            if index == next_index:
                name = data[index].name
                raise DlmfError(
                    f"the couplings tie modes {mode} and {next_mode} of dataset {name} to each other"
                )
        if (unknowns := block_unknowns(group, pin_scale)) > MOST_DENSE_UNKNOWNS:
            raise DlmfError(
                f"the maps for mode {keys[0][1]} of dataset {data[keys[0][0]].name} tie {unknowns} values "
                f"(rows × components) together; the limit is {MOST_DENSE_UNKNOWNS}, so use a coarser grid"
            )


def _check_compressible(data: Sequence[Dataset], size: int) -> None:
    require_positive_integers(compress=size)
    for dataset in data:
        if size < dataset.rank:
            raise DlmfError(f"compress is {size}, below the rank {dataset.rank} of dataset {dataset.name}")
        if dataset.mask is not None or dataset.nonnegative or dataset.pinned:
            raise DlmfError(
                f"dataset {dataset.name} cannot be compressed: a change of basis loses missing values, "
                "nonnegativity and pinned rows"
            )


def _check_tweedie_support(dataset: Dataset, batched: bool) -> None:
    if (negative := dataset.values < 0).any():
        raise DlmfError(
            f"dataset {dataset.name} is negative at {first_position(negative, batched)}; "
            "a Tweedie loss needs nonnegative data"
        )
    zero = dataset.values == 0 if dataset.mask is None else (dataset.values == 0) & (dataset.mask > 0)
    if dataset.power >= 2 and zero.any():
        raise DlmfError(
            f"dataset {dataset.name} is zero at {first_position(zero, batched)}, which a power of 2 or more "
            "cannot produce; use a lower power, or NaN for missing values"
        )
