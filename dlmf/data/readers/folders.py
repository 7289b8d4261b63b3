"""A table with a row per sample, and the features that lie beside it."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dlmf.data.dataset import Split, concatenate
from dlmf.data.hdf5 import hdf5_content
from dlmf.data.joining import join
from dlmf.data.matching import ById, as_ids, find_rows, is_pandas
from dlmf.data.naming import UNSPLIT, plain_name, row_ids, some, split_name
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
from dlmf.data.readers.pickles import pickle_content
from dlmf.data.roles import NOT_A_MODALITY, Table, find_modalities, find_roles
from dlmf.data.steps import NO_SAMPLE
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)


def file_content(path: Path, options: ReadOptions) -> Mapping[Any, Any]:
    """The named arrays of an HDF5 file, a .npz file or a pickle."""
    format_name = detect_format(path)
    if format_name == "hdf5":
        return hdf5_content(path, options.store)
    return (
        npz_content(path) if format_name == "npz" else pickle_content(path, options.columns.get("labels", ()))
    )


def npy_content(folder: Path) -> dict[str, StoredArray]:
    """The folder's .npy files, and those in folders named after splits."""
    in_splits = [path for path in files_in(folder, [".npy"], "*/*") if split_name(path.parent.name)]
    paths = files_in(folder, [".npy"]) + in_splits
    return {path.relative_to(folder).with_suffix("").as_posix(): StoredArray.of_file(path) for path in paths}


def folder_tables(folder: Path, paths: Mapping[str, Path], options: ReadOptions) -> dict[str, Table]:
    """For `join`: the tables at `paths`, if any, with the sources of features in `folder`."""
    tables = {split: read_samples(path) for split, path in paths.items()}
    first = next(iter(tables.values()), {})
    roles = find_roles(first, options.for_part())
    is_flat = bool(find_modalities(first, roles, options.for_part()))
    add = partial(_add, tables)
    skipped = []
    for split, place in clip_folders(folder, paths):
        if clips := clip_files(place):
            name = plain_name(place.parent.name if split_name(place.name) else place.name)
            is_sure = is_named(name, options) or not paths
            if is_sure or (not NOT_A_MODALITY.fullmatch(name) and _shares_ids(clips, tables, roles)):
                add(split, name, clips)
            else:
                skipped.append(f"{place.name}/")
    files = [
        path
        for path in files_in(folder, (*ARRAY_FILE_SUFFIXES, *SAMPLE_TABLE_SUFFIXES))
        if path not in paths.values()
    ]
    chosen = [path for path in files if names_features(path, options)]
    arrays = [path for path in files if path.suffix.lower() in ARRAY_FILE_SUFFIXES]
    has_features = is_flat or any(isinstance(v, ById) for table in tables.values() for v in table.values())
    if not chosen and not has_features and len(arrays) == 1:
        chosen = arrays
    for path in chosen:
        name = modality_of(path, chosen, options)
        if path.suffix.lower() in SAMPLE_TABLE_SUFFIXES:
            from dlmf.data.readers.frames import read_feature_table

            add(
                (len(paths) > 1 and split_in_name(path)) or UNSPLIT,
                name,
                read_feature_table(path, first, options),
            )
        elif is_wanted(name, options) or not is_named(name, options):
            _add_content(add, name, file_content(path, options), tables, roles, options)
    if not has_features and not chosen and (content := npy_content(folder)):
        _add_content(add, "", content, tables, roles, options)
    if (skipped := skipped + [path.name for path in files if path not in chosen]) and not is_flat:
        log.info("Not read: %s. dataset.modalities can name them", some(skipped, 8))
    return tables


def _add(tables: dict[str, Table], split: str, key: str, values: Any) -> None:
    table = tables.setdefault(split, {})
    if key in table:
        if not (is_pandas(table[key]) and table[key].ndim == 1):
            raise DlmfError(
                f"two files or folders both hold {key}; choose with dataset.modalities, or move one"
            )
        table[f"{key}_column"] = table[key]  # A column of file names, perhaps.
    table[key] = values


def _add_content(
    add: Any,
    name: str,
    content: Mapping[Any, Any],
    tables: dict[str, Table],
    roles: Table,
    options: ReadOptions,
) -> None:
    """Add one modality keyed by id, or whatever a file of several arrays holds."""
    is_likely = is_named(name, options)
    if is_by_id(content, is_likely):
        return add(UNSPLIT, name, ById.from_mapping(content))
    if all(split_name(key) and isinstance(v, Mapping) and is_by_id(v, True) for key, v in content.items()):
        if UNSPLIT in tables and "ids" in roles:
            ids = np.concatenate([as_ids(values) for values in content.values()])
            return add(
                UNSPLIT, name, ById(ids, [clip for values in content.values() for clip in values.values()])
            )
        for key, values in content.items():
            add(split_name(key), name, ById.from_mapping(values))
        return None
    dataset = join(gather_tables(content), options.for_part())
    splits = dict(dataset.splits)
    has_ids = not any(np.array_equal(split.ids, row_ids(key, len(split))) for key, split in splits.items())
    extra = {}
    if not splits.keys() <= tables.keys() | {UNSPLIT}:
        if not has_ids:
            raise DlmfError(
                f"the arrays of {name or 'the folder'} have splits but no ids to join to the table"
            )
        extra = {"split": np.repeat(list(splits), [len(split) for split in splits.values()])}
        splits = {UNSPLIT: concatenate(list(splits.values()), options.store)}
    elif not has_ids:
        log.info("The arrays have no ids, so they are matched to the table's rows by position")
    for key, split in splits.items():
        # The table has the last word on what it describes.
        described = {
            role: values
            for role, values in (_columns(split, dataset.label_names) | extra).items()
            if role not in roles
        }
        if not has_ids or "ids" not in roles:
            described |= {"ids": split.ids} if has_ids and not _has_matching_column(split, tables) else {}
        for column, values in {**split.features, **described}.items():
            keyed = has_ids and "ids" not in described
            add(key, column, ById(split.ids, values) if keyed else values)
    return None


def _columns(split: Split, label_names: Sequence[str]) -> Table:
    import pandas as pd

    columns = {name: getattr(split, name) for name in ("groups", "positions", "transcripts")}
    columns["labels"] = (
        None if split.labels is None else pd.DataFrame(split.labels, columns=list(label_names))
    )
    columns |= {f"labels_{name}": labels for name, labels in split.modality_labels.items()}
    return {name: values for name, values in columns.items() if values is not None}


def _has_matching_column(split: Split, tables: dict[str, Table]) -> bool:
    return _shares_ids(ById(split.ids, None), tables, {})


def _shares_ids(source: ById, tables: dict[str, Table], roles: Table) -> bool:
    for table in tables.values():
        columns = [key for key, values in table.items() if is_pandas(values) and values.ndim == 1]
        for keys in [roles["ids"]] if "ids" in roles else [[key] for key in columns]:
            if set(keys) <= set(columns):
                ids = np.unique(as_ids(zip(*(table[key] for key in keys), strict=True)))
                if (find_rows(ids, np.unique(source.ids)) != NO_SAMPLE).any():
                    return True
    return False
