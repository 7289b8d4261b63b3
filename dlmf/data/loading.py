"""The one way in: from a dataset's name and a path, or data in memory, to a `MultimodalDataset`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from dlmf.data.benchmarks.conventions import apply_convention
from dlmf.data.benchmarks.download import Downloader
from dlmf.data.benchmarks.published import PUBLISHED_DATASETS, download_published
from dlmf.data.benchmarks.sources import SOURCES, Source
from dlmf.data.dataset import MultimodalDataset
from dlmf.data.naming import UNSPLIT, choose_modalities
from dlmf.data.paths import read_path
from dlmf.data.readers.arrays import dataset_from_tables, gather_tables
from dlmf.data.readers.formats import SUPPORTED
from dlmf.data.readers.pickles import as_named_arrays
from dlmf.data.sdk.csd import SdkReader
from dlmf.data.splitting import complete_splits, cross_validation_fold, find_overlaps
from dlmf.errors import DlmfError, require_positive_integers

log = logging.getLogger(__name__)

DATASETS = (*PUBLISHED_DATASETS, "mosei", "custom", "demo")
_PAPER_STEPS = 20


def load_dataset(
    name: str,
    path: Any = None,
    modalities: Sequence[str] | None = None,
    mirror: str | PathLike[str] | None = None,
    *,
    root: str | PathLike[str] = "data",
    label_key: str | None = None,
    split_seed: int = 0,
    fold: int | None = None,
    folds: int = 5,
    align: bool = True,
    max_steps: int | Literal["auto"] | None = "auto",
    sequences: Mapping[str, str | None] | None = None,
    make_splits: bool = True,
    sources: Mapping[str, Source] = SOURCES,
) -> MultimodalDataset:
    """Read or download a dataset.

    Args:
        name: one of `DATASETS`. It settles what the labels mean and, without `path`, what is downloaded.
        path: a file or folder, or data in memory: a `MultimodalDataset`, a dict of arrays with or without
            splits, a list with a dict per sample, or the SDK's `mmdataset`.
        modalities: read, and download, only these.
        mirror: a URL or folder that stands in for the download address, up to and including the commit.
        root: the folder for downloads and prepared data.
        label_key: the array that holds the labels, where it has an unusual name or there are several.
        split_seed: the seed of the splits and folds that are made here.
        fold: pool all samples, and test on this one of `folds` parts, counted from 0.
        align: for the SDK's data, a step per word; otherwise each modality keeps its own rows.
        max_steps: for the SDK's data, how many last steps to keep. None keeps all, as does "auto" without
            `align`; with it, "auto" is 20.
        sequences: for the SDK's data, part of the name of the sequence for a modality, "labels" or "words".
        make_splits: hold missing splits out of the training data. If false, the data stays as it is, and
            data without splits is all "test".
        sources: the pinned files and their hashes.
    """
    if name not in DATASETS:
        raise DlmfError(f"no dataset {name!r}; choose from {', '.join(DATASETS)}")
    modalities = as_names(modalities)
    _check_splitting(split_seed, fold, folds)
    root = Path(str(root)).expanduser()
    downloader = Downloader(root / "downloads", sources, None if mirror is None else str(mirror))
    steps = _steps_to_keep(align, max_steps)
    if not isinstance(sequences, Mapping | None):
        raise DlmfError("dataset.sequences maps a role to a name, as in dataset.sequences.video=OpenFace")
    sdk = SdkReader(name, modalities, sequences or {}, align, steps, downloader, root / "prepared")
    dataset = _read(name, path, modalities, label_key and str(label_key), sdk)
    if name not in ("custom", "demo"):
        dataset = apply_convention(name, dataset)
    if fold is not None:
        dataset = cross_validation_fold(dataset, fold, folds, split_seed)
    elif make_splits:
        dataset = complete_splits(dataset, split_seed)
    elif UNSPLIT in dataset.splits:
        dataset = replace(dataset, splits={"test": dataset.splits[UNSPLIT]})
    for overlap in find_overlaps(dataset):
        log.warning("Scores may be too good: %s", overlap)
    return dataset


def _read(
    name: str, data: Any, modalities: Sequence[str] | None, label_key: str | None, sdk: SdkReader
) -> MultimodalDataset:
    if data is None and name in PUBLISHED_DATASETS:
        return download_published(name, modalities, sdk.downloader)
    if data is None and name == "demo":
        from dlmf.data.benchmarks.demo import generate_demo

        data = generate_demo()
    if data is None:
        raise DlmfError(f"dataset={name} has no download, so it needs dataset.path: {SUPPORTED}")
    if isinstance(data, MultimodalDataset):
        return _with_modalities(data, choose_modalities(data.dims, modalities))
    if isinstance(data, str | int | PathLike):  # On the command line, a folder named 2024 is a number.
        return read_path(name, Path(str(data)).expanduser(), modalities, label_key, sdk)
    if hasattr(data, "computational_sequences"):
        return sdk.read_object(data)
    return dataset_from_tables(gather_tables(as_named_arrays(data, "the data")), modalities, label_key)


def _with_modalities(dataset: MultimodalDataset, chosen: list[str]) -> MultimodalDataset:
    if chosen == list(dataset.dims):
        return dataset
    splits = {
        name: replace(
            split,
            features={modality: split.features[modality] for modality in chosen},
            masks={modality: split.masks[modality] for modality in chosen},
        )
        for name, split in dataset.splits.items()
    }
    return replace(dataset, splits=splits)


def as_names(modalities: object) -> list[str] | None:
    if modalities is None:
        return None
    names = modalities.split(",") if isinstance(modalities, str) else modalities
    if not isinstance(names, Sequence | set) or not names:
        raise DlmfError(f"dataset.modalities must list one or more names, such as [audio,video], not {names}")
    return [str(name) for name in names]


def _check_splitting(split_seed: object, fold: object, folds: int) -> None:
    def is_count(value: object, limit: int) -> bool:
        return isinstance(value, Integral) and not isinstance(value, bool) and 0 <= int(value) < limit

    if not is_count(split_seed, 2**64):
        raise DlmfError(f"dataset.split_seed must be a whole number of at least 0, not {split_seed!r}")
    if not is_count(folds, 2**64) or folds < 2:
        raise DlmfError(f"dataset.folds must be a whole number of at least 2, not {folds!r}")
    if fold is not None and not is_count(fold, folds):
        raise DlmfError(
            f"dataset.fold must be from 0 to {folds - 1} with dataset.folds={folds}, not {fold!r}"
        )


def _steps_to_keep(align: object, max_steps: int | Literal["auto"] | None) -> int | None:
    if not isinstance(align, bool):
        raise DlmfError(f"dataset.align must be true or false, not {align!r}")
    if max_steps == "auto":
        return _PAPER_STEPS if align else None
    if max_steps is not None:
        require_positive_integers(**{"dataset.max_steps": max_steps})
    return max_steps
