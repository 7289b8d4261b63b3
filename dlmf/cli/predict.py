"""`dlmf predict`, and the settings that `explain` and `export` share with it."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig

from dlmf.build import build_dataset
from dlmf.cli.launch import run_folder
from dlmf.cli.summary import print_metrics
from dlmf.config.values import to_plain
from dlmf.console import results
from dlmf.data.dataset import Split
from dlmf.errors import DlmfError
from dlmf.inference.reading import read_splits
from dlmf.inference.trained import TrainedModel, load
from dlmf.runs.predictions import prediction_columns, write_tables


def open_model(config: DictConfig) -> TrainedModel:
    settings = to_plain(config)
    if settings["checkpoint"] is None:
        raise DlmfError("give checkpoint=PATH: a best.ckpt, or the folder of a run or a sweep")
    options = {name: settings[name] for name in ("device", "threads", "trust", "text_model")}
    return load(settings["checkpoint"], **options)


def open_data(model: TrainedModel, config: DictConfig) -> dict[str, Split]:
    section = to_plain(config.dataset)
    read = partial(build_dataset, section, make_splits=config.make_splits)
    return read_splits(model.predictor, read, section["modalities"], config.split)


def _table_path() -> Path:
    if (run_folder() / "run.json").exists():
        raise DlmfError(f"{run_folder()} holds a training run's own predictions.csv; choose another folder")
    return run_folder() / "predictions.csv"


def run(config: DictConfig) -> None:
    path, model = _table_path(), open_model(config)
    task, tables = model.predictor.task, []
    metrics: dict[str, Any] = {}
    for name, split in open_data(model, config).items():
        outputs = model.member_outputs(split)
        tables.append(prediction_columns(task, name, split, outputs, probabilities=True))
        if split.labels is not None and np.isfinite(outputs).all():
            labels = task.read_labels(split.labels)
            if not np.isnan(task.targets(labels)).all():
                metrics[name] = task.evaluate(labels, outputs.mean(1))
    write_tables(path, tables)
    if metrics:
        print_metrics("Metrics of the labelled samples", metrics)
    results.print(f"{sum(len(table['id']) for table in tables):,} predictions: {path}", soft_wrap=True)
