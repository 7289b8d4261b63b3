"""A dataset's main table, and the differences between its models."""

from collections.abc import Iterator, Sequence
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
    lower_is_better,
    mean_and_sd,
    metric_heading,
    metric_name,
    number,
    one_line,
)
from dlmf.report.results import Result
from dlmf.report.study import Study

LONGEST_LABEL = 70


def describe_data(study: Study) -> Iterator[Block]:
    if study.departures:
        yield Notice(f"Not the paper's setting: {'; '.join(study.departures)}.")
    else:
        yield "The modalities, feature widths and split sizes are those of the paper's data."
    data = study.record["data"]
    sizes = listing([f"{count} {split}" for split, count in data["samples"].items()])
    shapes = listing([f"{name} {steps} × {width}" for name, (steps, width) in study.shapes.items()])
    devices = listing(sorted({result.record["device"] for result in study.results} or {"cpu"}))
    yield f"{sizes} samples; {shapes} (steps × features). Data hash {data['hash'][:8]}. Trained on {devices}."


def _quoted(study: Study, result: Result, metric: str) -> float | None:
    return study.benchmark.quoted(result.model, metric) if study.benchmark else None


def _score_entry(study: Study, result: Result, metric: str) -> Entry:
    mean, sd = result.score(metric)
    quoted = _quoted(study, result, metric)
    means = [study.floor["test"][metric], *(row.score(metric)[0] for row in study.rows)]
    best = (min if lower_is_better(metric) else max)(
        (value for value in means if value is not None), default=0
    )
    return Entry(
        mean_and_sd(metric, mean, sd),
        None if quoted is None else number(metric, quoted),
        "best" if mean == best and means.count(best) == 1 else None,
    )


def _score_records(study: Study) -> Iterator[dict[str, Any]]:
    columns = [("valid", study.loss), *(("test", metric) for metric in study.metrics)]
    for result in (None, *study.rows):
        for split, metric in columns:
            mean, sd = result.score(metric, split) if result else (study.floor[split][metric], None)
            yield {
                "data": study.title,
                "paper_setting": not study.departures,
                "model": result.label if result else "Constant",
                "trials": result and result.trials,
                "seeds": result and len(result.runs),
                "split": split,
                "metric": metric,
                "mean": mean,
                "sd": sd,
                "quoted_from_paper": _quoted(study, result, metric) if result and split == "test" else None,
            }


def score_table(study: Study) -> Table:
    floor = [mean_and_sd(metric, study.floor["test"][metric], None) for metric in study.metrics]
    valid_floor = mean_and_sd(study.loss, study.floor["valid"][study.loss], None)
    rows: list[list[Entry | str]] = [["Constant", *floor, valid_floor, ABSENT, ABSENT]]
    rows += [
        [
            result.label,
            *(_score_entry(study, result, metric) for metric in study.metrics),
            mean_and_sd(study.loss, *result.score(study.loss, "valid")),
            str(result.trials or ABSENT),
            str(len(result.runs)),
        ]
        for result in study.rows
    ]
    caption = (
        f"{study.title}: test scores, mean ± sd over seeds, with the best mean in bold. "
        "The constant is the training median, or the training majority for class metrics."
    )
    if study.benchmark:
        caption += f" Figures in italics are quoted from the paper's Table {study.benchmark.table}"
        caption += ", whose data differs, so they are not comparable." if study.departures else "."
    validation = f"Valid. {metric_name(study.loss)}"
    header = ["Model", *map(metric_heading, study.metrics), validation, "Trials", "Seeds"]
    return Table(f"{study.slug}_scores", caption, header, rows, list(_score_records(study)))


