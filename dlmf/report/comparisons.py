"""Differences between two rows that were scored on the same samples."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dlmf.report.bootstrap import Difference, difference
from dlmf.report.document import ABSENT, Entry, interval_text, number
from dlmf.report.rows import Row
from dlmf.tasks import higher_is_better

SUPPORTED, CONTRADICTED, UNDECIDED = "supported", "contradicted", "undecided"
SIGNIFICANCE = 0.05


@dataclass(frozen=True, eq=False)
class Comparison:
    """The statement that `first` beats `second` or, with a margin, falls short of it by less than that."""

    first: Row
    second: Row
    metric: str
    difference: Difference
    margin: float = 0

    @property
    def covers_seeds(self) -> bool:
        return self.first.covers_seeds and self.second.covers_seeds

    def verdict(self, level: float = 0.95) -> str:
        direction = 1 if higher_is_better(self.metric) else -1
        worst, best = sorted(direction * end + self.margin for end in self.difference.interval(level))
        if self.covers_seeds and worst > 0:
            return SUPPORTED
        return CONTRADICTED if self.covers_seeds and best < 0 else UNDECIDED

    @property
    def texts(self) -> tuple[str, str]:
        """The difference, and its interval."""
        scale = self.first.estimates[self.metric].value or 1
        value = number(self.metric, self.difference.value, "+z", scale)
        return value, interval_text(self.metric, self.difference.interval(), "+", scale)

    @property
    def record(self) -> dict[str, Any]:
        low, high = self.difference.interval()
        names = {"first": self.first.label, "second": self.second.label, "metric": self.metric}
        figures = {"difference": self.difference.value, "low": low, "high": high}
        return names | figures | {"covers_seeds": self.covers_seeds}


def compare_rows(first: Row, second: Row, metric: str, margin: float = 0) -> Comparison | None:
    """None where one lacks the metric, or a single sample or group leaves nothing to draw."""
    left, right = first.estimates.get(metric), second.estimates.get(metric)
    resampling = first.held_out.resampling
    if left is None or right is None or resampling.effective_units <= 1:
        return None
    return Comparison(first, second, metric, difference(left, right, resampling), margin)


def holm(p_values: Sequence[float]) -> np.ndarray:
    """Holm's correction: the chance of any false finding among them is at most the level."""
    order = np.argsort(p_values)
    corrected = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return corrected.clip(max=1)[np.argsort(order)]


def tested(family: Sequence[Comparison | None]) -> tuple[list[Entry], list[dict[str, Any]]]:
    """A cell for each, and a record for each that is there, with p-values corrected for their number."""
    decisive = [one for one in family if one and one.covers_seeds]
    corrected = dict(zip(decisive, holm([one.difference.p_value for one in decisive]).tolist(), strict=True))
    records = [
        one.record | {"p": one.difference.p_value if one.covers_seeds else None, "p_holm": corrected.get(one)}
        for one in filter(None, family)
    ]
    return [_entry(one, corrected.get(one)) if one else Entry(ABSENT) for one in family], records


def _entry(comparison: Comparison, p_value: float | None) -> Entry:
    value, interval = comparison.texts
    if p_value is None:
        return Entry(f"{value} (one seed)", tone=UNDECIDED, interval=interval)
    tone = comparison.verdict() if p_value < SIGNIFICANCE else UNDECIDED
    word = {SUPPORTED: "better: ", CONTRADICTED: "worse: "}.get(tone, "")
    return Entry(word + value, tone=tone, interval=interval, p_value=p_value)
