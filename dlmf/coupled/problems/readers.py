"""Reads one numeric array from a .npy, .npz, .mat, HDF5 or CSV file."""

import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from dlmf.coupled.labels import dense
from dlmf.coupled.problems.example import example_arrays
from dlmf.coupled.problems.schema import FileSpec
from dlmf.coupled.problems.spreadsheet import FileArray, read_spreadsheet
from dlmf.data.hdf5 import open_hdf5
from dlmf.data.readers.formats import HDF5_SUFFIXES, require_data_file
from dlmf.data.readers.numpy_files import StoredArray, npz_content, read_npy
from dlmf.data.readers.tables import TABLE_SUFFIXES
from dlmf.errors import DlmfError

GENERATED = "<generated>"


def read_array(spec: FileSpec, folder: Path) -> FileArray:
    """The array that `spec` names. A relative path starts at `folder`."""
    if spec.file == GENERATED:
        return FileArray(_pick(example_arrays(), spec.key, spec.file), {})
    path = folder / Path(spec.file.replace("\\", "/")).expanduser()
    suffix = path.suffix.lower()
    require_data_file(path)
    if suffix in TABLE_SUFFIXES:
        return read_spreadsheet(path, spec.header, spec.id_column, spec.decimal)
    if suffix == ".npy":
        values = _numbers(read_npy(path), path)
    elif suffix == ".npz":
        values = _pick(npz_content(path), spec.key, path)
    elif suffix in HDF5_SUFFIXES or (suffix == ".mat" and h5py.is_hdf5(path)):
        with open_hdf5(path) as file:
            values = _pick(file, spec.key, path)
        # MATLAB 7.3 files are HDF5, with the axes in reverse.
        values = values.T if suffix == ".mat" else values
    elif suffix == ".mat":
        values = _pick(_read_matlab(path), spec.key, path)
    else:
        raise DlmfError(f"{path} is not a .npy, .npz, .mat, .h5 or .csv file")
    return FileArray(values, {})


def _read_matlab(path: Path) -> dict[str, Any]:
    try:
        return _with_structs_as_dicts(
            {k: v for k, v in scipy.io.loadmat(path).items() if not k.startswith("__")}
        )
    except (scipy.io.matlab.MatReadError, IndexError, OSError, TypeError, ValueError, zlib.error) as error:
        raise DlmfError(f"cannot read {path}, which may be truncated or damaged: {error}") from error


def _with_structs_as_dicts(value: Any) -> Any:
    """SciPy's own `simplify_cells` would also squeeze out modes of size 1."""
    if isinstance(value, np.ndarray) and value.dtype.names and value.size == 1:
        value = {name: np.asarray(value).flat[0][name] for name in value.dtype.names}
    if isinstance(value, dict):
        return {key: _with_structs_as_dicts(item) for key, item in value.items()}
    return value


def _arrays(content: Mapping[str, Any], prefix: str = "", depth: int = 8) -> Iterator[tuple[str, Any]]:
    for name, value in content.items():
        if isinstance(value, Mapping) and depth:
            yield from _arrays(value, f"{prefix}{name}.", depth - 1)
        elif isinstance(value, StoredArray) or (hasattr(value, "dtype") and value.dtype.kind in "biufc"):
            yield f"{prefix}{name}", value


def _pick(content: Mapping[str, Any], key: str | None, path: object) -> Any:
    arrays = dict(_arrays(content))
    if key is None and len(arrays) == 1:
        key = next(iter(arrays))
    for name in () if key is None else (key, key.strip("/").replace("/", ".")):
        if name in arrays:
            array, what = arrays[name], f"{key} in {path}"
            return _numbers(dense(array, what) if hasattr(array, "todense") else np.asarray(array), what)
    trouble = "needs a key" if key is None else f"has no array {key}"
    raise DlmfError(f"{path} {trouble}; its numeric arrays are: {', '.join(list(arrays)[:20]) or 'none'}")


def _numbers(array: Any, name: object) -> Any:
    if array.dtype.kind not in "biuf":
        raise DlmfError(f"{name} must hold real numbers, not {array.dtype}")
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
