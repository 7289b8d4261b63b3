"""Reads tables from CSV files as spreadsheets save them.

Every cell is read as text, so an id such as 007 and a class named NA stay as they were typed. `to_numbers`
converts the columns that the caller knows to be numbers. A table's index holds its line numbers.
"""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from dlmf.errors import DlmfError

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")

# In order of preference: a table with semicolons may also have a comma in every cell.
_DELIMITERS = ("\t", ";", "|", ",")
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
_NUMBER = re.compile(r"[+-]?(inf|(\d[\d.,' ]*|[.,]\d+)(e[+-]?\d+)?)", re.I)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*")  # such as 1,234 or 1.234.567
_TYPOGRAPHY = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'"})
_SAMPLE = "sample|subject|patient|participant|specimen|donor|animal|case|record"
_ID_NAME = re.compile(
    rf"(.*[ _.-])?(id|{_SAMPLE}|index|name|row|no|nr|#)\.?|({_SAMPLE}).?(s|id|no|nr|number|code)|unnamed: 0",
    re.I,
)


def read_table(path: Path) -> pd.DataFrame:
    """The table under its header row, as text, without its empty rows.

    Example:
        >>> table = read_table(Path("labels.csv"))  # doctest: +SKIP
        >>> ids, scores = table["id"], to_numbers(table[["score"]], "labels.csv")  # doctest: +SKIP
    """
    cells = read_cells(path)
    names, rows = cells.iloc[0], cells.iloc[1:]
    if (repeated := names[names.duplicated()]).size:
        which = f"are named {repeated.iloc[0]!r}" if repeated.iloc[0] else "have no name"
        raise DlmfError(f"{path}, line {names.name}: two columns {which}")
    # Files that were joined end to end repeat their header.
    rows = rows[(rows.to_numpy() != "").any(axis=1) & (rows.to_numpy() != names.to_numpy()).any(axis=1)]
    if rows.empty:
        raise DlmfError(f"{path} has a header but no rows")
    return rows.set_axis(list(names), axis=1)


def read_cells(path: Path, encoding_errors: str = "strict") -> pd.DataFrame:
    """The table's cells as text, header included, without titles, notes, comments or empty margins.

    Columns are numbered as in the file, from 1.
    """
    try:
        text = path.read_text(encoding="utf-8-sig", errors=encoding_errors)
    except UnicodeDecodeError:
        text = "\0"
    except OSError as error:
        raise DlmfError(f"cannot read {path}: {error.strerror}") from error
    if "\0" in text:
        raise DlmfError(f"{path} is not UTF-8 text; save it as CSV UTF-8")
    if not text.strip():
        raise DlmfError(f"{path} is empty")
    text = re.sub(r"\A(?:(?:#[ #].*|sep=.)?\n)+", lambda top: "\n" * top[0].count("\n"), text)
    delimiter = find_delimiter(text)
    try:
        cells = _without_margins(_split(text, delimiter), path)
    except (pd.errors.ParserError, csv.Error) as error:
        raise DlmfError(f"{path} is not a table; check its quotation marks ({error})") from error
    cells.attrs.update(decimal="," if delimiter == ";" else ".", path=str(path))
    return cells


def _split(text: str, delimiter: str, lines: int | None = None) -> pd.DataFrame:
    """Stripped cells, with None past the end of a line."""
    if delimiter == " ":
        text = re.sub(r"[ \t]+", " ", text)
    width = 1 + max(line.count(delimiter) for line in text.split("\n"))
    table = pd.read_csv(
        io.StringIO(text),
        sep=delimiter,
        names=range(width),
        nrows=lines,
        dtype=object,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        engine="python",  # the C engine pads a short line with empty cells, which would hide a cut file
    )
    stripped = [[cell.strip() if isinstance(cell, str) else None for cell in row] for row in table.to_numpy()]
    return pd.DataFrame(np.array(stripped, object), range(1, len(table) + 1), range(1, width + 1), object)


def find_delimiter(text: str) -> str:
    """The first delimiter that splits most of the leading lines. Spaces only separate numbers."""
    head = re.sub(r'"[^"]*"', "quoted", text[:500_000]).split("\n")
    lines = [line for line in head if line.strip()][:200]
    for delimiter in _DELIMITERS if lines else ():
        counts = [line.count(delimiter) for line in lines]
        # A list in a cell, such as happy|calm, is absent from the header, where a comma is not.
        in_cells = delimiter != "," and "," in (first := lines[0]) and delimiter not in first
        in_cells = in_cells and len({line.count(",") for line in lines}) == 1
        if sum(map(bool, counts)) > len(lines) / 2 and not in_cells:
            return delimiter
    words = " ".join(lines).split()
    if sum(map(is_number, words)) > len(words) / 2:
        return " "
    return next((delimiter for delimiter in _DELIMITERS if lines and delimiter in lines[-1]), ",")


