"""The one LightningModule, and the quiet Trainer that runs it."""

import logging
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from rich.progress import Progress, TextColumn
from torch import Tensor

from dlmf.console import progress_bar
from dlmf.data.datamodule import BatchOrder
from dlmf.runs.checkpoints import load_checkpoint, save_checkpoint
from dlmf.training.learner import Learner

# An epoch on a GPU can be quicker than saving it.
SECONDS_BETWEEN_SAVES = 2.0


class LearnerModule(LightningModule):
    """Drives a learner, keeps its best epoch's weights, and saves what a restart needs to `progress_file`."""

    def __init__(self, learner: Learner, progress_file: Path) -> None:
        super().__init__()
        # The learner takes the optimizer's step itself, so that it can be part of a captured graph.
        self.automatic_optimization = False
        self.learner = learner
        self.model = learner.model
        self.progress_file = progress_file
        self.saved_at = -float("inf")
        self.best_weights: dict[str, Tensor] = {}
        if progress_file.exists():
            progress = load_checkpoint(progress_file, "run in progress")
            learner.load_state_dict(progress["learner"])
            self.best_weights = progress["best_weights"]

    def configure_optimizers(self) -> torch.optim.Optimizer | None:
        return self.learner.optimizer

    def on_train_start(self) -> None:
        if self.device.type == "cuda":
            # Nor may the learner's stream overtake Lightning's.
            torch.cuda.synchronize(self.device)
        for epoch in range(self.learner.stopping.epochs):
            self._log_epoch(epoch)

    def training_step(self, batches: Sequence[Tensor]) -> None:
        self.learner.step(*batches)

    def on_train_epoch_end(self) -> None:
        self.learner.validate()
        self.learner.finish_epoch()
        stopping = self.learner.stopping
        if stopping.best_epoch == stopping.epochs:
            with self.learner.lane.active():
                self.best_weights = {name: values.clone() for name, values in self.model.state_dict().items()}
            self.learner.lane.wait()
        self._log_epoch(stopping.epochs - 1)
        self.trainer.should_stop = stopping.finished
        if not stopping.finished and time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES:
            progress = {"learner": self.learner.state_dict(), "best_weights": self.best_weights}
            save_checkpoint(self.progress_file, "run in progress", progress)
            self.saved_at = time.monotonic()

    def _log_epoch(self, index: int) -> None:
        stopping = self.learner.stopping
        losses = {"train_loss": stopping.train_losses[index], "valid_loss": stopping.valid_losses[index]}
        for logger in self.loggers:
            logger.log_metrics({"epoch": index + 1, **losses}, step=index + 1)


class EpochBar(Callback):
    """One bar for the whole run. It fills towards the epoch at which patience would run out."""

    def __init__(self, progress: Progress, learner: Learner) -> None:
        self.progress = progress
        self.learner = learner
        self.bar = progress.add_task("Training", total=None, status="")

    def on_train_epoch_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        stopping = self.learner.stopping
        if stopping.epochs:
            status = (
                f"epoch {stopping.epochs + 1}, best validation {self.learner.data.task.loss_name} "
                f"{stopping.best_loss:.4f} at {stopping.best_epoch}"
            )
            self.progress.update(
                self.bar, completed=stopping.epochs, total=stopping.last_epoch, status=status
            )


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"(pytorch_lightning|lightning_fabric)\.")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)


def fit(learner: Learner, progress_file: Path, loggers: list[Logger]) -> None:
    """Train until the stopping rule says so, and leave the best epoch's weights in the learner's model."""
    module = LearnerModule(learner, progress_file)
    device = learner.lane.device
    # Lightning moves the model on a stream of its own, which must not overtake the learner's.
    learner.lane.wait()
    with _quiet_lightning(), progress_bar(TextColumn("{task.fields[status]}")) as progress:
        trainer = Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            max_epochs=learner.stopping.max_epochs,
            logger=loggers,
            callbacks=[EpochBar(progress, learner)],
            # One process on one device, inside a Slurm job too.
            plugins=[LightningEnvironment()],
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            trainer.fit(module, datamodule=BatchOrder(learner.start_epoch, learner.batch_count))
        except SystemExit:
            # Lightning answers Ctrl-C and SIGTERM by exiting, which would end a notebook's kernel.
            raise KeyboardInterrupt from None
    learner.model.load_state_dict(module.best_weights)
    learner.model.to(device)
    # These two refer to each other, which would keep the data and the model until a full collection.
    vars(trainer).clear()
    vars(module).clear()
