"""Sorts named arrays by split. HDF5, .npz, pickles and Python dicts all come through here."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from dlmf.data.dataset import USUAL_MODALITIES
from dlmf.data.matching import ById, as_ids, indexed, is_pandas
from dlmf.data.naming import COLUMN_NAMES, UNSPLIT, describe, modality_name, plain_name, some, split_name
from dlmf.data.readers.columns import as_array, as_sample_ids
from dlmf.data.roles import RESERVED, Table
from dlmf.errors import DlmfError

_MAX_NESTING = 6
_CONTAINERS = ("features", "modalities", "inputs", "data", "splits", "x", UNSPLIT)
_TABLES = ("table", "samples", "metadata")
_STRUCTURE = {*RESERVED, *_CONTAINERS, "mask", "masks", "length", "lengths"}
# A dict with more entries than this holds samples, and not modalities.
_MOST_NAMES = 32
_SELECTIONS = ("idx", "index", "indices", "ids", "mask", "split", "splits")

Keys = tuple[str, ...]


def gather_tables(content: Mapping[Any, Any], modalities: Collection[str] = ()) -> dict[str, Table]:
    """Sort `{split: {name: array}}`, `{name: array}`, or flat keys such as `y_test`, by split.

    Arrays that belong to no split go under `UNSPLIT`. A dict under one of `modalities` is keyed by id.
    """
    entries = list(_flatten(content, (), modalities))
    nested = [_nested_split(path) for path, _ in entries]
    in_names = _splits_in_names([key for split, key in nested if split == UNSPLIT])
    tables: dict[str, Table] = defaultdict(dict)
    for (path, values), (split, key) in zip(entries, nested, strict=True):
        split, key = in_names.get(key, (split, key)) if split == UNSPLIT else (split, key)
        columns = table_columns(values) if _is_table(key, values) else {key: values}
        for name, column in columns.items():
            if name in tables[split]:
                raise DlmfError(f"two entries both mean {describe(split, name)}; one is {'/'.join(path)}")
            tables[split][name] = column
    return _with_unsplit_placed(dict(tables))


def _is_table(key: str, values: Any) -> bool:
    """Whether a DataFrame is a table of samples. Under `labels` it is if it has both ids and a label."""
    names = set(map(plain_name, values.columns)) if is_pandas(values) and values.ndim == 2 else set()
    describes = all(names & set(COLUMN_NAMES[role]) for role in ("ids", "labels"))
    return bool(names) and (key in _TABLES or (key in COLUMN_NAMES["labels"] and describes))


def table_columns(table: Any) -> Table:
    """A DataFrame's columns under plain names. Its `text` is the transcript, and leaves that name free."""
    columns = {plain_name(name): column for name, column in table.items()}
    if len(columns) < table.shape[1]:
        twice = [
            name
            for name in table.columns
            if sum(plain_name(name) == plain_name(n) for n in table.columns) > 1
        ]
        raise DlmfError(f"two columns have the same name: {some(twice, 2)}")
    is_text = any(isinstance(cell, str) for cell in columns.get("text", ()))
    if is_text and not columns.keys() & set(COLUMN_NAMES["transcripts"]):
        columns["transcripts"] = columns.pop("text")
    return columns


def is_by_id(content: Mapping[Any, Any], is_likely: bool) -> bool:
    """Whether a dict's keys are the ids of samples, and not the names of arrays."""
    if not content or (len(content) <= _MOST_NAMES and not is_likely):
        return False
    names = map(plain_name, content)
    if any(
        name in _STRUCTURE or split_name(name) or modality_name(name) in USUAL_MODALITIES for name in names
    ):
        return False
    return not isinstance(next(iter(content.values())), Mapping)


def _fits_siblings(content: Mapping[Any, Any], siblings: Mapping[str, Any]) -> bool:
    """Whether what lies beside a small dict suggests that its keys are ids."""
    counts = {len(x) for x in siblings.values() if isinstance(x, list) or len(getattr(x, "shape", ())) > 0}
    if all(
        getattr(values, "shape", (0,))[:1] in [(count,) for count in counts] for values in content.values()
    ):
        return False  # Each entry has a row per sample.
    keyed = (
        x.index if is_pandas(x) else x for x in siblings.values() if is_pandas(x) or isinstance(x, Mapping)
    )
    return bool(siblings.keys() & {*_TABLES, *COLUMN_NAMES["ids"]}) or any(
        key in x for x in keyed for key in content
    )