def _without_margins(cells: pd.DataFrame, path: Path) -> pd.DataFrame:
    grid, present = cells.to_numpy(), cells.notna().to_numpy()
    filled = grid.astype(bool)
    counts = filled.sum(1)
    rows = [
        row for row in np.flatnonzero(counts).tolist() if counts[row] > 1 or not _is_comment(grid[row, 0])
    ]
    if not rows:
        raise DlmfError(f"{path} is empty")
    usual = np.median(counts[rows])

    def is_note(row: int, beside: int) -> bool:
        """One cell of text in a wider table, or a few that an empty line sets apart from it."""
        column = filled[row].argmax()
        if counts.max() == 1 or not is_text(grid[row, column]) or filled[beside, :column].any():
            return False
        if row > beside:  # below the table, a lone word may be a sample that has no values
            return counts[row] == 1 and (" " in grid[row, column] or row > beside + 1)
        return counts[row] == 1 or (counts[row] < usual / 2 and not counts[row : row + 10].all())

    while len(rows) > 1 and is_note(rows[0], rows[1]):
        rows.pop(0)
    while len(rows) > 1 and is_note(rows[-1], rows[-2]):
        rows.pop()
    inside = np.zeros(len(grid), bool)
    inside[rows[0] : rows[-1]] = (counts == 0)[rows[0] : rows[-1]] & (present.sum(1) > 1)[rows[0] : rows[-1]]
    inside[rows] = True

    used = filled[inside].any(0)
    width, top = np.flatnonzero(used)[-1] + 1, rows[0]
    lengths = present.sum(1)
    if lengths[top] == width - 1 and (lengths[rows[1:]] >= width).all() and all(map(is_text, grid[top, :1])):
        # R leaves out the corner cell above its row names.
        grid = grid.copy()
        grid[top, :width], lengths[top] = ["", *grid[top, : width - 1]], width
        used = grid[inside].astype(bool).any(0)
    if (lengths[rows] < width).any():
        common = np.bincount(lengths[rows]).argmax() if len(rows) > 2 else lengths[top]
        row = next(row for row in rows if lengths[row] != common)
        raise DlmfError(f"{path}, line {row + 1}: {lengths[row]} cells, where other lines have {common}")
    columns = np.arange(used.argmax(), width)
    kept = grid[np.ix_(inside, columns)]
    return pd.DataFrame(np.where(kept.astype(bool), kept, ""), cells.index[inside], columns + 1, object)


def _is_comment(cell: str | None) -> bool:
    return cell is not None and cell.startswith("# ")


def is_id_name(name: object) -> bool:
    """Whether a column's name says that it holds ids, as `sample`, `PatientID` and `clip_id` do."""
    return bool(_ID_NAME.fullmatch(str(name)))


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell.translate(_TYPOGRAPHY)))


def is_text(cell: str) -> bool:
    """Neither a number nor a mark for a missing one."""
    return cell.lower() not in _MISSING and not is_number(cell)


def to_numbers(table: pd.DataFrame, path: object, decimal: str | None = None) -> pd.DataFrame:
    """Columns of a table as float64, with NaN for an empty cell, NA and the like.

    Args:
        path: the file's name, for errors.
        decimal: "." or ",". By default the numbers decide, and the table is refused if they cannot.
    """
    cells = table.to_numpy().ravel()
    decimal = decimal or decimal_mark(cells, table.attrs.get("decimal", "."), path)
    try:
        if decimal != "." or re.search(r"[^\d.eE+-]", "".join(cells)):
            raise ValueError
        values = cells.astype(float)
    except ValueError:
        numbers = [parse_number(cell, decimal) for cell in cells]
        if None in numbers:
            row, column = divmod(place := numbers.index(None), table.shape[1])
            raise DlmfError(
                f"{path}, line {table.index[row]}, column {table.columns[column]}: "
                f"{cells[place][:40]!r} is not a number"
            ) from None
        values = np.array(numbers, dtype=float)
    return pd.DataFrame(values.reshape(table.shape), table.index, table.columns)


def decimal_mark(cells: Iterable[str], usual: str, path: object) -> str:
    """The mark of the first number that can be read in one way only. `usual` goes with the delimiter."""
    doubtful = None
    for cell in cells:
        if (marks := re.findall(r"[.,]", cell)) and is_number(cell):
            if not _GROUPED.fullmatch(cell.translate(_TYPOGRAPHY)):
                return marks[-1]
            if len(marks) > 1:
                return "." if marks[0] == "," else ","
            doubtful = cell
    if doubtful is not None and usual not in doubtful:
        raise DlmfError(
            f"{path}: {doubtful} could be a fraction or a count of thousands; set decimal to '.' or ','"
        )
    return usual


def parse_number(cell: str, decimal: str) -> float | None:
    """The cell's value: NaN if it is missing, and None if it is no number."""
    cell = cell.translate(_TYPOGRAPHY)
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
