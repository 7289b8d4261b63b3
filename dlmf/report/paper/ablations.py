"""Scores against the time-step size (the paper's Figure 5) and against the two ranks (Figure 6)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from dlmf.report.document import (
    ABSENT,
    Block,
    Notice,
    Plot,
    Table,
    listing,
    mean_and_sd,
    metric_heading,
    metric_name,
    number,
    one_line,
)
from dlmf.report.paper.board import PaperBoard
from dlmf.report.paper.claims import Finding
from dlmf.report.rows import ModelRow
from dlmf.tasks import higher_is_better


def _cell(row: ModelRow | None, metric: str) -> str:
    return mean_and_sd(metric, *row.score(metric)) if row else ABSENT


def _record(board: PaperBoard, row: ModelRow, metric: str, **place: int) -> dict[str, Any]:
    mean, sd = row.score(metric)
    names = {"data": board.title, "model": row.first.model_name}
    return {**names, **place, "seeds": len(row.seeds), "metric": metric, "mean": mean, "sd": sd}


def _stated(claim: int, finding: Finding) -> Iterator[str]:
    for comparison in finding.comparisons:
        margin = f", against a margin of {number(comparison.metric, comparison.margin)}" * (claim == 4)
        yield (
            f"Claim {claim}: {comparison.first.label} minus {comparison.second.label} is "
            f"{' '.join(comparison.texts)} in {metric_name(comparison.metric)}{margin}: "
            f"{comparison.verdict()}."
        )


def step_size_blocks(board: PaperBoard, finding: Finding) -> Iterator[Block]:
    metric = board.task.trend_metric
    series = list(board.step_series.values())
    names = [next(iter(points.values())).first.model_name for points in series]
    sizes = sorted({size for points in series for (size,) in points})

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        lines: list[Any] = []
        for place, points in enumerate(series):
            means, sds = np.array([row.score(metric) for row in points.values()], float).T
            # Side by side, so that the bars do not hide each other.
            shifted = [size * 1.04 ** (place - (len(series) - 1) / 2) for (size,) in points]
            lines.append(axes.errorbar(shifted, means, sds, marker="os^v"[place % 4], capsize=3))
        axes.set(xscale="log", xlabel="time-step size", ylabel=f"test {metric_heading(metric)}")
        axes.set_xticks(sizes, map(str, sizes))
        axes.minorticks_off()
        figure.legend(lines, map(one_line, names), loc="outside upper right", ncols=4)

    if single := [name for name, (steps, _) in board.shapes.items() if steps == 1]:
        yield Notice(f"There is only one step of {listing(single)}, so the step size does not change it.")
    name = f"{board.slug}_figure5"
    caption = f"{board.title}: test {metric_name(metric)} by time-step size, mean ± sd over seeds."
    yield Plot(name, caption, draw)
    rows = [
        [model, *(_cell(points.get((size,)), metric) for size in sizes)]
        for model, points in zip(names, series, strict=True)
    ]
    records = [
        _record(board, row, metric, step_size=size) for points in series for (size,), row in points.items()
    ]
    yield Table(name, caption, ["Step size", *map(str, sizes)], rows, records)
    yield from _stated(3, finding)


def rank_blocks(board: PaperBoard, finding: Finding) -> Iterator[Block]:
    grid, metric = board.rank_grid, board.main_metric
    ranks, temporal_ranks = (sorted(set(axis)) for axis in zip(*grid, strict=True))
    results = [[grid.get((rank, temporal)) for temporal in temporal_ranks] for rank in ranks]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        means = np.array([[row and row.score(metric)[0] for row in line] for line in results], float)
        colours = "viridis" if higher_is_better(metric) else "viridis_r"
        image = axes.imshow(means, cmap=colours, origin="lower", aspect="auto")
        for (row, column), mean in np.ndenumerate(means):
            dark = np.isfinite(mean) and image.to_rgba(np.array(mean))[1] < 0.6
            text = _cell(results[row][column], metric).replace(" ±", "\n±")
            axes.text(column, row, text, ha="center", va="center", color="white" if dark else "black")
        axes.set_xticks(range(len(temporal_ranks)), map(str, temporal_ranks))
        axes.set_yticks(range(len(ranks)), map(str, ranks))
        axes.set(xlabel="R2, the rank over steps", ylabel="R1, the rank over features")
        axes.grid(False)
        figure.colorbar(image, label=f"test {metric_heading(metric)}")

    name, model = f"{board.slug}_figure6", next(iter(grid.values())).first.model_name
    caption = f"{board.title}: test {metric_name(metric)} of {model} by rank, mean ± sd over seeds."
    yield Plot(name, caption, draw, (max(6.4, 1.1 * len(temporal_ranks)), max(3.8, 0.6 * len(ranks))))
    rows = [
        [f"R1 = {rank}", *(_cell(row, metric) for row in line)]
        for rank, line in zip(ranks, results, strict=True)
    ]
    records = [
        _record(board, row, metric, rank=rank, temporal_rank=temporal)
        for (rank, temporal), row in grid.items()
    ]
    yield Table(name, caption, ["", *(f"R2 = {rank}" for rank in temporal_ranks)], rows, records, folded=True)
    yield from _stated(4, finding)
