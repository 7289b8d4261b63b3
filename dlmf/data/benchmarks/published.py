"""The 20-step arrays of the MFN repository, downloaded or from a user's folder."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from dlmf.data.benchmarks.sources import Locate
from dlmf.data.dataset import SPLITS, USUAL_MODALITIES, MultimodalDataset
from dlmf.data.hdf5 import open_hdf5
from dlmf.data.joining import join
from dlmf.data.naming import choose_modalities
from dlmf.data.options import ReadOptions
from dlmf.data.roles import Table
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PublishedArrays:
    """The usual layout: an HDF5 file for each split of each modality, and of the labels, "y"."""

    name: str

    def path(self, content: str, split: str) -> str:
        """Where a split's modality or labels are in the repository."""
        return f"new_data/{self.name}/{content}_{split}{'_emb' if content == 'text' else ''}.h5"

    def owns(self, folder: Path) -> bool:
        """Whether `folder` has files that only this layout has, whatever name the user gave the dataset."""
        return False

    def needs(self, content: str, splits: Sequence[str], locate: Locate) -> list[str]:
        """The paths of the files that a modality, or the labels, are read from."""
        return [self.path(content, split) for split in splits]

    def download(self, modalities: Sequence[str] | None, fetch: Locate) -> MultimodalDataset:
        return join(self.tables(choose_modalities(USUAL_MODALITIES, modalities), SPLITS, fetch))

    def read_folder(self, folder: Path, options: ReadOptions) -> MultimodalDataset | None:
        """A user's own copies, at their repository paths or side by side. None if the folder has none."""

        def locate(path: str) -> Path:
            file = Path(path).name
            places = [folder / path, folder / self.name / file, folder / file]
            return next((place for place in places if place.exists()), places[-1])

        def missing(*paths: str) -> list[str]:
            return [Path(path).name for path in paths if not locate(path).exists()]

        modalities = options.modalities
        contents = ("y", *USUAL_MODALITIES)
        splits = [split for split in SPLITS if any(not missing(self.path(key, split)) for key in contents)]
        if not splits:
            return None
        # Other labels, such as MOSEI's emotions in ey_train.h5, have files of their own.
        named = [key for key in options.columns.get("labels", ()) if not missing(self.path(key, splits[0]))]
        lacking = {key: missing(*self.needs(key, splits, locate)) for key in (*contents, *named)}
        chosen = choose_modalities(USUAL_MODALITIES, modalities)
        if modalities is None:
            # A modality with none of its files was not wanted; with only some, a download may have failed.
            chosen = [key for key in chosen if len(lacking[key]) < len(splits)] or chosen
        for key in ("y", *named, *chosen):
            if lacking[key]:
                complete = ",".join(other for other in USUAL_MODALITIES if not lacking[other])
                hint = f"; dataset.modalities=[{complete}] does without" if complete and key != "y" else ""
                raise DlmfError(f"{folder} lacks {', '.join(lacking[key])}{hint}")
        if modalities is None:
            for key in (key for key in USUAL_MODALITIES if key not in chosen):
                log.warning("Going on without %s: %s lacks %s", key, folder, ", ".join(lacking[key]))
        tables = self.tables(chosen, splits, locate)
        for split, table in tables.items():
            table |= {key: _read_array(locate(self.path(key, split)), np.asarray) for key in named}
            if len(named) == 1 and (count := table[named[0]][0].size) > 1:
                table["label_names"] = [f"{named[0]}_{column}" for column in range(count)]
        return join(tables, options)

    def tables(self, modalities: Sequence[str], splits: Sequence[str], locate: Locate) -> dict[str, Table]:
        return {
            split: {"labels": _read_array(locate(self.path("y", split)), np.asarray)}
            | {modality: self.features(modality, split, locate) for modality in modalities}
            for split in splits
        }

    def features(self, modality: str, split: str, locate: Locate) -> NDArray[np.float32]:
        path = locate(self.path(modality, split))
        values = _read_array(path, lambda stored: stored.astype(np.float32)[()])
        if values.ndim not in (2, 3):
            raise DlmfError(f"{path} has shape {values.shape}; expected (samples, steps, features)")
        return values if values.ndim == 3 else values[:, None]


def _read_array(path: Path, read: Callable[[h5py.Dataset], NDArray[Any]]) -> NDArray[Any]:
    with open_hdf5(path) as file:
        entries = list(file.values())
        if len(entries) != 1 or not isinstance(entries[0], h5py.Dataset):
            raise DlmfError(f"{path} must hold one array, as the published file does, but has {list(file)}")
        return read(entries[0])
