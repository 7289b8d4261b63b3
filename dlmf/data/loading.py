"""The one way in: from a dataset's name and a path, or data in memory, to a `MultimodalDataset`."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dlmf.data.assembling import choose_targets
from dlmf.data.benchmarks.registry import BENCHMARKS, SOURCES
from dlmf.data.benchmarks.sources import Source
from dlmf.data.dataset import MultimodalDataset
from dlmf.data.hdf5 import group_content, naming_damage
from dlmf.data.joining import join
from dlmf.data.naming import UNSPLIT, choose_modalities, modality_name
from dlmf.data.options import ReadOptions
from dlmf.data.paths import read_path, sequence_files
from dlmf.data.prepared import PreparedFile, data_files, digest, file_states
from dlmf.data.readers.arrays import gather_tables
from dlmf.data.readers.formats import SAMPLE_TABLE_SUFFIXES
from dlmf.data.readers.pickles import as_named_arrays
from dlmf.data.sdk.csd import SdkReader
from dlmf.data.settings import DatasetSettings
from dlmf.data.splitting import divide, find_overlaps
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

DATASETS = tuple(BENCHMARKS)


def load_dataset(
    name: str,
    path: Any = None,
    modalities: Sequence[str] | None = None,
    mirror: str | PathLike[str] | None = None,
    *,
    make_splits: bool | None = True,
    needs_features: bool = True,
    trained: Mapping[str, Any] | None = None,
    reader: Callable[[DatasetSettings, ReadOptions], MultimodalDataset | None] | None = None,
    sources: Mapping[str, Source] = SOURCES,
    **others: Any,
) -> MultimodalDataset:
    """Read or download a dataset.

    Example:
        >>> load_dataset("custom", {"table": "labels.csv", "audio": {"clip7": steps}})  # doctest: +SKIP

    Args:
        name: one of `DATASETS`. It settles what the labels mean and, without `path`, what is downloaded.
        path: a file or folder, or data in memory: a `MultimodalDataset`, a DataFrame, a dict of arrays with
            or without splits, a list with a dict per sample, or the SDK's `mmdataset`.
        modalities: read, and download, only these.
        mirror: a URL or folder that stands in for the download address, up to and including the commit.
        make_splits: hold missing splits out of the training data. If false, the data stays as it is, and
            data without splits is all "test". With None, such data is left under the name `UNSPLIT`.
        needs_features: false if transcripts alone will do.
        trained: for a trained model, the `reading` of its training data, and its other `ReadOptions`.
        reader: is asked first, and gives None for data that is not its own. `dlmf.media` has one.
        sources: the pinned files and their hashes.
        others: the rest of the `dataset` section, such as `label_key` or `fold`.
    """
    section = {"name": name, "path": path, "modalities": modalities, "mirror": mirror, **others}
    settings = DatasetSettings.read(section, "dataset")
    divides = bool(make_splits) or settings.fold is not None
    options = replace(settings.options(trained or {}), for_training=divides, needs_features=needs_features)
    dataset = (reader and reader(settings, options)) or _read(settings, options, sources)
    axes, read = settings.time_axis, options.found.get("time_axis", {})
    if axes is not None and not (
        set(map(modality_name, axes)) <= read.keys() if isinstance(axes, Mapping) else read
    ):
        raise DlmfError(
            f"dataset.time_axis is for arrays in a file per clip; those are {list(read) or 'none'}"
        )
    dataset = BENCHMARKS[name].conform(dataset, options.task)
    limit = settings.max_steps if settings.max_steps != "auto" else (trained or {}).get("max_steps")
    if limit:
        dataset = _with_last_steps(dataset, limit)
    dataset = replace(
        dataset, reading={**options.found, "columns": dict(options.columns), "max_steps": limit}
    )
    if divides:
        dataset = divide(dataset, settings.split_seed, settings.fold, settings.folds, options)
    elif make_splits is not None and UNSPLIT in dataset.splits:
        dataset = replace(dataset, splits={"test": dataset.splits[UNSPLIT]})
    for overlap in find_overlaps(dataset):
        log.warning("Scores may be too good: %s", overlap)
    return dataset


def _read(
    settings: DatasetSettings, options: ReadOptions, sources: Mapping[str, Source]
) -> MultimodalDataset:
    benchmark, root, data = BENCHMARKS[settings.name], Path(settings.root).expanduser(), settings.path

    def fetch(path: str) -> Path:
        from dlmf.data.download import Downloader

        return Downloader(root / "downloads", sources, settings.mirror).fetch(path)

    if isinstance(data, str | int | PathLike):  # On the command line, a folder named 2024 is a number.
        data = Path(str(data)).expanduser()
    files = sequence_files(data) if isinstance(data, Path) else []
    if files or hasattr(data, "computational_sequences"):
        folds = partial(benchmark.standard_folds, fetch=fetch)
        sdk = SdkReader(
            settings.name,
            options,
            settings.sequences or {},
            settings.align,
            settings.steps_to_keep,
            folds,
            root,
        )
        return _as_asked(sdk.read_files(files) if files else sdk.read_object(data), options)
    if not settings.align or any((settings.sequences or {}).values()):
        raise DlmfError(
            "dataset.align and dataset.sequences are for .csd files, and this data is not in those"
        )
    if data is None or isinstance(data, MultimodalDataset):
        return _as_asked(data or benchmark.download(options.modalities, fetch), options)
    if isinstance(data, Path):
        return _read_once(settings.name, data, root, options)
    if isinstance(data, h5py.Group):
        data = group_content(data, options.store)
    content = as_named_arrays(data, "the data", options.columns.get("labels", ()))
    return join(gather_tables(content, options.modalities or ()), options)


def _read_once(name: str, path: Path, root: Path, options: ReadOptions) -> MultimodalDataset:
    """Data that is too large for memory is saved as it was read, and is only mapped from then on."""

    def state() -> object:
        if path.is_file() and path.suffix.lower() not in SAMPLE_TABLE_SUFFIXES:
            return file_states([path])
        return file_states(data_files(path if path.is_dir() else path.parent, root / "prepared"))

    file = root / "prepared" / f"{name}-{digest(path.resolve(), repr(options))[:16]}.h5"
    prepared = PreparedFile(file, state, options.store)
    if saved := prepared.read():
        log.info("Using the prepared data in %s", file)
        options.found.update(saved[1])
        return saved[0]
    with naming_damage(path):
        dataset = read_path(name, path, options)
    return prepared.write(dataset, options.found) if options.store.used_disk else dataset


def _as_asked(dataset: MultimodalDataset, options: ReadOptions) -> MultimodalDataset:
    """The wanted modalities and targets of data that has no columns to choose from."""
    if roles := options.columns.keys() - {"labels"}:
        raise DlmfError(
            f"dataset.columns.{min(roles)} is for a table or named arrays, and this data is neither"
        )
    chosen = choose_modalities(dataset.dims, options.modalities)
    if chosen != list(dataset.dims):
        dataset = dataset.changed(
            lambda split: split.with_features({key: split.features[key] for key in chosen})
        )
    return choose_targets(dataset, options.columns["labels"]) if "labels" in options.columns else dataset


def _with_last_steps(dataset: MultimodalDataset, limit: int) -> MultimodalDataset:
    cut = dataset.changed(lambda s: s.with_features({key: x.last(limit) for key, x in s.features.items()}))
    for name in dataset.dims:
        before, after = (
            np.concatenate([split.features[name].lengths for split in data.splits.values()])
            for data in (dataset, cut)
        )
        if shortened := np.count_nonzero(after < before):
            dropped = f"{before.sum() - after.sum():,} of {before.sum():,}"
            log.info(
                "dataset.max_steps=%d drops %s steps of %s, from %d samples", limit, dropped, name, shortened
            )
    return cut
