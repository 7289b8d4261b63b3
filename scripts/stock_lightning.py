"""The baseline of the training benchmarks: Dual-LMF as it is usually written, in a default Lightning Trainer.

It has no masks, logger, checkpoints or progress bar, all of which would slow it down.
"""

import logging
import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

from dlmf.data.dataset import MultimodalDataset
from dlmf.data.loading import load_dataset
from dlmf.data.steps import Steps

WIDTHS = {"audio": 5, "video": 20}


def _generated_text() -> dict[str, Any]:
    """Sentences of MOSI's lengths, whose label is the mean of a number that each word has."""
    random, splits = np.random.default_rng(0), {}
    vectors = random.standard_normal((2722, 300), np.float32)
    for name, count in {"train": 1284, "valid": 229, "test": 686}.items():
        real = np.arange(20)[::-1] < random.gamma(2.5, 4.6, (count, 1))
        text = vectors[random.zipf(1.3, real.shape) % len(vectors)] * real[..., None]
        splits[name] = {
            "text": text,
            "labels": 3 * text[..., 0].sum(1) / real.sum(1) + random.normal(size=count),
        }
    return splits


def mosi_sized(path: str | None) -> MultimodalDataset:
    """A MOSI file's text and labels, with random audio and video of MOSI's widths at its real steps."""
    dataset, random = load_dataset("mosi", path or _generated_text(), ["text"]), np.random.default_rng(0)
    splits = {}
    for name, split in dataset.splits.items():
        mask = split.features["text"].mask()
        made = {
            m: random.standard_normal((*mask.shape, d), np.float32) * mask[..., None]
            for m, d in WIDTHS.items()
        }
        made_steps = {name: Steps.from_padded(values, mask) for name, values in made.items()}
        splits[name] = split.with_features({**split.features, **made_steps})
    return replace(dataset, splits=splits)


class StockDualLMF(LightningModule):
    def __init__(self, dims: dict[str, int], config: dict[str, Any]) -> None:
        super().__init__()
        hidden, dropout, fusion = (config["model"][key] for key in ("hidden", "dropout", "fusion"))
        rank, self.temporal_rank, self.settings = fusion["rank"], fusion["temporal_rank"], config["trainer"]
        self.lstm, self.dropout = (
            nn.LSTM(dims["text"], hidden["text"], batch_first=True),
            nn.Dropout(dropout["text"]),
        )
        self.encoders = nn.ModuleList(
            nn.Sequential(
                nn.Linear(dims[m], hidden[m]),
                nn.ReLU(),
                nn.Dropout(dropout[m]),
                nn.Linear(hidden[m], hidden[m]),
                nn.ReLU(),
            )
            for m in WIDTHS
        )
        self.factors = nn.ModuleList(nn.Linear(hidden[m], rank) for m in dims)
        self.scorers = nn.ModuleList(
            nn.Sequential(nn.Linear(rank, rank), nn.Tanh(), nn.Linear(rank, self.temporal_rank, bias=False))
            for _ in dims
        )

    def training_step(self, batch: list[Tensor]) -> Tensor:
        text, *others, labels = batch
        encoded = [self.dropout(self.lstm(text)[0])] + [
            f(x) for f, x in zip(self.encoders, others, strict=True)
        ]
        product: Any = 1
        for steps, factor, scorer in zip(encoded, self.factors, self.scorers, strict=True):
            projected = factor(steps)
            product = product * (projected.mT @ scorer(projected).softmax(1))
        return (product.sum((1, 2)) / self.temporal_rank - labels).abs().mean()

    def validation_step(self, batch: list[Tensor]) -> None:
        self.log("valid_loss", self.training_step(batch))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        rate, decay = self.settings["learning_rate"], self.settings["weight_decay"]
        return torch.optim.Adam(self.parameters(), rate, weight_decay=decay)


class EpochClock(Callback):
    def __init__(self) -> None:
        self.marks: list[float] = []

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.marks.append(time.perf_counter())


def stock_epoch_seconds(dataset: MultimodalDataset, config: dict[str, Any], epochs: int) -> float:
    """The median time of an epoch with its validation, after one that warms up. It uses every core."""
    loaders = []
    for name in ("train", "valid"):
        split: Any = dataset.splits[name]
        tensors = TensorDataset(
            *map(torch.from_numpy, [*split.padded()[0].values(), split.labels[:, 0].astype("f4")])
        )
        loaders.append(DataLoader(tensors, config["trainer"]["batch_size"], shuffle=name == "train"))
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    clock = EpochClock()
    with warnings.catch_warnings(action="ignore"):
        Trainer(
            max_epochs=epochs + 1,
            devices=1,
            callbacks=[clock],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(StockDualLMF(dataset.dims, config), loaders[0], loaders[1])
    return float(np.median(np.diff(clock.marks)))
