"""Reads a matrix from a CSV file as spreadsheets save it. What is ambiguous is asked, not guessed."""

import csv
import io
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dlmf.errors import DlmfError

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_ID_NAME = re.compile(
    r"(.*[ _.-])?(id|sample|index|name|subject|row|no|nr|#)\.?|unnamed: 0|(sample|subject).?id|", re.I
)
_NUMBER = re.compile(r"[+-]?(inf|(\d[\d.,' ]*|[.,]\d+)(e[+-]?\d+)?)", re.I)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*")  # such as 1,234 or 1.234.567


@dataclass(frozen=True)
class LabelledArray:
    """An array and, for each mode where the file gives them, the names of its rows."""

    values: NDArray[np.floating]
    labels: dict[int, list[str]]


def read_spreadsheet(
    path: Path, header: bool | None = None, id_column: bool | None = None, decimal: str | None = None
) -> LabelledArray:
    """The file's numbers, with NaN for empty cells. An option that is None is read off the file."""
    delimiter, lines, rows = _read_cells(path)
    decimal = decimal or _decimal_mark(path, delimiter, rows)
    header, id_column = _find_labels(path, rows, header, id_column, decimal)
    top, left = int(header), int(id_column)
    if header and len(rows) > 2 and _is_units_row(rows[1], id_column):
        top = 2
    if len(rows) == top or len(rows[0]) == left:
        raise DlmfError(f"{path} holds no numbers")
    values = np.empty((len(rows) - top, len(rows[0]) - left))
    for out, line, row in zip(values, lines[top:], rows[top:], strict=True):
        if id_column and row[0].lower() in ("total", "sum", "mean", "average"):
            raise DlmfError(f"{path}, line {line}: {row[0]!r} is a summary, not a sample; delete the line")
        numbers = [_number(cell, decimal) for cell in row[left:]]
        if None in numbers:
            column = left + numbers.index(None)
            raise DlmfError(f"{path}, line {line}, column {column + 1}: {row[column][:40]!r} is not a number")
        out[:] = numbers
    labels = {0: [row[0] for row in rows[top:]]} if id_column else {}
    return LabelledArray(values, labels | ({1: rows[0][left:]} if header else {}))


def _read_cells(path: Path) -> tuple[str, list[int], list[list[str]]]:
    """The delimiter, and the table's line numbers and rows, without titles, comments or empty margins."""
    text = path.read_text(encoding="utf-8-sig", errors="replace").translate(
        {0x2212: "-", 0xA0: " ", 0x202F: " "}
    )
    if "\0" in text:
        raise DlmfError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    text = re.sub(r"^(# .*|sep=.)$", "", text, flags=re.M)
    unquoted = re.sub(r'"[^"]*"', "", text).strip().splitlines()
    delimiter = next((d for d in "\t;|," if sum(d in line for line in unquoted) > len(unquoted) / 2), " ")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        table = {line: [cell.strip() for cell in row] for line, row in enumerate(reader, start=1) if row}
    except csv.Error as error:
        raise DlmfError(f"{path}, line {reader.line_num}: {error}") from error

    # Titles and notes: lines above and below the table with one cell of text at most.
    filled = {line: [cell for cell in row if cell] for line, row in table.items()}
    wide = any(len(cells) > 1 for cells in filled.values())
    real = [
        line
        for line, cells in filled.items()
        if cells and not (wide and len(cells) == 1 and _is_text(cells[0]))
    ]
    if not real:
        raise DlmfError(f"{path} holds no numbers")
    table = {line: row for line, row in table.items() if real[0] <= line <= real[-1] and row != [""]}
    used = [column for row in table.values() for column, cell in enumerate(row) if cell]
    first, width = min(used), max(used) + 1
    if len(table[real[0]]) == width - 1 and all(_is_text(cell) for cell in table[real[0]]):
        table[real[0]].insert(0, "")  # R leaves out the corner cell
    for line, row in table.items():
        if len(row) < width:
            raise DlmfError(f"{path}, line {line}: {len(row)} cells, where other lines have {width}")
        if not any(row):
            raise DlmfError(
                f"{path}, line {line} is empty; delete it or, if the row is missing, write NA in it"
            )
    return delimiter, list(table), [row[first:width] for row in table.values()]


