"""The arrays layout, our own format: HDF5 with `<split>/<modality>` and `<split>/labels`.

In version 1 a modality is a padded array. In version 2 it may be a group, with its steps end to end in
`values` and each sample's count of them in `lengths`. docs/own-data.md has the rest.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dlmf.data.blocks import sample_blocks
from dlmf.data.dataset import COLUMNS, MultimodalDataset
from dlmf.data.naming import UNSPLIT, as_text, as_texts
from dlmf.data.readers.formats import require_data_file
from dlmf.data.steps import Steps
from dlmf.data.storage import Store
from dlmf.errors import DlmfError
from dlmf.files import atomic_path

LAYOUT_VERSION = 2
# Larger files are mapped, which copies nothing. Smaller ones are read, and may then be changed or removed.
_MOST_BYTES_READ = 2**28


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open a file to read, and name it in any error."""
    with naming_damage(path), h5py.File(path, "r") as file:
        yield file


@contextmanager
def naming_damage(path: Path) -> Iterator[None]:
    require_data_file(path)
    try:
        yield
    except OSError as error:
        raise DlmfError(f"cannot read {path}, which may be truncated or damaged: {error}") from error


def hdf5_content(path: Path, store: Store) -> dict[str, Any]:
    """The file as nested dicts. Its arrays are not read yet, and it stays open for as long as one is kept."""
    with naming_damage(path):
        return group_content(h5py.File(path, "r"), store)


def group_content(file: h5py.Group, store: Store) -> dict[str, Any]:
    version = as_text(np.ravel(file.attrs.get("version", 1))[0]).removesuffix(".0")
    if version not in map(str, range(1, LAYOUT_VERSION + 1)):
        raise DlmfError(f"{file.file.filename} has layout version {version}; this release reads 1 and 2")

    def content(item: Any, depth: int) -> Any:
        if not isinstance(item, h5py.Group) or depth > 6:
            return item
        if version != "1" and {"values", "lengths"} <= item.keys():
            return _read_steps(item, store)
        return {key: content(inner, depth + 1) for key, inner in item.items()}

    names = {"label_names": file.attrs["label_names"]} if "label_names" in file.attrs else {}
    return {**content(file, 0), **names}


def _read_steps(group: h5py.Group, store: Store) -> Steps:
    stored, lengths, path = group["values"], np.ravel(group["lengths"]), Path(group.file.filename)
    where = f"{group.name.lstrip('/')} in {path}"
    if stored.ndim != 2 or stored.dtype.kind not in "fiub" or lengths.dtype.kind not in "iu":
        raise DlmfError(f"{where} needs values, (steps, features), and lengths, a whole number per sample")
    if (lengths < 0).any() or lengths.sum() != len(stored):
        raise DlmfError(f"{where} has {len(stored):,} steps, but its lengths add up to {lengths.sum():,}")
    offset, size = stored.id.get_offset(), path.stat().st_size
    is_large = size > _MOST_BYTES_READ or not store.fits(size)
    if is_large and offset and stored.dtype in (np.float32, np.float64):
        values: Any = np.memmap(path, stored.dtype, "r", offset, stored.shape)
    else:
        parts = (stored[rows] for rows in sample_blocks(stored.shape) or [slice(0)])
        values = store.pack(Steps.from_lengths(part, [len(part)]) for part in parts).values
    steps = Steps.from_lengths(values, lengths)
    places = np.ravel(group["places"]).astype(np.intp) if "places" in group else steps.places
    present = np.ravel(group["present"]).astype(bool) if "present" in group else None
    names = tuple(as_texts(group["names"]).tolist()) if "names" in group else None
    sizes = (len(places), len(stored if present is None else present), len(names or ()) or steps.width)
    if sizes != (len(steps), *stored.shape) or (places < 0).any():
        raise DlmfError(
            f"{where} needs a place per sample, a flag in present per step, and a name per feature"
        )
    length = max(int(group.attrs.get("steps", 1)), int((places + steps.spans).max(initial=1)))
    return replace(steps, places=places, length=length, present=present, names=names)


def write_hdf5(
    dataset: MultimodalDataset, path: str | Path, attributes: Mapping[str, str] | None = None
) -> None:
    """Save `dataset` in the arrays layout, a block of samples at a time."""
    # Through a Python file, because HDF5's own writer can crash the process when the disk is full.
    with (
        atomic_path(Path(path)) as partial,
        partial.open("w+b") as stream,
        h5py.File(stream, "w", alignment_threshold=1, alignment_interval=8) as file,
    ):
        file.attrs.update(attributes or {}, version=LAYOUT_VERSION)
        if dataset.label_names:
            file.attrs["label_names"] = list(dataset.label_names)
        for name, split in dataset.splits.items():
            group = file if name == UNSPLIT else file.create_group(name)
            for modality, steps in split.features.items():
                _write_steps(group.create_group(modality), steps)
            columns = {column: getattr(split, column) for column in COLUMNS}
            columns |= {f"labels_{modality}": labels for modality, labels in split.modality_labels.items()}
            for key, values in columns.items():
                if values is not None:
                    group[key] = values.astype(h5py.string_dtype()) if values.dtype.kind in "UO" else values


def _write_steps(group: h5py.Group, steps: Steps) -> None:
    total, start = int(steps.spans.sum()), 0
    values = group.create_dataset("values", (total, steps.width), steps.values.dtype)
    present = np.ones(total, bool)
    for block in steps.blocks():
        stored = steps.locate(block, gaps=True).stored
        values[start : start + len(stored)] = steps.read(stored)
        if steps.present is not None:
            present[start : start + len(stored)] = steps.present[stored]
        start += len(stored)
    group["lengths"], group.attrs["steps"] = steps.spans, steps.length
    if steps.places.any():
        group["places"] = steps.places
    if not present.all():
        group["present"] = present
    if steps.names:
        group["names"] = np.array(steps.names, h5py.string_dtype())
