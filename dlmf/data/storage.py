"""Keeps real steps end to end: in memory up to a limit, and past it in a file that is mapped into memory."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from dlmf.data.steps import Steps
from dlmf.errors import DlmfError
from dlmf.memory import available_memory

log = logging.getLogger(__name__)

_LEAST_IN_MEMORY, _MOST_IN_MEMORY = 2**26, 2**30
# float32 has 24 bits, so a feature this large that varies by under a thousandth keeps few of them.
_LARGE_VALUE, _SMALL_CHANGE = 2**16, 1e-3


class Store:
    """Where the steps of one dataset go.

    Args:
        folder: for steps past the limit. Without one, there is no limit.
        limit: in bytes. By default 1 GiB, or a third of the memory that the process may still take if less.
    """

    def __init__(self, folder: Path | None = None, limit: float | None = None) -> None:
        self.folder, self.limit = folder, limit
        self.held, self.used_disk = 0, False

    def fits(self, size: int) -> bool:
        """Whether `size` more bytes may be held in memory."""
        if self.folder is None:
            return True
        if self.limit is None:
            self.limit = np.clip(available_memory() // 3, _LEAST_IN_MEMORY, _MOST_IN_MEMORY)
        return bool(self.held + size <= self.limit)

    def pack(self, parts: Iterable[Steps]) -> Steps:
        """The samples of one or more `parts` in turn, copied without their padding a block at a time."""
        values, spans, places, present, length = _Buffer(self), [], [], [], 1
        for part in parts:
            for block in part.blocks():
                stored = part.locate(block, gaps=True).stored
                values.append(part.read(stored))
                present.append(len(stored) if part.present is None else part.present[stored])
            spans.append(part.spans)
            places.append(part.places)
            length = max(length, part.length)
        gaps = not all(isinstance(block, int) for block in present)
        flags = (np.ones(block, bool) if isinstance(block, int) else block for block in present)
        counts = np.concatenate(spans)
        return Steps(
            values.finish(part.width),
            counts.cumsum() - counts,
            counts,
            np.concatenate(places),
            length,
            np.concatenate(list(flags)) if gaps else None,
            part.names,
        )

    def concatenate(self, parts: list[Steps]) -> Steps:
        """As `pack`, but without a copy where the parts were taken from the same `Steps`."""
        first = parts[0]
        if any(part.values is not first.values or part.present is not first.present for part in parts):
            return self.pack(parts)
        starts, spans, places = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("starts", "spans", "places")
        )
        length = max(part.length for part in parts)
        return Steps(first.values, starts, spans, places, length, first.present, first.names)


def _float_type(rows: NDArray[Any]) -> type[np.floating[Any]]:
    """float64 for features such as the time of day in seconds since 1970, which float32 would flatten."""
    if np.can_cast(rows.dtype, np.float32):
        return np.float32
    high, low = np.fmax.reduce(rows).astype(float), np.fmin.reduce(rows).astype(float)
    with np.errstate(invalid="ignore"):
        flattened = (np.abs(high) > _LARGE_VALUE) & (high - low < _SMALL_CHANGE * np.abs(high))
    return np.float64 if flattened.any() else np.float32


class _Buffer:
    """Rows of one width, which move to a file when the store is full."""

    def __init__(self, store: Store) -> None:
        self.store, self.rows = store, 0
        self.array: NDArray[Any] = np.empty((0, 0), np.float32)
        self.file: IO[bytes] | None = None

    def append(self, rows: NDArray[Any]) -> None:
        if not len(rows):
            return
        if not self.rows:
            self.array = np.empty((0, rows.shape[1]), _float_type(rows))
        with np.errstate(over="ignore"):
            rows = rows.astype(self.array.dtype, copy=False)
        if self.file is None and not self.store.fits(rows.nbytes):
            self._move_to_disk()
        end = self.rows + len(rows)
        if self.file:
            self._write(rows)
        else:
            if end > len(self.array):  # In place: the system moves large blocks without copying them.
                self.array.resize((end + end // 16, rows.shape[1]), refcheck=False)
            self.array[self.rows : end] = rows
            self.store.held += rows.nbytes
        self.rows = end

    def _move_to_disk(self) -> None:
        folder = Path(str(self.store.folder))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        except OSError as error:
            log.warning("The data stays in memory (%s); dataset.root chooses where else it may go", error)
            self.store.folder = None
            return
        self._write(self.array[: self.rows])
        self.store.held -= self.array[: self.rows].nbytes
        self.store.used_disk = True
        self.array = self.array[:0].copy()

    def _write(self, rows: NDArray[Any]) -> None:
        assert self.file is not None
        try:
            self.file.write(rows.data)
            self.file.flush()
        except OSError as error:
            raise DlmfError(
                f"cannot keep the data in {self.store.folder}: {error.strerror}. dataset.root chooses "
                "another folder, and dataset.memory_gb how much may stay in memory"
            ) from error

    def finish(self, width: int) -> NDArray[Any]:
        shape = (self.rows, self.array.shape[1] if self.rows else width)
        if self.file:
            with self.file:
                return np.memmap(self.file, self.array.dtype, "r", shape=shape)
        self.array.resize(shape, refcheck=False)
        return self.array
