"""Reads .npy and .npz files. Ragged arrays are pickled inside them, and go through the safe unpickler."""

import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from dlmf.data.readers.formats import require_data_file
from dlmf.data.readers.safe_pickle import load_pickle
from dlmf.errors import DlmfError


@dataclass(frozen=True)
class StoredArray:
    """An array that is read when NumPy asks for it, so that an unused modality costs nothing."""

    read: Callable[[], NDArray[Any]]

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        return self.read()


def read_npy(path: Path) -> NDArray[Any]:
    require_data_file(path)
    with path.open("rb") as file:
        return _read_array(file, path)


def npz_content(path: Path) -> dict[str, Any]:
    """The archive's arrays by name. A dict that was saved whole, as in `savez(train={...})`, is a dict."""
    content: dict[str, Any] = {}
    try:
        with zipfile.ZipFile(path) as archive:
            for member in archive.namelist():
                if not member.endswith(".npy"):
                    raise DlmfError(
                        f"{path} is a zip archive but not a .npz file: it holds {member}. "
                        "Unpack it or, if it is from torch.save, save its tensors with numpy.savez"
                    )
                with archive.open(member) as file:
                    shape, _ = _read_header(file, path)
                read = partial(_read_member, path, member)
                content[member.removesuffix(".npy")] = StoredArray(read) if shape else read().item()
    except (zipfile.BadZipFile, zlib.error) as error:
        raise DlmfError(f"cannot read {path}, which is truncated or damaged: {error}") from error
    return content


def _read_member(path: Path, member: str) -> NDArray[Any]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as file:
        return _read_array(file, f"{member} in {path}")


def _read_header(file: IO[bytes], name: object) -> tuple[tuple[int, ...], np.dtype[Any]]:
    try:
        read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read(file)
    except ValueError as error:
        raise DlmfError(f"{name} is not a NumPy file: {error}") from error
    return shape, dtype


def _read_array(file: IO[bytes], name: object) -> NDArray[Any]:
    if _read_header(file, name)[1].hasobject:
        return np.asarray(load_pickle(file, name))
    try:
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
    except (EOFError, MemoryError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise DlmfError(f"cannot read {name}, which is truncated or damaged: {error}") from error
