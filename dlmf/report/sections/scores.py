"""A dataset's main table, and the differences between its models."""

from collections.abc import Iterator
from typing import Any

from matplotlib.figure import Figure

from dlmf.report.claims import CONTRADICTED, SUPPORTED, Comparison, compare
from dlmf.report.document import (
    ABSENT,
    Block,
    Entry,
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
from dlmf.report.leaderboard import Leaderboard
from dlmf.report.results import Result
from dlmf.tasks import higher_is_better

LONGEST_LABEL = 70


def describe_data(board: Leaderboard) -> Iterator[Block]:
    if board.departures:
        yield Notice(f"Not the paper's setting: {'; '.join(board.departures)}.")
    else:
        yield "The modalities, feature widths and split sizes are those of the paper's data."
    data = board.record["data"]
    sizes = listing([f"{count} {split}" for split, count in data["samples"].items()])
    shapes = listing([f"{name} {steps} × {width}" for name, (steps, width) in board.shapes.items()])
    devices = listing(sorted({result.record["device"] for result in board.results} or {"cpu"}))
    yield f"{sizes} samples; {shapes} (steps × features). Data hash {data['hash'][:8]}. Trained on {devices}."


def _quoted(board: Leaderboard, result: Result, metric: str) -> float | None:
    return board.benchmark.quoted(result.model, metric) if board.benchmark else None


def _score_entry(board: Leaderboard, result: Result, metric: str) -> Entry:
    mean, sd = result.score(metric)
    quoted = _quoted(board, result, metric)
    means = [board.floor["test"][metric], *(row.score(metric)[0] for row in board.rows)]
    best = (max if higher_is_better(metric) else min)(
        (value for value in means if value is not None), default=0
    )
    return Entry(
        mean_and_sd(metric, mean, sd),
        None if quoted is None else number(metric, quoted),
        "best" if mean == best and means.count(best) == 1 else None,
    )


def _score_records(board: Leaderboard) -> Iterator[dict[str, Any]]:
    columns = [("valid", board.loss), *(("test", metric) for metric in board.metrics)]
    for result in (None, *board.rows):
        for split, metric in columns:
            mean, sd = result.score(metric, split) if result else (board.floor[split][metric], None)
            yield {
                "data": board.title,
                "paper_setting": not board.departures,
                "model": result.label if result else "Constant",
                "trials": result and result.trials,
                "seeds": result and len(result.runs),
                "split": split,
                "metric": metric,
                "mean": mean,
                "sd": sd,
                "quoted_from_paper": _quoted(board, result, metric) if result and split == "test" else None,
            }


def score_table(board: Leaderboard) -> Table:
    floor = [mean_and_sd(metric, board.floor["test"][metric], None) for metric in board.metrics]
    valid_floor = mean_and_sd(board.loss, board.floor["valid"][board.loss], None)
    rows: list[list[Entry | str]] = [["Constant", *floor, valid_floor, ABSENT, ABSENT]]
    rows += [
        [
            result.label,
            *(_score_entry(board, result, metric) for metric in board.metrics),
            mean_and_sd(board.loss, *result.score(board.loss, "valid")),
            str(result.trials or ABSENT),
            str(len(result.runs)),
        ]
        for result in board.rows
    ]
    caption = (
        f"{board.title}: test scores, mean ± sd over seeds, with the best mean in bold. "
        "The constant is the training median, or the training majority for class metrics."
    )
    if board.benchmark:
        caption += f" Figures in italics are quoted from the paper's Table {board.benchmark.table}"
        caption += ", whose data differs, so they are not comparable." if board.departures else "."
    validation = f"Valid. {metric_name(board.loss)}"
    header = ["Model", *map(metric_heading, board.metrics), validation, "Trials", "Seeds"]
    return Table(f"{board.slug}_scores", caption, header, rows, list(_score_records(board)))


def score_plot(board: Leaderboard) -> Plot:
    metric = board.main_metric
    names = (one_line(result.label) for result in board.rows)
    labels = [name if len(name) <= LONGEST_LABEL else f"{name[:LONGEST_LABEL]}…" for name in names]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for place, result in enumerate(board.rows):
            seeds = [run.metrics["test"][metric] for run in result.runs.values()]
            mean, sd = result.score(metric)
            dots = axes.scatter(seeds, [place] * len(seeds), s=14, color="C1", alpha=0.7, zorder=3)
            bar = axes.errorbar(mean or 0, place, xerr=sd, fmt="D", color="C0", capsize=4, markersize=5)
        line = axes.axvline(board.floor["test"][metric], color="grey", linestyle="--")
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel=f"test {metric_heading(metric)}", ylim=(len(labels) - 0.5, -0.5))
        handles: list[Any] = [bar, dots, line]
        figure.legend(handles, ["mean ± sd", "a seed", "constant"], loc="outside upper right", ncols=3)

    inches = 5.7 + 0.08 * max(map(len, labels)), min(40, 1.2 + 0.28 * len(labels))
    caption = f"{board.title}: test {metric_name(metric)} of each seed."
    return Plot(f"{board.slug}_scores", caption, draw, inches)


