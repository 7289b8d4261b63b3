"""The training split, and the batches that are drawn from it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dlmf.data.batches import (
    FILLER,
    Batch,
    Inputs,
    Layout,
    arrange,
    buckets_of,
    evaluation_batches,
    padded_values,
    unit_table,
)
from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.data.standardise import Standardiser

# On the CPU a padded copy saves little time, so only small data gets one.
_MOST_BYTES_COPIED = 96 * 2**20


def can_be_held(dataset: MultimodalDataset, layout: Layout, device: torch.device) -> bool:
    """Whether the splits may stay on `device`, standardised and padded. If not, each batch is made anew."""
    size = 4 * sum(
        len(bucket.units) * padded_values(split, bucket)
        for split in dataset.splits.values()
        for bucket in buckets_of(split, Layout(aligned=layout.aligned))
    )
    return size <= (torch.cuda.mem_get_info(device)[0] // 2 if device.type == "cuda" else _MOST_BYTES_COPIED)


@dataclass(frozen=True)
class Units:
    """A batch: the numbers of its samples, or of its groups, which are all from one bucket."""

    numbers: Tensor
    bucket: int = 0

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, part: slice) -> "Units":
        return Units(self.numbers[part], self.bucket)


class TrainingSet:
    """A batch is padded as its bucket is, so it has one of a few shapes, whether or not the split is held.

    Args:
        held: keep the split on the device. `take` then never waits for it, and can be captured in a graph.
    """

    def __init__(
        self,
        split: Split,
        targets: np.ndarray,
        standardiser: Standardiser,
        layout: Layout,
        device: torch.device,
        held: bool = True,
    ) -> None:
        self.split, self.arrangement, self.held = split, (standardiser, layout, device), held
        self.by_group, self.buckets = layout.by_group, buckets_of(split, layout)
        self.host_table = unit_table(split, layout)
        # One filler sample follows the real ones, which is where the row number FILLER points.
        rows = np.append(np.arange(len(split)), [FILLER] * layout.by_group).astype(int)
        self.targets = torch.from_numpy(np.where((rows == FILLER)[:, None], np.nan, targets[rows])).float()
        self.targets = self.targets.to(device)
        self.table = torch.from_numpy(self.host_table % len(rows)).to(device)
        self.inputs: list[Inputs] = []
        places = np.zeros(len(rows), int)
        for units, lengths in self.buckets if held else ():
            members = np.unique(np.append(self.host_table[units], rows[len(split) :]))
            places[members] = np.arange(len(members))
            self.inputs.append(arrange(split, members, *self.arrangement, lengths))
        # Each row's place in its bucket's inputs.
        self.places = torch.from_numpy(places).to(device)

    def __len__(self) -> int:
        return len(self.table)

    def units_for(self, samples: int) -> int:
        """How many units hold about this many samples, so that every model gets as many updates."""
        return -(-samples * len(self) // len(self.split))

    def count_batches(self, batch_size: int) -> int:
        return sum(-(-len(bucket.units) // batch_size) for bucket in self.buckets)

    def shuffled_batches(self, batch_size: int, seed: int) -> list[Units]:
        """Every unit once. Each bucket's last batch is short where it has to be."""
        random = np.random.default_rng(seed)
        order = torch.from_numpy(
            np.concatenate([random.permutation(bucket.units) for bucket in self.buckets])
        )
        if self.held and self.table.is_cuda:
            order = order.pin_memory().to(self.table.device, non_blocking=True)
        parts = order.split([len(bucket.units) for bucket in self.buckets])
        batches = [
            Units(numbers, index) for index, part in enumerate(parts) for numbers in part.split(batch_size)
        ]
        return batches if len(parts) == 1 else [batches[index] for index in random.permutation(len(batches))]

    def whole(self, shorten: Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]) -> Batch:
        """Every unit, in the split's order. Samples go through `shorten` before they are padded together."""
        epoch = self.table.new_zeros(())
        if self.by_group:
            inputs = arrange(self.split, self.host_table, *self.arrangement)
            return Batch(*inputs, self.targets[self.table], self.table, epoch)
        parts = [
            (rows, {name: shorten(steps, masks[name]) for name, steps in features.items()})
            for rows, (features, masks) in evaluation_batches(self.split, *self.arrangement)
        ]
        inputs = Inputs({}, {})
        for name, stored in self.split.features.items():
            shape = len(self), max(part[name][1].shape[1] for _, part in parts)
            inputs.features[name] = features = self.targets.new_zeros(*shape, stored.width)
            inputs.masks[name] = masks = self.targets.new_zeros(shape, dtype=torch.bool)
            for rows, part in parts:
                steps, mask = part.pop(name)
                features[rows, : mask.shape[1]], masks[rows, : mask.shape[1]] = steps, mask
        return Batch(*inputs, self.targets, self.table, epoch)

    def take(self, units: Units, epoch: Tensor) -> Batch:
        numbers = units.numbers.to(self.table.device)
        rows = self.table.index_select(0, numbers) if self.by_group else numbers

        def select(values: Tensor, at: Tensor) -> Tensor:
            return values.index_select(0, at).unflatten(0, rows.shape)

        if self.held:
            places = self.places.index_select(0, rows.flatten())
            parts = (
                {name: select(x, places) for name, x in part.items()} for part in self.inputs[units.bucket]
            )
            inputs = Inputs(*parts)
        else:
            chosen = self.host_table[units.numbers.numpy()]
            inputs = arrange(self.split, chosen, *self.arrangement, self.buckets[units.bucket].lengths)
        return Batch(*inputs, select(self.targets, rows.flatten()), rows, epoch)
