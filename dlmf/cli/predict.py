"""`dlmf predict`, and the settings that `explain` and `export` share with it."""

from pathlib import Path
from typing import Any

import numpy as np
from omegaconf import DictConfig

from dlmf.cli.launch import run_folder
from dlmf.cli.summary import print_metrics
from dlmf.config.settings import Count, Settings
from dlmf.config.values import to_plain
from dlmf.console import results
from dlmf.data.settings import Name
from dlmf.errors import DlmfError
from dlmf.inference.own_splits import Samples
from dlmf.inference.trained import TrainedModel, load
from dlmf.runs.folders import holds_results_of
from dlmf.runs.predictions import write_tables


class CheckpointSettings(Settings):
    """conf/_checkpoint.yaml describes these."""

    checkpoint: Name | list[Name] | None
    trust: list[str]
    text_model: Name | None
    device: str
    threads: Count

    def open_model(self) -> TrainedModel:
        if self.checkpoint is None:
            raise DlmfError("give checkpoint=PATH: a best.ckpt, or the folder of a run or a sweep")
        return load(
            self.checkpoint,
            device=self.device,
            threads=self.threads,
            trust=self.trust,
            text_model=self.text_model,
        )


class PredictSettings(CheckpointSettings):
    dataset: dict[str, Any]
    split: str | None
    make_splits: bool

    def open_data(self, model: TrainedModel) -> Samples:
        others = {key: value for key, value in self.dataset.items() if key not in ("name", "path", "task")}
        # As a Path, a file named like a dataset is still that file.
        path = None if self.dataset["path"] is None else Path(str(self.dataset["path"]))
        return model.read(path, self.dataset["name"], self.split, make_splits=self.make_splits, **others)


def run(config: DictConfig) -> None:
    settings = PredictSettings.read(to_plain(config))
    holds_results_of("predict", run_folder())
    path, model = run_folder() / "predictions.csv", settings.open_model()
    task, samples = model.predictor.task, settings.open_data(model)
    outputs = {name: model.member_outputs(split) for name, split in samples.splits.items()}
    metrics: dict[str, Any] = {}
    for name, split in samples.splits.items():
        if split.labels is not None and np.isfinite(outputs[name]).all():
            labels = task.read_labels(split.labels)
            if not np.isnan(task.targets(labels)).all():
                metrics[name] = task.evaluate(labels, outputs[name].mean(1))
    table = model.table(samples, outputs)
    write_tables(path, [table])
    if metrics:
        print_metrics("Metrics of the labelled samples", metrics)
    results.print(f"{len(table['id']):,} predictions: {path}", soft_wrap=True)