def _value_and_interval(board: Leaderboard, comparison: Comparison) -> tuple[str, str]:
    metric, difference = comparison.metric, comparison.difference
    scale = board.floor["test"][metric] or 1
    value, low, high = (number(metric, end, "+", scale) for end in (difference.value, *difference.interval()))
    return value, f"[{low}, {high}]"


def interval_text(board: Leaderboard, comparison: Comparison) -> str:
    return " ".join(_value_and_interval(board, comparison))


def comparison_record(board: Leaderboard, comparison: Comparison) -> dict[str, Any]:
    low, high = comparison.difference.interval()
    return {
        "data": board.title,
        "first": comparison.first,
        "second": comparison.second,
        "metric": comparison.metric,
        "difference": comparison.difference.value,
        "low": low,
        "high": high,
        "covers_seeds": comparison.covers_seeds,
    }


def _difference_entry(board: Leaderboard, comparison: Comparison | None) -> Entry:
    if comparison is None:
        return Entry(ABSENT)
    value, interval = _value_and_interval(board, comparison)
    word = {SUPPORTED: "better: ", CONTRADICTED: "worse: "}.get(comparison.verdict(), "")
    caveat = "" if comparison.covers_seeds else " (one seed)"
    return Entry(word + value + caveat, tone=comparison.verdict(), interval=interval)


def difference_table(board: Leaderboard, reference: Result) -> Table:
    scored = [metric for rule in board.task.rules for metric in rule.metrics]
    metrics = (
        board.benchmark.metrics if board.benchmark else [name for name in board.metrics if name in scored]
    )
    others = [None, *(result for result in board.rows if result is not reference)]
    grid = [[compare(board, reference, other, metric) for metric in metrics] for other in others]
    rows: list[list[Entry | str]] = [
        [other.label if other else "Constant", *(_difference_entry(board, cell) for cell in row)]
        for other, row in zip(others, grid, strict=True)
    ]
    units = "samples" if board.groups is None else f"set's {len(set(board.groups))} videos or speakers"
    caption = (
        f"{board.title}: {reference.label} minus each other model, with a 95% interval over seeds and "
        f"the test {units}. Where it excludes zero, {reference.label} is marked better or worse."
    )
    records = [comparison_record(board, cell) for row in grid for cell in row if cell]
    return Table(
        f"{board.slug}_differences", caption, ["Against", *map(metric_heading, metrics)], rows, records
    )


def score_blocks(board: Leaderboard, reference: str | None) -> Iterator[Block]:
    """The others are compared with the model `reference`, or else Dual-LMF, or else the best."""
    yield from describe_data(board)
    if board.budgets_differ(result.model for result in board.rows):
        yield Notice(
            "Some models had more settings tried than others, so their differences are no fair test."
        )
    if any(result.model == "bc_lstm" and result.record["batched_by"] != "group" for result in board.rows):
        yield Notice("This data has no groups, so BC-LSTM is an adaptation that runs over a sample's steps.")
    yield score_table(board)
    if chosen := board.best_on_validation(reference or "dual_lmf") or board.best_on_validation():
        yield score_plot(board)
        yield difference_table(board, chosen)
