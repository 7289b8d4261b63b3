"""The one DataModule."""

import math
from collections.abc import Callable, Iterator, Sequence

from pytorch_lightning import LightningDataModule
from torch import Tensor

# Lightning spends about a millisecond on each item, which is longer than a step takes on a GPU.
BATCHES_PER_ITEM = 32


class BatchOrder(LightningDataModule):
    """Hands Lightning each epoch's batches as unit numbers. The features stay on the device, uncopied.

    Args:
        next_epoch: gives the batches of the epoch about to run.
        batch_count: how many that is.
    """

    def __init__(self, next_epoch: Callable[[], Sequence[Tensor]], batch_count: int) -> None:
        super().__init__()
        self.loader = _EpochLoader(next_epoch, batch_count)

    def train_dataloader(self) -> "_EpochLoader":
        return self.loader


class _EpochLoader:
    def __init__(self, next_epoch: Callable[[], Sequence[Tensor]], batch_count: int) -> None:
        self.next_epoch = next_epoch
        self.batch_count = batch_count

    def __len__(self) -> int:
        return math.ceil(self.batch_count / BATCHES_PER_ITEM)

    def __iter__(self) -> Iterator[Sequence[Tensor]]:
        # A generator, so that the epoch starts at its first batch and not when Lightning probes the loader.
        batches = self.next_epoch()
        for start in range(0, len(batches), BATCHES_PER_ITEM):
            yield batches[start : start + BATCHES_PER_ITEM]
