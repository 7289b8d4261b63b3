"""The plan of a fit: each dataset alone, then the noise levels, then all datasets together."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import factors_of, reconstruct
from dlmf.coupled.solver.compression import compress_jointly, expand, variance_outside_core
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.descent import Descent, SearchOptions, padded
from dlmf.coupled.solver.least_squares import LEAST_RESOLUTION
from dlmf.coupled.solver.objective import Objective
from dlmf.coupled.solver.solo import Agreement, SoloFits, fit_alone
from dlmf.coupled.solver.together import fit_together, resume, stacking_mode

log = logging.getLogger(__name__)

# Enough for fits that only give noise levels and starts.
ROUGH_TOLERANCE = 1e-5
REWEIGHTINGS = 2
# No coupling of real data is quite true. A cost is let pass if it is below both of these shares, of the
# dataset's squared error and of what its model explains.
NEGLIGIBLE_SHARES = 0.5, 0.01
# A model has run away where it fills in values this many times larger than any that was observed.
RUNAWAY = 1.5
# Missing entries are then shrunk with this weight, times the share of the data that the model leaves over.
SHRINKAGE = 0.1

Variance = float | Tensor | None


@dataclass(frozen=True)
class Solution:
    """The best start of each problem. The other tensors are (problems, datasets).

    Attributes:
        variances: σ² or φ.
        errors: the squared error over the observed entries.
        errors_alone: the same without couplings.
        contradicted: whether the couplings cost more than noise would.
    """

    model: Objective
    best: Descent
    agreement: Agreement
    variances: Tensor
    errors: Tensor
    errors_alone: Tensor
    contradicted: Tensor


@torch.inference_mode()
def fit(
    model: Objective, variances: Sequence[Variance], search: SearchOptions, quick: bool = True
) -> Solution:
    """Minimise the model's objective. A variance of None is estimated."""
    own = _relaxed(model) if quick else model
    solos = {k: _fit_solo(own, k, search) for k in model.datasets}
    bests = {k: solo.best for k, solo in solos.items()}
    alone = torch.cat([own.alone(k).squared_errors(best) for k, best in bests.items()], dim=1)
    noise = torch.stack(
        [
            _estimate_variance(own, k, bests[k]) if variance is None else variance * dataset.weight
            for (k, dataset), variance in zip(model.datasets.items(), variances, strict=True)
        ],
        dim=1,
    )
    if not model.links:
        factors = {key: factor for best in bests.values() for key, factor in best.factors.items()}
        traces = padded([best.trace / noise[:, k, None] for k, best in bests.items()])
        converged = torch.stack([best.converged for best in bests.values()]).all(0)
        best = Descent(model.with_pins(factors), torch.stack(traces).sum(0), converged)
        agreement = reduce(Agreement.weakest, (solo.agreement for solo in solos.values()))
        return Solution(
            model, best, agreement, noise, alone, alone, torch.zeros_like(alone, dtype=torch.bool)
        )

    own_deviances = torch.cat([own.deviances(best, alone[:, k, None]) for k, best in bests.items()], dim=1)

    def judged(best: Descent, agreement: Agreement, used: Tensor) -> Solution:
        errors = model.squared_errors(best)
        costly = _costs_more_than_noise(model, model.deviances(best, errors), own_deviances, noise)
        contradicted = costly & _matters(model, errors, alone)
        return Solution(model, best, agreement, used, errors, alone.minimum(errors), contradicted)

    solution = judged(*fit_together(model.weighted(noise), solos, search), noise)
    if own is not model and solution.contradicted.any():
        return fit(model, variances, search, quick=False)
    estimated = torch.tensor([its is None for its in variances], device=noise.device)
    doubted = solution.contradicted.any(1, keepdim=True) & estimated
    if doubted.any() and not any(dataset.power for dataset in model.datasets.values()):
        return judged(*_reweight(model, solos, search, noise, doubted))
    return solution


def _relaxed(model: Objective) -> Objective:
    """Blocks of one matrix need no starts of their own, so SVDs can stand in for their constrained fits.

    Those are only needed to tell whether a large loss is due to the constraints or to the coupling.
    """
    blocks = model.datasets
    if stacking_mode(model) is None or not all(
        len(its.shape) == 2 and its.constraints for its in blocks.values()
    ):
        return model
    return replace(model, datasets={k: replace(its, constraints={}) for k, its in blocks.items()})


def _fit_solo(model: Objective, index: int, search: SearchOptions) -> SoloFits:
    if model.links:
        search = replace(search, tolerance=max(search.tolerance, ROUGH_TOLERANCE))
    return fit_alone(model.alone(index), search, insist=not model.links)


def _estimate_variance(model: Objective, index: int, best: Descent) -> Tensor:
    dataset = model.datasets[index]
    typical = (dataset.energy / dataset.count) ** (1 - dataset.power / 2)
    spare = dataset.spare_entries
    variance = model.alone(index).residual_statistic(best) / spare.clamp(min=1)
    if model.links and (spare < 1).any():
        log.warning(
            f"Rank {dataset.rank} fits dataset {dataset.name} exactly, which hides its noise level. "
            "It is taken as at least 10% of the data's size; give it if you know it."
        )
    return torch.where(
        spare < 1, 0.01 * typical, variance.clamp(min=max(1e-12, dataset.precision**2 * 1e4) * typical)
    )


