"""The least-squares problem of one factor while the others are held."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import TINY, DimensionTree, times_rows
from dlmf.coupled.solver.constraints import Constraint
from dlmf.coupled.solver.dataset import Dataset

NONNEGATIVE_PASSES = 2


@dataclass(frozen=True)
class NormalEquations:
    """Row i of the factor minimises x_iᵀ G_i x_i − 2 b_iᵀ x_i.

    Attributes:
        gram: G = FᵀF, (starts, 1, rank, rank); with missing values one per row, (starts, rows, rank, rank).
        target: b = Y F, (starts, rank, rows).
        stiffness: for a smooth factor, the weight of each component's second differences, (starts, rank, 1).
    """

    gram: Tensor
    target: Tensor
    stiffness: Tensor | None = None

    def weighted(self, weight: Tensor) -> "NormalEquations":
        weight = weight.view(-1, 1, 1)
        stiffness = None if self.stiffness is None else self.stiffness * weight
        return NormalEquations(self.gram * weight.unsqueeze(-1), self.target * weight, stiffness)

    def __add__(self, other: "NormalEquations") -> "NormalEquations":
        """The equations of one factor that two datasets share."""
        stiff = [its.stiffness for its in (self, other) if its.stiffness is not None]
        stiffness = reduce(torch.add, stiff) if stiff else None
        return NormalEquations(self.gram + other.gram, self.target + other.target, stiffness)

    def downhill(self, factor: Tensor) -> Tensor:
        """b − G x: minus half the gradient."""
        return self.target - times_rows(self.gram, factor)

    def explained(self, factor: Tensor) -> Tensor:
        """‖Y‖² − ‖Y − model‖², less the penalty for roughness, (starts,)."""
        gain = (factor * (self.target + self.downhill(factor))).sum((1, 2))
        return gain if self.stiffness is None else gain - (self.stiffness * _roughness(factor)).sum((1, 2))

    def damped_gram(self, damping: float) -> Tensor:
        """G with a slightly larger diagonal, and so invertible whatever the rank.

        Updates are steps from the current factor, so damping shortens a step but moves no solution.
        """
        diagonal = self.gram.diagonal(dim1=-2, dim2=-1)
        if diagonal.shape[1] > 1:
            diagonal = diagonal.mean(1, keepdim=True)
        return self.gram + torch.diag_embed((damping * diagonal).masked_fill(diagonal == 0, 1.0))

    def inverse(self, damping: float) -> Tensor:
        return torch.linalg.inv_ex(self.damped_gram(damping)).inverse

    def improve(self, factor: Tensor, constraint: Constraint, damping: float) -> Tensor:
        """The least-squares factor or, under a constraint, one that is no worse than `factor` (HALS)."""
        if constraint.fixed:
            return factor
        if constraint.ties_rows:
            return self._by_component(factor, constraint, damping, passes=1)
        free = self._least_squares(factor, damping)
        if not constraint.nonnegative:
            return free
        # One component at a time crawls when they are nearly collinear, so it is left for rows that need it.
        inside = free.amin(1, keepdim=True) >= 0
        if inside.all():
            return free
        return self._by_component(torch.where(inside, free, factor), constraint, damping, NONNEGATIVE_PASSES)

    def _least_squares(self, factor: Tensor, damping: float) -> Tensor:
        if self.gram.shape[1] > 1:
            step = torch.linalg.solve_ex(self.damped_gram(damping), self.downhill(factor).mT.unsqueeze(-1))
            return factor + step.result.squeeze(-1).mT
        gram = self.gram.squeeze(1)
        floor, boost = _damping_matrices(gram.shape[-1], damping, gram.device)
        inverse = torch.linalg.inv_ex(torch.addcmul(floor, gram, boost)).inverse
        return torch.baddbmm(factor, inverse, torch.baddbmm(self.target, gram, factor, alpha=-1))

    def _by_component(self, factor: Tensor, constraint: Constraint, damping: float, passes: int) -> Tensor:
        curvature = self.damped_gram(damping).diagonal(dim1=-2, dim2=-1).mT
        # Per component: (starts, rank, rows or 1) and (starts, rows), already divided by the curvature.
        grams = (self.gram.permute(0, 2, 3, 1) / curvature.unsqueeze(2)).unbind(1)
        targets = (self.target / curvature).unbind(1)
        factor = factor.clone()
        components = factor.unbind(1)
        for r in [*range(len(components))] * passes:
            step = targets[r] - (grams[r] * factor).sum(1)
            if constraint.ties_rows:
                stiffness = None if self.stiffness is None else self.stiffness[:, r]
                goal = components[r] + step
                components[r].copy_(
                    constraint.best_component(components[r], goal, curvature[:, r], stiffness)
                )
            else:
                components[r].add_(step).clamp_(min=0)
        return factor

    def for_scales(self, factor: Tensor) -> "NormalEquations":
        """The equations of one multiplier per component of `factor`, as a factor with a single row."""
        products = factor.mT.unsqueeze(-1) * factor.mT.unsqueeze(-2)
        return NormalEquations(
            (self.gram * products).sum(1, keepdim=True), (self.target * factor).sum(2, keepdim=True)
        )


@cache
def _damping_matrices(rank: int, damping: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """floor + G × boost does the work of `damped_gram` in one operation, for a G that all rows share."""
    identity = torch.eye(rank, dtype=torch.float64, device=device)
    return TINY * identity, 1 + damping * identity


@cache
def _pairs(rank: int, device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The pairs r ≤ s of components, and for each entry of a flattened G the number of its pair."""
    first, second = torch.triu_indices(rank, rank, device=device)
    numbers = first.new_empty(rank, rank)
    numbers[first, second] = numbers[second, first] = torch.arange(len(first), device=device)
    return first, second, numbers.flatten()


