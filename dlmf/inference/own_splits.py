"""Gives the samples that a run has seen the splits that they had there, so that none is tested by mistake."""

import csv
import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from dlmf.data.dataset import SPLITS, MultimodalDataset, Split, concatenate
from dlmf.data.membership import UNSEEN, recognise
from dlmf.data.naming import UNSPLIT, split_name
from dlmf.data.options import ReadOptions
from dlmf.data.splitting import cross_validation_fold, hold_out
from dlmf.data.standardise import FeatureScaler
from dlmf.errors import DlmfError
from dlmf.files import csv_text
from dlmf.runs.predictor import Predictor

if TYPE_CHECKING:
    from dlmf.media.samples import RecordedSamples

log = logging.getLogger(__name__)

_TEST = SPLITS.index("test")
_DEFAULT_FOLDS = 5

# Per sample, an index in `SPLITS`.
Homes = NDArray[np.intp]


class Samples(NamedTuple):
    """Data to predict. `order` sorts the rows of `splits`, one split after another, as the data had them.

    `recorded` holds the clips, if the data is recordings.
    """

    splits: dict[str, Split]
    order: NDArray[np.intp] | slice
    recorded: "RecordedSamples | None" = None


def sort_into_splits(
    dataset: MultimodalDataset, predictor: Predictor, folder: Path | None, wanted: str | None
) -> Samples:
    """The split `wanted`, or all. `folder` is the checkpoint's."""
    names = ["test" if name == UNSPLIT else name for name in dataset.splits]
    parts = list(dataset.splits.values())
    stated = np.repeat([SPLITS.index(name) for name in names], [len(part) for part in parts])
    if predictor.split_records:
        found = recognise(dataset, predictor.split_records)
        homes = np.where(found == UNSEEN, stated, found)
    else:
        recovered = _recover(dataset, predictor, folder, must_know=wanted is not None)
        homes = stated if recovered is None else recovered
    samples = Samples(dict(zip(names, parts, strict=True)), slice(None))
    if (homes != stated).any():
        pool = concatenate(parts)
        splits = {SPLITS[home]: pool.take(np.flatnonzero(homes == home)) for home in np.unique(homes)}
        samples = Samples(splits, np.argsort(np.argsort(homes, kind="stable")))
        sizes = ", ".join(f"{len(split):,} {name}" for name, split in splits.items())
        log.info("Samples that the run has seen keep the splits that they had there: %s", sizes)
    if wanted is None:
        return samples
    if (name := split_name(wanted)) is None or name not in samples.splits:
        raise DlmfError(f"no split {wanted!r}; the data has {', '.join(samples.splits)}")
    return Samples({name: samples.splits[name]}, slice(None))


def _recover(
    dataset: MultimodalDataset, predictor: Predictor, folder: Path | None, must_know: bool
) -> Homes | None:
    """For a checkpoint with no record: the division that gives its training means, if this is its data."""
    scalers = {name: predictor.standardiser.scalers[name] for name in dataset.dims}
    fitted = {name: scaler for name, scaler in scalers.items() if scaler.mean.any()}
    listed = _held_out_ids(folder)
    pool = concatenate(list(dataset.splits.values()))
    if listed and not fitted:
        homes = np.array([listed.get(name, 0) for name in pool.ids])
        return homes if listed.keys() <= set(pool.ids) else None
    for homes in _divisions(dataset, pool, listed) if fitted else ():
        train = pool.take(np.flatnonzero(homes == 0))
        if len(train) and all(_has_means(train, name, scaler) for name, scaler in fitted.items()):
            return homes
    if must_know and not listed and UNSPLIT in dataset.splits:
        raise DlmfError(
            "this old checkpoint does not say which samples it was trained on, so none can be kept out of a "
            "split; load it from its run's folder, add make_splits=true with the run's dataset.split_seed, "
            "or leave split out"
        )
    return None


def _held_out_ids(folder: Path | None) -> dict[str, int]:
    """From the predictions that a run or a sweep left beside its checkpoint."""
    for name in ("ensemble_predictions.csv", "predictions.csv") if folder else ():
        with (
            suppress(OSError, KeyError, TypeError, ValueError, csv.Error),
            Path(str(folder), name).open(encoding="utf-8", newline="") as file,
        ):
            return {csv_text(row["id"]): SPLITS.index(row["split"]) for row in csv.DictReader(file)}
    return {}


def _divisions(dataset: MultimodalDataset, pool: Split, listed: dict[str, int]) -> Iterator[Homes]:
    """The ways in which a run may have divided the data."""

    def homes_in(divided: MultimodalDataset) -> Homes:
        places = (np.isin(pool.ids, divided.splits[name].ids) for name in SPLITS)
        return np.select(list(places), range(len(SPLITS)), _TEST)

    if listed:
        yield np.array([listed.get(name, 0) for name in pool.ids])
        return
    with suppress(DlmfError, KeyError):  # Too small to divide, or without training samples.
        yield homes_in(hold_out(dataset, 0, ReadOptions()))
        for fold in range(_DEFAULT_FOLDS):
            yield homes_in(cross_validation_fold(dataset, fold, _DEFAULT_FOLDS, 0, ReadOptions()))


def _has_means(train: Split, name: str, trained: FeatureScaler) -> bool:
    scaler = FeatureScaler(len(trained.mean))
    scaler.fit(train.features[name])
    return torch.allclose(scaler.mean, trained.mean.cpu(), rtol=1e-5, atol=1e-7)
