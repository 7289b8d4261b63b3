"""CSV files of features, as OpenFace, openSMILE, pandas and NumPy write them."""

import csv
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlmf.data.matching import ById, as_ids
from dlmf.data.naming import plain_name, some
from dlmf.data.options import ReadOptions
from dlmf.data.readers.tables import find_delimiter, is_text, read_cells, read_table, to_numbers
from dlmf.data.roles import NOT_A_MODALITY, RESERVED, find_roles
from dlmf.errors import DlmfError

# These say which frame a row is, or how well it was tracked.
_NOT_A_FEATURE = re.compile(
    r"frame(_?(index|time|number|id|no))?|time(_?stamp|_s|_ms)?|face(_id)?|confidence|success|start|end"
    r"|name|file(_?name)?|input|class|index|unnamed:_0|"
)


def read_frames(path: Path) -> tuple[NDArray[Any], tuple[str, ...] | None]:
    """One clip's (steps, features), and the features' names. A frame with no face found is all NaN."""
    table = _read_plain(path)
    if table is None:
        cells = read_cells(path)
        if not any(map(is_text, cells.iloc[0])):
            return _without_numbering(to_numbers(cells, path).to_numpy()), None
        if len(cells) == 1:
            return np.empty((0, 0)), None
        table = read_table(path)
    keys = {plain_name(column): column for column in table.columns}
    features = table[[column for key, column in keys.items() if not _is_description(key)]]
    if features.empty and len(table):
        raise DlmfError(f"{path} holds no features, only {some(table.columns, 8)}")
    values = _numbers(features, path)
    if "success" in keys:
        values[_numbers(table[[keys["success"]]], path)[:, 0] == 0] = np.nan
    if {"frame", "face_id"} <= keys.keys() and not table[keys["frame"]].is_unique:
        raise DlmfError(f"{path} has several faces in a frame; keep the rows of one face_id")
    return values, tuple(features.columns)


def read_feature_table(path: Path, described: Collection[str], options: ReadOptions) -> Any:
    """A table with a row per sample, by id if it has ids, less the columns that are `described` elsewhere."""
    table = read_table(path)
    columns = {plain_name(name): table[name] for name in table.columns}
    keys = find_roles(columns, options.for_part()).get("ids", [])
    chosen = [key for key in columns if key not in (*keys, *described) and not _is_description(key)]
    features = to_numbers(table[[columns[key].name for key in chosen]], path).reset_index(drop=True)
    features.attrs.clear()
    return ById(as_ids(zip(*(columns[key] for key in keys), strict=True)), features) if keys else features


def _is_description(key: str) -> bool:
    return key in RESERVED - {"y", "position"} or bool(
        _NOT_A_FEATURE.fullmatch(key) or (NOT_A_MODALITY.fullmatch(key) and not re.match(r"y_|.*len", key))
    )


def _read_plain(path: Path) -> pd.DataFrame | None:
    """A header and then only numbers, which pandas reads many times faster than `read_table` does."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            delimiter = find_delimiter(file.readline() + file.readline())
        table = pd.read_csv(path, sep=delimiter, skipinitialspace=True)
    except (OSError, ValueError, csv.Error):
        return None
    table.columns = table.columns.str.strip()
    kinds = [kind.kind for name, kind in table.dtypes.items() if not _is_description(plain_name(name))]
    is_plain = isinstance(table.index, pd.RangeIndex) and set(kinds) <= set("fi") and table.columns.is_unique
    has_header = all(is_text(re.sub(r"\.\d+$", "", name)) for name in table.columns[1:])
    # A last row that ends early may have been cut off.
    is_whole = len(table) and table.shape[1] > 1 and pd.notna(table.iat[-1, -1])
    return table if is_plain and has_header and is_whole else None


def _numbers(table: pd.DataFrame, path: Path) -> NDArray[np.float64]:
    return np.array(to_numbers(table, path) if "path" in table.attrs else table, np.float64)


def _without_numbering(values: NDArray[Any]) -> NDArray[Any]:
    """pandas writes an array under the header 0, 1, 2, ..., and by default after a column of row numbers."""
    if np.isnan(values[0, 0]) and np.array_equal(values[0, 1:], np.arange(values.shape[1] - 1)):
        return values[1:, 1:]
    return (
        values[1:]
        if len(values) > 1 and np.array_equal(values[0], np.arange(max(2, values.shape[1])))
        else values
    )
