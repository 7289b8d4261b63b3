"""A run in a Lightning Trainer, for what only a Trainer offers: callbacks, DDP and 16-bit loss scaling."""

import logging
import os
import signal
import socket
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.loggers import CSVLogger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities import rank_zero_only

from dlmf.build import factory
from dlmf.config.run import RunSettings
from dlmf.errors import DlmfError
from dlmf.lightning import FusionModule
from dlmf.lightning.data import TrainingData
from dlmf.lightning.datamodule import Loaders
from dlmf.runtime import usable_gpus
from dlmf.training.history import History
from dlmf.training.processes import WorkerProcess
from dlmf.training.state import RunState

OnEpoch = Callable[[History], None]


class _KeepState(Callback):
    """Gives a Trainer the history, the stopping rule and the last.ckpt that every run has."""

    def __init__(self, state: RunState, callbacks: list[Callback], on_epoch: OnEpoch) -> None:
        self.state, self.callbacks, self.on_epoch = state, callbacks, on_epoch
        self.training: tuple[Any, dict[str, Any]] = None, {}

    def on_train_start(self, trainer: Any, module: Any) -> None:
        loop = trainer.fit_loop
        # Lightning's count of steps is part of the progress of its optimizer.
        parts = [*self.callbacks, *(config.scheduler for config in trainer.lr_scheduler_configs)]
        parts += [trainer.precision_plugin, loop.epoch_loop.automatic_optimization.optim_progress]
        others = {str(place): part for place, part in enumerate(parts)}
        self.training = next(iter(trainer.optimizers), None), others
        self.state.restore(*self.training)
        loop.epoch_progress.current.processed = loop.epoch_progress.current.completed = (
            self.state.history.epochs
        )
        trainer.should_stop = self.state.history.finished

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        # Only now have the other callbacks and the scheduler seen the last epoch's result.
        if self.state.history.epochs and self.state.is_due and trainer.is_global_zero:
            self.state.save(*self.training)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        history, logged = self.state.history, trainer.callback_metrics
        names = [name for name in logged if name.startswith("train_")]
        names += [f"valid_{name}" for name in module.settings.trainer.followed]
        history.record({name: float(logged[name]) for name in names})
        self.state.keep_if_best()
        self.on_epoch(history)
        trainer.should_stop |= history.finished

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        self.state.history.stopped = True
        if trainer.is_global_zero:
            self.state.save(*self.training)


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


def _fit(
    settings: RunSettings, data: TrainingData, path: Path, device: torch.device, on_epoch: OnEpoch
) -> None:
    options, module = settings.trainer, FusionModule.build(settings, data)
    callbacks = [factory(section, Callback)() for section in settings.callbacks.values() if section]
    keeper = _KeepState(RunState(path, module, History.of(options)), callbacks, on_epoch)
    gpus = [gpu.index for gpu in usable_gpus() if device.type == "cuda" and gpu.index >= device.index]
    # Each task of a Slurm job is a run of its own, which Lightning would take for one rank of many.
    rank_zero_only.rank = 0  # type: ignore[attr-defined]
    with _quiet_lightning():
        trainer = Trainer(
            accelerator=device.type,
            devices=gpus[: options.devices] or options.devices,
            strategy=DDPStrategy(find_unused_parameters=True) if options.devices > 1 else "auto",
            precision=options.precision,
            max_epochs=options.max_epochs,
            gradient_clip_val=options.gradient_clip_val,
            accumulate_grad_batches=options.accumulate_grad_batches,
            logger=CSVLogger(path.parent, name="lightning", version=""),
            callbacks=[keeper, *callbacks],
            plugins=[LightningEnvironment()],
            num_sanity_val_steps=0,
            enable_checkpointing=any("Checkpoint" in type(callback).__name__ for callback in callbacks),
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        _leave_sigterm_to_its_handler(trainer)
        try:
            trainer.fit(module, Loaders(data, options.batch_size))
        except SystemExit:
            # Lightning answers Ctrl-C and SIGTERM by exiting, which would end a notebook's kernel.
            raise KeyboardInterrupt from None


def _leave_sigterm_to_its_handler(trainer: Any) -> None:
    """Submitit has one, which lets the job live until it is requeued."""
    if threading.current_thread() is threading.main_thread() and callable(signal.getsignal(signal.SIGTERM)):
        trainer._signal_connector.register_signal_handlers = lambda: None


def _fit_as_rank(pipe: Connection, rank: int, port: int, *run: Any) -> None:
    os.environ |= {
        "LOCAL_RANK": str(rank),
        "NODE_RANK": "0",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
    }
    os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    _fit(*run, on_epoch=pipe.send if rank == 0 else lambda history: None)  # type: ignore[misc]
    pipe.send(True)


def fit_in_trainer(
    settings: RunSettings, data: TrainingData, path: Path, device: torch.device, on_epoch: OnEpoch
) -> None:
    """Train to the end, and leave the result at `path`. DDP has a worker process for each device."""
    if (count := settings.trainer.devices) == 1:
        return _fit(settings, data, path, device, on_epoch)
    if device.type == "cuda" and (found := sum(gpu.index >= device.index for gpu in usable_gpus())) < count:
        raise DlmfError(f"trainer.devices={count} needs as many GPUs, and there are {found} from {device} on")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    workers, warned = list[WorkerProcess](), set[str]()
    try:
        for rank in range(count):
            workers.append(
                WorkerProcess(_fit_as_rank, (rank, port, settings, data, path, device), [settings], warned)
            )
        running = {worker.pipe: worker for worker in workers}
        while running:
            for pipe in wait(running):
                if (message := running[pipe].receive()) is True:  # type: ignore[index]
                    del running[pipe]  # type: ignore[arg-type]
                elif message:
                    on_epoch(message)
    except EOFError:
        raise DlmfError(
            "a training process was killed, probably for its memory; repeat this to resume"
        ) from None
    finally:
        for worker in workers:
            worker.stop()
