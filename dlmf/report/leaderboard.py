"""The results that share their data and task, and so can be compared."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlmf.errors import DlmfError
from dlmf.report.bootstrap import Difference, Estimate, Resampling, difference
from dlmf.report.document import METRIC_NAMES, listing
from dlmf.report.published import BENCHMARKS, MODALITIES, MODEL_NAMES
from dlmf.report.results import DETERMINISTIC, Result, label_results, reading
from dlmf.runs.folders import Run
from dlmf.tasks import restore_task

STEP_SIZE = ("model.fusion.step_size",)
RANKS = ("model.fusion.rank", "model.fusion.temporal_rank")


def _numbers_in(result: Result) -> list[float]:
    return [value for value in result.settings.values() if isinstance(value, int | float)]


class Leaderboard:
    """
    Attributes:
        title, slug: its name for readers, and for files.
        benchmark: the paper's dataset of this name and task, if there is one.
        step_series: per model, results by step size that are otherwise alike.
        rank_grid: results by (R1, R2) that are otherwise alike.
        rows: the results of the main table. Beside searches, the figures' runs stay out of it.
    """

    def __init__(self, results: Sequence[Result]) -> None:
        self.record, self.dataset = results[0].record, results[0].dataset
        self._any_run = next(iter(results[0].runs.values()))
        self.task = restore_task(self.record["task"])
        self.loss, self.main_metric = self.task.loss_name, self.task.main_metric
        self.floor: dict[str, dict[str, Any]] = self.record["floor"]
        self.shapes: dict[str, list[int]] = self.record["data"]["shapes"]
        name = str(self.dataset["name"])
        self.benchmark = BENCHMARKS.get(name) if name == self.task.name else None
        self.title, self.slug = self._title(name), re.sub(r"[^a-z0-9]+", "-", name.lower())
        self._estimates: dict[Result | None, dict[str, Estimate]] = {}

        places = {model: place for place, model in enumerate(MODEL_NAMES)}
        self.results = sorted(
            (result for result in results if result.model != "constant"),
            key=lambda result: (places.get(result.model, len(places)), result.model, _numbers_in(result)),
        )
        models = dict.fromkeys(result.model for result in self.results)
        series = {model: self._largest_series(model, STEP_SIZE) for model in models}
        self.step_series = {model: points for model, points in series.items() if points}
        self.rank_grid = max((self._largest_series(model, RANKS) for model in models), key=len, default={})
        drawn = {result for points in (self.rank_grid, *series.values()) for result in points.values()}
        searched = any(result.search for result in self.results)
        self.rows = [result for result in self.results if not (searched and result in drawn)]
        label_results(self.results)
        label_results(self.rows)

    def _title(self, name: str) -> str:
        title = self.benchmark.title if self.benchmark else name
        if name == "custom" and self.dataset.get("path"):
            title = Path(str(self.dataset["path"])).name
        if self.benchmark and set(self.shapes) < set(MODALITIES):
            title += f", {listing(list(self.shapes))} only"
        elif self.benchmark and self.departures:
            title += ", other data"
        return title + ("" if self.dataset.get("fold") is None else f", fold {self.dataset['fold']}")

    @cached_property
    def departures(self) -> list[str]:
        """How the data differs from the paper's, as far as its sizes tell."""
        if not self.benchmark:
            return ["this is not one of its datasets and tasks"]
        widths = dict(zip(MODALITIES, self.benchmark.widths, strict=True))
        found = [f"there is no {name}" for name in widths if name not in self.shapes]
        for name, (steps, width) in self.shapes.items():
            if name not in widths:
                found.append(f"{name} is added")
            elif (steps, width) != (20, widths[name]):
                found.append(f"{name} is {steps} × {width} (steps × features), not 20 × {widths[name]}")
        if (encoder := self._any_run.config.get("text_encoder", {}).get("name", "none")) != "none":
            found.append(f"the text comes from {encoder}")
        if tuple(self.record["data"]["samples"].values()) != self.benchmark.samples:
            found.append(f"the splits are not its {'/'.join(map(str, self.benchmark.samples))} samples")
        return found

    @property
    def metrics(self) -> list[str]:
        """The paper's first, in its order."""
        order = [*(self.benchmark.metrics if self.benchmark else ()), *METRIC_NAMES]
        return [metric for metric in dict.fromkeys(order) if metric in self.floor["test"]]

    def _largest_series(self, model: str, keys: tuple[str, ...]) -> dict[tuple[int, ...], Result]:
        alike: dict[str, dict[tuple[int, ...], Result]] = defaultdict(dict)
        for result in self.results:
            if result.model == model and not result.search and all(key in result.settings for key in keys):
                rest = sorted(item for item in result.settings.items() if item[0] not in keys)
                alike[repr(rest)][tuple(result.settings[key] for key in keys)] = result
        varied = [
            points
            for points in alike.values()
            if all(len(set(axis)) > 1 for axis in zip(*points, strict=True))
        ]
        return dict(sorted(max(varied, key=len, default={}).items()))

    def best_on_validation(self, model: str | None = None) -> Result | None:
        """Among the main table's rows, or those of one model."""
        candidates = [result for result in self.rows if model in (None, result.model)]
        return min(candidates, key=lambda result: result.score(self.loss, "valid")[0] or 0, default=None)

    def budgets_differ(self, models: Iterable[str]) -> bool:
        """Whether some had more settings tried. A deterministic model's search may end with its grid."""
        tried = {
            sum(result.trials or 1 for result in self.rows if result.model == model)
            for model in models
            if model not in DETERMINISTIC
        }
        return len(tried) > 1

    def _test_columns(self, run: Run) -> tuple[np.ndarray, np.ndarray]:
        """Labels and predictions, (samples, targets) each."""
        with reading(run.folder / "predictions.csv"):
            table = run.predictions
            values = table[table["split"] == "test"].iloc[:, 2:].to_numpy(self.task.label_type)
        if values.shape != (self.record["data"]["samples"]["test"], 2 * len(self.task.label_names)):
            raise DlmfError(f"{run.folder / 'predictions.csv'} is damaged: it lacks test rows or columns")
        return values[:, 0::2], values[:, 1::2]

    @cached_property
    def groups(self) -> np.ndarray | None:
        """Each test sample's video or speaker, where the test set has several."""
        path = self._any_run.folder / "groups.csv"
        if not path.exists():
            return None
        with reading(path):
            table = pd.read_csv(path, dtype=str, keep_default_na=False)
            groups = table.loc[table["split"] == "test", "group"].to_numpy(str)
        if len(groups) != self.record["data"]["samples"]["test"]:
            raise DlmfError(f"{path} is damaged: it lacks test rows")
        return groups if len(set(groups)) > 1 else None

    @cached_property
    def resampling(self) -> Resampling:
        labels, _ = self._test_columns(self._any_run)
        groups = np.arange(len(labels)) if self.groups is None else self.groups
        return Resampling(self.task, labels, groups)

    def _score_run(self, run: Run) -> dict[str, np.ndarray]:
        labels, predictions = self._test_columns(run)
        if not np.array_equal(labels, self.resampling.labels, equal_nan=labels.dtype.kind == "f"):
            raise DlmfError(
                f"{run.folder} and {self._any_run.folder} ran on the same data, but the test labels in their "
                "predictions.csv differ; was one edited or sorted?"
            )
        return self.resampling.score(predictions)

    def _score_constant(self) -> dict[str, np.ndarray]:
        # Other rules' constants need the training labels, which a run does not keep.
        start = self.task.decide(np.zeros((1, self.task.out_dim)))
        scores = self.resampling.score(start.repeat(len(self.resampling.labels), 0))
        floor = self.floor["test"]
        return {name: own for name, own in scores.items() if np.isclose(own[0], floor.get(name) or 0)}

    def _estimate(self, result: Result | None, metric: str) -> Estimate | None:
        if result not in self._estimates:
            seeds = list(map(self._score_run, result.runs.values())) if result else [self._score_constant()]
            self._estimates[result] = {
                name: Estimate.over_seeds([seed[name] for seed in seeds]) for name in seeds[0]
            }
        return self._estimates[result].get(metric)

    def difference(self, first: Result, second: Result | None, metric: str) -> Difference | None:
        """first − second on the test set, where predictions give the metric. No `second` is the constant."""
        left, right = self._estimate(first, metric), self._estimate(second, metric)
        if left is None or right is None or self.resampling.effective_units <= 1:
            return None
        return difference(left, right, self.resampling.effective_units)


def gather_leaderboards(results: Sequence[Result]) -> list[Leaderboard]:
    """The paper's setting first. Titles and slugs are unique."""
    by_data = defaultdict(list)
    for result in results:
        by_data[result.record["data"]["hash"], result.record["task"]["name"]].append(result)
    places = {name: place for place, name in enumerate(BENCHMARKS)}
    boards = sorted(
        map(Leaderboard, by_data.values()),
        key=lambda board: (bool(board.departures), places.get(board.task.name, len(places)), board.title),
    )
    titles, slugs = Counter(board.title for board in boards), Counter(board.slug for board in boards)
    for place, board in enumerate(boards, 1):
        if titles[board.title] > 1:
            board.title += f" (data {board.record['data']['hash'][:8]}, task {board.task.name})"
        if slugs[board.slug] > 1:
            board.slug += f"-{place}"
    return boards
