"""The LightningDataModule: three loaders of real batches."""

from collections.abc import Callable, Iterator, Sequence
from os import PathLike
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from dlmf.build import build_training_dataset
from dlmf.config.keywords import compose_keywords
from dlmf.config.run import RunSettings
from dlmf.data.batches import Batch
from dlmf.data.training_set import Units
from dlmf.errors import DlmfError
from dlmf.lightning.data import TrainingData
from dlmf.models import DirectModel
from dlmf.runs.predictor import Predictor
from dlmf.runtime import epoch_seeds

DATA_SETTINGS = ("dataset", "text_encoder", "trainer.batch_size", "trainer.unstandardised")


class _Lookup(Dataset[Any]):
    def __init__(self, find: Callable[[Any], Any]) -> None:
        self.find = find

    def __getitem__(self, key: Any) -> Any:
        return self.find(key)


class _Shares(DistributedSampler[Any]):
    """This process's share of an epoch. Lightning tells this class the epoch, and does not replace it."""

    def __init__(self, share: Callable[[int], Sequence[Any]]) -> None:
        self.share, self.num_samples, self.epoch, self.shuffle = share, len(share(0)), 0, False

    def __iter__(self) -> Iterator[Any]:
        yield from self.share(self.epoch)


def _loader(find: Callable[[Any], Any], share: Callable[[int], Sequence[Any]]) -> DataLoader[Any]:
    # With a generator of its own, the loader takes no number from the one that dropout uses.
    sampler, generator = _Shares(share), torch.Generator()
    return DataLoader(_Lookup(find), None, sampler=sampler, collate_fn=lambda x: x, generator=generator)


class Loaders(LightningDataModule):
    """Batches as the module in hand needs them: standardised as it was trained, and in its seed's order.

    The tensors lie on the trainer's device, so loading needs no workers. Under DDP the processes share each
    training batch, and take the evaluation batches in turn.
    """

    def __init__(self, data: TrainingData, batch_size: int) -> None:
        super().__init__()
        self.data, self.batch_size = data, batch_size
        self._data, self._predictor, self._seed = data, None, 0

    def serve(self, predictor: Any, seed: int) -> None:
        """Make the batches for this model. `setup` and `FusionModule.for_data` call it."""
        dataset = self.data.dataset
        if predictor.standardiser.dims != dataset.dims:
            raise DlmfError(f"the module reads {predictor.standardiser.dims}, not {dataset.dims}")
        if predictor is not self._predictor:
            self._data = TrainingData(dataset, predictor.task, predictor.standardiser)
        self._predictor, self._seed = predictor, seed

    def setup(self, stage: str) -> None:
        if self.trainer is not None:
            module: Any = self.trainer.lightning_module
            self.serve(module.predictor, module.settings.seed)

    def _place(self) -> tuple[Predictor, torch.device, int, int]:
        """The model that is served, this process's device and rank, and the number of processes."""
        if self._predictor is None:
            raise DlmfError("batches depend on the model, so call FusionModule.for_data(data) first")
        if (trainer := self.trainer) is None:
            return self._predictor, torch.device("cpu"), 0, 1
        return self._predictor, trainer.strategy.root_device, trainer.global_rank, trainer.world_size

    def train_dataloader(self) -> DataLoader[Batch]:
        predictor, device, rank, processes = self._place()
        samples = self._data.training_set(predictor.layout, device)
        if isinstance(model := predictor.members[0], DirectModel):
            return _loader(lambda _: samples.whole(model.shorten), lambda epoch: [None])

        def share(epoch: int) -> list[tuple[Units, Tensor]]:
            seed, clock = epoch_seeds(self._seed, epoch)[1], torch.tensor(epoch, device=device)
            batches = samples.shuffled_batches(samples.units_for(self.batch_size), seed)
            # A last batch with too few to go round repeats some.
            return [(units[rank % len(units) :: processes], clock) for units in batches]

        return _loader(lambda key: samples.take(*key), share)

    def _evaluation_loader(self, split: str) -> DataLoader[Any]:
        predictor, device, rank, processes = self._place()
        batches = self._data.batches(split, predictor.layout, device)
        # Every process needs as many batches as the others. The module scores a repeated sample once.
        numbers = [(first + rank) % len(batches) for first in range(0, len(batches), processes)]
        return _loader(batches.__getitem__, lambda epoch: numbers)

    def val_dataloader(self) -> DataLoader[Any]:
        return self._evaluation_loader("valid")

    def test_dataloader(self) -> DataLoader[Any]:
        return self._evaluation_loader("test")

    predict_dataloader = test_dataloader


class MultimodalDataModule(Loaders):
    """Whatever `dlmf.train` takes as data, for a `FusionModule`.

        data = MultimodalDataModule("mine.npz", task="classification", batch_size=32)

    Args:
        data: a dataset's name, a path, or data in memory.
        settings: those of the `dataset` and the `text_encoder`, `batch_size` and `unstandardised`.
    """

    def __init__(self, data: Any = None, **settings: Any) -> None:
        config, given, in_memory = compose_keywords("train", data, settings)
        for name in given.typed:
            if not name.startswith((*DATA_SETTINGS, "trust")):
                raise DlmfError(f"{name} is not the data's; give it to FusionModule.for_data or the Trainer")
        checked = RunSettings.read(config)
        dataset = build_training_dataset(config, in_memory)
        super().__init__(TrainingData.fit(dataset, checked), checked.trainer.batch_size)
        # For `FusionModule.for_data`, since a model's defaults may depend on the dataset.
        self.source: Any = data if isinstance(data, str | PathLike | None) else {}
        self.keywords, self.given = settings, given.typed
