"""The one way in: from a dataset's name and a path, or data in memory, to a `MultimodalDataset`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from dlmf.data.benchmarks.registry import BENCHMARKS, SOURCES
from dlmf.data.benchmarks.sources import Source
from dlmf.data.dataset import MultimodalDataset
from dlmf.data.naming import UNSPLIT, choose_modalities
from dlmf.data.paths import read_path
from dlmf.data.readers.arrays import dataset_from_tables, gather_tables
from dlmf.data.readers.pickles import as_named_arrays
from dlmf.data.sdk.csd import SdkReader
from dlmf.data.settings import DatasetSettings
from dlmf.data.splitting import divide, find_overlaps

log = logging.getLogger(__name__)

DATASETS = tuple(BENCHMARKS)


def load_dataset(
    name: str,
    path: Any = None,
    modalities: Sequence[str] | None = None,
    mirror: str | PathLike[str] | None = None,
    *,
    make_splits: bool | None = True,
    sources: Mapping[str, Source] = SOURCES,
    **others: Any,
) -> MultimodalDataset:
    """Read or download a dataset.

    Args:
        name: one of `DATASETS`. It settles what the labels mean and, without `path`, what is downloaded.
        path: a file or folder, or data in memory: a `MultimodalDataset`, a dict of arrays with or without
            splits, a list with a dict per sample, or the SDK's `mmdataset`.
        modalities: read, and download, only these.
        mirror: a URL or folder that stands in for the download address, up to and including the commit.
        make_splits: hold missing splits out of the training data. If false, the data stays as it is, and
            data without splits is all "test". With None, such data is left under the name `UNSPLIT`.
        sources: the pinned files and their hashes.
        others: the rest of the `dataset` section, such as `label_key` or `fold`.
    """
    section = {"name": name, "path": path, "modalities": modalities, "mirror": mirror, **others}
    settings = DatasetSettings.read(section, "dataset")
    dataset = BENCHMARKS[name].conform(_read(settings, sources))
    if make_splits or settings.fold is not None:
        dataset = divide(dataset, settings.split_seed, settings.fold, settings.folds)
    elif make_splits is not None and UNSPLIT in dataset.splits:
        dataset = replace(dataset, splits={"test": dataset.splits[UNSPLIT]})
    for overlap in find_overlaps(dataset):
        log.warning("Scores may be too good: %s", overlap)
    return dataset


def _read(settings: DatasetSettings, sources: Mapping[str, Source]) -> MultimodalDataset:
    name, modalities, label_key = settings.name, settings.modalities, settings.label_key
    benchmark, root = BENCHMARKS[name], Path(settings.root).expanduser()

    def fetch(path: str) -> Path:
        from dlmf.data.download import Downloader

        return Downloader(root / "downloads", sources, settings.mirror).fetch(path)

    folds = partial(benchmark.standard_folds, fetch=fetch)
    sdk = SdkReader(
        name,
        modalities,
        settings.sequences or {},
        settings.align,
        settings.steps_to_keep,
        folds,
        root / "prepared",
    )
    data = benchmark.download(modalities, fetch) if settings.path is None else settings.path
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
