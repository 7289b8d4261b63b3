"""The one way in: from a dataset's name and a path, or data in memory, to a `MultimodalDataset`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from dlmf.data.arrays import dataset_from_arrays
from dlmf.data.conventions import apply_convention
from dlmf.data.dataset import MultimodalDataset
from dlmf.data.hdf5 import read_hdf5
from dlmf.data.naming import UNSPLIT, choose_modalities
from dlmf.data.splitting import complete_splits
from dlmf.errors import DlmfError


def load_dataset(
    name: str,
    path: Any = None,
    modalities: Sequence[str] | None = None,
    mirror: str | None = None,
    root: str = "data",
    make_splits: bool = True,
) -> MultimodalDataset:
    if path is None and name == "demo":
        from dlmf.data.demo import generate_demo

        path = generate_demo()
    if isinstance(path, MultimodalDataset):
        chosen = choose_modalities(path.dims, modalities)
        splits = {
            key: replace(
                s, features={m: s.features[m] for m in chosen}, masks={m: s.masks[m] for m in chosen}
            )
            for key, s in path.splits.items()
        }
        dataset = replace(path, splits=splits)
    elif isinstance(path, Mapping):
        dataset = dataset_from_arrays(path, modalities)
    elif path is None:
        raise DlmfError(f"dataset={name} needs dataset.path")
    else:
        dataset = read_hdf5(Path(path), modalities)
    if name not in ("custom", "demo"):
        dataset = apply_convention(name, dataset)
    if make_splits:
        return complete_splits(dataset, 0)
    return replace(dataset, splits={"test" if k == UNSPLIT else k: s for k, s in dataset.splits.items()})
