"""The run folder: who may write to it, and how it is read back."""

import json
import logging
import statistics
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import filelock
import yaml

from dlmf.config.values import flatten
from dlmf.console import logging_to
from dlmf.errors import DlmfError
from dlmf.tasks import restore_task

if TYPE_CHECKING:
    import pandas as pd

RUN_FOLDER_VERSION = 1
# A killed sweep's workers hold its lock until they notice.
SECONDS_FOR_A_HOLDER_TO_DIE = 2


def read_record(path: Path) -> dict[str, Any]:
    """A JSON file that describes its folder."""
    try:
        record = json.loads(path.read_bytes())
    except ValueError as error:
        raise DlmfError(f"{path} is damaged: {error}") from None
    if record["version"] > RUN_FOLDER_VERSION:
        raise DlmfError(f"{path} has format version {record['version']}; upgrade dlmf to open it")
    return record


@dataclass(frozen=True)
class Results:
    """What the folders of runs and of sweeps have in common."""

    folder: Path

    @property
    def finished(self) -> bool:
        """metrics.json is written last."""
        return (self.folder / "metrics.json").exists()

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        return json.loads((self.folder / "metrics.json").read_bytes())

    @property
    def config(self) -> dict[str, Any]:
        return yaml.safe_load((self.folder / "config.yaml").read_bytes())

    @property
    def checkpoint(self) -> Path:
        return self.folder / "best.ckpt"


class Run(Results):
    """A run's results, read from its folder."""

    @property
    def record(self) -> dict[str, Any]:
        """run.json: the seed, versions, git commit, the data's hash and sizes, the task and the epochs."""
        return read_record(self.folder / "run.json")

    @property
    def predictions(self) -> "pd.DataFrame":
        return restore_task(self.record["task"]).read_predictions(self.folder / "predictions.csv")


def require_same(before: dict[str, Any], now: dict[str, Any], holder: str, remedy: str) -> None:
    """Refuse to mix new work into results that other settings or other data gave."""
    before, now = flatten(before), flatten(now)
    for key in before | now:
        if before.get(key) != now.get(key):
            change = "other data" if key == "data_hash" else f"{key}={before.get(key)}, not {now.get(key)}"
            raise DlmfError(f"{holder} was started with {change}; {remedy}")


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
    return logging_to(_FolderLog(folder / "run.log", encoding="utf-8"))


def summarise(metrics: list[dict[str, Any]]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The mean and the sample sd of each metric over runs, nested as the metrics are. One run has no sd."""
    means: dict[str, Any] = {}
    spreads: dict[str, Any] = {}
    for name, first in metrics[0].items():
        values = [run[name] for run in metrics if run.get(name) is not None]
        if isinstance(first, dict):
            means[name], spreads[name] = summarise(values)
        else:
            means[name] = statistics.fmean(values) if values else None
            spreads[name] = statistics.stdev(values) if len(values) > 1 else None
    return means, spreads
