"""The two functions that fit coupled CP models."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from dlmf.coupled.couplings import Coupling, TweedieCoupling, check_power
from dlmf.coupled.inputs import Datasets, check_tweedie_support, per_dataset
from dlmf.coupled.options import ByMode, by_mode, with_constraints, with_given
from dlmf.coupled.preparing import (
    build_result,
    check_compressible,
    check_solvable,
    read_levels,
    read_problem,
    read_search,
    with_shrinkage,
)
from dlmf.coupled.result import CoupledFit
from dlmf.coupled.scaling import Scaling, standardised
from dlmf.coupled.solver.descent import Progress
from dlmf.coupled.solver.fitting import fit, fit_compressed, fit_without_runaways
from dlmf.coupled.solver.least_squares import LeastSquares
from dlmf.coupled.solver.links import Link
from dlmf.coupled.solver.tweedie import Tweedie


def coupled_cp(
    datasets: Datasets,
    rank: int | Sequence[int],
    *,
    couplings: Sequence[Coupling] = (),
    noise: float | Sequence[float | None] | None = None,
    nonnegative: ByMode = False,
    unimodal: ByMode = False,
    smooth: ByMode = None,
    sparse: ByMode = None,
    centre: ByMode = False,
    scale: ByMode = False,
    init: Any = None,
    fixed: ByMode = False,
    pin_scale: bool = False,
    shrink_missing: float | None = None,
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
        datasets: arrays, torch tensors, DataFrames or DataArrays with two or more modes, as a list or by
            name. NaN means missing. Coupled rows that have labels are joined by them.
        rank: one for all datasets, or one each.
        couplings: see `Coupling`. Without any, each dataset is fitted alone.
        noise: σ_k, one for all or one each. Where None, it is estimated from the residuals.
        nonnegative: the modes to hold at or above zero. This and the options down to `fixed` take one value
            for all datasets or a list with one each: a flag, a mode's name, or a list of modes.
        unimodal: the modes whose components are nonnegative with a single peak.
        smooth: by mode, as in {1: 10.0}, the weight of each rank-one term's squared second differences.
        sparse: by mode, as in {0: 0.8}, the least share of each component's entries that are zero.
        centre: the modes across which the mean is first subtracted. True is mode 0.
        scale: the modes whose slices are then brought to an RMS of 1. True is the last mode.
        init: an earlier fit to start from, or per dataset a list of factors, with None for those not known.
        fixed: the modes that keep their factors from `init`.
        pin_scale: hold the first row of every uncoupled mode at 1 (in a dataset with no coupling, of every
            mode but the last), and compare coupled factors as they are. By default only directions count.
        shrink_missing: count missing entries as zeros with this small weight, such as 0.01. By default a
            weight is chosen only for a model that runs away where values are missing.
        compress: first project each mode on this many singular vectors, with one basis for coupled modes.
        starts: how many starting points to try. The default is 10, and 40 if few of those agree; 3 for a
            large tensor with constraints or many missing values.
        max_iterations: the most sweeps in each stage.
        tolerance: stop when a sweep lowers the objective by less than this share.
        seed: fixes the starts. None draws fresh ones.
        batched: the first axis of every dataset runs over independent problems.
        device: "cpu" or "cuda". The default is where the data is.
        progress: called after each sweep with the stage's name, the sweep's number and the objective.
        warn: log a warning if the fit is degenerate, contradicted, unconverged or found by few starts.

    Example:
        >>> import numpy as np
        >>> a, b, c, d = np.random.default_rng(0).normal(size=(4, 10, 2))
        >>> tensor, matrix = np.einsum("ir,jr,kr->ijk", a, b, c), a @ d.T
        >>> fit = coupled_cp([tensor, matrix], rank=2, couplings=[Coupling(modes={0: 0, 1: 0})])
        >>> weights, (shared, loadings) = fit.cp_tensors[1]
        >>> np.allclose(shared * weights @ loadings.T, matrix)
        True
    """
    search = read_search(starts, max_iterations, tolerance, seed, progress)
    inputs, data, links = read_problem(datasets, rank, couplings, Coupling, batched, device)
    data = with_constraints(
        data, inputs, nonnegative=nonnegative, unimodal=unimodal, smooth=smooth, sparse=sparse, fixed=fixed
    )
    data = with_shrinkage(with_given(data, inputs, init), shrink_missing)
    if pin_scale:
        data = [replace(its, pinned=pinned_modes(k, len(its.shape), links)) for k, its in enumerate(data)]
    pairs = list(map(standardised, data, by_mode(centre, "centre", inputs), by_mode(scale, "scale", inputs)))
    model = LeastSquares({k: dataset for k, (dataset, _) in enumerate(pairs)}, links, pin_scale)
    check_solvable(model)
    variances = [None if sigma is None else sigma**2 for sigma in read_levels(noise, data, "noise")]
    if compress is None:
        solution = fit_without_runaways(model, variances, search)
    else:
        check_compressible(data, compress)
        solution = fit_compressed(model, variances, search, compress)
    return _finish(build_result(solution, inputs, [scaling for _, scaling in pairs], search), batched, warn)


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
    search = read_search(starts, max_iterations, tolerance, seed, progress)
    inputs, data, links = read_problem(datasets, rank, couplings, TweedieCoupling, batched, device)
    data = with_constraints(data, inputs, nonnegative=True)
    for index, its_power in enumerate(per_dataset(power, len(data), "power")):
        dataset = data[index]
        data[index] = replace(
            dataset,
            values=dataset.values.double(),
            power=check_power(its_power, f"the power of dataset {dataset.name}"),
            pinned=pinned_modes(index, len(dataset.shape), links),
        )
        check_tweedie_support(data[index], batched)
    model = Tweedie(dict(enumerate(data)), links, pin_scale=True)
    solution = fit(model, read_levels(dispersion, data, "dispersion"), search)
    return _finish(build_result(solution, inputs, [Scaling()] * len(data), search), batched, warn)


def pinned_modes(index: int, order: int, links: Sequence[Link]) -> frozenset[int]:
    """The uncoupled modes of a dataset or, if it has no coupling, all but its last."""
    coupled = {side.key[1] for link in links for side in link.sides if side.key[0] == index}
    return frozenset(range(order)) - (coupled or {order - 1})


def _finish(result: CoupledFit, batched: bool, warn: bool) -> CoupledFit:
    result = result if batched else result[0]
    if warn:
        result.warn_of_trouble()
    return result
