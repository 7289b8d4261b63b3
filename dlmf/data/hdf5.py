"""The arrays layout, our own format: HDF5 with `<split>/<modality>` and `<split>/labels`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dlmf.data.dataset import MultimodalDataset
from dlmf.data.naming import UNSPLIT, as_text
from dlmf.data.readers.arrays import dataset_from_tables, gather_tables
from dlmf.data.readers.formats import require_data_file
from dlmf.errors import DlmfError
from dlmf.files import atomic_path

LAYOUT_VERSION = 1


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open a file to read, and name it in any error."""
    require_data_file(path)
    try:
        with h5py.File(path, "r") as file:
            yield file
    except OSError as error:
        raise DlmfError(f"cannot read {path}, which may be truncated or damaged: {error}") from error


def read_hdf5(
    path: Path, modalities: Sequence[str] | None = None, label_key: str | None = None
) -> MultimodalDataset:
    with open_hdf5(path) as file:
        version = as_text(np.ravel(file.attrs.get("version", LAYOUT_VERSION))[0])
        if version not in (str(LAYOUT_VERSION), f"{LAYOUT_VERSION}.0"):
            raise DlmfError(f"{path} has layout version {version}; this release reads {LAYOUT_VERSION}")
        tables = gather_tables(file)
        if "label_names" in file.attrs and label_key is None:
            tables.setdefault(UNSPLIT, {})["label_names"] = file.attrs["label_names"]
        return dataset_from_tables(tables, modalities, label_key)


def write_hdf5(
    dataset: MultimodalDataset, path: str | Path, attributes: Mapping[str, str] | None = None
) -> None:
    """Save `dataset` in the arrays layout."""
    # Through a Python file, because HDF5's own writer can crash the process when the disk is full.
    with atomic_path(Path(path)) as partial, partial.open("w+b") as stream, h5py.File(stream, "w") as file:
        file.attrs.update(attributes or {}, version=LAYOUT_VERSION)
        if dataset.label_names:
            file.attrs["label_names"] = list(dataset.label_names)
        for name, split in dataset.splits.items():
            group = file if name == UNSPLIT else file.create_group(name)
            arrays: dict[str, Any] = {**split.features}
            arrays |= {f"masks/{modality}": mask for modality, mask in split.masks.items()}
            for column in ("labels", "ids", "groups", "positions", "transcripts"):
                arrays[column] = getattr(split, column)
            for key, values in arrays.items():
                if values is not None:
                    group[key] = values.astype(h5py.string_dtype()) if values.dtype.kind in "UO" else values
