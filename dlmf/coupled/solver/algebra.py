"""Batched CP algebra.

The solver advances many starts at once, of one problem or of several. A factor is stored as
(starts, rank, rows), the transpose of TensorLy's, so that products with the data read memory in order.
Factors are always float64; only products with the data run in the data's own precision.
"""

import math
from collections.abc import Iterator, Sequence
from functools import reduce

import torch
from torch import Tensor

Key = tuple[int, int]  # (dataset, mode)
Factors = dict[Key, Tensor]

TINY = 1e-150
SLAB_ENTRIES = 2**17


def factors_of(factors: Factors, dataset: int) -> list[Tensor]:
    return [factors[key] for key in sorted(factors) if key[0] == dataset]


def take_starts(factors: Factors, starts: Tensor | slice) -> Factors:
    return {key: factor[starts] for key, factor in factors.items()}


def row_norms(factor: Tensor) -> Tensor:
    """The length of each component, (..., rank, 1), never quite zero."""
    return torch.linalg.vector_norm(factor, dim=-1, keepdim=True).clamp(min=TINY)


def signs(values: Tensor) -> Tensor:
    return torch.ones_like(values).copysign(values)


def khatri_rao(factors: Sequence[Tensor]) -> Tensor:
    """(starts, rank, n_1), (starts, rank, n_2), ... -> (starts, rank, n_1 n_2 ...), last index fastest."""
    return reduce(lambda left, right: (left.unsqueeze(-1) * right.unsqueeze(-2)).flatten(-2), factors)


def reconstruct(factors: Sequence[Tensor]) -> Tensor:
    """The full tensors [[A, B, C, ...]], (starts, n_1, n_2, ...)."""
    split = balanced_split([factor.shape[-1] for factor in factors])
    unfolded = khatri_rao(factors[:split]).mT @ khatri_rao(factors[split:])
    return unfolded.view(-1, *(factor.shape[-1] for factor in factors))


def balanced_split(shape: Sequence[int]) -> int:
    """How many leading modes go into the rows of the squarest matrix view of a tensor."""
    return min(range(1, len(shape)), key=lambda split: math.prod(shape[:split]) + math.prod(shape[split:]))


def slabs(matrices: Tensor, starts: int) -> Iterator[slice]:
    """Ranges of rows of (any, rows, columns) small enough that a temporary copy per start costs little."""
    height = max(1, SLAB_ENTRIES // (starts * matrices.shape[2]))
    return (slice(start, start + height) for start in range(0, matrices.shape[1], height))


def times_rows(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Multiply each row of a factor by its own matrix, or all by one.

    (starts, rows or 1, rank, rank) and (starts, rank, rows) -> (starts, rank, rows). `vectors` may also be
    (starts, cases, rank, rows).
    """
    if vectors.ndim == 3:
        if matrices.shape[1] == 1:
            return torch.bmm(matrices[:, 0], vectors)
        return (matrices @ vectors.mT.unsqueeze(-1)).squeeze(-1).mT
    if matrices.shape[1] == 1:
        return matrices @ vectors
    return (matrices @ vectors.transpose(1, 3)).transpose(1, 3)


def contract_others(partial: Tensor, factors: Sequence[Tensor], mode: int) -> Tensor:
    """Contract one flattened tensor per component with that component's vector in every mode but `mode`.

    (starts, rank, n_1 n_2 ...) -> (starts, rank, n_mode).
    """
    if len(factors) == 1:
        return partial
    starts, rank, _ = partial.shape
    count = starts * rank
    for factor in factors[:mode]:
        partial = torch.bmm(factor.reshape(count, 1, -1), partial.reshape(count, factor.shape[2], -1))
    for factor in reversed(factors[mode + 1 :]):
        partial = torch.bmm(factor.reshape(count, 1, -1), partial.reshape(count, -1, factor.shape[2]).mT)
    return partial.view(starts, rank, -1)


class DimensionTree:
    """Computes Y_(n) F, the unfolded tensor times the Khatri-Rao product of the other factors (MTTKRP).

    The tensor is viewed as a matrix, with no copy. Contracting one side serves every mode of the other
    side, so a sweep reads the data twice whatever its order.

    Args:
        tensor: (starts, n_1, n_2, ...), or (1, n_1, n_2, ...) when all starts share it.
    """

    def __init__(self, tensor: Tensor) -> None:
        self.shape = tensor.shape[1:]
        self.split = balanced_split(self.shape)
        matrix = tensor.reshape(len(tensor), math.prod(self.shape[: self.split]), -1)
        # Starts that share a tensor become the rows of one large matrix product.
        self.matrix = matrix.squeeze(0)
        self.transposed = self.matrix.mT
        self.contracted: Sequence[Tensor] = ()
        self.partial = tensor.new_empty(0)

    def mttkrp(self, factors: Sequence[Tensor], mode: int) -> Tensor:
        left, right = factors[: self.split], factors[self.split :]
        if mode < self.split:
            return contract_others(self._contract(right, self.transposed), left, mode)
        return contract_others(self._contract(left, self.matrix), right, mode - self.split)

    def _contract(self, side: Sequence[Tensor], matrix: Tensor) -> Tensor:
        if list(map(id, side)) != list(map(id, self.contracted)):
            if matrix.dtype == torch.float64:
                self.partial = khatri_rao(side) @ matrix
            else:
                self.partial = (khatri_rao([factor.to(matrix.dtype) for factor in side]) @ matrix).double()
            self.contracted = side
        return self.partial
