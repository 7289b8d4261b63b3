"""Ensembles: models trained on the same data, whose outputs are averaged."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from dlmf.data.dataset import MultimodalDataset
from dlmf.errors import DlmfError
from dlmf.files import write_json
from dlmf.training.predictions import write_predictions
from dlmf.training.predictor import Predictor
from dlmf.training.run import EVALUATED_SPLITS


def _shared_parts(predictor: Predictor) -> dict[str, Any]:
    text = predictor.text_encoder
    settings = text and text["settings"]
    return {
        "modalities": predictor.standardiser.dims,
        "training labels": predictor.task.describe(),
        "way of batching": predictor.layout,
        "text encoder": text
        and (text["digest"], settings["layer"] - settings["tuned_layers"], settings["max_tokens"]),
        "standardisation": [values.tolist() for values in predictor.standardiser.buffers()],
    }


def combine(predictors: Sequence[Predictor]) -> Predictor:
    """One predictor with the members of all. They may be different models, but share their preprocessing."""
    if not predictors:
        raise DlmfError("an ensemble needs at least one checkpoint")
    first, *others = predictors
    for other in others:
        for (what, ours), theirs in zip(
            _shared_parts(first).items(), _shared_parts(other).values(), strict=True
        ):
            if ours != theirs:
                raise DlmfError(f"these models differ in their {what}, so they cannot form an ensemble")
    members = [member for predictor in predictors for member in predictor.members]
    configs = [config for predictor in predictors for config in predictor.model_configs]
    return Predictor(first.standardiser, members, first.task, first.layout, configs, first.text_encoder)


def save_ensemble(
    checkpoints: Sequence[Path], dataset: MultimodalDataset, folder: Path, device: torch.device
) -> dict[str, Any]:
    """Write best.ckpt, ensemble_predictions.csv and ensemble_metrics.json, and return those metrics."""
    ensemble = combine([Predictor.load(path) for path in checkpoints]).to(device)
    ensemble.save(folder / "best.ckpt")
    splits = {name: dataset.splits[name] for name in EVALUATED_SPLITS}
    outputs = {name: ensemble.member_outputs(split) for name, split in splits.items()}
    write_predictions(folder / "ensemble_predictions.csv", ensemble.task, splits, outputs)
    metrics = {name: ensemble.evaluate(dataset, name, values.mean(1)) for name, values in outputs.items()}
    write_json(folder / "ensemble_metrics.json", metrics)
    return metrics
