"""A table with a row per sample, and the features that lie beside it."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from dlmf.data.dataset import Split, concatenate
from dlmf.data.hdf5 import hdf5_content
from dlmf.data.joining import join
from dlmf.data.matching import ById, Ids, as_ids, find_rows, is_pandas
from dlmf.data.naming import UNSPLIT, row_ids, some, split_name
from dlmf.data.options import ReadOptions
from dlmf.data.readers.arrays import gather_tables, is_by_id
from dlmf.data.readers.clips import clip_files
from dlmf.data.readers.file_names import (
    ARRAY_FILE_SUFFIXES,
    clip_folders,
    is_named,
    is_wanted,
    modality_of,
    names_features,
    read_samples,
    split_in_name,
)
from dlmf.data.readers.formats import (
    SAMPLE_TABLE_SUFFIXES,
    detect_format,
    files_in,
)
from dlmf.data.readers.numpy_files import StoredArray, npz_content
from dlmf.data.readers.pickles import as_named_arrays, pickle_content
from dlmf.data.roles import NOT_A_MODALITY, Table, find_modalities, find_roles
from dlmf.data.steps import NO_SAMPLE
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)


def file_content(path: Path, options: ReadOptions) -> Mapping[Any, Any]:
    """The named arrays of an HDF5 file, a .npz file or a pickle."""
    format_name = detect_format(path)
    label_keys = options.columns.get("labels", ())
    if format_name == "hdf5":
        return as_named_arrays(hdf5_content(path, options.store), str(path), label_keys)
    return npz_content(path) if format_name == "npz" else pickle_content(path, label_keys)


def npy_content(folder: Path) -> dict[str, StoredArray]:
    """The folder's .npy files, and those in folders named after splits."""
    in_splits = [path for path in files_in(folder, [".npy"], "*/*") if split_name(path.parent.name)]
    paths = files_in(folder, [".npy"]) + in_splits
    return {path.relative_to(folder).with_suffix("").as_posix(): StoredArray.of_file(path) for path in paths}


def folder_tables(folder: Path, paths: Mapping[str, Path], options: ReadOptions) -> dict[str, Table]:
    """For `join`: the tables at `paths`, if any, with the sources of features in `folder`."""
    found = _Sources(paths, options)
    is_flat = bool(find_modalities(found.first, found.roles, options.for_part()))
    skipped = found.add_folders(folder)
    files = files_in(folder, (*ARRAY_FILE_SUFFIXES, *SAMPLE_TABLE_SUFFIXES))
    files = [path for path in files if path not in paths.values()]
    chosen = [path for path in files if names_features(path, options)]
    arrays = [path for path in files if path.suffix.lower() in ARRAY_FILE_SUFFIXES]
    has_features = is_flat or found.count > 0
    if not chosen and not has_features and len(arrays) == 1:
        chosen = arrays
    for path in chosen:
        found.add_file(path, modality_of(path, chosen, options))
    npy_files = files_in(folder, [".npy"])
    is_last_resort = not has_features and not chosen
    if (is_last_resort or any(names_features(path, options) for path in npy_files)) and npy_files:
        found.add_arrays("the .npy files", npy_content(folder))
    if (skipped := skipped + [path.name for path in files if path not in chosen]) and not is_flat:
        log.info("Not read: %s. dataset.modalities can name them", some(skipped, 8))
    return found.tables


