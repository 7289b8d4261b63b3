"""One run from start to finish: train, test the best epoch once, and fill the folder."""

import logging
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dlmf.config.values import flatten, write_config
from dlmf.data.dataset import MultimodalDataset
from dlmf.errors import DivergedError, DlmfError
from dlmf.files import write_json
from dlmf.passwords import without_secrets
from dlmf.runs.folders import RUN_FOLDER_VERSION, Run, logging_in, require_same, writing_to
from dlmf.runs.predictions import write_predictions
from dlmf.runs.predictor import Predictor
from dlmf.runs.provenance import provenance
from dlmf.training.data import TrainingData
from dlmf.training.lanes import Lane, make_lane
from dlmf.training.learner import Learner, reproducible_torch
from dlmf.training.loggers import open_loggers
from dlmf.training.settings import HARDWARE_SETTINGS, TrainerSettings, check_seed, choose_device
from dlmf.training.workshop import Workshop

log = logging.getLogger(__name__)

EVALUATED_SPLITS = ("valid", "test")


def run_identity(config: dict[str, Any], data_hash: str) -> dict[str, Any]:
    """What decides a run's result. The data counts by its content, so that its files may move."""
    trainer = {key: value for key, value in config["trainer"].items() if key not in HARDWARE_SETTINGS}
    chosen = {"model": config["model"], "trainer": trainer, "seed": config["seed"]}
    # The encoder's files are part of the data's hash, so they may move too.
    chosen["text_encoder"] = {key: value for key, value in config["text_encoder"].items() if key != "model"}
    return chosen | {"dataset": {"task": config["dataset"]["task"]}, "data_hash": data_hash}


def train_run(
    config: dict[str, Any], data: MultimodalDataset | Workshop, folder: Path, lane: Lane | None = None
) -> Run:
    """Run what conf/train.yaml describes. The same run, if the folder holds it, is resumed or reported."""
    workshop = data if isinstance(data, Workshop) else Workshop(data)
    check_seed(config["seed"])
    settings = TrainerSettings.from_config(config["trainer"])
    run = Run(folder)
    with writing_to(folder), logging_in(folder), reproducible_torch(settings.threads):
        # A run that failed before it saved anything leaves its folder free.
        if run.finished or (folder / "last.ckpt").exists():
            _require_same_run(run, config, workshop.dataset)
        if run.finished:
            log.info("%s already holds this run, finished.", folder)
            return run
        try:
            _train(config, workshop, folder, lane or make_lane(choose_device(settings.device)))
        except KeyboardInterrupt:
            log.warning("To resume, repeat this with hydra.run.dir=%s (folder= in Python)", folder)
            raise
        except DivergedError:
            (folder / "last.ckpt").unlink(missing_ok=True)
            raise
    return run


def _require_same_run(run: Run, config: dict[str, Any], dataset: MultimodalDataset) -> None:
    if not (run.folder / "run.json").exists():
        raise DlmfError(f"{run.folder} holds results that are not a training run's; choose another folder")
    before = run_identity(run.config, run.record["data"]["hash"])
    now = run_identity(config, dataset.fingerprint)
    require_same(before, now, f"the run in {run.folder}", "choose another folder")


def _train(config: dict[str, Any], workshop: Workshop, folder: Path, lane: Lane) -> None:
    started = time.perf_counter()
    learner = workshop.learner(config, lane)
    data, dataset, device = learner.data, workshop.dataset, lane.device
    data.log_summary()
    verb = "Resuming" if (folder / "last.ckpt").exists() else "Training"
    log.info("%s %s with seed %d on %s, in %s", verb, config["model"]["name"], config["seed"], device, folder)
    record = _describe(learner)
    write_config(folder / "config.yaml", config)
    write_json(folder / "run.json", record)

    # Lightning and Matplotlib take seconds to import, which bad input should not wait for.
    from dlmf.training.lightning import fit
    from dlmf.training.outputs import plot_learning_curve, write_groups

    with open_loggers(without_secrets(config), folder) as loggers:
        fit(learner, folder / "last.ckpt", loggers)
        learner.close()
        predictor = Predictor.from_learner(learner, config["model"])
        predictor.save(folder / "best.ckpt")
        splits = {name: dataset.splits[name] for name in EVALUATED_SPLITS}
        outputs = {name: predictor.outputs(split) for name, split in splits.items()}
        metrics = _evaluate(predictor, data, outputs)
        for logger in loggers[1:]:
            scores = {
                key.replace(".", "/"): value for key, value in flatten(metrics).items() if value is not None
            }
            logger.log_metrics(scores, step=learner.stopping.epochs)

    write_predictions(folder / "predictions.csv", data.task, splits, outputs)
    write_groups(folder / "groups.csv", splits)
    plot_learning_curve(folder / "learning_curve.png", learner.stopping, data.task)
    outcome = {"epochs": learner.stopping.epochs, "best_epoch": learner.stopping.best_epoch}
    write_json(folder / "run.json", record | outcome | {"seconds": round(time.perf_counter() - started, 2)})
    write_json(folder / "metrics.json", metrics)
    (folder / "last.ckpt").unlink(missing_ok=True)


def _evaluate(predictor: Predictor, data: TrainingData, outputs: dict[str, Any]) -> dict[str, Any]:
    for name, values in outputs.items():
        if not np.isfinite(values).all():
            raise DivergedError(
                f"the model's {name} predictions are not finite; look for huge feature values"
            )
    return {name: predictor.evaluate(data.dataset, name, values) for name, values in outputs.items()}


def _describe(learner: Learner) -> dict[str, Any]:
    dataset, device = learner.data.dataset, learner.lane.device
    train = dataset.splits["train"]
    return {
        "version": RUN_FOLDER_VERSION,
        "seed": learner.seed,
        **provenance(),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "data": {
            "hash": dataset.fingerprint,
            "samples": {name: len(split) for name, split in dataset.splits.items()},
            "shapes": {name: list(values.shape[1:]) for name, values in train.features.items()},
        },
        "task": learner.data.task.describe(),
        "batched_by": "group" if learner.layout.by_group else "sample",
        "parameters": sum(parameter.numel() for parameter in learner.model.parameters()),
        "floor": {
            name: learner.data.task.floor(learner.data.labels[name], learner.data.labels["train"])
            for name in EVALUATED_SPLITS
        },
    }
