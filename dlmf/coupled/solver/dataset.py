"""One dataset as the solver sees it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import SLAB_ENTRIES, balanced_split, khatri_rao, slabs
from dlmf.coupled.solver.constraints import FREE, Constraint


@dataclass(frozen=True)
class Dataset:
    """A tensor and what is asked of its factors. The first axis runs over problems, or over starts.

    Attributes:
        values: (problems, n_1, n_2, ...), zero where missing. It may be the user's memory: never write to it.
        mask: 1 where observed and 0 elsewhere, with size 1 in each mode along which it never changes.
            None when nothing is missing.
        energy: (problems,), the sum of squares.
        count: (problems,), the number of observed entries.
        weight: (problems,), 1 / σ² or 1 / φ.
        power: the Tweedie variance power; 0 is least squares.
        shrink: (problems,), the weight with which missing entries count as zeros.
        constraints: by mode, for the modes that have any.
        given: by mode, factors to start from, (problems, rank, rows).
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
    shrink: Tensor | None = None
    constraints: Mapping[int, Constraint] = field(default_factory=dict)
    given: Mapping[int, Tensor] = field(default_factory=dict)
    pinned: frozenset[int] = frozenset()

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[1:])

    @property
    def modes(self) -> range:
        return range(self.values.ndim - 1)

    def constraint(self, mode: int) -> Constraint:
        return self.constraints.get(mode, FREE)

    @property
    def nonnegative(self) -> set[int]:
        return {mode for mode, its in self.constraints.items() if its.nonnegative}

    @property
    def fixed(self) -> set[int]:
        return {mode for mode, its in self.constraints.items() if its.fixed}

    @cached_property
    def smooth(self) -> dict[int, float]:
        return {mode: its.smooth for mode, its in self.constraints.items() if its.smooth}

    def holding(self, modes: Iterable[int]) -> "Dataset":
        """The same request, with these modes fixed too."""
        held = {mode: replace(self.constraint(mode), fixed=True) for mode in modes}
        return replace(self, constraints={**self.constraints, **held})

    @property
    def observed(self) -> Tensor:
        """The mask, as a view with the shape of `values`."""
        return (self.values.new_ones(()) if self.mask is None else self.mask).expand_as(self.values)

    @cached_property
    def entry_weights(self) -> Tensor | None:
        """The mask, with `shrink` in place of its zeros."""
        if self.mask is None or self.shrink is None:
            return self.mask
        return self.mask.maximum(self.shrink.to(self.mask).view(-1, *[1] * len(self.shape)))

    @property
    def precision(self) -> float:
        return torch.finfo(self.values.dtype).eps

    @cached_property
    def rounding(self) -> Tensor:
        return self.precision * self.energy

    @property
    def spare_entries(self) -> Tensor:
        """Observed entries minus free parameters, (problems,): the residual's degrees of freedom."""
        rank = min(self.rank, *self.shape) if len(self.shape) == 2 else self.rank
        ambiguities = rank if len(self.shape) == 2 else len(self.shape) - 1
        if self.fixed:
            return self.count - rank * sum(self.shape[mode] for mode in self.modes if mode not in self.fixed)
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
            shrink=None if self.shrink is None else self.shrink[rows],
            energy=self.energy[starts],
            count=self.count[starts],
            weight=self.weight[starts],
        )

    def with_values(self, values: Tensor, mask: Tensor | None = None) -> "Dataset":
        """The same request, on another tensor."""
        count = torch.full_like(self.count, values[0].numel())
        if mask is not None:
            for dim in range(1, mask.ndim):
                if mask.shape[dim] > 1 and torch.equal(
                    mask, (first := mask.narrow(dim, 0, 1)).expand_as(mask)
                ):
                    mask = first.contiguous()
            count = (count * mask.flatten(1).mean(1, dtype=torch.float64)).round()
        return replace(self, values=values, mask=mask, energy=sum_of_squares(values), count=count)

    def squared_error(self, factors: Sequence[Tensor], weights: Tensor | None) -> Tensor:
        """Σ weights × (Y − [[A, B, C]])², (starts,), without building the whole model."""
        split = balanced_split(self.shape)
        factors = [factor.to(self.values.dtype) for factor in factors]
        left, right = khatri_rao(factors[:split]).mT, khatri_rao(factors[split:])
        matrix = self.values.view(len(self.values), left.shape[1], -1)
        total = self.energy.new_zeros(len(left))
        roots = None if weights is None else weights.sqrt().expand_as(self.values).reshape(matrix.shape)
        for rows in slabs(matrix, len(left)):
            residual = torch.bmm(left[:, rows], right).sub_(matrix[:, rows])
            if roots is not None:
                residual.mul_(roots[:, rows])
            total += torch.linalg.vector_norm(residual.double(), dim=(1, 2)).square()
        return total


def sum_of_squares(values: Tensor) -> Tensor:
    if values.dtype == torch.float64 and len(values) == 1:
        return values.flatten().dot(values.flatten())[None]
    pieces = values.flatten(1).split(max(1, SLAB_ENTRIES // len(values)), dim=1)
    return torch.stack([torch.linalg.vector_norm(piece.double(), dim=1) for piece in pieces]).square().sum(0)
