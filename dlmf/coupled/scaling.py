"""Centres and scales a dataset, and keeps what it takes to treat new samples alike."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor

from dlmf.coupled.solver.dataset import Dataset
from dlmf.errors import DlmfError


class Scaling(NamedTuple):
    """The model is fitted to (Y − offset) / scale. Both broadcast against (problems, n_1, n_2, ...)."""

    offset: Tensor | None = None
    scale: Tensor | None = None

    def apply(self, dataset: Dataset) -> Dataset:
        values = dataset.values
        if self.offset is not None:
            values = (values - self.offset).to(values.dtype)
            values = values if dataset.mask is None else values.mul_(dataset.mask)
        if self.scale is not None:
            values = values / self.scale.to(values.dtype)
        return dataset if values is dataset.values else dataset.with_values(values, dataset.mask)

    def in_data_units(self, values: Tensor) -> Tensor:
        return values if self.scale is None else values * self.scale.to(values)

    def undo(self, model: Tensor) -> Tensor:
        model = self.in_data_units(model)
        return model if self.offset is None else model + self.offset.to(model)

    def differs_along(self, mode: int) -> bool:
        return any(its is not None and its.shape[1 + mode] > 1 for its in self)

    def of_problem(self, problem: int) -> "Scaling":
        return Scaling(*(None if its is None else its[problem][None] for its in self))


def standardised(
    dataset: Dataset, centre: Collection[int], scale: Collection[int]
) -> tuple[Dataset, Scaling]:
    """Subtract the mean across the `centre` modes, then give each slice of the `scale` modes an RMS of 1."""
    if centre and dataset.nonnegative == set(dataset.modes):
        raise DlmfError(f"dataset {dataset.name} cannot be both centred and nonnegative in every mode")
    if len(scale) == len(dataset.shape):
        raise DlmfError(f"scale names every mode of dataset {dataset.name}, which would leave only signs")

    def mean(values: Tensor, modes: Collection[int]) -> Tensor:
        dims = [1 + mode for mode in modes]
        count = dataset.observed.sum(dims, keepdim=True).clamp(min=1)
        return values.sum(dims, keepdim=True, dtype=torch.float64) / count

    offset = mean(dataset.values, centre) if centre else None
    centred, size = Scaling(offset).apply(dataset), None
    if scale:
        size, before = (
            mean(its.values.square(), set(its.modes) - set(scale)).sqrt() for its in (centred, dataset)
        )
        # What centring leaves of a constant is rounding error, which must not be blown up.
        size = size.masked_fill(size <= 10 * dataset.precision * before, 1.0)
    if (centred.energy <= 100 * dataset.precision**2 * dataset.energy).any():
        raise DlmfError(f"centring leaves nothing of dataset {dataset.name}")
    return Scaling(scale=size).apply(centred), Scaling(offset, size)
