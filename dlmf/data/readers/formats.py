"""Tells a data file's format from its first bytes, and names what a failed download left in its place."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import h5py

from dlmf.errors import DlmfError

PICKLE_SUFFIXES = (".pkl", ".pickle", ".p")
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf")
SAMPLE_TABLE_SUFFIXES = (".csv", ".tsv")
SUPPORTED = (
    "a CSV table with its features in or beside it, HDF5 in the arrays layout, .npz, a pickle, or a folder "
    "of .csd, .npy or published files"
)

_IMPOSTORS = {
    rb"\Z": "an empty file",
    rb"(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml|!--|meta|title|h1)": "an HTML page",
    rb"version https://git-lfs": "a Git LFS pointer (`git lfs pull` fetches the data)",
    rb"/annex/objects/": "a git-annex pointer (`git annex get` fetches the data)",
    rb"[45]\d\d:? [a-z]": "a server's error message",
}


def files_in(folder: Path, suffixes: Sequence[str], pattern: str = "*") -> list[Path]:
    # Hidden files include the ._ copies that macOS leaves in archives.
    visible = (path for path in folder.glob(pattern) if not path.name.startswith("."))
    return sorted(path for path in visible if path.suffix.lower() in suffixes and not path.is_dir())


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def describe_impostor(path: Path) -> str | None:
    """What the file is, if it is one of the things that get saved under a data file's name."""
    start = _first_bytes(path)
    return next((what for pattern, what in _IMPOSTORS.items() if re.match(pattern, start, re.I)), None)


def require_data_file(path: Path) -> None:
    if not path.exists():
        raise DlmfError(f"no such file or folder: {path}")
    if path.is_file() and (impostor := describe_impostor(path)):
        raise DlmfError(f"{path} is not data but {impostor}; download it again")


def detect_format(path: Path) -> Literal["hdf5", "npz", "pickle"]:
    require_data_file(path)
    start, suffix = _first_bytes(path), path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods", ".numbers"):
        raise DlmfError(f"{path} is a spreadsheet; save it as CSV UTF-8")
    if start.startswith(b"PK"):
        return "npz"
    if start.startswith((b"\x1f\x8b", b"BZh", b"\xfd7zXZ")):
        raise DlmfError(f"{path} is compressed; unpack it first")
    if start.startswith(b"\x93NUMPY"):
        raise DlmfError(f"{path} is one array; give the folder that holds a .npy file per modality")
    if start.startswith(b"MATLAB"):
        raise DlmfError(f"{path} is a MATLAB file; open it with scipy.io.loadmat and save it as .npz")
    if h5py.is_hdf5(path):
        return "hdf5"
    if start.startswith(b"\x80") or suffix in PICKLE_SUFFIXES:
        return "pickle"
    raise DlmfError(f"{path} is not in a format that dlmf reads: {SUPPORTED}")
