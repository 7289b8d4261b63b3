"""Reading the folders of runs and sweeps."""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from dlmf.errors import DlmfError
from dlmf.tasks import restore_task

if TYPE_CHECKING:
    import pandas as pd

RUN_FOLDER_VERSION = 2
EVALUATED_SPLITS = ("valid", "test")


def _read(path: Path) -> dict[str, Any]:
    try:
        content = (json.loads if path.suffix == ".json" else yaml.safe_load)(path.read_bytes())
    except (ValueError, yaml.YAMLError) as error:
        raise DlmfError(f"{path} is damaged: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise DlmfError(f"{path} is damaged: it holds no names with values")
    return content


def read_record(path: Path) -> dict[str, Any]:
    """A JSON file that describes its folder."""
    record = _read(path)
    if "version" not in record:
        raise DlmfError(f"{path} is damaged: it has no version")
    if record["version"] > RUN_FOLDER_VERSION:
        raise DlmfError(f"{path} has format version {record['version']}; upgrade dlmf to open it")
    return record


@dataclass(frozen=True)
class ResultFolder:
    """What the folders of runs and of sweeps have in common."""

    folder: Path

    @property
    def finished(self) -> bool:
        """metrics.json is written last."""
        return (self.folder / "metrics.json").exists()

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        return _read(self.folder / "metrics.json")

    @property
    def config(self) -> dict[str, Any]:
        return _read(self.folder / "config.yaml")

    @property
    def checkpoint(self) -> Path:
        return self.folder / "best.ckpt"


class Run(ResultFolder):
    """A run's results, read from its folder."""

    @property
    def record(self) -> dict[str, Any]:
        """run.json: the seed, versions, git commit, the data's hash and sizes, the task and the epochs."""
        return read_record(self.folder / "run.json")

    @property
    def predictions(self) -> "pd.DataFrame":
        return restore_task(self.record["task"]).read_predictions(self.folder / "predictions.csv")


class Sweep(ResultFolder):
    """Its `metrics` are means over the final seeds as `valid` and `test`, with `valid_sd` and `test_sd`."""

    @property
    def record(self) -> dict[str, Any]:
        """sweep.json: the search's settings and space, the data's hash, and the best trial."""
        return read_record(self.folder / "sweep.json")

    @property
    def best(self) -> dict[str, Any]:
        """The best trial's searched settings."""
        return self.record["best"]["parameters"]

    @property
    def runs(self) -> list[Run]:
        return [Run(self.folder / "final" / f"seed_{seed}") for seed in self.record["final_seeds"]]

    @property
    def trials(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.read_csv(self.folder / "trials.csv")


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