def score_plot(study: Study) -> Plot:
    metric = study.main_metric
    names = (one_line(result.label) for result in study.rows)
    labels = [name if len(name) <= LONGEST_LABEL else f"{name[:LONGEST_LABEL]}…" for name in names]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for place, result in enumerate(study.rows):
            seeds = [run.metrics["test"][metric] for run in result.runs.values()]
            mean, sd = result.score(metric)
            dots = axes.scatter(seeds, [place] * len(seeds), s=14, color="C1", alpha=0.7, zorder=3)
            bar = axes.errorbar(mean or 0, place, xerr=sd, fmt="D", color="C0", capsize=4, markersize=5)
        line = axes.axvline(study.floor["test"][metric], color="grey", linestyle="--")
        axes.set_yticks(range(len(labels)), labels)
        axes.set(xlabel=f"test {metric_heading(metric)}", ylim=(len(labels) - 0.5, -0.5))
        handles: list[Any] = [bar, dots, line]
        figure.legend(handles, ["mean ± sd", "a seed", "constant"], loc="outside upper right", ncols=3)

    inches = 5.7 + 0.08 * max(map(len, labels)), min(40, 1.2 + 0.28 * len(labels))
    caption = f"{study.title}: test {metric_name(metric)} of each seed."
    return Plot(f"{study.slug}_scores", caption, draw, inches)


def _value_and_interval(study: Study, comparison: Comparison) -> tuple[str, str]:
    metric, difference = comparison.metric, comparison.difference
    scale = study.floor["test"][metric] or 1
    value, low, high = (number(metric, end, "+", scale) for end in (difference.value, *difference.interval()))
    return value, f"[{low}, {high}]"


def interval_text(study: Study, comparison: Comparison) -> str:
    return " ".join(_value_and_interval(study, comparison))


def comparison_record(study: Study, comparison: Comparison) -> dict[str, Any]:
    low, high = comparison.difference.interval()
    return {
        "data": study.title,
        "first": comparison.first,
        "second": comparison.second,
        "metric": comparison.metric,
        "difference": comparison.difference.value,
        "low": low,
        "high": high,
        "covers_seeds": comparison.covers_seeds,
    }


def _difference_entry(study: Study, comparison: Comparison | None) -> Entry:
    if comparison is None:
        return Entry(ABSENT)
    value, interval = _value_and_interval(study, comparison)
    word = {SUPPORTED: "better: ", CONTRADICTED: "worse: "}.get(comparison.verdict(), "")
    caveat = "" if comparison.covers_seeds else " (one seed)"
    return Entry(word + value + caveat, tone=comparison.verdict(), interval=interval)


def difference_table(study: Study, reference: Result) -> Table:
    metrics: Sequence[str] = [
        metric
        for metric in (study.benchmark.metrics if study.benchmark else study.metrics)
        if metric != "cross_entropy"
    ]
    others = [None, *(result for result in study.rows if result is not reference)]
    grid = [[compare(study, reference, other, metric) for metric in metrics] for other in others]
    rows: list[list[Entry | str]] = [
        [other.label if other else "Constant", *(_difference_entry(study, cell) for cell in row)]
        for other, row in zip(others, grid, strict=True)
    ]
    units = "samples" if study.groups is None else f"set's {len(set(study.groups))} videos or speakers"
    caption = (
        f"{study.title}: {reference.label} minus each other model, with a 95% interval over seeds and "
        f"the test {units}. Where it excludes zero, {reference.label} is marked better or worse."
    )
    records = [comparison_record(study, cell) for row in grid for cell in row if cell]
    return Table(
        f"{study.slug}_differences", caption, ["Against", *map(metric_heading, metrics)], rows, records
    )


def score_blocks(study: Study, reference: str | None) -> Iterator[Block]:
    """The others are compared with the model `reference`, or else Dual-LMF, or else the best."""
    yield from describe_data(study)
    if study.budgets_differ(result.model for result in study.rows):
        yield Notice(
            "Some models had more settings tried than others, so their differences are no fair test."
        )
    if any(result.model == "bc_lstm" and result.record["batched_by"] != "group" for result in study.rows):
        yield Notice("This data has no groups, so BC-LSTM is an adaptation that runs over a sample's steps.")
    yield score_table(study)
    if chosen := study.best_on_validation(reference or "dual_lmf") or study.best_on_validation():
        yield score_plot(study)
        yield difference_table(study, chosen)
