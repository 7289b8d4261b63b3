"""The paper's claims, each as a set of differences whose intervals decide it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product

from dlmf.report.comparisons import CONTRADICTED, SUPPORTED, UNDECIDED, Comparison, compare_rows
from dlmf.report.document import MODEL_NAMES, listing
from dlmf.report.paper.board import PaperBoard
from dlmf.report.paper.published import PROPOSED

CLAIMS = {
    1: "FT-LMF and Dual-LMF beat TFN and LMF",
    2: "They beat the six other baselines (outside MOSI, Dual-LMF does)",
    3: "Corr rises as the time-step size falls",
    4: "Low ranks do as well as high ones",
    5: "Cost is linear in modalities for Dual-LMF, exponential for FT-LMF",
}
TENSOR_BASELINES = ("tfn", "lmf")
OTHER_BASELINES = ("svm", "df", "mv_lstm", "bc_lstm", "mctn", "marn")


@dataclass(frozen=True)
class Finding:
    """A claim's comparisons on one dataset, and the models that it needs but that have no runs."""

    comparisons: Sequence[Comparison] = ()
    lacking: Sequence[str] = ()
    budgets_differ: bool = False

    @property
    def verdict(self) -> str:
        """A claim needs all its comparisons. Among many, chance contradicts some, hence the wider level."""
        if self.budgets_differ:
            return UNDECIDED
        level = 1 - 0.05 / max(1, len(self.comparisons))
        if any(comparison.verdict(level) == CONTRADICTED for comparison in self.comparisons):
            return CONTRADICTED
        verdicts = {comparison.verdict() for comparison in self.comparisons}
        return SUPPORTED if verdicts == {SUPPORTED} and not self.lacking else UNDECIDED

    @property
    def evidence(self) -> str:
        if not self.comparisons:
            return "no runs"
        counts = Counter(comparison.verdict() for comparison in self.comparisons)
        parts = [f"{counts[SUPPORTED]} for, {counts[CONTRADICTED]} against, {counts[UNDECIDED]} open"]
        if not all(comparison.covers_seeds for comparison in self.comparisons):
            parts.append("needs more seeds")
        if self.budgets_differ:
            parts.append("unequal search budgets")
        if self.lacking:
            parts.append(f"no runs of {listing([MODEL_NAMES[model] for model in self.lacking])}")
        return "; ".join(parts)


def _beats(board: PaperBoard, winners: Sequence[str], losers: Sequence[str]) -> Finding:
    best = {model: row for model in (*winners, *losers) if (row := board.best_on_validation(model))}
    metrics = board.benchmark.claimed if board.benchmark else (board.main_metric,)
    comparisons = [
        compare_rows(best[winner], best[loser], metric)
        for winner, loser, metric in product(winners, losers, metrics)
        if winner in best and loser in best
    ]
    lacking = [model for model in (*winners, *losers) if model not in best]
    return Finding(list(filter(None, comparisons)), lacking, board.budgets_differ(best))


def _finer_steps_win(board: PaperBoard) -> Finding:
    series = [board.step_series[model] for model in PROPOSED if model in board.step_series]
    comparisons = [compare_rows(points[min(points)], points[max(points)], "corr") for points in series]
    lacking = [model for model in PROPOSED if model not in board.step_series]
    return Finding(list(filter(None, comparisons)), lacking)


def _low_ranks_suffice(board: PaperBoard, margin: float) -> Finding:
    grid, metric = board.rank_grid, board.main_metric
    if not grid:
        return Finding()
    low, high = grid[min(grid, key=sum)], grid[max(grid, key=sum)]
    comparison = compare_rows(low, high, metric, margin * (high.score(metric)[0] or 0))
    return Finding([comparison] if comparison else [])


def judge(board: PaperBoard, rank_margin: float) -> dict[int, Finding]:
    """Claims 1 to 4. `rank_margin` is the share of the high ranks' score that low ranks may lose."""
    return {
        1: _beats(board, PROPOSED, TENSOR_BASELINES),
        2: _beats(board, PROPOSED if board.task.name == "mosi" else ("dual_lmf",), OTHER_BASELINES),
        3: _finer_steps_win(board),
        4: _low_ranks_suffice(board, rank_margin),
    }


def growth(flops: Sequence[int]) -> str:
    """How exact counts grow with each added modality: by a steady amount, or by a steady factor."""
    added = [after - before for before, after in pairwise(flops)]
    if len(set(added)) == 1:
        return "linear"
    factors = [after / before for before, after in pairwise(added)]
    # A polynomial's factors fall towards 1; an exponential's hold up.
    return "exponential" if min(factors) > 1.5 and factors[-1] > 0.9 * factors[-2] else "neither"
