"""Fits one dataset alone, from many starts."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import factors_of, reconstruct, take_starts
from dlmf.coupled.solver.compression import compress, expand
from dlmf.coupled.solver.conventions import canonical, same_components
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.descent import Descent, SearchOptions, descend
from dlmf.coupled.solver.least_squares import LeastSquares
from dlmf.coupled.solver.objective import Objective
from dlmf.coupled.solver.starts import random_starts, starting_points
from dlmf.errors import DlmfError

STARTS = 10
MORE_STARTS = 40
# From this size on, the starts compete on a compressed copy, and only the winner meets the full tensor.
LARGE_ENTRIES = 100_000
# That copy knows nothing of constraints, and guesses at missing values, so then the winner has some rivals.
LARGE_STARTS = 3
FEW_MISSING = 0.05
FILLING_SWEEPS = 4


class Agreement(NamedTuple):
    """The share of the starts, (problems,), that found the best fit's components. One start gives NaN."""

    share: Tensor
    starts: int

    @classmethod
    def among(cls, same: Tensor) -> "Agreement":
        share = same.double().mean(1)
        return cls(share if same.shape[1] > 1 else share * torch.nan, same.shape[1])

    def weakest(self, other: "Agreement") -> "Agreement":
        counts = [its.starts for its in (self, other) if its.starts > 1]
        return Agreement(torch.fmin(self.share, other.share), min(counts, default=1))

    @property
    def doubtful(self) -> Tensor:
        """Whether all the starts of another seed might miss this fit. After five finds, under 1% do."""
        return (self.share * self.starts < 4.5) & (self.share <= 0.5)


@dataclass(frozen=True)
class SoloFits:
    """One dataset's uncoupled fits.

    Attributes:
        ranking: (problems, starts), starts of `descent` from the lowest objective up.
        screening: the agreement on the compressed copy, if its winner was the only start.
    """

    descent: Descent
    ranking: Tensor
    screening: Agreement | None = None

    @cached_property
    def best(self) -> Descent:
        return (
            self.descent
            if len(self.ranking) == len(self.descent.trace)
            else self.descent.take(self.ranking[:, 0])
        )

    def same_as(self, rivals: Tensor) -> Tensor:
        """Whether each start of `ranking` has the components of the start at its place in `rivals`."""
        same = self.ranking == rivals
        if not same.all():
            pair = (take_starts(self.descent.factors, its.flatten()) for its in (self.ranking, rivals))
            same |= same_components(*pair).view_as(same)
        return same

    @cached_property
    def agreement(self) -> Agreement:
        return self.screening or Agreement.among(self.same_as(self.ranking[:, :1].expand_as(self.ranking)))


def is_large(dataset: Dataset) -> bool:
    return len(dataset.shape) > 2 and math.prod(dataset.shape) >= LARGE_ENTRIES


def fit_alone(model: Objective, search: SearchOptions, insist: bool = True) -> SoloFits:
    """Fit the model's one dataset. With `insist`, a best fit that few default starts found gets more."""
    [dataset] = model.datasets.values()
    plain = dataset.mask is None and not dataset.constraints
    if len(dataset.given) == len(dataset.shape) or (len(dataset.shape) == 2 and plain and not dataset.given):
        return _descend_from(model, 1, search)  # a matrix starts at its optimum, the truncated SVD
    if not is_large(dataset) or dataset.given:
        return _compete(model, search, insist)
    guess, screening = _screen(dataset, search, insist)
    if not dataset.constraints and (dataset.count >= (1 - FEW_MISSING) * math.prod(dataset.shape)).all():
        return replace(_descend_from(model, 1, search, guess), screening=screening)
    return _descend_from(model, search.starts or LARGE_STARTS, search, guess)


def _compete(model: Objective, search: SearchOptions, insist: bool) -> SoloFits:
    fits = _descend_from(model, search.starts or STARTS, search)
    [(index, dataset)] = model.datasets.items()
    # The starts of a constrained matrix differ by rotations that fit equally well, which more cannot settle.
    insist = insist and search.starts is None and len(fits.ranking) == 1 and len(dataset.shape) > 2
    if insist and fits.agreement.doubtful:
        return _descend_from(model, MORE_STARTS, search, factors_of(fits.best.factors, index))
    return fits


def _descend_from(
    model: Objective, count: int, search: SearchOptions, guess: list[Tensor] | None = None
) -> SoloFits:
    [(index, dataset)] = model.datasets.items()
    problems = torch.arange(len(dataset.energy), device=dataset.energy.device).repeat_interleave(count)
    points = starting_points(dataset, count, search.generator, guess)
    starts, stage = {(index, mode): factor for mode, factor in enumerate(points)}, f"dataset {dataset.name}"
    if dataset.nonnegative:
        starts = model.feasible(starts)
    if dataset.fixed < dataset.given.keys() < set(dataset.modes):
        # The random factors first settle around the given ones, which they would otherwise overwrite.
        held = replace(model, datasets={index: dataset.holding(dataset.given)})
        starts = descend(held, starts, problems, search, stage).factors
    descent = descend(model, starts, problems, search, stage)
    objectives, ranking = descent.objective.view(-1, count).sort(dim=1, stable=True)
    if not objectives[:, 0].isfinite().all():
        raise DlmfError(f"no start gave a finite fit of {stage}; check the range of its values")
    descent = replace(descent, factors=canonical(model.take(problems), descent.factors))
    return SoloFits(descent, ranking + problems.view(-1, count) * count)


def _screen(dataset: Dataset, search: SearchOptions, insist: bool) -> tuple[list[Tensor], Agreement]:
    """The best of the starts on a compressed copy, as full factors, and the agreement between them."""
    dataset = replace(dataset, power=0.0, constraints={}, pinned=frozenset())
    # Spare directions let the starts tell near optima apart, which a single start has no use for.
    sizes = [dataset.rank + (2 if search.starts == 1 else max(dataset.rank, 5))] * len(dataset.shape)
    core, bases = compress(_filled(dataset, search), sizes, search.generator, rank=dataset.rank)
    # The core keeps little of the noise, so the same absolute gain is a larger share of its objective.
    shrinkage = min(1000, math.prod(dataset.shape) / core[0].numel())
    search = replace(search, tolerance=max(search.tolerance, min(1e-5, search.tolerance * shrinkage)))
    fits = _compete(LeastSquares({0: dataset.with_values(core.double())}, (), False), search, insist)
    factors = expand(fits.best.factors, {(0, mode): basis for mode, basis in bases.items()})
    return factors_of(factors, 0), fits.agreement


def _filled(dataset: Dataset, search: SearchOptions) -> Tensor:
    """The values, with a rough fit where they are missing. Zeros there would be structure of their own."""
    if dataset.mask is None:
        return dataset.values
    model = LeastSquares({0: dataset}, (), False)
    factors = {(0, m): its[:, 0] for m, its in enumerate(random_starts(dataset, 1, search.generator))}
    for _ in range(FILLING_SWEEPS):
        factors = model.sweep(factors, torch.ones_like(dataset.energy).view(-1, 1, 1)).factors
    rough = reconstruct([factor.to(dataset.values.dtype) for factor in factors.values()])
    return rough.clamp_(*dataset.values.aminmax()).lerp_(dataset.values, dataset.mask)
