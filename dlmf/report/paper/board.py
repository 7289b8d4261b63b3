"""A leaderboard beside the paper: its quoted scores, and the series of its figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from dlmf.report.document import Block, Notice, listing
from dlmf.report.leaderboard import Leaderboard, Part, label_rows
from dlmf.report.paper.published import BENCHMARKS, MODALITIES, PublishedSetting
from dlmf.report.rows import ModelRow

STEP_SIZE = ("model.fusion.step_size",)
RANKS = ("model.fusion.rank", "model.fusion.temporal_rank")


class PaperBoard(Leaderboard):
    """
    Attributes:
        step_series: per model, rows by step size that are otherwise alike.
        rank_grid: rows by (R1, R2) that are otherwise alike. Beside searches, both stay out of `rows`.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        super().__init__(parts)
        models = dict.fromkeys(row.model for row in self.rows)
        series = {model: self._largest_series(model, STEP_SIZE) for model in models}
        self.step_series = {model: points for model, points in series.items() if points}
        self.rank_grid = max((self._largest_series(model, RANKS) for model in models), key=len, default={})
        drawn = {row for points in (self.rank_grid, *series.values()) for row in points.values()}
        if any(row.trials for row in self.rows):
            self.rows = [row for row in self.rows if row not in drawn]
            label_rows(self.rows)
        if self.benchmark:
            self.quotation = f" Figures in italics are quoted from the paper's Table {self.benchmark.table}"
            self.quotation += ", whose data differs, so they are not comparable." if self.departures else "."

    @property
    def benchmark(self) -> PublishedSetting | None:
        """The paper's dataset of this name and task, if there is one."""
        return BENCHMARKS.get(self.task.name) if self.dataset["name"] == self.task.name else None

    def _name(self) -> str:
        if not self.benchmark:
            return super()._name()
        if set(self.shapes) < set(MODALITIES):
            return f"{self.benchmark.title}, {listing(list(self.shapes))} only"
        return self.benchmark.title + ", other data" * bool(self.departures)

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
        config = self.held_out.folds[0].run.config
        if (encoder := config.get("text_encoder", {}).get("name", "none")) != "none":
            found.append(f"the text comes from {encoder}")
        if tuple(self.record["data"]["samples"].values()) != self.benchmark.samples:
            found.append(f"the splits are not its {'/'.join(map(str, self.benchmark.samples))} samples")
        return found

    @property
    def place(self) -> tuple[Any, ...]:
        """The paper's setting first, in the order of its tables."""
        return bool(self.departures), [*BENCHMARKS, self.task.name].index(self.task.name), self.title

    @property
    def metrics(self) -> list[str]:
        """The paper's first, in its order."""
        return list(dict.fromkeys([*(self.benchmark.metrics if self.benchmark else ()), *super().metrics]))

    @property
    def columns(self) -> dict[str, Any]:
        return super().columns | {"paper_setting": not self.departures, "quoted_from_paper": None}

    def quoted(self, row: ModelRow, metric: str) -> float | None:
        return self.benchmark.quoted(row.model, metric) if self.benchmark else None

    def remarks(self) -> Iterator[Block]:
        if self.departures:
            yield Notice(f"Not the paper's setting: {'; '.join(self.departures)}.")
        else:
            yield "The modalities, feature widths and split sizes are those of the paper's data."
        yield from super().remarks()

    def _largest_series(self, model: str, keys: tuple[str, ...]) -> dict[tuple[int, ...], ModelRow]:
        alike: dict[str, dict[tuple[int, ...], ModelRow]] = defaultdict(dict)
        for row in self.rows:
            settings = row.first.settings
            if row.model == model and not row.trials and all(key in settings for key in keys):
                rest = sorted(item for item in settings.items() if item[0] not in keys)
                alike[repr(rest)][tuple(settings[key] for key in keys)] = row
        varied = [
            points
            for points in alike.values()
            if all(len(set(axis)) > 1 for axis in zip(*points, strict=True))
        ]
        return dict(sorted(max(varied, key=len, default={}).items()))
