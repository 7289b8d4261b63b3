"""A score with its interval, as a table's cell and as a CSV record."""

from collections.abc import Sequence
from typing import Any

from dlmf.report.bootstrap import Estimate
from dlmf.report.document import ABSENT, Entry, interval_text, mean_and_sd
from dlmf.report.leaderboard import Leaderboard
from dlmf.tasks import higher_is_better, is_percentage


def _interval(board: Leaderboard, metric: str, estimate: Estimate) -> tuple[float, float] | None:
    """Within what the metric can be."""
    if board.held_out.resampling.effective_units <= 1:
        return None
    low, high = estimate.interval(board.held_out.resampling)
    least, most = (0, 100) if is_percentage(metric) else (-1, 1) if metric == "corr" else (0, high)
    return max(least, low), min(most, high)


def score_cells(board: Leaderboard, metric: str, rivals: Sequence[Estimate | None]) -> list[Entry]:
    """With the best mean marked, unless it is shared."""
    means = [estimate.value for estimate in rivals if estimate]
    best = (max if higher_is_better(metric) else min)(means, default=0)

    def cell(estimate: Estimate) -> Entry:
        ends = _interval(board, metric, estimate)
        return Entry(
            mean_and_sd(metric, estimate.value, estimate.sd),
            tone="best" if estimate.value == best and means.count(best) == 1 < len(means) else None,
            interval=ends and interval_text(metric, ends, scale=estimate.value or 1),
        )

    return [cell(estimate) if estimate else Entry(ABSENT) for estimate in rivals]


def score_record(board: Leaderboard, metric: str, estimate: Estimate) -> dict[str, Any]:
    low, high = _interval(board, metric, estimate) or (None, None)
    return {"metric": metric, "mean": estimate.value, "sd": estimate.sd, "low": low, "high": high}


def explained(board: Leaderboard) -> str:
    """For a caption."""
    return f"mean ± sd over seeds, with a 95% interval over seeds and {board.held_out.units}"
