"""A folder with a file per clip: .npy, .npz, .csv, .mat or .pt."""

import logging
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray
from rich.progress import MofNCompleteColumn

from dlmf.console import progress_bar
from dlmf.data.matching import ById
from dlmf.data.naming import as_texts, plain_name, some
from dlmf.data.options import ReadOptions
from dlmf.data.readers.columns import as_array, column_order
from dlmf.data.readers.formats import require_data_file
from dlmf.data.readers.numpy_files import npz_content, read_npy
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

CLIP_SUFFIXES = (".npy", ".npz", ".csv", ".tsv", ".mat", ".pt", ".pth")
# How many clips are compared to find the axis of time.
_CLIPS_COMPARED, _BYTES_COMPARED = 32, 2**27
_USUAL_KEYS = ("features", "feature", "feats", "feat", "embeddings", "embedding", "data", "x")


class ClipSteps(NamedTuple):
    name: str
    values: NDArray[Any] | None
    feature_names: tuple[str, ...] | None = None


@dataclass(frozen=True, slots=True)
class ClipFile:
    path: str

    def read_clip(self) -> ClipSteps:
        path = Path(self.path)
        if (suffix := path.suffix.lower()) in (".csv", ".tsv"):
            from dlmf.data.readers.frames import read_frames

            return ClipSteps(self.path, *read_frames(path))
        read: Any = {".npy": read_npy, ".npz": npz_content, ".mat": _read_matlab}.get(suffix, _read_torch)
        values = as_array(_only_array(read(path), path))
        if values.dtype.kind not in "fiub":
            raise DlmfError(f"{path} must hold an array of real numbers, not of type {values.dtype}")
        return ClipSteps(self.path, np.atleast_1d(values))


def clip_files(folder: Path) -> ById | None:
    """The folder's clips by id, which is a file's name or, one level down, `subfolder/name`."""
    files = [(entry.name, entry.path) for entry in _visible(folder) if not entry.is_dir()]
    for inner in (entry for entry in _visible(folder) if entry.is_dir()):
        files += [(f"{inner.name}/{entry.name}", entry.path) for entry in _visible(inner)]
    clips = sorted((name, path) for name, path in files if name.lower().endswith(CLIP_SUFFIXES))
    if not clips:
        return None
    # UTD-MHAD's Skeleton/a1_s1_t1_skeleton.mat is the clip a1_s1_t1.
    ending = re.compile(rf"([_.-]{re.escape(folder.name)})?\.\w+$", re.I)
    return ById(as_texts(ending.sub("", name) for name, _ in clips), [ClipFile(path) for _, path in clips])


def _visible(folder: Path | os.DirEntry[str]) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not entry.name.startswith(".")]
    except PermissionError:
        return []


def read_clips(files: Sequence[ClipFile | None], modality: str, options: ReadOptions) -> Iterator[ClipSteps]:
    """Each file as (steps, features) or (features,), with its named columns in the order of the first."""
    with progress_bar(MofNCompleteColumn()) as bar:
        tracked = bar.track(files, description=f"Reading {modality}")
        clips = (ClipSteps("", None) if file is None else file.read_clip() for file in tracked)
        leading, arrays = [], []
        for clip in clips:
            leading.append(clip)
            if clip.values is not None and clip.values.size:
                arrays.append(clip.values)
                if len(arrays) >= _CLIPS_COMPARED or sum(array.nbytes for array in arrays) > _BYTES_COMPARED:
                    break
        names = next((clip.feature_names for clip in leading if clip.feature_names), None)
        axis = 0 if names else _time_axis([array.shape for array in arrays], modality, options)
        for name, values, own in chain(leading, clips):
            if values is not None and names and own and own != names:
                values = values[:, column_order(own, names, name)]
            elif values is not None and values.ndim > 1:
                if not -values.ndim <= axis < values.ndim:
                    raise DlmfError(f"{name} has shape {values.shape}, so its axis {axis} cannot be time")
                values = np.moveaxis(values, axis, 0)
                values = values.reshape(len(values), math.prod(values.shape[1:]))
            yield ClipSteps(name, values, names)


def _time_axis(shapes: list[tuple[int, ...]], modality: str, options: ReadOptions) -> int:
    """The stated axis, or the only one whose size differs between clips, or else the first longer than 1."""
    found = options.found.setdefault("time_axis", {})
    stated = options.time_axis.get(modality) if isinstance(options.time_axis, Mapping) else options.time_axis
    if stated is not None or modality in found:
        return int(found.setdefault(modality, stated))
    shapes = [shape for shape in shapes if len(shape) > 1]
    sizes = [set(axis) for axis in zip(*shapes, strict=False)]
    varying = [axis for axis, seen in enumerate(sizes) if len(seen) > 1]
    if varying and varying[0] and len(sizes[varying[0]]) > min(2, len(shapes) - 1):
        axis = varying[0]  # One clip of another width is a fault, and no sign of time.
    else:
        axis = 1 if len(sizes) > 2 and sizes[0] == {1} else 0
    if axis or (len(shapes) > 2 and not varying and sizes[0] != {1}):
        log.info("%s: clips of shape %s, with time as axis %d (dataset.time_axis)", modality, shapes[0], axis)
    return int(found.setdefault(modality, axis))


def _only_array(content: Any, path: Path) -> Any:
    if isinstance(content, np.ndarray) and content.dtype.kind == "O" and not content.ndim:
        content = content.item()
    if not isinstance(content, Mapping):
        return content
    arrays = {plain_name(key): values for key, values in content.items() if math.prod(np.shape(values)) != 1}
    usual = [key for key in (plain_name(path.parent.name), *_USUAL_KEYS) if key in arrays]
    if len(arrays) != 1 and not usual:
        raise DlmfError(
            f"{path} must hold one array, or one named features, but has {some(content, 8) or 'none'}"
        )
    return arrays[(usual or list(arrays))[0]]


def _read_matlab(path: Path) -> dict[str, Any]:
    from scipy.io import loadmat

    require_data_file(path)
    try:
        if h5py.is_hdf5(path):  # Version 7.3, whose axes are stored in reverse.
            with h5py.File(path) as file:
                return {key: values[()].T for key, values in file.items() if isinstance(values, h5py.Dataset)}
        return {key: values for key, values in loadmat(path).items() if not key.startswith("__")}
    except Exception as error:  # A damaged file can raise almost anything.
        raise DlmfError(f"cannot read {path}, which may be truncated or damaged: {error}") from error


def _read_torch(path: Path) -> Any:
    import torch

    require_data_file(path)
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except Exception:
        raise DlmfError(f"{path} is damaged, or holds more than tensors and plain values") from None
