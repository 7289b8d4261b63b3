"""The least-squares problem of one factor while the others are held."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import DimensionTree, times_rows
from dlmf.coupled.solver.dataset import Dataset

NONNEGATIVE_PASSES = 3


@dataclass(frozen=True)
class NormalEquations:
    """Row i of the factor minimises x_iᵀ G_i x_i − 2 b_iᵀ x_i.

    Attributes:
        gram: G = FᵀF, (starts, 1, rank, rank); with missing values one per row, (starts, rows, rank, rank).
        target: b = Y F, (starts, rank, rows).
    """

    gram: Tensor
    target: Tensor

    def weighted(self, weight: Tensor) -> "NormalEquations":
        return NormalEquations(self.gram * weight.view(-1, 1, 1, 1), self.target * weight.view(-1, 1, 1))

    def downhill(self, factor: Tensor) -> Tensor:
        """b − G x: minus half the gradient."""
        return self.target - times_rows(self.gram, factor)

    def explained(self, factor: Tensor) -> Tensor:
        """‖Y‖² − ‖Y − model‖², (starts,)."""
        return (factor * (self.target + self.downhill(factor))).sum((1, 2))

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

    def improve(self, factor: Tensor, nonnegative: bool, damping: float) -> Tensor:
        """The least-squares factor, or a nonnegative one that is no worse than `factor` (HALS)."""
        if not nonnegative:
            return factor + times_rows(self.inverse(damping), self.downhill(factor))
        curvature = self.damped_gram(damping).diagonal(dim1=-2, dim2=-1).mT
        # Per component: (starts, rank, rows or 1) and (starts, rows), already divided by the curvature.
        grams = (self.gram.permute(0, 2, 3, 1) / curvature.unsqueeze(2)).unbind(1)
        targets = (self.target / curvature).unbind(1)
        factor = factor.clone()
        for _ in range(NONNEGATIVE_PASSES):
            for component, gram, target in zip(factor.unbind(1), grams, targets, strict=True):
                component.add_(target - (gram * factor).sum(1)).clamp_(min=0)
        return factor

    def for_scales(self, factor: Tensor) -> "NormalEquations":
        """The equations of one multiplier per component of `factor`, as a factor with a single row."""
        products = factor.mT.unsqueeze(-1) * factor.mT.unsqueeze(-2)
        return NormalEquations(
            (self.gram * products).sum(1, keepdim=True), (self.target * factor).sum(2, keepdim=True)
        )


class EquationBuilder:
    """Builds one dataset's normal equations during a sweep, reusing the work on unchanged factors."""

    def __init__(self, dataset: Dataset) -> None:
        self.values = DimensionTree(dataset.values)
        self.mask = None if dataset.mask is None else DimensionTree(dataset.mask)
        self.products: dict[int, tuple[Tensor, Tensor]] = {}
        if self.mask is not None:
            self.pairs = torch.triu_indices(dataset.rank, dataset.rank, device=dataset.values.device)

    def __call__(self, factors: Sequence[Tensor], mode: int) -> NormalEquations:
        target = self.values.mttkrp(factors, mode)
        if self.mask is None:
            grams = [self._products(factor, other) for other, factor in enumerate(factors) if other != mode]
            return NormalEquations(reduce(torch.mul, grams).unsqueeze(1), target)
        # G_i[r, s] = Σ_jk mask_ijk (b_jr b_js) (c_kr c_ks) is itself an MTTKRP, of the mask.
        products = [self._products(factor, other) for other, factor in enumerate(factors)]
        upper = self.mask.mttkrp(products, mode).mT
        starts, rank, rows = target.shape
        gram = upper.new_empty(starts, rows, rank, rank)
        gram[..., self.pairs[0], self.pairs[1]] = upper
        gram[..., self.pairs[1], self.pairs[0]] = upper
        return NormalEquations(gram, target)

    def _products(self, factor: Tensor, mode: int) -> Tensor:
        """The products of each pair of components: summed over rows, unless values are missing."""
        if mode not in self.products or self.products[mode][0] is not factor:
            if self.mask is None:
                self.products[mode] = factor, torch.bmm(factor, factor.mT)
            else:
                self.products[mode] = factor, factor[:, self.pairs[0]] * factor[:, self.pairs[1]]
        return self.products[mode][1]