def _flatten(
    content: Mapping[Any, Any], path: Keys, modalities: Collection[str]
) -> Iterator[tuple[Keys, Any]]:
    if len(path) > _MAX_NESTING:
        raise DlmfError(f"{'/'.join(path)} is nested too deeply; expected split/modality")
    names = {key: plain_name(key) for key in content}
    for key, values in content.items():
        inner = (*path, *names[key].strip("/").split("/"))
        if inner[-1] in _TABLES and isinstance(values, str | PathLike):
            from dlmf.data.readers.tables import read_table

            values = read_table(Path(values).expanduser())
        if isinstance(values, Mapping):
            siblings = {names[other]: content[other] for other in content if other != key}
            is_likely = modality_name(inner[-1]) in modalities or _fits_siblings(values, siblings)
            is_likely = is_likely and inner[-1] not in (*_CONTAINERS, "masks", "mask", "lengths")
            if (len(inner) > 1 or not split_name(inner[0])) and is_by_id(values, is_likely):
                yield inner, ById.from_mapping(values)
            else:
                yield from _flatten(values, inner, modalities)
        elif is_pandas(values) and values.ndim == 2 and len(inner) == 1 and split_name(inner[0]):
            yield (*inner, _TABLES[0]), values
        elif values is not None:
            yield inner, values


def _nested_split(path: Keys) -> tuple[str, str]:
    parts = [part for part in path[:-1] if part not in _CONTAINERS] + [path[-1]]
    for index, part in enumerate(parts):
        if split := split_name(part):
            if len(path) == 1:
                raise DlmfError(f"{part} must be a dict of arrays, such as audio, video and labels")
            return split, "_".join(parts[:index] + parts[index + 1 :]) or path[0]
    return UNSPLIT, "_".join(parts)


def _splits_in_names(keys: list[str]) -> dict[str, tuple[str, str]]:
    """The split and the rest of each key such as `y_test`. A lone `test_scores` is a name, and no split."""
    found = {}
    for key in keys:
        first, *middle, last = key.split("_") if "_" in key else ("", "")
        if split := split_name(first):
            found[key] = split, "_".join([*middle, last])
        elif split := split_name(last):
            found[key] = split, "_".join([first, *middle])
    plain = [key for key in keys if key not in found and key != "label_names"]
    rests = [rest for _, rest in found.values()] + plain
    real = {
        split
        for split, rest in found.values()
        if not plain or rests.count(rest) > 1 or rest in (*RESERVED, *_SELECTIONS, *USUAL_MODALITIES)
    }
    return {key: pair for key, pair in found.items() if pair[0] in real}


def _with_unsplit_placed(tables: dict[str, Table]) -> dict[str, Table]:
    """Arrays with no split, beside some with one, are either all samples or the training ones."""
    rest = tables.get(UNSPLIT, {})
    splits = {name: table for name, table in tables.items() if name != UNSPLIT}
    if not rest.keys() - {"label_names"} or not splits:
        return tables
    sources = [indexed(values) for key, values in rest.items() if key != "label_names"]
    if all(isinstance(source, ById) and not source.is_index for source in sources):
        return tables  # Each split looks up its own ids in them.
    if all(len(table) == 1 and next(iter(table)) in _SELECTIONS for table in splits.values()):
        return {UNSPLIT: rest | {"split": _selected_splits(rest, splits)}}
    if twins := [
        key for key in rest if key != "label_names" and any(key in table for table in splits.values())
    ]:
        if "train" not in splits:
            return {"train": rest, **splits}
        if len(twins) == len(splits["train"]) and len(splits) == 1:
            raise DlmfError(
                f"{some(twins)} are there both with and without train in their names; keep one set"
            )
    return tables


def _selected_splits(table: Table, splits: Mapping[str, Table]) -> Any:
    """A column of split names, from each split's ids, row numbers or flags. The others are for training."""
    count = max(len(values) for values in table.values() if hasattr(values, "__len__"))
    key = next((key for key in COLUMN_NAMES["ids"] if key in table), None)
    names = np.full(count, "", "U5")
    for split, selection in splits.items():
        ((kind, values),) = selection.items()
        chosen = as_array(values).ravel()
        if key and (kind == "ids" or chosen.dtype.kind not in "iub"):
            ids = as_sample_ids(table[key], key)
            if (unknown := np.setdiff1d(as_ids(chosen), ids)).size:
                raise DlmfError(f"{split}_{kind} holds {some(unknown)}, which are not among the ids")
            chosen = np.isin(ids, as_ids(chosen))
        try:
            rows = chosen.astype(bool) if kind == "mask" else chosen
            if (names[rows] != "").any():
                raise DlmfError(f"{split}_{kind} shares samples with another split")
            names[rows] = split
        except IndexError:
            raise DlmfError(f"{split}_{kind} must hold ids, or row numbers below {count}") from None
    if "train" in splits and (left := np.count_nonzero(names == "")):
        raise DlmfError(f"{left} sample(s) are in none of {', '.join(splits)}")
    return np.where(names == "", "train", names)
