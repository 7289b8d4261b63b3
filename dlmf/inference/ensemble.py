"""Ensembles: models trained on the same data, whose outputs are averaged."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dlmf.data.dataset import MultimodalDataset
from dlmf.data.membership import record_splits
from dlmf.errors import DlmfError
from dlmf.pretrained.settings import TextSettings
from dlmf.runs.predictions import write_predictions
from dlmf.runs.predictor import Predictor
from dlmf.runs.results import EVALUATED_SPLITS, Run
from dlmf.runtime import reproducible_torch


def _shared_parts(predictor: Predictor) -> dict[str, Any]:
    text = predictor.text_encoder
    settings = TextSettings.read(text["settings"], "text_encoder") if text else None
    return {
        "modalities": predictor.standardiser.dims,
        "feature names": (predictor.reading or {}).get("feature_names", {}),
        "training labels": predictor.task.describe(),
        "way of batching": predictor.layout,
        "text encoder": text
        and settings
        and (text["digest"], settings.frozen_layers, settings.max_tokens, settings.context),
        "standardisation": [values.float().tolist() for values in predictor.standardiser.buffers()],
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
    records = {repr(record): record for predictor in predictors for record in predictor.split_records}
    return Predictor(
        first.standardiser,
        members,
        first.task,
        first.layout,
        configs,
        first.text_encoder,
        first.one_step,
        list(records.values()),
        first.reading,
    )


@reproducible_torch(threads=1)
def save_ensemble(runs: Sequence[Run], dataset: MultimodalDataset, folder: Path) -> dict[str, Any]:
    """Write best.ckpt and ensemble_predictions.csv, and return the metrics as SPLIT_ensemble."""
    ensemble = combine([Predictor.load(run.checkpoint) for run in runs])
    ensemble.split_records = ensemble.split_records or [record_splits(dataset)]  # Old runs have none.
    ensemble.save(folder / "best.ckpt")
    splits = {name: dataset.splits[name] for name in EVALUATED_SPLITS}
    outputs = {name: ensemble.member_outputs(split) for name, split in splits.items()}
    write_predictions(folder / "ensemble_predictions.csv", ensemble.task, splits, outputs)
    return {f"{name}_ensemble": ensemble.evaluate(dataset, name, outputs[name].mean(1)) for name in splits}
