"""Turns a split into standardised tensors on a device, and cuts them into batches."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dlmf.data.buckets import Bucket, sort_into_buckets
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


def _shared_steps(split: Split, rows: np.ndarray, layout: Layout) -> Any:
    """For an aligned model, (rows, steps): true where any modality of several steps has a real one."""
    sequences = {name: steps for name, steps in split.features.items() if steps.length > 1}
    if not layout.aligned or not sequences:
        return None
    if len({steps.length for steps in sequences.values()}) > 1:
        lengths = ", ".join(f"{name} has {steps.length}" for name, steps in sequences.items())
        raise DlmfError(f"this model needs the modalities aligned step by step, but {lengths}")
    return np.logical_or.reduce([steps.take(rows).mask() for steps in sequences.values()])


def buckets_of(split: Split, layout: Layout) -> list[Bucket]:
    """The units of `unit_table`, by their numbers of steps in a batch."""
    counts = {name: steps.lengths for name, steps in split.features.items()}
    sequences = [name for name, steps in split.features.items() if steps.length > 1]
    if layout.aligned and sequences:
        chunks = np.array_split(np.arange(len(split)), -(-len(split) // MAX_EVALUATION_SAMPLES))
        shared = np.concatenate([np.sum(_shared_steps(split, rows, layout), axis=1) for rows in chunks])
        counts |= dict.fromkeys(sequences, shared)
    if layout.by_group:
        table = unit_table(split, layout)
        counts = {name: np.append(steps, 0)[table].max(1) for name, steps in counts.items()}
    return sort_into_buckets(counts)


def padded_values(split: Split, bucket: Bucket) -> int:
    """Of one of the bucket's samples."""
    return sum(length * split.features[name].width for name, length in bucket.lengths.items())


def arrange(
    split: Split,
    rows: np.ndarray,
    standardiser: Standardiser,
    layout: Layout,
    device: torch.device,
    lengths: Mapping[str, int] | None = None,
) -> Inputs:
    """The given rows, standardised, with real steps at the front and padded to `lengths` or the longest.

    Dropout then meets the same tensors however a file was padded. `rows` gives the leading axes.
    """
    flat, inputs = rows.ravel(), Inputs({}, {})
    shared = _shared_steps(split, flat, layout)
    for name, scaler in standardiser.scalers.items():
        steps = split.features[name].take(flat)
        order = shared.cumsum(1) - 1 if shared is not None and steps.length > 1 else None
        longest = steps.lengths.max() if order is None else order.max() + 1
        length = lengths[name] if lengths else max(1, longest)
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


def evaluation_rows(split: Split, layout: Layout) -> list[np.ndarray]:
    """Every sample once, as the rows of batches whose samples are of similar length."""
    table, batches = unit_table(split, layout), []
    for bucket in buckets_of(split, layout):
        samples = min(MAX_EVALUATION_SAMPLES, MAX_EVALUATION_VALUES // padded_values(split, bucket))
        size = max(1, samples // table[0].size)
        batches += np.split(table[bucket.units], range(size, len(bucket.units), size))
    return batches


def evaluation_batches(
    split: Split, standardiser: Standardiser, layout: Layout, device: torch.device
) -> Iterator[tuple[np.ndarray, Inputs]]:
    """Each of `evaluation_rows` with its inputs. Only one batch is made at a time."""
    for rows in evaluation_rows(split, layout):
        yield rows, arrange(split, rows, standardiser, layout, device)


def in_row_order(rows: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Sort the (samples, ...) values of `evaluation_batches` back into the split's order, less the filler."""
    # A sample that came twice, as under DDP, counts once.
    numbers, first = np.unique(np.concatenate([batch.ravel() for batch in rows]), return_index=True)
    return values[first[numbers != FILLER]]
