"""Turns a split into standardised tensors on a device, and cuts them into batches."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dlmf.data.dataset import Split
from dlmf.data.standardise import Standardiser
from dlmf.data.steps import NO_SAMPLE
from dlmf.errors import DlmfError

FILLER = NO_SAMPLE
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


def _shared_steps(split: Split, rows: np.ndarray, layout: Layout) -> np.ndarray | None:
    """For an aligned model, (rows, steps): true where any modality of several steps has a real one."""
    sequences = {name: steps for name, steps in split.features.items() if steps.length > 1}
    if not layout.aligned or not sequences:
        return None
    if len({steps.length for steps in sequences.values()}) > 1:
        lengths = ", ".join(f"{name} has {steps.length}" for name, steps in sequences.items())
        raise DlmfError(f"this model needs the modalities aligned step by step, but {lengths}")
    return np.logical_or.reduce([steps.take(rows).mask() for steps in sequences.values()])


def arrange(
    split: Split, rows: np.ndarray, standardiser: Standardiser, layout: Layout, device: torch.device
) -> Inputs:
    """The given rows, standardised, with real steps moved to the front and padded to the longest.

    Dropout then meets the same tensors however a file was padded. `rows` gives the leading axes.
    """
    flat, inputs = rows.ravel(), Inputs({}, {})
    shared = _shared_steps(split, flat, layout)
    for name, scaler in standardiser.scalers.items():
        steps = split.features[name].take(flat)
        order = shared.cumsum(1) - 1 if shared is not None and steps.length > 1 else None
        length = max(1, steps.lengths.max() if order is None else order.max() + 1)
        features = torch.zeros(len(flat) * length, steps.width, device=device)
        mask = np.zeros(len(features), bool)
        for block in steps.blocks():
            sample, place, stored = steps.locate(block)
            rank = (
                np.arange(len(sample)) - np.searchsorted(sample, sample)
                if order is None
                else order[block][sample, place]
            )
            cells = (block.start + sample) * length + rank
            mask[cells] = True
            raw = torch.from_numpy(steps.read(stored)).to(device)
            features.index_copy_(0, torch.from_numpy(cells).to(device), scaler.of_real_steps(raw))
        inputs.features[name] = features.view(*rows.shape, length, -1)
        inputs.masks[name] = torch.from_numpy(mask).to(device).view(*rows.shape, length)
    return inputs


def evaluation_batches(
    split: Split, standardiser: Standardiser, layout: Layout, device: torch.device
) -> Iterator[tuple[np.ndarray, Inputs]]:
    """Every sample once: the rows of each batch, and its inputs. Only one batch is made at a time."""
    table = unit_table(split, layout)
    values_per_sample = sum(steps.length * steps.width for steps in split.features.values())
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
