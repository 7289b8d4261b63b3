"""Finds out what is at `dataset.path`, and hands it to the reader for that format."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from dlmf.data.benchmarks.published import PublishedArrays
from dlmf.data.benchmarks.registry import BENCHMARKS
from dlmf.data.dataset import MultimodalDataset
from dlmf.data.hdf5 import read_hdf5
from dlmf.data.naming import some, split_name
from dlmf.data.readers.arrays import dataset_from_tables, gather_tables
from dlmf.data.readers.formats import HDF5_SUFFIXES, PICKLE_SUFFIXES, SUPPORTED, detect_format
from dlmf.data.readers.numpy_files import StoredArray, npz_content, read_npy
from dlmf.data.readers.pickles import pickle_content
from dlmf.data.sdk.csd import SdkReader
from dlmf.errors import DlmfError

_DICT_SUFFIXES = (*PICKLE_SUFFIXES, ".npz")


def read_path(
    name: str, path: Path, modalities: Sequence[str] | None, label_key: str | None, sdk: SdkReader
) -> MultimodalDataset:
    if path.is_dir():
        return _read_folder(name, path, modalities, label_key, sdk)
    format_name = detect_format(path)
    if path.suffix.lower() == ".csd":
        raise DlmfError(
            f"{path.name} is one sequence of several; give the folder of .csd files, {path.parent}"
        )
    if format_name == "hdf5":
        return read_hdf5(path, modalities, label_key)
    return dataset_from_tables(gather_tables(_dict_content(path)), modalities, label_key)


def _dict_content(path: Path) -> Mapping[Any, Any]:
    return npz_content(path) if detect_format(path) == "npz" else pickle_content(path)


def _files(folder: Path, suffixes: Sequence[str], pattern: str = "*") -> list[Path]:
    # Hidden files include the ._ copies that macOS leaves in archives.
    visible = (path for path in folder.glob(pattern) if not path.name.startswith("."))
    return sorted(path for path in visible if path.suffix.lower() in suffixes and not path.is_dir())


def _published_layout(name: str, folder: Path) -> PublishedArrays:
    layouts = (benchmark.published for benchmark in BENCHMARKS.values())
    owner = next((layout for layout in layouts if layout and layout.owns(folder)), None)
    return owner or BENCHMARKS[name].published or PublishedArrays(name)


def _read_folder(
    name: str, folder: Path, modalities: Sequence[str] | None, label_key: str | None, sdk: SdkReader
) -> MultimodalDataset:
    if sequences := _files(folder, [".csd"]):
        return sdk.read_files(sequences)
    if published := _published_layout(name, folder).read_folder(folder, modalities):
        return published
    if per_split := [path for path in _files(folder, _DICT_SUFFIXES) if split_name(path.stem)]:
        if len({split_name(path.stem) for path in per_split}) < len(per_split):
            raise DlmfError(f"{folder} has two files for one split: {some((p.name for p in per_split), 6)}")
        tables = gather_tables({path.stem: _dict_content(path) for path in per_split})
        return dataset_from_tables(tables, modalities, label_key)
    whole = _files(folder, (*_DICT_SUFFIXES, *HDF5_SUFFIXES))
    if len(whole) == 1:
        return read_path(name, whole[0], modalities, label_key, sdk)
    if whole:
        raise DlmfError(f"{folder} holds several data files; name one of {some((p.name for p in whole), 6)}")
    # The SDK's examples download features, words and labels into sibling folders.
    if sequences := _files(folder, [".csd"], "*/*"):
        return sdk.read_files(sequences)
    in_splits = [path for path in _files(folder, [".npy"], "*/*") if split_name(path.parent.name)]
    if arrays := _files(folder, [".npy"]) + in_splits:
        content = {
            path.relative_to(folder).with_suffix("").as_posix(): StoredArray(partial(read_npy, path))
            for path in arrays
        }
        return dataset_from_tables(gather_tables(content), modalities, label_key)
    raise DlmfError(f"{folder} holds no data for dataset={name}; dlmf reads {SUPPORTED}")
