"""Finds the matrix, the header and the ids among a table's cells. What is ambiguous is asked, not guessed."""

import logging
import re
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlmf.data.readers.tables import (
    decimal_mark,
    is_id_name,
    is_number,
    is_text,
    parse_number,
    read_cells,
    to_numbers,
)
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

SUMMARIES = ("total", "sum", "mean", "average")


@dataclass(frozen=True)
class FileArray:
    """An array and, for each mode where the file gives them, the names of its rows.

    Attributes:
        has_ids: whether the header says that the first mode's names are ids, and so no measure of anything.
    """

    values: NDArray[np.floating]
    labels: dict[int, list[str]]
    has_ids: bool = False


def read_spreadsheet(
    path: Path, header: bool | None = None, id_column: bool | str | None = None, decimal: str | None = None
) -> FileArray:
    """The file's numbers, with NaN for empty cells. An option that is None is read off the file."""
    cells = read_cells(path, encoding_errors="replace")
    grid = cells.to_numpy()
    # Ids and headers can hold any mark, so the cells inside them are heard first.
    decimal = decimal or decimal_mark(
        chain(grid[1:, 1:].flat, grid[1:, 0], grid[0]), cells.attrs["decimal"], path
    )
    if header is None:
        header = isinstance(id_column, str) or _has_header(path, grid, decimal)
    names, rows = (cells.iloc[0], cells.iloc[1:]) if header else (None, cells)
    if names is not None:
        # Files that were joined end to end repeat their header.
        rows = rows[(rows.to_numpy() != grid[0]).any(axis=1) | (not any(map(is_text, grid[0])))]
        rows = rows.iloc[1:] if len(rows) > 1 and _is_units_row(list(rows.iloc[0])) else rows
    if rows.empty:
        raise DlmfError(f"{path} holds no numbers")

    id_columns, labels = _id_columns(path, names, rows, id_column, decimal), {}
    if not id_columns and (blank := (rows.to_numpy() == "").all(axis=1)).any():
        line = rows.index[blank][0]
        raise DlmfError(f"{path}, line {line} is empty; delete it or, if the row is missing, write NA in it")
    if id_columns:
        rows = rows[
            [
                bool(name) or any(map(is_number, row))
                for name, row in zip(rows[id_columns[0]], rows.to_numpy(), strict=True)
            ]
        ]
        ids = rows[id_columns[0]]
        if (totals := ids[ids.str.lower().isin(SUMMARIES)]).size:
            line, word = totals.index[0], totals.iloc[0]
            raise DlmfError(f"{path}, line {line}: {word!r} is a summary, not a sample; delete the line")
        labels[0] = list(ids)
    if names is not None:
        labels[1] = list(names.drop(id_columns))
    if len(id_columns) == rows.shape[1]:
        raise DlmfError(f"{path} holds no numbers")
    has_ids = names is not None and bool(id_columns) and is_id_name(names[id_columns[0]])
    return FileArray(
        to_numbers(rows.drop(columns=id_columns), path, decimal).to_numpy(copy=True), labels, has_ids
    )


def _is_units_row(row: list[str]) -> bool:
    """A second line of the header, as opposed to a sample whose values are all missing."""
    unnamed = not is_text(row[0]) or row[0].lower().strip("()[]") in ("unit", "units")
    return not any(map(is_number, row)) and any(map(is_text, row[1:])) and (unnamed or all(map(is_text, row)))


def _mostly_text(cells: NDArray[np.object_]) -> bool:
    return sum(map(is_text, cells)) > len(cells) / 2


def _values(cells: NDArray[np.object_], decimal: str) -> NDArray[np.float64]:
    return np.array([parse_number(cell, decimal) for cell in cells], dtype=float)


def _like_axis(cells: NDArray[np.object_], decimal: str, evenly: bool = False) -> bool:
    steps = np.diff(_values(cells, decimal))
    ordered = len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())
    return ordered and (not evenly or (len(steps) >= 3 and np.allclose(steps, steps[0], rtol=0.01)))


def _has_header(path: Path, grid: NDArray[np.object_], decimal: str) -> bool:
    corner, across, down = grid[0, 0], grid[0, 1:], grid[1:, 0]
    # Anything else above a column of numbers is more likely a spoilt number than a name.
    named = is_text(corner) and not re.search(r"[\d#]", corner) and not _mostly_text(down)
    if (
        _mostly_text(across)
        or is_id_name(corner)
        or (named and (not len(across) or _like_axis(across, decimal)))
    ):
        return True
    if not corner and (_mostly_text(down) or (_like_axis(across, decimal) and _like_axis(down, decimal))):
        return True
    if _like_axis(across if len(across) > 3 else grid[0], decimal, True) and not _like_axis(
        grid[-1, 1:], decimal, True
    ):
        raise DlmfError(f"{path}: the first row could be an axis or data; set header to true or false")
    return False


def _id_columns(
    path: Path, names: pd.Series | None, rows: pd.DataFrame, choice: bool | str | None, decimal: str
) -> list[int]:
    """The column of the ids, then any others that hold ids too. None of them is data."""
    if choice is False or (choice is None and rows.shape[1] == 1):
        return []
    first, rows = rows.columns[0], rows[(rows.to_numpy() != "").any(axis=1)]

    def whole(column: int) -> bool:
        return not (_values(rows[column].to_numpy(), decimal) % 1 > 0).any()

    headers = pd.Series(dtype=object) if names is None else names
    # A column such as NO or "glycemic index" gives itself away by its fractions.
    found = [column for column, name in headers.items() if is_id_name(name) and whole(column)]
    if names is not None and not names[first] and first not in found:
        found.insert(0, first)
    if isinstance(choice, str) and choice not in headers.to_numpy():
        raise DlmfError(f"{path} has no column {choice!r} to take the ids from")
    if choice:
        chosen = first if choice is True else headers.index[headers == choice][0]
        others = [column for column in found if column != chosen]
        for name in filter(None, headers[others]):
            log.warning(
                f"Column {name!r} of {path} looks like ids too, and is left out; if it is data, rename it."
            )
        return [chosen, *others]
    if others := [column for column in found if column != first]:
        raise DlmfError(
            f"{path}: column {headers[others[0]]!r} looks like ids; set id_column to the name of the column "
            "that has them, or to false"
        )
    down, last = rows[first].to_numpy(), rows.iloc[:, -1].to_numpy()
    numbered = names is not None and not _mostly_text(names.to_numpy()[1:]) and is_text(names[first])
    if found or numbered or _mostly_text(down):
        return [first]
    values = _values(down, decimal)
    distinct = len(values) >= 8 and len(set(values)) == len(values) and (values % 1 == 0).all()
    counts_up = _like_axis(down, decimal, True) and not _like_axis(last, decimal, True)
    if counts_up or (distinct and not whole(rows.columns[-1])):
        raise DlmfError(f"{path}: the first column could be ids or data; set id_column to true or false")
    return []
