"""A dataset's main table, and the differences between its models."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from matplotlib.figure import Figure

from dlmf.report.comparisons import SIGNIFICANCE, compare_rows, tested
from dlmf.report.document import (
    ABSENT,
    Block,
    Entry,
    Plot,
    Table,
    listing,
    metric_heading,
    metric_name,
    number,
    one_line,
)
from dlmf.report.leaderboard import Leaderboard
from dlmf.report.rows import ModelRow, Row
from dlmf.report.sections.cells import explained, score_cells, score_record

LONGEST_LABEL = 70


def _describe_data(board: Leaderboard) -> str:
    data, folds = board.record["data"], board.held_out.folds
    sizes = listing([f"{count} {split}" for split, count in data["samples"].items()]) + " samples"
    if len(folds) > 1:
        sizes = f"{len(board.held_out.labels)} test samples, pooled over the folds. The first has {sizes}"
    shapes = listing([f"{name} {steps} × {width}" for name, (steps, width) in board.shapes.items()])
    devices = listing(sorted({row.first.record["device"] for row in board.rows} or {"cpu"}))
    return f"{sizes}; {shapes} (steps × features). Data hash {data['hash'][:8]}. Trained on {devices}."


def _records(board: Leaderboard, row: Row) -> Iterator[dict[str, Any]]:
    """The table's figures, and those that have no interval since the test predictions do not give them."""
    model = row if isinstance(row, ModelRow) else None
    names = {
        **board.columns,
        "model": row.label,
        "trials": model and model.trials,
        "seeds": model and len(model.seeds),
    }
    loss = board.task.loss_name
    for split, metric in dict.fromkeys([("valid", board.main_metric), ("valid", loss), ("test", loss)]):
        if split == "valid" or metric not in row.estimates:
            mean, sd = row.recorded(metric, split)
            yield names | {"split": split, "metric": metric, "mean": mean, "sd": sd}
    for metric in filter(row.estimates.__contains__, board.metrics):
        record = names | {"split": "test"} | score_record(board, metric, row.estimates[metric])
        quoted = model and board.quoted(model, metric)
        yield record if quoted is None else record | {"quoted_from_paper": quoted}


def score_table(board: Leaderboard) -> Table:
    everyone = [board.constant, *board.rows]
    columns: dict[str, list[Entry]] = {"Model": [Entry(row.label) for row in everyone]}
    for metric in board.metrics:
        cells = score_cells(board, metric, [row.estimates.get(metric) for row in everyone])
        for place, row in enumerate(board.rows, 1):
            if (quoted := board.quoted(row, metric)) is not None:
                cells[place] = replace(cells[place], quoted=number(metric, quoted))
        columns[metric_heading(metric)] = cells
    caption = f"{board.title}: test scores, {explained(board)}. The best mean is in bold."
    effort: dict[str, list[Any]] = {
        "Trials": [row.trials for row in board.rows],
        "Seeds": [len(row.seeds) for row in board.rows],
    }
    for name, counts in effort.items():
        if len(set(counts)) > 1:
            columns[name] = [Entry(str(count or ABSENT)) for count in (None, *counts)]
        elif any(counts):
            caption += f" {name} per model: {counts[0]}."
    caption += " The constant is the training median, or the training majority for class metrics."
    records = [record for row in everyone for record in _records(board, row)]
    rows = list(zip(*columns.values(), strict=True))
    return Table(f"{board.slug}_scores", caption + board.quotation, list(columns), rows, records)


def score_plot(board: Leaderboard) -> Plot:
    metric = board.main_metric
    names = (one_line(row.label) for row in board.rows)
    labels = [name if len(name) <= LONGEST_LABEL else f"{name[:LONGEST_LABEL]}…" for name in names]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for place, estimate in enumerate(row.estimates[metric] for row in board.rows):
            seeds = estimate.by_seed
            dots = axes.scatter(seeds, [place] * len(seeds), s=14, color="C1", alpha=0.7, zorder=3)
            bar = axes.errorbar(
                estimate.value, place, xerr=estimate.sd, fmt="D", color="C0", capsize=4, markersize=5
            )
        line = axes.axvline(board.constant.estimates[metric].value, color="grey", linestyle="--")
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel=f"test {metric_heading(metric)}", ylim=(len(labels) - 0.5, -0.5))
        handles: list[Any] = [bar, dots, line]
        figure.legend(handles, ["mean ± sd", "a seed", "constant"], loc="outside upper right", ncols=3)

    inches = 5.7 + 0.08 * max(map(len, labels)), min(40, 1.2 + 0.28 * len(labels))
    caption = f"{board.title}: test {metric_name(metric)} of each seed."
    return Plot(f"{board.slug}_scores", caption, draw, inches)


def difference_table(board: Leaderboard, reference: ModelRow) -> Table:
    others = [board.constant, *(row for row in board.rows if row is not reference)]
    columns = [
        tested([compare_rows(reference, other, metric) for other in others]) for metric in board.metrics
    ]
    rows = list(zip((Entry(other.label) for other in others), *(cells for cells, _ in columns), strict=True))
    caption = (
        f"{board.title}: {reference.label} minus each other model, with a 95% interval over seeds and "
        f"{board.held_out.units}. The p-values are two-sided, with Holm's correction within each column. "
        f"Below {SIGNIFICANCE}, {reference.label} is marked better or worse."
    )
    records = [{"data": board.title} | record for _, found in columns for record in found]
    return Table(
        f"{board.slug}_differences", caption, ["Against", *map(metric_heading, board.metrics)], rows, records
    )


def score_blocks(board: Leaderboard, reference: ModelRow | None) -> Iterator[Block]:
    yield _describe_data(board)
    yield from board.remarks()
    yield score_table(board)
    if reference:
        yield score_plot(board)
        yield difference_table(board, reference)
