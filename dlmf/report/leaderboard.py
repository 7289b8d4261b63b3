"""The results that share their data and task, and so can be compared."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from dlmf.report.document import METRIC_NAMES, MODEL_NAMES, Block, Notice
from dlmf.report.held_out import Fold, HeldOut
from dlmf.report.results import DETERMINISTIC, Result, labels_of, match_up
from dlmf.report.rows import ConstantRow, ModelRow
from dlmf.tasks import higher_is_better

# A test set, and the results on it.
Part = tuple[Fold, Sequence[Result]]


def _place(result: Result) -> tuple[int, str, list[float]]:
    numbers = [value for value in result.settings.values() if isinstance(value, int | float)]
    return [*MODEL_NAMES, result.model].index(result.model), result.model, numbers


def across_folds(parts: Sequence[Part]) -> list[list[Result]]:
    """The results that differ in their fold alone."""
    return [list(alike.values()) for alike in match_up([results for _, results in parts])]


def is_complete(results: Sequence[Result], folds: int) -> bool:
    return len(results) == folds and bool(set.intersection(*(set(result.runs) for result in results)))


def label_rows(rows: Sequence[ModelRow]) -> None:
    for row, label in zip(rows, labels_of([row.first for row in rows]), strict=True):
        row.label = label


class Leaderboard:
    """
    Attributes:
        title, slug: its name for readers, and for files.
        rows: those of the main table. `incomplete` are the others, which lack some of the folds.
        subsets: the boards of the same samples with other modalities.
        quotation: what the main table's caption says of `quoted` figures.
    """

    quotation = ""

    def __init__(self, parts: Sequence[Part]) -> None:
        self.held_out = HeldOut([fold for fold, _ in parts])
        self.record, self.dataset, self.task = parts[0][0].record, parts[0][0].dataset, self.held_out.task
        self.main_metric, self.constant = self.task.main_metric, ConstantRow(self.held_out)
        self.shapes: dict[str, list[int]] = self.record["data"]["shapes"]
        self.subsets: list[Leaderboard] = []
        found = sorted(across_folds(parts), key=lambda results: _place(results[0]))
        rows = [ModelRow(self.held_out, own) for own in found if own[0].model != "constant"]
        label_rows(rows)
        self.rows = [row for row in rows if is_complete(row.results, len(parts))]
        self.incomplete = [row.label for row in rows if row not in self.rows]
        label_rows(self.rows)
        self.title = self._name() + self._folds()
        self.slug = re.sub(r"[^a-z0-9]+", "-", str(self.dataset["name"]).lower())

    def _name(self) -> str:
        is_file = self.dataset["name"] == "custom" and self.dataset.get("path")
        return Path(str(self.dataset["path"])).name if is_file else str(self.dataset["name"])

    def _folds(self) -> str:
        first, count = self.held_out.folds[0], len(self.held_out.folds)
        if count == 1:
            return "" if first.number is None else f", fold {first.number}"
        return (
            f", {count} folds"
            if count == self.dataset["folds"]
            else f", {count} of {self.dataset['folds']} folds"
        )

    @property
    def place(self) -> tuple[Any, ...]:
        """Its order in a report."""
        return (self.title,)

    @property
    def metrics(self) -> list[str]:
        return sorted(self.task.score_names, key=list(METRIC_NAMES).index)

    @property
    def columns(self) -> dict[str, Any]:
        """Those that start each record of its main table."""
        return {"data": self.title}

    def quoted(self, row: ModelRow, metric: str) -> float | None:
        """A published figure to show beside the row's."""
        return None

    def remarks(self) -> Iterator[Block]:
        """What a reader should know before the main table."""
        if self.budgets_differ(row.model for row in self.rows):
            yield Notice(
                "Some models had more settings tried than others, so their differences are no fair test."
            )
        if any(row.model == "bc_lstm" and row.first.record["batched_by"] != "group" for row in self.rows):
            yield Notice(
                "This data has no groups, so BC-LSTM is an adaptation that runs over a sample's steps."
            )

    def best_on_validation(self, model: str | None = None) -> ModelRow | None:
        """By the main metric, among the main table's rows or those of one model."""
        best = max if higher_is_better(self.main_metric) else min
        candidates = [row for row in self.rows if model in (None, row.model)]
        return best(candidates, key=lambda row: row.recorded(self.main_metric, "valid")[0] or 0, default=None)

    def budgets_differ(self, models: Iterable[str]) -> bool:
        """Whether some had more settings tried. A deterministic model's search may end with its grid."""
        tried = {
            sum(row.trials or 1 for row in self.rows if row.model == model)
            for model in models
            if model not in DETERMINISTIC
        }
        return len(tried) > 1
