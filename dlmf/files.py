"""Writing files so that a crash never leaves half of one under its final name."""

import csv
import glob
import json
import logging
import os
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

log = logging.getLogger(__name__)

# What a spreadsheet would run. A bare leading sign is left alone, since many video ids have one.
# Text that only looks guarded is guarded too, so that reading can tell the two apart.
FORMULA = re.compile(r"'*\s*([=@]|[+-].*[(|!])", re.DOTALL)


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, with the same suffix, and move it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        # A full disk's error names no file, and other errors name the hidden one.
        if error.errno and error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Wait for any other process that is writing `path`, and clear away what a killed one left."""
    from filelock import FileLock

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        for leftover in path.parent.glob(f".partial-????????-{glob.escape(path.name)}"):
            leftover.unlink()
        yield


def save_cache(path: Path, write: Callable[[Path], None]) -> None:
    """Save what can be made again, with a `write` that is atomic. The work goes on if that fails."""
    try:
        with sole_writer(path):
            write(path)
    except OSError as error:
        log.warning("The prepared data was not cached (%s); dataset.root chooses where", error)
    else:
        log.info("Saved the prepared data as %s", path)


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def csv_cell(value: Any) -> Any:
    """NaN becomes an empty cell, and text that a spreadsheet would run gets a leading apostrophe."""
    if isinstance(value, str) and FORMULA.match(value):
        return f"'{value}"
    return None if value != value else value


def csv_text(cell: str) -> str:
    """Undo `csv_cell` on text."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        # Before Python 3.13, csv quotes a carriage return only if its own lines end in one.
        writer = csv.writer(SimpleNamespace(write=lambda line: file.write(line[:-2] + "\n")))
        writer.writerow(map(csv_cell, header))
        writer.writerows(map(csv_cell, row) for row in rows)
