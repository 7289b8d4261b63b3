"""Who owns a folder, and who may write to it now."""

import logging
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock

from dlmf.console import logging_to
from dlmf.errors import DlmfError

# A killed sweep's workers hold its lock until they notice.
SECONDS_FOR_A_HOLDER_TO_DIE = 2


def owner(folder: Path) -> str | None:
    """The command whose results are in the folder. A run that failed before it saved any leaves it free."""
    if (folder / "sweep.json").exists():
        return "dlmf sweep"
    if (folder / "factors.npz").exists() or (folder / "diagnostics.png").exists():
        return "dlmf decompose"
    if (folder / "metrics.json").exists() or (folder / "last.ckpt").exists():
        return "dlmf train" if (folder / "run.json").exists() else "another program"
    return None


def holds_results_of(command: str, folder: Path) -> bool:
    """Whether the folder has this command's results. If it has another's, it is refused."""
    if (found := owner(folder)) not in (None, f"dlmf {command}"):
        raise DlmfError(f"{folder} holds the results of {found}; choose another folder")
    return found is not None


@contextmanager
def writing_to(folder: Path, shared: bool = False) -> Iterator[None]:
    """Hold the folder against other processes, or wait for it if it is `shared`. A crash lets go of it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(
            timeout=-1 if shared else SECONDS_FOR_A_HOLDER_TO_DIE
        )
    except filelock.Timeout:
        raise DlmfError(f"another run is writing to {folder}") from None
    with lock:
        if not shared:
            for leftover in folder.glob(".partial-*"):
                leftover.unlink()
        yield


class _FolderLog(logging.FileHandler):
    """The console has every line too, so one that a full disk refuses is worth no error of its own."""

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)

    def close(self) -> None:
        with suppress(OSError):
            super().close()


def logging_in(folder: Path) -> AbstractContextManager[None]:
    """Keep the log in the folder too."""
    return logging_to(_FolderLog(folder / "run.log", encoding="utf-8", delay=True))
