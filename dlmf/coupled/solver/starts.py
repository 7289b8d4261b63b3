"""Starting points for one dataset. They come from the data, the seed and any factors that were given."""

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import contract_others, row_norms
from dlmf.coupled.solver.compression import compress, leading_basis
from dlmf.coupled.solver.dataset import Dataset


def random_starts(dataset: Dataset, count: int, generator: torch.Generator) -> list[Tensor]:
    """Per mode, (problems, count, rank, rows), at about the size of the data."""
    size = (dataset.energy / dataset.rank) ** (0.5 / len(dataset.shape))
    factors = []
    for mode, rows in enumerate(dataset.shape):
        draw = torch.rand if mode in dataset.nonnegative else torch.randn
        factor = draw(len(size), count, dataset.rank, rows, generator=generator).to(size)
        factors.append(factor / row_norms(factor) * size.view(-1, 1, 1, 1))
    return factors


def algebraic_start(dataset: Dataset, generator: torch.Generator) -> list[Tensor] | None:
    """Per mode, (problems, rank, rows): exact on noiseless data. None unless two modes reach the rank.

    A matrix gets its truncated SVD. For a tensor, two slices of the core are A D_1 Bᵀ and A D_2 Bᵀ with D
    diagonal, so A holds the eigenvectors of their quotient (the direct trilinear decomposition).
    """
    rank = dataset.rank
    order = sorted(dataset.modes, key=lambda mode: -dataset.shape[mode])
    if dataset.shape[order[1]] < rank:
        return None
    if len(order) == 2:
        basis = leading_basis(dataset.values, rank, generator)
        pair = [basis, (basis.to(dataset.values.dtype) @ dataset.values).double()]
        return _purest_rows(*pair) if dataset.nonnegative else pair

    core, bases = compress(dataset.values, [rank] * len(order), generator, rough=len(dataset.values) > 1)
    core = core.double().permute(0, *(1 + mode for mode in order))
    fibres = core.flatten(3).flatten(1, 2).mT
    slices = (leading_basis(fibres, 2, generator) @ fibres).unflatten(2, (rank, rank))
    quotient = torch.linalg.solve_ex(slices[:, 0], slices[:, -1], left=False).result
    vectors = torch.linalg.eig(quotient.nan_to_num(0.0, 0.0, 0.0)).eigenvectors
    # Noise can give complex pairs; this takes two real vectors from the plane of each pair.
    first = vectors.real + vectors.imag

    # Each row of A⁻¹ × core is nearly of rank one, so two rounds of the power method split it.
    rank_ones = torch.linalg.solve_ex(first, core.flatten(2)).result.nan_to_num(0.0, 0.0, 0.0)
    others = [torch.randn(1, rank, rows, generator=generator).to(core) for rows in core.shape[2:]]
    others = [factor.expand(len(core), -1, -1) for factor in others]
    for position in [*range(len(others))] * 2:
        others[position] = contract_others(rank_ones, others, position)
        lengths = row_norms(others[position])
        others[position] = others[position] / lengths
    by_mode = dict(zip(order, [first.mT * lengths, *others], strict=True))
    return [by_mode[mode] @ bases[mode] if mode in bases else by_mode[mode] for mode in dataset.modes]


def _purest_rows(scores: Tensor, loadings: Tensor) -> list[Tensor]:
    """The same product, with the most extreme of its rows as loadings (the successive projection algorithm).

    Singular vectors change sign, but the other rows of a nonnegative matrix are nearly mixtures of these.
    """
    size = scores[:, :1].abs()
    residual, chosen = scores / (size + 0.1 * size.mean(-1, keepdim=True)), []
    for _ in range(scores.shape[1]):
        row = residual.square().sum(1, keepdim=True).argmax(-1, keepdim=True)
        chosen.append(scores.take_along_dim(row, dim=-1))
        direction = residual.take_along_dim(row, dim=-1).mT
        direction = direction / row_norms(direction)
        residual = residual - direction.mT @ (direction @ residual)
    corners = torch.cat(chosen, dim=-1)
    return [torch.linalg.solve_ex(corners, scores).result, corners.mT @ loadings]


def starting_points(
    dataset: Dataset, count: int, generator: torch.Generator, guess: list[Tensor] | None = None
) -> list[Tensor]:
    """Per mode, (problems × count, rank, rows). The first is `guess` or algebraic, the rest random.

    Factors that the dataset was given are the same in every start.
    """
    factors = random_starts(dataset, count, generator)
    guess = None if dataset.given else guess or algebraic_start(dataset, generator)
    if guess is not None:
        lengths = torch.stack([row_norms(factor) for factor in guess]).prod(0)
        size = dataset.energy.sqrt().view(-1, 1, 1)
        usable = ((lengths > 1e-12 * size) & (lengths < 1e6 * size)).all(1, keepdim=True)
        for factor, guessed in zip(factors, guess, strict=True):
            balanced = guessed / row_norms(guessed) * lengths ** (1 / len(guess))
            factor[:, 0] = torch.where(usable, balanced, factor[:, 0])
    if dataset.mask is not None:
        # No update reaches a row that has no observed entry, so it would keep its random values.
        for mode, factor in enumerate(factors):
            seen = dataset.mask.amax([1 + other for other in dataset.modes if other != mode])
            factor.mul_(seen[:, None, None, :])
    for mode, given in dataset.given.items():
        factors[mode][:] = given.unsqueeze(1)
    return [factor.flatten(0, 1) for factor in factors]
