"""Fits coupled datasets together, starting from their own fits."""

from dataclasses import replace

import torch

from dlmf.coupled.solver.algebra import Factors, take_starts
from dlmf.coupled.solver.conventions import canonical
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.descent import Descent, SearchOptions, descend
from dlmf.coupled.solver.least_squares import LeastSquares
from dlmf.coupled.solver.matching import matched_starts
from dlmf.coupled.solver.objective import Objective
from dlmf.coupled.solver.solo import LARGE_STARTS, Agreement, SoloFits, fit_alone, is_large
from dlmf.errors import DlmfError

STAGE = "all datasets"


def fit_together(
    model: Objective, solos: dict[int, SoloFits], search: SearchOptions
) -> tuple[Descent, Agreement]:
    """The best fit of each problem, and how many starts found it."""
    datasets = model.datasets
    if all(len(dataset.given) == len(dataset.shape) for dataset in datasets.values()):
        given = {(k, mode): its for k, dataset in datasets.items() for mode, its in dataset.given.items()}
        best = resume(model, model.feasible(given), search)
        return best, Agreement.among(best.converged[:, None])
    if (mode := stacking_mode(model)) is not None:
        return _fit_stacked(model, mode, search)
    return _fit_from_solos(model, solos, search)


def resume(model: Objective, factors: Factors, search: SearchOptions) -> Descent:
    """Descend from one start per problem."""
    some = next(iter(factors.values()))
    descent = descend(model, factors, torch.arange(len(some), device=some.device), search, STAGE)
    _require_feasible(descent.objective)
    return replace(descent, factors=canonical(model, descent.factors))


def _require_feasible(objectives: torch.Tensor) -> None:
    if not objectives.isfinite().all():
        raise DlmfError(
            "no factors were found that meet the exact couplings; check the maps, or use a sigma above 0"
        )


def _fit_from_solos(
    model: Objective, solos: dict[int, SoloFits], search: SearchOptions
) -> tuple[Descent, Agreement]:
    """Start j joins each dataset's j-th best fit. A start that repeats the one before is not run again."""
    count = max(solo.ranking.shape[1] for solo in solos.values())
    if search.starts is None and any(map(is_large, model.datasets.values())):
        count = min(count, LARGE_STARTS)
    some = next(iter(solos.values())).ranking
    new = (torch.arange(count, device=some.device) == 0).repeat(len(some), 1)
    for solo in solos.values():
        above = torch.cat([solo.ranking[:, :1], solo.ranking[:, :-1]], dim=1)
        new[:, : solo.ranking.shape[1]] |= ~solo.same_as(above)[:, :count]
    problems, places = new.nonzero(as_tuple=True)
    factors: Factors = {}
    for solo in solos.values():
        own_places = torch.where(places < solo.ranking.shape[1], places, 0)
        factors |= take_starts(solo.descent.factors, solo.ranking[problems, own_places])

    starts, sources = matched_starts(model, model.with_pins(factors), places == 0, search.generator)
    weighted = model.take(problems[sources])
    descent = descend(model, weighted.feasible(starts), problems[sources], search, STAGE)
    descent = replace(descent, factors=canonical(weighted, descent.factors))

    # A source has several starts where it is open which components are shared. Its best one stands for it.
    order = descent.objective.argsort(stable=True)
    places = some.new_full(problems.shape, len(order)).scatter_reduce(0, sources, order.argsort(), "amin")
    places = places[new.flatten().cumsum(0) - 1].view(-1, count)
    ranked = SoloFits(descent, order[places.sort(dim=1).values])
    _require_feasible(ranked.best.objective)
    agreement = ranked.agreement
    for solo in solos.values():
        agreement = agreement if solo.screening is None else agreement.weakest(solo.screening)
    return ranked.best, agreement


def stacking_mode(model: Objective) -> int | None:
    """The mode along which the datasets are blocks of one, if they share all their other factors."""
    if not isinstance(model, LeastSquares) or model.pin_scale or not model.links:
        return None
    first = next(iter(model.datasets.values()))
    shared = {keys[0][1] for keys in model.shared if keys == [(k, keys[0][1]) for k in model.datasets]}
    own = set(first.modes) - shared
    alike = all(
        (its.modes, its.constraints, its.values.dtype) == (first.modes, first.constraints, first.values.dtype)
        and not its.given
        and its.shrink is None
        for its in model.datasets.values()
    )
    if not alike or len(own) != 1 or len(model.coupled) > len(shared) * len(model.datasets):
        return None
    return None if first.constraint(min(own)).ties_rows else min(own)


def _fit_stacked(model: Objective, mode: int, search: SearchOptions) -> tuple[Descent, Agreement]:
    """One fit of [Y_1 / σ_1, Y_2 / σ_2, ...], which has the same objective."""
    blocks = list(model.datasets.values())
    sizes, scales = [block.shape[mode] for block in blocks], [block.weight.sqrt() for block in blocks]
    stacked = _stack(blocks, scales, mode)
    fits = fit_alone(LeastSquares({0: stacked}, (), False), search)
    best = fits.best
    factors = {(k, m): best.factors[0, m] for k in model.datasets for m in stacked.modes}
    for k, part, scale in zip(model.datasets, best.factors[0, mode].split(sizes, -1), scales, strict=True):
        factors[k, mode] = part / scale.view(-1, 1, 1)
    return replace(best, factors=factors, errors=None), fits.agreement


def _stack(blocks: list[Dataset], scales: list[torch.Tensor], mode: int) -> Dataset:
    each = (-1, *[1] * len(blocks[0].shape))
    pairs = zip(blocks, scales, strict=True)
    values = torch.cat([its.values * scale.to(its.values).view(each) for its, scale in pairs], 1 + mode)
    complete = all(block.mask is None for block in blocks)
    stacked = blocks[0].with_values(
        values, None if complete else torch.cat([its.observed for its in blocks], 1 + mode)
    )
    return replace(stacked, name="blocks", weight=torch.ones_like(stacked.weight))