class _Sources:
    """The tables of samples, to which each source of features is added as a column."""

    def __init__(self, paths: Mapping[str, Path], options: ReadOptions) -> None:
        self.paths, self.options, self.count = paths, options, 0
        self.tables = {split: read_samples(path) for split, path in paths.items()}
        self.first = dict(next(iter(self.tables.values()), {}))
        self.roles = find_roles(self.first, options.for_part())

    def add(self, split: str, key: str, values: Any) -> None:
        table = self.tables.setdefault(split, {})
        if key in self.first and key in table and f"{key}_column" not in table:
            table[f"{key}_column"] = table.pop(key)  # A column of file names, perhaps.
        if key in table:
            raise DlmfError(f"two files or folders both hold {key}; move one, or give them other names")
        table[key] = values
        self.count += 1

    def add_by_split(self, key: str, parts: Mapping[str, ById]) -> None:
        """One modality in a part per split. For a single table, the parts also say each sample's split."""
        if UNSPLIT in parts or UNSPLIT not in self.paths:
            for split in parts.keys() & {UNSPLIT, *(self.paths or parts)}:
                self.add(split, key, parts[split])
            return
        ids = np.concatenate([part.ids for part in parts.values()])
        self.add(UNSPLIT, key, ById(ids, [clip for part in parts.values() for clip in part.values]))
        if "split" not in self.roles:
            names = [split for split, part in parts.items() for _ in part.ids]
            self.tables[UNSPLIT].setdefault("split", ById(ids, names))

    def add_folders(self, folder: Path) -> list[str]:
        """Add the folders of clips that are named as modalities, or that hold our ids. Returns the others."""
        modalities: dict[str, dict[str, ById]] = defaultdict(dict)
        skipped = []
        for split, name, place in clip_folders(folder):
            if clips := clip_files(place):
                is_sure = is_named(name, self.options) or not self.paths
                if is_sure or (not NOT_A_MODALITY.fullmatch(name) and self.shares_ids(clips.ids)):
                    modalities[name][split] = clips
                else:
                    skipped.append(f"{place.relative_to(folder)}/")
        for name, parts in modalities.items():
            self.add_by_split(name, parts)
        return skipped

    def add_file(self, path: Path, name: str) -> None:
        if is_named(name, self.options) and not is_wanted(name, self.options):
            return
        if path.suffix.lower() in SAMPLE_TABLE_SUFFIXES:
            from dlmf.data.readers.frames import read_feature_table

            split = split_in_name(path) if len(self.paths) > 1 else None
            self.add(split or UNSPLIT, name, read_feature_table(path, self.first, self.options))
        elif is_by_id(content := file_content(path, self.options), is_named(name, self.options)):
            self.add(UNSPLIT, name, ById.from_mapping(content))
        elif all(split_name(k) and isinstance(v, Mapping) and is_by_id(v, True) for k, v in content.items()):
            self.add_by_split(name, {str(split_name(k)): ById.from_mapping(v) for k, v in content.items()})
        else:
            self.add_arrays(path.name, content)

    def add_arrays(self, what: str, content: Mapping[Any, Any]) -> None:
        """Read named arrays as a dataset of their own, and add what the table does not say."""
        dataset = join(gather_tables(content), self.options.for_part())
        splits, extra = dict(dataset.splits), {}
        has_ids = not any(np.array_equal(part.ids, row_ids(name, len(part))) for name, part in splits.items())
        by_id = has_ids and ("ids" in self.roles or self.shares_ids(next(iter(splits.values())).ids))
        if not splits.keys() <= {UNSPLIT, *self.paths}:
            if not by_id:
                raise DlmfError(
                    f"{what} has splits, so it needs ids to be joined to the table beside it; "
                    "if it is other data, give the table a folder of its own"
                )
            extra = {"split": np.repeat(list(splits), [len(split) for split in splits.values()])}
            splits = {UNSPLIT: concatenate(list(splits.values()), self.options.store)}
        if not by_id:
            log.warning("With no ids in both, %s and the table are matched by the order of their rows", what)
        for name, split in splits.items():
            columns = _columns(split, dataset.label_names) | extra
            columns |= {"ids": split.ids} if has_ids and not by_id else {}
            untold = {role: values for role, values in columns.items() if role not in self.roles}
            for key, values in {**split.features, **untold}.items():
                self.add(name, key, ById(split.ids, values) if by_id else values)

    def shares_ids(self, ids: Ids) -> bool:
        """With the tables' ids or, if they have no column named so, with any column."""
        choices = [self.roles["ids"]] if "ids" in self.roles else [[key] for key in self.first]
        for table, keys in product(self.tables.values(), choices):
            if all(is_pandas(table.get(key)) for key in keys):
                own = np.unique(as_ids(zip(*(table[key] for key in keys), strict=True)))
                if (find_rows(own, np.unique(ids)) != NO_SAMPLE).any():
                    return True
        return False


def _columns(split: Split, label_names: Sequence[str]) -> Table:
    import pandas as pd

    columns = {name: getattr(split, name) for name in ("groups", "positions", "transcripts")}
    columns["labels"] = (
        None if split.labels is None else pd.DataFrame(split.labels, columns=list(label_names))
    )
    columns |= {f"labels_{name}": labels for name, labels in split.modality_labels.items()}
    return {name: values for name, values in columns.items() if values is not None}
