"""Scores on damaged test data, for the runs that hold a robustness.csv."""

from collections.abc import Iterator

import pandas as pd
from matplotlib.figure import Figure

from dlmf.report.document import (
    ABSENT,
    Block,
    Plot,
    Table,
    mean_and_sd,
    metric_heading,
    metric_name,
    one_line,
)
from dlmf.report.leaderboard import Leaderboard
from dlmf.report.results import reading
from dlmf.report.rows import ModelRow
from dlmf.runs.results import Run

FILE = "robustness.csv"
PERTURBATIONS = {"missing": "missing modality", "dropped_steps": "share of steps dropped", "noise": "noise"}
INTACT = ("none", "")


def _read(run: Run, metrics: list[str]) -> pd.DataFrame:
    with reading(run.folder / FILE):
        table = pd.read_csv(run.folder / FILE, dtype=str, keep_default_na=False)
        table = table[["perturbation", "level", "metric"]].assign(value=pd.to_numeric(table["value"]))
    table = table[(table["level"] != "0") | (table["perturbation"] == "missing")]
    intact = [(*INTACT, metric, run.metrics["test"].get(metric)) for metric in metrics]
    return pd.concat([pd.DataFrame(intact, columns=table.columns).astype({"value": float}), table])


def _summarise(row: ModelRow, metrics: list[str]) -> pd.DataFrame | None:
    """mean, std and count by (metric, perturbation, level), over the seeds that have every fold's file."""
    case, seeds = ["metric", "perturbation", "level"], []
    for runs in ([result.runs[seed] for result in row.results] for seed in row.seeds):
        if all((run.folder / FILE).exists() for run in runs):
            seeds.append(pd.concat(_read(run, metrics) for run in runs).groupby(case, sort=False).mean())
    return (
        pd.concat(seeds).groupby(case, sort=False)["value"].agg(["mean", "std", "count"]) if seeds else None
    )


def _plot(
    board: Leaderboard, scores: dict[str, pd.DataFrame], cases: list[tuple[str, str]], caption: str
) -> Plot:
    kinds = list(dict.fromkeys(kind for kind, _ in cases[1:]))

    def draw(figure: Figure) -> None:
        for kind, axes in zip(
            kinds, figure.subplots(1, len(kinds), sharey=True, squeeze=False)[0], strict=True
        ):
            shown = [INTACT, *(case for case in cases if case[0] == kind)]
            handles = []
            for place, table in enumerate(scores.values()):
                points = table.reindex(shown)
                shift = 0.5 * (place + 0.5) / len(scores) - 0.25
                places = [position + shift for position in range(len(shown))]
                style = "os^v"[place % 4] + ("" if kind == "missing" else "-")
                handles.append(axes.errorbar(places, points["mean"], points["std"], fmt=style, markersize=4))
            handles.append(
                axes.axhline(board.constant.estimates[board.main_metric].value, color="grey", linestyle="--")
            )
            axes.set_xticks(range(len(shown)), [one_line(level) or "none" for _, level in shown])
            axes.set_xlabel(one_line(PERTURBATIONS.get(kind, kind)))
        figure.axes[0].set_ylabel(f"test {metric_heading(board.main_metric)}")
        figure.legend(handles, [*map(one_line, scores), "constant"], loc="outside right upper")

    return Plot(f"{board.slug}_robustness", caption, draw, (2.5 + 2.6 * len(kinds), 3.6))


def robustness_blocks(board: Leaderboard) -> Iterator[Block]:
    metric = board.main_metric
    found = {row.label: _summarise(row, board.metrics) for row in board.rows}
    summaries = {label: summary for label, summary in found.items() if summary is not None}
    scores = {label: summary.loc[metric] for label, summary in summaries.items()}
    cases = list(dict.fromkeys(case for table in scores.values() for case in table.index))
    if len(cases) < 2:
        return

    def cell(table: pd.DataFrame, case: tuple[str, str]) -> str:
        if case not in table.index:
            return ABSENT
        mean, sd, count = table.loc[[case]].iloc[0]
        return mean_and_sd(metric, mean, sd if count > 1 else None)

    caption = f"{board.title}: test {metric_name(metric)} on damaged data, mean ± sd over seeds."
    yield _plot(board, scores, cases, caption)
    names = ["none", *(f"{kind.replace('_', ' ')} {level}" for kind, level in cases[1:])]
    floor = mean_and_sd(metric, *board.constant.score(metric))
    header = ["Damage", "Constant", *scores]
    rows = [
        [name, floor, *(cell(table, case) for table in scores.values())]
        for name, case in zip(names, cases, strict=True)
    ]
    records = [
        {"data": board.title, "model": label, **record}
        for label, summary in summaries.items()
        for record in summary.rename(columns={"std": "sd", "count": "seeds"}).reset_index().to_dict("records")
    ]
    yield Table(f"{board.slug}_robustness", caption, header, rows, records)
