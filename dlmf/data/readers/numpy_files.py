"""Reads .npy and .npz files. Ragged arrays are pickled inside them, and go through the safe unpickler."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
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
    """An array that is read when NumPy asks for it, or a block at a time."""

    open: Callable[[], AbstractContextManager[IO[bytes]]]
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of_file(cls, path: Path) -> "StoredArray":
        require_data_file(path)
        with path.open("rb") as file:
            return cls(lambda: path.open("rb"), str(path), *_read_header(file, path)[:2])

    def __len__(self) -> int:
        return self.shape[0] if self.shape else 0

    def __array__(self, dtype: object = None, copy: object = None) -> NDArray[Any]:
        with self.open() as file:
            return _read_array(file, self.name)

    def blocks(self, slices: Sequence[slice]) -> Iterator[NDArray[Any]]:
        """The array's rows at `slices`, which follow one another from the first."""
        with self.open() as file, _naming_damage(self.name):
            if _read_header(file, self.name)[2] or self.dtype.hasobject:
                yield from map(np.asarray(self).__getitem__, slices)
                return
            for rows in slices:
                shape = (len(range(len(self))[rows]), *self.shape[1:])
                yield np.frombuffer(file.read(math.prod(shape) * self.dtype.itemsize), self.dtype).reshape(
                    shape
                )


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
                    header = _read_header(file, path)[:2]
                array = StoredArray(partial(_open_member, path, member), f"{member} in {path}", *header)
                content[member.removesuffix(".npy")] = array if array.shape else np.asarray(array).item()
    except (zipfile.BadZipFile, zlib.error) as error:
        raise DlmfError(f"cannot read {path}, which is truncated or damaged: {error}") from error
    return content


@contextmanager
def _open_member(path: Path, member: str) -> Iterator[IO[bytes]]:
    with zipfile.ZipFile(path) as archive, archive.open(member) as file:
        yield file


@contextmanager
def _naming_damage(name: object) -> Iterator[None]:
    try:
        yield
    except DlmfError:
        raise
    except (EOFError, MemoryError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise DlmfError(f"cannot read {name}, which is truncated or damaged: {error}") from error


def _read_header(file: IO[bytes], name: object) -> tuple[tuple[int, ...], np.dtype[Any], bool]:
    """The shape, the type, and whether the array is in Fortran order."""
    try:
        read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, is_fortran, dtype = read(file)
    except ValueError as error:
        raise DlmfError(f"{name} is not a NumPy file: {error}") from error
    return shape, dtype, is_fortran


def _read_array(file: IO[bytes], name: object) -> NDArray[Any]:
    if _read_header(file, name)[1].hasobject:
        return np.asarray(load_pickle(file, name))
    with _naming_damage(name):
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
