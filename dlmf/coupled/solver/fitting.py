"""The plan of a fit: each dataset alone, then the noise levels, then all datasets together."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import Factors, factors_of, row_norms, take_starts
from dlmf.coupled.solver.compression import compress, compress_jointly, expand, variance_outside_core
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.descent import Descent, SearchOptions, descend, padded
from dlmf.coupled.solver.least_squares import LeastSquares
from dlmf.coupled.solver.matching import matched_starts
from dlmf.coupled.solver.objective import Objective
from dlmf.coupled.solver.starts import starting_points
from dlmf.coupled.solver.tweedie import Tweedie
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

STARTS = 10
# From this size on, the starts compete on a compressed copy, and only the winner meets the full tensor.
LARGE_ENTRIES = 100_000
# That copy knows nothing of masks, signs or Tweedie losses, so with those the winner has some rivals.
LARGE_CONSTRAINED_STARTS = 3
SAME_OBJECTIVE = 1e-5

Variance = float | Tensor | None


@dataclass(frozen=True)
class Solution:
    """The best start of each problem.

    Attributes:
        variances: per dataset, (problems,), σ² or φ.
        agreement: (problems,), the share of starts that ended at the best objective.
    """

    best: Descent
    variances: list[Tensor]
    agreement: Tensor


@dataclass(frozen=True)
class SoloFits:
    """One dataset's uncoupled fits.

    Attributes:
        ranking: (problems, starts), starts of `descent` from the lowest objective up.
        like_previous: (problems, starts), true where a fit equals the one ranked above it.
        screening_agreement: (problems,), the agreement on the compressed copy; 1 if there was none.
    """

    descent: Descent
    ranking: Tensor
    like_previous: Tensor
    screening_agreement: Tensor

    @property
    def best(self) -> Descent:
        return self.descent.take(self.ranking[:, 0])

    @property
    def agreement(self) -> Tensor:
        return self.screening_agreement * self.like_previous.cumprod(1).double().mean(1)


@torch.inference_mode()
def fit(model: Objective, variances: Sequence[Variance], search: SearchOptions) -> Solution:
    """Minimise the model's objective. A variance of None is estimated, once, from the dataset's own fit."""
    solos = {
        index: _fit_alone(
            model.alone(index), index, search, only_a_start=bool(model.links) and variance is not None
        )
        for index, variance in zip(model.datasets, variances, strict=True)
    }
    known = [
        _estimate_variance(model, index, solos[index].best) if variance is None else variance * dataset.weight
        for (index, dataset), variance in zip(model.datasets.items(), variances, strict=True)
    ]
    if model.links:
        weighted = {
            index: replace(dataset, weight=1 / known[index]) for index, dataset in model.datasets.items()
        }
        best, agreement = _fit_together(replace(model, datasets=weighted), solos, search)
        return Solution(best, known, agreement)
    bests = [solo.best for solo in solos.values()]
    factors = {key: factor for best in bests for key, factor in best.factors.items()}
    traces = padded([best.trace / variance.unsqueeze(1) for best, variance in zip(bests, known, strict=True)])
    converged = torch.stack([best.converged for best in bests]).all(0)
    agreement = torch.stack([solo.agreement for solo in solos.values()]).amin(0)
    return Solution(Descent(_pinned(model, factors), torch.stack(traces).sum(0), converged), known, agreement)


@torch.inference_mode()
def fit_compressed(
    model: Objective, variances: Sequence[Variance], search: SearchOptions, size: int
) -> Solution:
    """Fit the jointly compressed datasets, and expand the factors."""
    weighted, known = {}, []
    for (index, dataset), variance in zip(model.datasets.items(), variances, strict=True):
        variance = variance_outside_core(dataset, size, search.generator) if variance is None else variance
        if variance is None:
            alone = _fit_alone(model.alone(index), index, search)
            variance = _estimate_variance(model, index, alone.best)
        known.append(variance)
        weighted[index] = replace(dataset, weight=dataset.weight / variance)
    cores, links, bases = compress_jointly(weighted, model.links, size, search.generator)
    discarded = torch.stack(
        [(weighted[k].energy - core.energy) * core.weight for k, core in cores.items()]
    ).sum(0)
    cores = {index: replace(core, weight=torch.ones_like(core.weight)) for index, core in cores.items()}
    solution = fit(replace(model, datasets=cores, links=links), known, search)
    best = solution.best
    return replace(
        solution, best=Descent(expand(best.factors, bases), best.trace + discarded[:, None], best.converged)
    )


def _pinned(model: Objective, factors: Factors) -> Factors:
    return model.feasible(factors) if model.pin_scale and not isinstance(model, Tweedie) else factors


def _fit_alone(
    model: Objective, index: int, search: SearchOptions, screen: bool = True, only_a_start: bool = False
) -> SoloFits:
    dataset = model.datasets[index]
    count, guess, agreement = search.starts or STARTS, None, torch.ones_like(dataset.energy)
    unconstrained = dataset.mask is None and not dataset.nonnegative
    if len(dataset.shape) == 2 and unconstrained:
        count = 1  # the truncated SVD is the optimum
    elif screen and len(dataset.shape) > 2 and math.prod(dataset.shape) >= LARGE_ENTRIES:
        guess, screening_agreement = _screen(dataset, index, search)
        if unconstrained:
            count, agreement = 1, screening_agreement
            search = replace(search, max_iterations=1) if only_a_start else search
        else:
            count = search.starts or LARGE_CONSTRAINED_STARTS

    problems = torch.arange(len(dataset.energy), device=dataset.energy.device).repeat_interleave(count)
    points = starting_points(dataset, count, search.generator, guess)
    starts = {(index, mode): factor for mode, factor in enumerate(points)}
    if dataset.nonnegative:
        starts = model.feasible(starts)
    descent = descend(model, starts, problems, search, f"dataset {dataset.name}")
    descent = replace(descent, factors=_largest_first(descent.factors))

    objectives, ranking = descent.objective.view(-1, count).sort(dim=1, stable=True)
    if not objectives[:, 0].isfinite().all():
        raise DlmfError(
            f"no start gave a finite fit of dataset {dataset.name}; check the range of its values"
        )
    above = torch.cat([objectives[:, :1], objectives[:, :-1]], dim=1)
    like_previous = objectives - above <= _margin(above, [dataset], search)
    return SoloFits(descent, ranking + problems.view(-1, count) * count, like_previous, agreement)


def _margin(objectives: Tensor, datasets: Sequence[Dataset], search: SearchOptions) -> Tensor:
    """How far two objectives, (problems, any), may differ and still stand for the same solution."""
    share = max(SAME_OBJECTIVE, 100 * search.tolerance, *(1e3 * dataset.precision for dataset in datasets))
    sizes = [d.precision * d.weight * d.count * (d.energy / d.count) ** (1 - d.power / 2) for d in datasets]
    return share * objectives.abs() + 1e-3 * torch.stack(sizes).sum(0).unsqueeze(1)


def _screen(dataset: Dataset, index: int, search: SearchOptions) -> tuple[list[Tensor], Tensor]:
    """The best of the starts on a compressed copy, as full factors, and the agreement between them."""
    size = max(2 * dataset.rank, dataset.rank + 5)
    core, bases = compress(dataset.values, [size] * len(dataset.shape), search.generator)
    # Missing entries count as zeros here, which shrinks the core by the share that is missing.
    core = core.double() * (math.prod(dataset.shape) / dataset.count).view(-1, *[1] * len(dataset.shape))
    small = replace(dataset.with_values(core), power=0.0, nonnegative=frozenset(), pinned=frozenset())
    # The core keeps little of the noise, so the same absolute gain is a larger share of its objective.
    shrinkage = min(1000, math.prod(dataset.shape) / math.prod(small.shape))
    search = replace(search, tolerance=max(search.tolerance, min(1e-5, search.tolerance * shrinkage)))
    fits = _fit_alone(LeastSquares({index: small}, (), pin_scale=False), index, search, screen=False)
    factors = expand(fits.best.factors, {(index, mode): basis for mode, basis in bases.items()})
    return factors_of(factors, index), fits.agreement


def _largest_first(factors: Factors) -> Factors:
    sizes = torch.stack([row_norms(factor) for factor in factors.values()]).prod(0)
    order = sizes.argsort(dim=1, descending=True, stable=True)
    return {key: factor.take_along_dim(order, dim=1) for key, factor in factors.items()}


def _estimate_variance(model: Objective, index: int, best: Descent) -> Tensor:
    dataset = model.datasets[index]
    typical = (dataset.energy / dataset.count) ** (1 - dataset.power / 2)
    spare = dataset.spare_entries
    variance = model.residual_statistic(index, best.factors, best.objective) / spare.clamp(min=1)
    if model.links and (spare < 1).any():
        log.warning(
            f"Rank {dataset.rank} fits dataset {dataset.name} exactly, which hides its noise level. "
            "It is taken as 10% of the data's size; give it if you know it."
        )
    return torch.where(
        spare < 1, 0.01 * typical, variance.clamp(min=max(1e-12, dataset.precision**2 * 1e4) * typical)
    )


def _fit_together(
    model: Objective, solos: dict[int, SoloFits], search: SearchOptions
) -> tuple[Descent, Tensor]:
    """Start j joins each dataset's j-th best fit. A start that repeats the one before is not run again."""
    count = max(solo.ranking.shape[1] for solo in solos.values())
    some = next(iter(solos.values())).ranking
    places = torch.arange(count, device=some.device)
    new = (places == 0).repeat(len(some), 1)
    for solo in solos.values():
        new[:, : solo.ranking.shape[1]] |= ~solo.like_previous
    problems, places = new.nonzero(as_tuple=True)
    factors: Factors = {}
    for solo in solos.values():
        own_places = torch.where(places < solo.ranking.shape[1], places, 0)
        factors |= take_starts(solo.descent.factors, solo.ranking[problems, own_places])

    starts, sources = matched_starts(model, _pinned(model, factors), places == 0, search.generator)
    descent = descend(model, model.feasible(starts), problems[sources], search, "all datasets")

    ends = descent.objective
    by_source = ends.new_full(problems.shape, torch.inf).scatter_reduce(0, sources, ends, "amin")
    by_start = by_source[new.flatten().cumsum(0) - 1].view(-1, count)
    lowest = by_start.amin(1, keepdim=True)
    if not lowest.isfinite().all():
        raise DlmfError(
            "no factors were found that meet the exact couplings; check the maps, or use a sigma above 0"
        )
    winners = (ends == lowest[problems[sources], 0]).nonzero()[:, 0]
    best = some.new_full((len(some),), len(ends)).scatter_reduce(
        0, problems[sources][winners], winners, "amin"
    )
    agreement = (by_start - lowest <= _margin(lowest, list(model.datasets.values()), search)).double().mean(1)
    screening_agreement = torch.stack([solo.screening_agreement for solo in solos.values()]).amin(0)
    return descent.take(best), agreement * screening_agreement
