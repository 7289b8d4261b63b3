"""Keeps what encoders make, item by item, so that a killed or repeated job does only what is missing."""

import hashlib
import json
import logging
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
from rich.progress import MofNCompleteColumn, TimeRemainingColumn

from dlmf.console import progress_bar
from dlmf.files import atomic_path

log = logging.getLogger(__name__)

# Part of each folder's name.
CACHE_VERSION = 2

# What was made of one item, such as its features and their times. Each array has a first axis.
Entry = dict[str, np.ndarray]
# From the places of the items to make, to their entries by place, a batch at a time.
Maker = Callable[[list[int]], Iterable[Mapping[int, Entry]]]


def hash_of(content: Any) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def file_stamp(path: Path) -> tuple[str, int, int, int]:
    """A file's address, with what changes whenever the file does."""
    status = path.stat()
    return str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(maxsize=256)
def file_hash(path: str, *stamp: int) -> str:
    """SHA-256, from a `file_stamp`. So a model's weights are read once, however many folds load the data."""
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FeatureCache:
    """A folder for each `identity`, with a file for each batch.

    A file is written once and whole, so processes share the folder without locks.

    Args:
        root: None keeps nothing.
        kind: what is made, such as "text".
        identity: all that decides an entry, beside its item.
    """

    def __init__(self, root: Path | None, kind: str, identity: Any) -> None:
        self.kind = kind
        self.folder = root and root / f"{kind}-{hash_of([CACHE_VERSION, identity])[:24]}"

    def entries(self, items: Sequence[Any], make: Maker) -> list[Entry]:
        """Each item's entry, read or made. An item is the plain values that stand for an input's content."""
        keys = [hash_of(item)[:32] for item in items]
        found = self._read(set(keys))
        missing = sorted({key: place for place, key in enumerate(keys) if key not in found}.values())
        if missing:
            if self.folder:
                log.info("Extracting %s: %d to do, %d cached", self.kind, len(missing), len(found))
            with progress_bar(MofNCompleteColumn(), TimeRemainingColumn()) as progress:
                bar = progress.add_task(f"Extracting {self.kind}", total=len(missing))
                for batch in make(missing):
                    made = {keys[place]: entry for place, entry in batch.items()}
                    self._write(made)
                    found |= made
                    progress.advance(bar, len(made))
        return [found[key] for key in keys]

    def _read(self, wanted: set[str]) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        for path in sorted(self.folder.glob("batch-*.npz")) if self.folder else ():
            try:
                with np.load(path) as file:
                    keys = file["keys"].tolist()
                    if wanted.isdisjoint(keys):
                        continue
                    names = [name for name in file if f"{name}_ends" in file]
                    parts = {name: np.split(file[name], file[f"{name}_ends"][:-1]) for name in names}
            except (OSError, ValueError, EOFError, KeyError, BadZipFile):
                continue  # What a damaged file held is made again.
            for place, key in enumerate(keys):
                if key in wanted:
                    found[key] = {name: arrays[place] for name, arrays in parts.items()}
        return found

    def _write(self, entries: dict[str, Entry]) -> None:
        if not (self.folder and entries):
            return
        arrays: dict[str, Any] = {"keys": list(entries)}
        for name in next(iter(entries.values())):
            parts = [entry[name] for entry in entries.values()]
            # An empty array need not have the others' width.
            arrays[name] = np.concatenate([part for part in parts if len(part)] or parts[:1])
            arrays[f"{name}_ends"] = np.cumsum([len(part) for part in parts])
        try:
            with atomic_path(self.folder / f"batch-{uuid.uuid4().hex}.npz") as partial:
                np.savez(partial, **arrays)
        except OSError as error:
            log.warning("The %s was not cached (%s); dataset.root chooses where", self.kind, error)
            self.folder = None