def _roughness(factor: Tensor) -> Tensor:
    return factor.diff(n=2).square().sum(-1, keepdim=True)


def roughness_penalty(dataset: Dataset, factors: Sequence[Tensor], without: int | None = None) -> Tensor:
    """Per component, (starts, rank, 1): Σ_m smooth_m ‖D a_m‖² Π_(n ≠ m) ‖a_n‖², leaving out one mode."""
    total = torch.zeros_like(factors[0][..., :1])
    for mode, weight in dataset.smooth.items():
        if mode != without:
            total += weight * _roughness(factors[mode]) * _squared_lengths(factors, {mode, without})
    return total


def _squared_lengths(factors: Sequence[Tensor], without: set[int | None]) -> Tensor:
    lengths = (its.square().sum(-1, keepdim=True) for mode, its in enumerate(factors) if mode not in without)
    return reduce(torch.mul, lengths, torch.ones_like(factors[0][..., :1]))


class EquationBuilder:
    """Builds one dataset's normal equations, reusing the work on factors that have not changed."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self.values = DimensionTree(dataset.values)
        self.mask = None if dataset.entry_weights is None else DimensionTree(dataset.entry_weights)
        self.products: dict[int, tuple[Tensor, Tensor]] = {}

    def __call__(self, factors: Sequence[Tensor], mode: int) -> NormalEquations:
        equations = NormalEquations(self._gram(factors, mode), self.values.mttkrp(factors, mode))
        if not self.dataset.smooth:
            return equations
        ridge = torch.diag_embed(roughness_penalty(self.dataset, factors, without=mode).mT)
        weight = self.dataset.smooth.get(mode)
        stiffness = None if weight is None else weight * _squared_lengths(factors, {mode})
        return replace(equations, gram=equations.gram + ridge, stiffness=stiffness)

    def _gram(self, factors: Sequence[Tensor], mode: int) -> Tensor:
        if self.mask is None:
            grams = [self._products(factor, other) for other, factor in enumerate(factors) if other != mode]
            return reduce(torch.mul, grams).unsqueeze(1)
        # G_i[r, s] = Σ_jk mask_ijk (b_jr b_js) (c_kr c_ks) is itself an MTTKRP, of the mask.
        products = [its if other == mode else self._products(its, other) for other, its in enumerate(factors)]
        upper, (starts, rank, _) = self.mask.mttkrp(products, mode), factors[0].shape
        return (
            upper.index_select(1, _pairs(rank, upper.device)[2])
            .view(starts, rank, rank, -1)
            .permute(0, 3, 1, 2)
        )

    def _products(self, factor: Tensor, mode: int) -> Tensor:
        """The products of each pair of components: summed over rows, unless the mask changes along them."""
        if mode not in self.products or self.products[mode][0] is not factor:
            if self.mask is None:
                products = torch.bmm(factor, factor.mT)
            else:
                first, second, _ = _pairs(factor.shape[1], factor.device)
                products = factor.index_select(1, first) * factor.index_select(1, second)
                products = products if self.mask.shape[mode] > 1 else products.sum(-1, keepdim=True)
            self.products[mode] = factor, products
        return self.products[mode][1]
