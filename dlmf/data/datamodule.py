"""The one DataModule."""

from collections.abc import Callable, Iterator, Sequence

from pytorch_lightning import LightningDataModule
from torch import Tensor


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
        return self.batch_count

    def __iter__(self) -> Iterator[Tensor]:
        # A generator, so that the epoch starts at its first batch and not when Lightning probes the loader.
        yield from self.next_epoch()