def _is_text(cell: str) -> bool:
    return cell.lower() not in _MISSING and not _NUMBER.fullmatch(cell)


def _is_units_row(row: list[str], id_column: bool) -> bool:
    """A second line of the header, as opposed to a sample whose values are all missing."""
    if any(_NUMBER.fullmatch(cell) for cell in row):
        return False
    return (
        row[0].lower().strip("()[]") in {*_MISSING, "unit", "units"} if id_column else all(map(_is_text, row))
    )


def _decimal_mark(path: Path, delimiter: str, rows: list[list[str]]) -> str:
    doubtful = None
    for row in rows[1:] or rows:
        for cell in row[1:] or row:
            marks = re.findall(r"[.,]", cell)
            if marks and _NUMBER.fullmatch(cell):
                if not _GROUPED.fullmatch(cell):
                    return marks[-1]
                if len(marks) > 1:
                    return "." if marks[0] == "," else ","
                doubtful = cell
    usual = "," if delimiter == ";" else "."
    if doubtful is None:
        in_margins = [cell for cell in (*rows[0], *(row[0] for row in rows)) if _NUMBER.fullmatch(cell)]
        return "." if any("." in cell for cell in in_margins) else usual
    if usual not in doubtful:
        raise DlmfError(
            f"{path}: {doubtful} could be a fraction or a count of thousands; set decimal to '.' or ','"
        )
    return usual


def _number(cell: str, decimal: str) -> float | None:
    if not _NUMBER.fullmatch(cell):
        return np.nan if cell.lower() in _MISSING else None
    whole, mark, fraction = cell.partition(decimal)
    if not whole.isdigit() and _GROUPED.fullmatch(whole):
        whole = re.sub(r"[.,' ]", "", whole)
    if "." in whole or "," in whole:
        return None
    try:
        return float(f"{whole}.{fraction}" if mark else whole)
    except ValueError:
        return None


def _find_labels(
    path: Path, rows: list[list[str]], header: bool | None, id_column: bool | None, decimal: str
) -> tuple[bool, bool]:
    """Whether the first row is a header, and whether the first column holds ids."""

    def mostly_text(cells: list[str]) -> bool:
        return sum(map(_is_text, cells)) > len(cells) / 2

    def like_axis(cells: list[str], evenly: bool) -> bool:
        steps = np.diff(np.array([_number(cell, decimal) for cell in cells], dtype=float))
        ordered = len(steps) > 0 and bool((steps > 0).all() or (steps < 0).all())
        return ordered and (not evenly or (len(steps) >= 3 and np.allclose(steps, steps[0], rtol=0.01)))

    corner, across, down = rows[0][0], rows[0][1:], [row[0] for row in rows[1:]]
    # Anything else above a column of numbers is more likely a spoilt number than a name.
    named_corner = _is_text(corner) and not re.search(r"[\d#]", corner)
    id_corner = bool(_ID_NAME.fullmatch(corner))
    if header is None:
        over_numbers = named_corner and not mostly_text(down) and (not across or like_axis(across, False))
        header = mostly_text(across) or (id_corner and bool(corner)) or over_numbers
        if not corner and not header:
            header = mostly_text(down) or (like_axis(across, False) and like_axis(down, False))
        if (
            not header
            and like_axis(across if len(across) > 3 else rows[0], True)
            and not like_axis(rows[-1][1:], True)
        ):
            raise DlmfError(f"{path}: the first row could be an axis or data; set header to true or false")
    if id_column is None:
        numbered = bool(across) and not mostly_text(across) and _is_text(corner)
        id_column = bool(across) and (mostly_text(down) or (header and (id_corner or numbered)))
        first, last = ([row[column] for row in rows[int(header) :]] for column in (0, -1))
        if not id_column and like_axis(first, True) and not like_axis(last, True):
            raise DlmfError(f"{path}: the first column could be ids or data; set id_column to true or false")
    return header, id_column
