"""Projects tensors on their leading singular vectors, with one basis for modes that are coupled."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from dlmf.coupled.algebra import Factors
from dlmf.coupled.couplings import Link, linked_groups
from dlmf.coupled.data import Dataset, sum_of_squares

# Longer modes use a randomised range finder, which builds no rows × rows matrix.
LONGEST_EXACT_MODE = 400


def leading_basis(matrix: Tensor, size: int, generator: torch.Generator, rough: bool = False) -> Tensor:
    """The leading left singular vectors: (problems, rows, columns) -> (problems, min(size, rows), rows).

    A `rough` basis only spans about the same space, which is enough for a start and much cheaper.
    """
    rows = matrix.shape[1]
    if rows > max(LONGEST_EXACT_MODE, 2 * size):
        sketch = torch.randn(size + 10, rows, generator=generator).to(matrix)
        for _ in range(3):
            sketch = torch.linalg.qr((sketch @ matrix @ matrix.mT).mT).Q.mT
        return _leading_eigenvectors(sketch @ matrix, size) @ sketch.double()
    if not rough or size >= rows:
        return _leading_eigenvectors(matrix, size)
    gram = (matrix @ matrix.mT).double()
    sketch = torch.randn(size, rows, generator=generator).to(gram) @ gram
    return torch.linalg.qr((sketch @ gram @ gram).mT).Q.mT


def _leading_eigenvectors(matrix: Tensor, size: int) -> Tensor:
    return torch.linalg.eigh((matrix @ matrix.mT).double()).eigenvectors[..., -size:].flip(-1).mT


def compress(
    values: Tensor, sizes: Sequence[int | None], generator: torch.Generator, rough: bool = False
) -> tuple[Tensor, dict[int, Tensor]]:
    """The sequentially truncated HOSVD of (problems, n_1, n_2, ...): the core, and bases (problems, size, n).

    A mode whose size is None is left as it is.
    """
    bases = {}
    for mode, size in enumerate(sizes):
        # Each pass handles the first mode and moves it to the end, so the full tensor is never permuted.
        others, matrix = values.shape[2:], values.flatten(2)
        if size is not None and size < matrix.shape[1]:
            bases[mode] = leading_basis(matrix, size, generator, rough)
            matrix = bases[mode].to(matrix.dtype) @ matrix
        values = matrix.mT.reshape(len(matrix), *others, -1)
    return values.contiguous(), bases


def expand(factors: Factors, bases: Factors) -> Factors:
    """Factors of the cores, one lane per problem, as factors of the full tensors."""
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
    coupled = {side.key for link in links for side in link.sides}
    cores: dict[int, Tensor] = {}
    bases: Factors = {}
    for index, dataset in datasets.items():
        sizes = [None if (index, mode) in coupled else size for mode in dataset.modes]
        cores[index], own = compress(dataset.values, sizes, generator)
        bases |= {(index, mode): basis for mode, basis in own.items()}
    new_links = []
    for keys, group in linked_groups(links):
        if any(link.has_maps or link.offset is not None or len(link.variance) > 1 for link in group):
            new_links += group
            continue
        unfoldings = [
            cores[k].movedim(1 + mode, 1).flatten(2) * datasets[k].weight.sqrt().view(-1, 1, 1)
            for k, mode in keys
        ]
        basis = leading_basis(torch.cat(unfoldings, dim=2), size * len(keys), generator)
        for index, mode in keys:
            moved = cores[index].movedim(1 + mode, 1)
            projected = (basis.to(moved.dtype) @ moved.flatten(2)).unflatten(2, moved.shape[2:])
            cores[index], bases[index, mode] = projected.movedim(1, 1 + mode).contiguous(), basis
        new_links += [replace(link, rows=basis.shape[1]) for link in group]
    return {index: dataset.with_values(cores[index]) for index, dataset in datasets.items()}, new_links, bases
