"""How a model's test metrics change as modalities go missing, steps are dropped and noise grows."""

from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dlmf.build import build_training_dataset
from dlmf.config.values import with_settings
from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.data.standardise import FeatureScaler
from dlmf.data.steps import NO_SAMPLE
from dlmf.data.storage import Store
from dlmf.errors import DlmfError
from dlmf.files import write_csv
from dlmf.runs.predictor import Predictor
from dlmf.runs.results import Run
from dlmf.runtime import choose_device, reproducible_torch

COLUMNS = ("perturbation", "level", "metric", "value")
# The chance that each step is dropped.
DROPPED_LEVELS = (0.1, 0.25, 0.5, 0.75)
# The noise's standard deviation, in units of each feature's over the training split.
NOISE_LEVELS = (0.25, 0.5, 1.0, 2.0)
# Every level and every model meets the same draws, so that their differences are not chance.
SEED = 0


def without_modality(split: Split, name: str) -> Split:
    return split.with_features(
        {**split.features, name: split.features[name].take(np.full(len(split), NO_SAMPLE))}
    )


def with_dropped_steps(split: Split, chance: float) -> Split:
    random = np.random.default_rng(SEED)
    return split.with_features(
        {
            name: steps.only(random.random(steps.lengths.sum()) >= chance)
            for name, steps in split.features.items()
        }
    )


def with_noise(split: Split, spreads: Mapping[str, np.ndarray], level: float) -> Split:
    random = np.random.default_rng(SEED)
    features = {name: Store().pack([steps]) for name, steps in split.features.items()}
    for name, steps in features.items():
        for block in steps.blocks():
            real = steps.locate(block).stored
            steps.values[real] += (
                level * spreads[name] * random.standard_normal((len(real), steps.width), np.float32)
            )
    return split.with_features(features)


def feature_spreads(split: Split) -> dict[str, np.ndarray]:
    """Measured anew, since a model's own standardiser may leave a modality in its units."""
    spreads = {}
    for name, steps in split.features.items():
        scaler = FeatureScaler(steps.width)
        scaler.fit(steps)
        spreads[name] = scaler.gain.reciprocal().nan_to_num(posinf=0).numpy()
    return spreads


def measure(predictor: Predictor, dataset: MultimodalDataset) -> Iterator[tuple[str, Any, str, Any]]:
    """The rows of robustness.csv."""
    test = dataset.splits["test"]

    def score(split: Split) -> dict[str, Any]:
        return predictor.evaluate(dataset, "test", predictor.outputs(split))

    clean, spreads = score(test), feature_spreads(dataset.splits["train"])
    results: dict[str, dict[Any, dict[str, Any]]] = {
        "missing": {name: score(without_modality(test, name)) for name in dataset.dims},
        "dropped_steps": {0: clean}
        | {level: score(with_dropped_steps(test, level)) for level in DROPPED_LEVELS},
        "noise": {0: clean} | {level: score(with_noise(test, spreads, level)) for level in NOISE_LEVELS},
    }
    for perturbation, levels in results.items():
        for level, metrics in levels.items():
            for metric, value in metrics.items():
                if not isinstance(value, dict):
                    yield perturbation, level, metric, value


def measure_run(folder: str | PathLike[str], data: Any = None, trust: Collection[str] = ()) -> Path:
    """Write robustness.csv into a finished run's folder, and return its path.

    Args:
        data: the run's data, if it was in memory or has moved. Otherwise its settings say where that is.
        trust: the modules that the checkpoint may import.
    """
    run = Run(Path(folder))
    if not run.finished or not (run.folder / "run.json").exists():
        raise DlmfError(f"{folder} holds no finished training run")
    config = with_settings(run.config, {"trainer.device": "auto"})
    if data is None and config["dataset"]["name"] == "custom" and config["dataset"]["path"] is None:
        raise DlmfError(f"the run in {folder} had its data in memory; pass it to measure_run(folder, data)")
    with reproducible_torch(config["trainer"]["threads"] or 1):
        predictor = Predictor.load(run.checkpoint, trust).to(choose_device("auto"))
        dataset = build_training_dataset(config, data)
        if dataset.fingerprint != run.record["data"]["hash"]:
            raise DlmfError(f"the data has changed since the run in {folder} was trained on it")
        write_csv(run.folder / "robustness.csv", COLUMNS, list(measure(predictor, dataset)))
    return run.folder / "robustness.csv"
