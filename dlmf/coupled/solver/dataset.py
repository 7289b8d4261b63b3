"""One dataset as the solver sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import SLAB_ENTRIES, balanced_split, khatri_rao, slabs


@dataclass(frozen=True)
class Dataset:
    """A tensor and what is asked of its factors. The first axis runs over problems, or over starts.

    Attributes:
        values: (problems, n_1, n_2, ...), zero where missing. It may be the user's memory: never write to it.
        mask: like `values`, 1 where observed and (next to) 0 elsewhere; None when nothing is missing.
        energy: (problems,), the sum of squares.
        count: (problems,), the number of observed entries.
        weight: (problems,), 1 / σ² or 1 / φ.
        power: the Tweedie variance power; 0 is least squares.
        nonnegative: the modes held at or above zero.
        pinned: the modes whose scale is held.
    """

    name: str
    rank: int
    values: Tensor
    mask: Tensor | None
    energy: Tensor
    count: Tensor
    weight: Tensor
    power: float = 0.0
    nonnegative: frozenset[int] = frozenset()
    pinned: frozenset[int] = frozenset()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[1:])

    @property
    def modes(self) -> range:
        return range(self.values.ndim - 1)

    @property
    def precision(self) -> float:
        return torch.finfo(self.values.dtype).eps

    @property
    def spare_entries(self) -> Tensor:
        """Observed entries minus free parameters, (problems,): the residual's degrees of freedom."""
        rank = min(self.rank, *self.shape) if len(self.shape) == 2 else self.rank
        ambiguities = rank if len(self.shape) == 2 else len(self.shape) - 1
        return self.count - rank * (sum(self.shape) - ambiguities)

    def take(self, starts: Tensor) -> "Dataset":
        """One entry per start. Starts of a single problem share its tensor."""
        rows: Tensor | slice = starts
        if len(self.values) == 1:
            rows = slice(None)
        elif bool((starts == starts[0]).all()):
            rows = slice(int(starts[0]), int(starts[0]) + 1)
        return replace(
            self,
            values=self.values[rows],
            mask=None if self.mask is None else self.mask[rows],
            energy=self.energy[starts],
            count=self.count[starts],
            weight=self.weight[starts],
        )

    def with_values(self, values: Tensor) -> "Dataset":
        """The same request, on another complete tensor."""
        count = torch.full_like(self.count, values[0].numel())
        return replace(self, values=values, mask=None, energy=sum_of_squares(values), count=count)

    def squared_error(self, factors: Sequence[Tensor]) -> Tensor:
        """‖Y − [[A, B, C]]‖² over the observed entries, (starts,), without building the whole model."""
        split = balanced_split(self.shape)
        factors = [factor.to(self.values.dtype) for factor in factors]
        left, right = khatri_rao(factors[:split]).mT, khatri_rao(factors[split:])
        matrix = self.values.view(len(self.values), left.shape[1], -1)
        total = self.energy.new_zeros(len(left))
        for rows in slabs(matrix, len(left)):
            residual = torch.bmm(left[:, rows], right).sub_(matrix[:, rows])
            if self.mask is not None:
                residual.mul_(self.mask.view_as(matrix)[:, rows].sqrt())
            total += torch.linalg.vector_norm(residual.double(), dim=(1, 2)).square()
        return total


def sum_of_squares(values: Tensor) -> Tensor:
    pieces = values.flatten(1).split(max(1, SLAB_ENTRIES // len(values)), dim=1)
    return torch.stack([torch.linalg.vector_norm(piece.double(), dim=1) for piece in pieces]).square().sum(0)
