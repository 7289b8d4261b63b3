"""One run from start to finish: train, test the best epoch once, and fill the folder."""

import logging
import time
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from rich.progress import TextColumn

from dlmf.config.run import RunSettings
from dlmf.config.values import flatten, write_config
from dlmf.console import progress_bar
from dlmf.data.dataset import MultimodalDataset
from dlmf.data.membership import record_splits
from dlmf.errors import DivergedError
from dlmf.files import write_json
from dlmf.lightning import FusionModule
from dlmf.lightning.data import TrainingData
from dlmf.runs.folders import holds_results_of, logging_in, writing_to
from dlmf.runs.identity import Identity, require_same, run_identity, stored_identity
from dlmf.runs.predictions import write_predictions
from dlmf.runs.provenance import provenance
from dlmf.runs.results import EVALUATED_SPLITS, RUN_FOLDER_VERSION, Run
from dlmf.runtime import choose_device, reproducible_torch, using_threads
from dlmf.training.heads import describe_heads
from dlmf.training.history import History
from dlmf.training.lanes import Lane, make_lane
from dlmf.training.loggers import open_logger
from dlmf.training.loop import Loop, open_loop
from dlmf.training.outputs import EpochLog, plot_learning_curve, write_groups
from dlmf.training.state import RunState
from dlmf.training.threads import training_threads
from dlmf.training.trainer import OnEpoch, fit_in_trainer

log = logging.getLogger(__name__)


def train_run(settings: RunSettings, dataset: MultimodalDataset, folder: Path) -> Run:
    """Run what conf/train.yaml describes. The same run, if the folder holds it, is resumed or reported."""
    lane = make_lane(choose_device(settings.trainer.device))
    with (
        reproducible_torch(settings.trainer.threads or 1),
        progress_bar(TextColumn("{task.fields[status]}")) as bar,
    ):
        task = bar.add_task("Training", total=None, status="")

        def show(history: History) -> None:
            """The bar fills towards the epoch at which patience would run out."""
            best = f"best validation {history.monitor} {history.best:.4f} at {history.best_epoch}"
            status = f"epoch {history.epochs}, {best}"
            bar.update(task, completed=history.epochs, total=history.last_epoch, status=status)

        for _ in run_in_turns(settings, TrainingData.fit(dataset, settings), folder, lane, show):
            pass
    return Run(folder)


def run_in_turns(
    settings: RunSettings, data: TrainingData, folder: Path, lane: Lane, show: OnEpoch = lambda history: None
) -> Iterator[None]:
    """`train_run` as a generator, so that several runs can share a GPU."""
    with writing_to(folder):
        run, identity = Run(folder), run_identity(settings, data.dataset.fingerprint)
        if holds_results_of("train", folder):
            _require_same_run(run, identity)
        if run.finished:
            log.info("%s already holds this run, finished.", folder)
            return
        turns = _train(settings, data, run, identity, lane, show)
        try:
            while True:
                # Only during its own turns, since the log is the whole process's.
                with logging_in(folder):
                    if next(turns, "done"):
                        return
                yield
        except KeyboardInterrupt:
            log.warning("To resume, repeat this with hydra.run.dir=%s (folder= in Python)", folder)
            raise
        except DivergedError:
            (folder / "last.ckpt").unlink(missing_ok=True)
            raise
        finally:
            turns.close()


def _require_same_run(run: Run, identity: Identity) -> None:
    record = run.record
    require_same(stored_identity(run), identity, f"the run in {run.folder}", record["version"])
    if record.get("code", {}) != identity.get("code", {}):
        write_json(run.folder / "run.json", record | {"code": identity["code"]})


def _train(
    settings: RunSettings, data: TrainingData, run: Run, identity: Identity, lane: Lane, show: OnEpoch
) -> Generator[None]:
    started, folder = time.perf_counter(), run.folder
    with open_loop(settings, data, lane) as loop:
        data.log_summary()
        state = RunState(folder / "last.ckpt", loop.module, loop.history)
        verb, name = "Resuming" if state.path.exists() else "Training", settings.model.get("name")
        how = f"recipe {settings.recipe} and seed {settings.seed}"
        log.info("%s %s with %s on %s, in %s", verb, name, how, lane.device, folder)
        record = _describe(loop.module, data, lane.device) | {"code": identity.get("code", {})}
        write_config(folder / "config.yaml", settings.plain())
        write_json(folder / "run.json", record)

        with open_logger(settings, folder) as log_values:
            on_epoch = EpochLog(folder / "metrics.csv", log_values, show)
            with using_threads(training_threads(loop)):
                if settings.needs_trainer:
                    fit_in_trainer(settings, data, state.path, lane.device, on_epoch)
                    with lane.active():
                        state.restore(None, {})
                else:
                    yield from _fit(loop, state, on_epoch)
            on_epoch(history := loop.history)
            with lane.active():
                loop.module.model.load_state_dict(state.best_weights)
                metrics = _test(loop.module, data, folder)
                record |= describe_heads(loop.module, data)
            scores = {key.replace(".", "/"): value for key, value in flatten(metrics).items()}
            log_values({key: value for key, value in scores.items() if value is not None}, history.epochs)

    plot_learning_curve(folder / "learning_curve.png", history, loop.module.task.loss_name)
    outcome = {"epochs": history.epochs, "best_epoch": history.best_epoch}
    write_json(folder / "run.json", record | outcome | {"seconds": round(time.perf_counter() - started, 2)})
    write_json(folder / "metrics.json", metrics)
    state.path.unlink(missing_ok=True)


def _fit(loop: Loop, state: RunState, on_epoch: OnEpoch) -> Iterator[None]:
    training = loop.optimizer, {"scheduler": loop.schedule.scheduler} if loop.schedule else {}
    with loop.lane.active():
        state.restore(*training)
    while not loop.history.finished:
        yield from loop.epoch()
        with loop.lane.active():
            state.keep_if_best()
            if state.is_due and not loop.history.finished:
                state.save(*training)
        on_epoch(loop.history)


def _test(module: FusionModule, data: TrainingData, folder: Path) -> dict[str, Any]:
    """Save the model and its predictions, and return its metrics."""
    predictor, dataset = module.predictor.eval(), data.dataset
    predictor.split_records = [record_splits(dataset)]
    predictor.save(folder / "best.ckpt")
    splits = {name: dataset.splits[name] for name in EVALUATED_SPLITS}
    outputs = {name: predictor.outputs(split) for name, split in splits.items()}
    for name, values in outputs.items():
        if not np.isfinite(values).all():
            raise DivergedError(
                f"the model's {name} predictions are not finite; look for huge feature values"
            )
    write_predictions(folder / "predictions.csv", data.task, splits, outputs)
    write_groups(folder / "groups.csv", splits)
    return {name: predictor.evaluate(dataset, name, values) for name, values in outputs.items()}


def _describe(module: FusionModule, data: TrainingData, device: torch.device) -> dict[str, Any]:
    dataset = data.dataset
    train = dataset.splits["train"]
    return {
        "version": RUN_FOLDER_VERSION,
        "seed": module.settings.seed,
        **provenance(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "data": {
            "hash": dataset.fingerprint,
            "samples": {name: len(split) for name, split in dataset.splits.items()},
            "shapes": {name: list(values.shape[1:]) for name, values in train.features.items()},
        },
        "task": data.task.describe(),
        "batched_by": "group" if module.predictor.layout.by_group else "sample",
        "parameters": sum(parameter.numel() for parameter in module.model.parameters()),
        "floor": {
            name: module.task.floor(data.labels[name], data.labels["train"]) for name in EVALUATED_SPLITS
        },
    }
