"""Projects tensors on their leading singular vectors, with one basis for modes that are coupled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import Factors
from dlmf.coupled.solver.dataset import Dataset, sum_of_squares
from dlmf.coupled.solver.links import Link, linked_groups

# Longer modes use a randomised range finder, which builds no rows × rows matrix.
LONGEST_EXACT_MODE = 400
FEWEST_SKETCH_COLUMNS = 1024


def leading_basis(matrix: Tensor, size: int, generator: torch.Generator, rough: bool = False) -> Tensor:
    """The leading left singular vectors: (problems, rows, columns) -> (problems, min(size, rows), rows).

    A `rough` basis only spans about the same space, which is enough for a start and much cheaper.
    """
    rows = matrix.shape[1]
    if 2 * size <= matrix.shape[2] < min(rows / 2, LONGEST_EXACT_MODE):
        right = leading_basis(matrix.mT, size, generator, rough).to(matrix)
        return torch.linalg.qr((matrix @ right.mT).double()).Q.mT
    if rows > max(LONGEST_EXACT_MODE, 2 * size):
        sketch = torch.randn(size + 10, rows, generator=generator).to(matrix)
        for _ in range(3):
            sketch = torch.linalg.qr((sketch @ matrix @ matrix.mT).mT).Q.mT
        reduced = sketch @ matrix
        return _leading_eigenvectors(reduced @ reduced.mT, size) @ sketch.double()
    gram = (matrix @ matrix.mT).double()
    if not rough or size >= rows:
        return _leading_eigenvectors(gram, size)
    sketch = torch.randn(size, rows, generator=generator).to(gram) @ gram
    return torch.linalg.qr((sketch @ gram @ gram).mT).Q.mT


def _sketched_basis(matrix: Tensor, size: int, rank: int, generator: torch.Generator) -> Tensor | None:
    """About the leading basis of a wide matrix, from sums of its columns with random signs.

    None if the matrix is not wide, or if `rank` directions do not stand clear of the noise in those sums.
    """
    rows, columns = matrix.shape[1:]
    fold = columns // max(FEWEST_SKETCH_COLUMNS, 8 * rows)
    if fold < 4 or rows > LONGEST_EXACT_MODE:
        return None
    width = columns // fold
    mixture = torch.randn(1, fold, generator=generator).sign().to(matrix)
    sketch = (mixture @ matrix[..., : fold * width].unflatten(2, (fold, width))).squeeze(2)
    values, vectors = torch.linalg.eigh((sketch @ sketch.mT).double())
    return vectors[..., -size:].flip(-1).mT if (values[:, -rank] > 4 * values[:, -size]).all() else None


def _leading_eigenvectors(gram: Tensor, size: int) -> Tensor:
    return torch.linalg.eigh(gram.double()).eigenvectors[..., -size:].flip(-1).mT


def compress(
    values: Tensor,
    sizes: Sequence[int | None],
    generator: torch.Generator,
    rough: bool = False,
    rank: int = 0,
) -> tuple[Tensor, dict[int, Tensor]]:
    """The sequentially truncated HOSVD of (problems, n_1, n_2, ...): the core, and bases (problems, size, n).

    A mode whose size is None is left as it is. With a `rank`, the first basis, which costs the most, may be a
    rough one that keeps so many directions.
    """
    bases = {}
    for mode, size in enumerate(sizes):
        # Each pass handles the first mode and moves it to the end, so the full tensor is never permuted.
        others, matrix = values.shape[2:], values.flatten(2)
        if size is not None and size < matrix.shape[1]:
            basis = _sketched_basis(matrix, size, rank, generator) if rank and mode == 0 else None
            bases[mode] = leading_basis(matrix, size, generator, rough) if basis is None else basis
            matrix = bases[mode].to(matrix.dtype) @ matrix
        values = matrix.mT.reshape(len(matrix), *others, -1)
    return values.contiguous(), bases


def expand(factors: Factors, bases: Factors) -> Factors:
    """Factors of the cores, one start per problem, as factors of the full tensors."""
    return {key: factor @ bases[key] if key in bases else factor for key, factor in factors.items()}


def variance_outside_core(dataset: Dataset, size: int, generator: torch.Generator) -> Tensor | None:
    """The noise variance, (problems,), from what a compression discards; None if it discards nothing."""
    core, _ = compress(dataset.values, [size] * len(dataset.shape), generator)
    kept = core.shape[1:]
    spare = math.prod(dataset.shape) - math.prod(kept)
    spare -= sum(k * (n - k) for n, k in zip(dataset.shape, kept, strict=True))
    if spare <= 0:
        return None
    return (dataset.energy - sum_of_squares(core)).clamp(min=dataset.precision * dataset.energy) / spare


def compress_jointly(
    datasets: Mapping[int, Dataset], links: Sequence[Link], size: int, generator: torch.Generator
) -> tuple[dict[int, Dataset], list[Link], Factors]:
    """The cores, the links between their factors, and the bases.

    Coupled modes share the leading vectors of [Y_1 / σ_1, Y_2 / σ_2, ...], `size` for each dataset. As the
    basis W is the same, C = C′ gives Wᵀ C = Wᵀ C′ however noisy W is. Modes coupled through maps, an offset
    or a sigma per row keep their rows.
    """
    cores = {index: dataset.values for index, dataset in datasets.items()}
    bases: Factors = {}
    new_links = []
    # Coupled modes go first: the cleanest dataset sets their basis, which strips noise from the others.
    for keys, group in linked_groups(links):
        if not all(link.treats_rows_alike for link in group):
            new_links += group
            continue
        moved = [cores[index].movedim(1 + mode, 1) for index, mode in keys]
        unfoldings = [tensor.flatten(2) for tensor in moved]
        weights = [datasets[index].weight.view(-1, 1, 1) for index, _ in keys]
        basis = _joint_basis(unfoldings, weights, size * len(keys), generator)
        for (index, mode), tensor, unfolding in zip(keys, moved, unfoldings, strict=True):
            projected = (basis.to(unfolding.dtype) @ unfolding).unflatten(2, tensor.shape[2:])
            cores[index], bases[index, mode] = projected.movedim(1, 1 + mode), basis
        new_links += [replace(link, rows=basis.shape[1]) for link in group]
    coupled = {side.key for link in links for side in link.sides}
    for index, dataset in datasets.items():
        sizes = [None if (index, mode) in coupled else size for mode in dataset.modes]
        cores[index], own = compress(cores[index], sizes, generator)
        bases |= {(index, mode): basis for mode, basis in own.items()}
    return {index: dataset.with_values(cores[index]) for index, dataset in datasets.items()}, new_links, bases


def _joint_basis(
    unfoldings: list[Tensor], weights: list[Tensor], size: int, generator: torch.Generator
) -> Tensor:
    pairs = zip(unfoldings, weights, strict=True)
    if unfoldings[0].shape[1] > LONGEST_EXACT_MODE:
        return leading_basis(torch.cat([y * weight.sqrt() for y, weight in pairs], dim=2), size, generator)
    return _leading_eigenvectors(torch.stack([weight * (y @ y.mT) for y, weight in pairs]).sum(0), size)
