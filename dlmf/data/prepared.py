"""Data that took long to prepare, or is too large for memory, kept in the arrays layout for the next load."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dlmf.data.dataset import COLUMNS, SPLITS, MultimodalDataset, Split
from dlmf.data.hdf5 import group_content, open_hdf5, write_hdf5
from dlmf.data.naming import UNSPLIT, as_texts
from dlmf.data.readers.clips import CLIP_SUFFIXES
from dlmf.data.readers.formats import HDF5_SUFFIXES, PICKLE_SUFFIXES
from dlmf.data.steps import Steps
from dlmf.data.storage import Store
from dlmf.errors import DlmfError
from dlmf.files import save_cache

# Raise this when reading or preparing changes, so that old files are made anew.
_VERSION = 2
_MAX_DEPTH = 3


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()


def file_states(paths: Iterable[Path]) -> list[Any]:
    """These change whenever one of the files does."""
    states = [(path, path.stat()) for path in paths]
    return [(str(path), state.st_size, state.st_mtime_ns, state.st_ctime_ns) for path, state in states]


def data_files(folder: Path, without: Path) -> list[Path]:
    """The files under `folder` that a reader might use."""
    found = []
    for place, folders, names in os.walk(folder.resolve(), followlinks=True):
        is_deepest = len(Path(place).relative_to(folder.resolve()).parts) >= _MAX_DEPTH
        skipped = {"outputs", without.name if Path(place, without.name) == without.resolve() else ""}
        folders[:] = [] if is_deepest else sorted(f for f in folders if f[0] != "." and f not in skipped)
        suffixes = (*CLIP_SUFFIXES, *PICKLE_SUFFIXES, *HDF5_SUFFIXES)
        found += [Path(place, name) for name in sorted(names) if name.lower().endswith(suffixes)]
    return [path for path in found if path.exists()]


@dataclass(frozen=True)
class PreparedFile:
    """The file for one choice of sources and settings.

    Attributes:
        state: gives plain values that change when a source does.
    """

    path: Path
    state: Callable[[], object]
    store: Store

    def read(self) -> tuple[MultimodalDataset, Any] | None:
        """The dataset and the notes that were saved with it, unless the file is absent, damaged or stale."""
        try:
            with open_hdf5(self.path) as file:
                if file.attrs.get("sources") != digest(_VERSION, self.state()):
                    return None
                content = group_content(file, self.store)
                names = tuple(as_texts(content.pop("label_names", ())).tolist())
                tables = {name: content[name] for name in SPLITS if name in content} or {UNSPLIT: content}
                splits = {name: _as_split(table) for name, table in tables.items()}
                return MultimodalDataset(splits, names), json.loads(file.attrs["notes"])
        except (DlmfError, KeyError):
            return None

    def write(self, dataset: MultimodalDataset, notes: Any) -> MultimodalDataset:
        """Save `dataset`. If it lay in temporary files, the copy that is returned lies in this one."""
        attributes = {"sources": digest(_VERSION, self.state()), "notes": json.dumps(notes)}
        save_cache(self.path, lambda path: write_hdf5(dataset, path, attributes))
        saved = self.read() if self.store.used_disk else None
        return saved[0] if saved else dataset


def _as_split(table: dict[str, Any]) -> Split:
    """Exactly what `write_hdf5` was given, with no name or label read anew."""
    arrays = {
        key: values.asstr()[()].astype(object if key == "transcripts" else str)
        if values.dtype.kind == "O"
        else values[()]
        for key, values in table.items()
        if not isinstance(values, Steps)
    }
    columns = {name: arrays.pop(name, None) for name in COLUMNS}
    own = {key.removeprefix("labels_"): labels for key, labels in arrays.items()}
    features = {key: values for key, values in table.items() if isinstance(values, Steps)}
    return Split({}, modality_labels=own, **columns).with_features(features)