def _each(model: Objective, name: str) -> Tensor:
    return torch.stack([getattr(dataset, name) for dataset in model.datasets.values()], dim=1)


def _costs_more_than_noise(model: Objective, deviances: Tensor, alone: Tensor, noise: Tensor) -> Tensor:
    """A true coupling costs about σ² for each value that it ties. Allow twice that, and 6 deviations."""
    tied = torch.zeros_like(deviances)
    for k, mode in model.coupled:
        components = {
            r for link in model.links for s in link.sides if s.key == (k, mode) for r in s.components
        }
        tied[:, k] += len(components) * model.datasets[k].shape[mode]
    variance = noise.maximum(alone / _each(model, "spare_entries").clamp(min=1))
    return deviances - alone > variance * (2 * tied + 6 * (2 * tied).sqrt())


def _matters(model: Objective, errors: Tensor, alone: Tensor) -> Tensor:
    of_error, of_explained = NEGLIGIBLE_SHARES
    return errors - alone > (of_error * alone).minimum(of_explained * (_each(model, "energy") - alone))


def _reweight(
    model: Objective, solos: dict[int, SoloFits], search: SearchOptions, noise: Tensor, doubted: Tensor
) -> tuple[Descent, Agreement, Tensor]:
    """Take the `doubted` noise levels from coupled fits, beginning with one that trusts no dataset more.

    A dataset's own residual misses any noise that is itself of low rank, as when a column is the total of
    others. It then gets a weight at which it overrules the other datasets, whose loss is the only sign.
    """
    count = _each(model, "count")
    power = _each(model, "energy") / count
    used = torch.where(doubted, power * (noise / power).amax(1, keepdim=True), noise)
    rough = replace(search, tolerance=max(search.tolerance, ROUGH_TOLERANCE))
    best, agreement = fit_together(model.weighted(used), solos, rough)
    for options in [rough] * (REWEIGHTINGS - 1) + [search]:
        used = torch.where(doubted, noise.maximum(model.squared_errors(best) / count), noise)
        best = resume(model.weighted(used), best.factors, options)
    return best, agreement, used


@torch.inference_mode()
def fit_without_runaways(model: Objective, variances: Sequence[Variance], search: SearchOptions) -> Solution:
    """Fit, and fit again with some shrinkage for each dataset whose model runs away where values are missing.

    Least squares has no minimum there: a component can go on gaining a little by growing where nothing is
    observed. The weight follows the noise, so that clean data is still filled in faithfully.
    """
    while True:
        solution, changed = fit(model, variances, search), {}
        for k, dataset in model.datasets.items():
            if dataset.mask is not None and dataset.shrink is None and not dataset.power:
                away = _runs_away(dataset, factors_of(solution.best.factors, k))
                if away.any():
                    left_over = (solution.errors[:, k] / dataset.energy).clamp(max=1)
                    changed[k] = replace(dataset, shrink=away * SHRINKAGE * left_over)
        if not changed:
            return solution
        model = replace(model, datasets={**model.datasets, **changed})


def _runs_away(dataset: Dataset, factors: list[Tensor]) -> Tensor:
    model = reconstruct([factor.to(dataset.values.dtype) for factor in factors])
    filled_in, observed = (
        torch.maximum(its.flatten(1).amax(1), -its.flatten(1).amin(1)) for its in (model, dataset.values)
    )
    return ~(filled_in <= RUNAWAY * observed)


@torch.inference_mode()
def fit_compressed(
    model: Objective, variances: Sequence[Variance], search: SearchOptions, size: int
) -> Solution:
    """Fit the jointly compressed datasets, and expand the factors."""
    known = []
    for (index, dataset), variance in zip(model.datasets.items(), variances, strict=True):
        variance = variance_outside_core(dataset, size, search.generator) if variance is None else variance
        if variance is None:
            variance = _estimate_variance(model, index, _fit_solo(model, index, search).best)
        known.append(variance * dataset.weight)
    noise = torch.stack(known, dim=1)
    cores, links, bases = compress_jointly(
        model.weighted(noise).datasets, model.links, size, search.generator
    )
    cores = {index: replace(core, weight=torch.ones_like(core.weight)) for index, core in cores.items()}
    small = fit(replace(model, datasets=cores, links=links), known, search)
    discarded = (_each(model, "energy") - _each(small.model, "energy")).clamp(min=0)
    trace = small.best.trace + (discarded / noise).sum(1, keepdim=True)
    best = Descent(expand(small.best.factors, bases), trace, small.best.converged)
    errors = small.errors + discarded
    if (_each(model, "rounding") > LEAST_RESOLUTION * errors).any():
        errors = model.squared_errors(best)
    alone = (errors - small.errors + small.errors_alone).clamp(min=0)
    return replace(small, model=model, best=best, errors=errors, errors_alone=alone)
