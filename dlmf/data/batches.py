"""Turns a split into standardised tensors on a device, and cuts them into batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dlmf.data.blocks import sample_blocks
from dlmf.data.dataset import Split
from dlmf.data.standardise import Standardiser
from dlmf.errors import DlmfError

FILLER = -1
MAX_EVALUATION_SAMPLES = 256
# Larger tensors would get fresh pages from the system each time, which costs more than the arithmetic.
MAX_EVALUATION_VALUES = 2**22


@dataclass(frozen=True)
class Layout:
    """How a model wants its batches; see `dlmf.models.Model`."""

    by_group: bool = False
    aligned: bool = False


class Inputs(NamedTuple):
    features: dict[str, Tensor]
    masks: dict[str, Tensor]


class Batch(NamedTuple):
    """Training samples. A model batched by group gets (groups, samples) in place of (batch).

    Attributes:
        features, masks: per modality, standardised (batch, steps, dim) and (batch, steps).
        targets: (batch, targets), the labels as `Task.loss` takes them. NaN is a missing one.
        rows: (batch), each sample's number in the training split. Filler has the number after the last.
        epoch: a single number, counted from 0. It is a tensor, so that a captured graph sees it change.
    """

    features: dict[str, Tensor]
    masks: dict[str, Tensor]
    targets: Tensor
    rows: Tensor
    epoch: Tensor


def unit_table(split: Split, layout: Layout) -> np.ndarray:
    """The rows of each unit of batching: (samples,), or (groups, largest group) with `FILLER` at the end."""
    if not layout.by_group:
        return np.arange(len(split))
    if split.groups is None:
        raise DlmfError("this model was trained on whole groups, so the data needs groups too")
    _, group, sizes = np.unique(split.groups, return_inverse=True, return_counts=True)
    positions = np.arange(len(split)) if split.positions is None else split.positions
    table = np.full((len(sizes), sizes.max()), FILLER)
    table[np.arange(sizes.max()) < sizes[:, None]] = np.lexsort((positions, group))
    return table


def _steps_to_keep(masks: dict[str, np.ndarray], aligned: bool) -> dict[str, np.ndarray]:
    sequences = {name: mask for name, mask in masks.items() if mask.shape[1] > 1}
    if not aligned or not sequences:
        return masks
    if len({mask.shape[1] for mask in sequences.values()}) > 1:
        lengths = ", ".join(f"{name} has {mask.shape[1]}" for name, mask in sequences.items())
        raise DlmfError(f"this model needs the modalities aligned step by step, but {lengths}")
    real_in_any = np.logical_or.reduce(list(sequences.values()))
    return {name: real_in_any if name in sequences else mask for name, mask in masks.items()}


def arrange(
    split: Split, rows: np.ndarray, standardiser: Standardiser, layout: Layout, device: torch.device
) -> Inputs:
    """The given rows, standardised, with real steps moved to the front and spare padding cut off.

    Dropout then meets the same tensors however a file was padded. `rows` gives the leading axes.
    """
    flat = rows.ravel()
    masks = {name: split.masks[name][flat] & (flat != FILLER)[:, None] for name in standardiser.dims}
    inputs = Inputs({}, {})
    for name, keep in _steps_to_keep(masks, layout.aligned).items():
        order = np.argsort(~keep, axis=1, kind="stable")[:, : max(1, keep.sum(1).max())]
        mask = np.take_along_axis(masks[name], order, 1)
        features = torch.zeros(mask.size, standardiser.dims[name], device=device)
        cells = np.flatnonzero(mask)
        samples, steps = flat[cells // mask.shape[1]], order[mask]
        for block in sample_blocks((len(cells), features.shape[1])):
            raw = torch.from_numpy(split.features[name][samples[block], steps[block]]).to(device)
            places = torch.from_numpy(cells[block]).to(device)
            features.index_copy_(0, places, standardiser.scalers[name].of_real_steps(raw))
        inputs.features[name] = features.view(*rows.shape, mask.shape[1], -1)
        inputs.masks[name] = torch.from_numpy(mask).to(device).unflatten(0, rows.shape)
    return inputs


def evaluation_batches(
    split: Split, standardiser: Standardiser, layout: Layout, device: torch.device
) -> Iterator[tuple[np.ndarray, Inputs]]:
    """Every sample once: the rows of each batch, and its inputs. Only one batch is made at a time."""
    table = unit_table(split, layout)
    values_per_sample = sum(split.features[name][0].size for name in standardiser.dims)
    samples = min(MAX_EVALUATION_SAMPLES, MAX_EVALUATION_VALUES // values_per_sample)
    size = max(1, samples // table[0].size)
    for start in range(0, len(table), size):
        rows = table[start : start + size]
        yield rows, arrange(split, rows, standardiser, layout, device)


def in_row_order(rows: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Sort the (samples, ...) values of `evaluation_batches` back into the split's order, less the filler."""
    flat = np.concatenate([batch.ravel() for batch in rows])
    return values[np.argsort(flat)[np.count_nonzero(flat == FILLER) :]]


class TrainingSet:
    """The training split, held on the device. A batch is a tensor of unit numbers: samples, or groups."""

    def __init__(
        self,
        split: Split,
        targets: np.ndarray,
        standardiser: Standardiser,
        layout: Layout,
        device: torch.device,
    ) -> None:
        # One filler sample follows the real ones, which is where the row number FILLER points.
        rows = np.append(np.arange(len(split)), [FILLER] * layout.by_group).astype(int)
        self.inputs = arrange(split, rows, standardiser, layout, device)
        self.targets = torch.from_numpy(np.where((rows == FILLER)[:, None], np.nan, targets[rows])).float()
        self.targets = self.targets.to(device)
        self.table = torch.from_numpy(unit_table(split, layout) % len(rows)).to(device)
        self.by_group = layout.by_group

    def __len__(self) -> int:
        return len(self.table)

    def shuffled_batches(self, batch_size: int, seed: int) -> tuple[Tensor, ...]:
        """Every unit once. The last batch is short where it has to be."""
        order = torch.from_numpy(np.random.default_rng(seed).permutation(len(self)))
        if self.table.is_cuda:
            order = order.pin_memory().to(self.table.device, non_blocking=True)
        return order.split(batch_size)

    def units_for(self, samples: int) -> int:
        """How many units hold about this many samples, so that every model gets as many updates."""
        return -(-samples * len(self) // (len(self.targets) - self.by_group))

    def whole(self) -> Batch:
        """Every unit, in the split's order."""
        units, epoch = torch.arange(len(self), device=self.table.device), self.table.new_zeros(())
        return self.take(units, epoch) if self.by_group else Batch(*self.inputs, self.targets, units, epoch)

    def take(self, units: Tensor, epoch: Tensor) -> Batch:
        rows = self.table.index_select(0, units) if self.by_group else units

        def select(values: Tensor) -> Tensor:
            return values.index_select(0, rows.flatten()).unflatten(0, rows.shape)

        features, masks = ({name: select(values) for name, values in part.items()} for part in self.inputs)
        return Batch(features, masks, select(self.targets), rows, epoch)
