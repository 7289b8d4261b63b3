"""The test samples on which rows are scored: one test set, or those of several folds together."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd

from dlmf.errors import DlmfError
from dlmf.report.bootstrap import FOLD_INFLATION, Resampling
from dlmf.report.results import reading
from dlmf.runs.results import Run
from dlmf.tasks import restore_task


class Fold:
    """One test set, as any run on it recorded it. Without cross-validation, its `number` is None."""

    def __init__(self, run: Run) -> None:
        self.run, self.record, self.dataset = run, run.record, run.config["dataset"]
        with reading(run.folder / "run.json"):
            self.task, self.size = restore_task(self.record["task"]), self.record["data"]["samples"]["test"]
        self.number: int | None = self.dataset.get("fold")
        self.ids, self.labels, _ = self._columns(run)

    def _columns(self, run: Run) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Ids, then labels and predictions, (samples, targets) each."""
        with reading(run.folder / "predictions.csv"):
            table = run.predictions.query("split == 'test'")
            ids, values = table["id"].to_numpy(str), table.iloc[:, 2:].to_numpy(self.task.label_type)
        if values.shape != (self.size, 2 * len(self.task.label_names)):
            raise DlmfError(f"{run.folder / 'predictions.csv'} is damaged: it lacks test rows or columns")
        return ids, values[:, 0::2], values[:, 1::2]

    def has_labels(self, labels: np.ndarray) -> bool:
        return np.array_equal(labels, self.labels, equal_nan=labels.dtype.kind == "f")

    def predictions(self, run: Run) -> np.ndarray:
        _, labels, predictions = self._columns(run)
        if not self.has_labels(labels):
            raise DlmfError(
                f"{run.folder} and {self.run.folder} ran on the same data, but the test labels in their "
                "predictions.csv differ; was one edited or sorted?"
            )
        return predictions

    @cached_property
    def groups(self) -> np.ndarray | None:
        """Each sample's video or speaker, where there are several."""
        path = self.run.folder / "groups.csv"
        if not path.exists():
            return None
        with reading(path):
            table = pd.read_csv(path, dtype=str, keep_default_na=False)
            groups = table.loc[table["split"] == "test", "group"].to_numpy(str)
        if len(groups) != self.size:
            raise DlmfError(f"{path} is damaged: it lacks test rows")
        return groups if len(set(groups)) > 1 else None


class HeldOut:
    """
    Attributes:
        units: in words, what the bootstrap draws.
    """

    def __init__(self, folds: Sequence[Fold]) -> None:
        self.folds, self.task = folds, folds[0].task
        self.labels = np.concatenate([fold.labels for fold in folds])
        if len(folds) > 1:
            # A fold's samples share the luck of its training data, so anything smaller would seem too sure.
            groups = np.repeat(np.arange(len(folds)), [fold.size for fold in folds])
            self.units = f"the {len(folds)} folds"
        elif folds[0].groups is not None:
            groups = folds[0].groups
            self.units = f"the test set's {len(set(groups))} videos or speakers"
        else:
            groups, self.units = np.arange(len(self.labels)), "the test samples"
        self.resampling = Resampling(
            self.task, self.labels, groups, inflation=FOLD_INFLATION if len(folds) > 1 else 1
        )

    def same_samples(self, other: "HeldOut") -> bool:
        return self.units == other.units and all(
            np.array_equal(mine.ids, theirs.ids) and mine.has_labels(theirs.labels)
            for mine, theirs in zip(self.folds, other.folds, strict=True)
        )
