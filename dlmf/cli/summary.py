"""The table that ends a command."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from dlmf.config.values import flatten
from dlmf.console import results
from dlmf.runs.results import Run, summarise
from dlmf.tasks import is_percentage, restore_task


def _cell(metric: str, value: float | None, spread: float | None) -> str:
    if value is None:
        return ""
    style = ".1f" if is_percentage(metric) else ".2e" if metric == "mae" and value < 0.01 else ".3f"
    return f"{value:{style}}" if spread is None else f"{value:{style}} ± {spread:{style}}"


def print_metrics(
    title: str, columns: Mapping[str, Mapping[str, Any]], spreads: Mapping[str, Any] = {}
) -> None:
    """A row per metric. A column maps metrics to values, and may have their sd in `spreads`."""
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False)
    for name in columns:
        table.add_column(name, justify="right", overflow="fold")
    for metric in dict.fromkeys(
        key for column in columns.values() for key in column if not key.startswith("per_")
    ):
        cells = [
            _cell(metric, column.get(metric), spreads.get(name, {}).get(metric))
            for name, column in columns.items()
        ]
        table.add_row(metric, *cells)
    results.print(title, soft_wrap=True)
    results.print(table, "")


def print_run(run: Run) -> None:
    record, config = run.record, run.config
    title = (
        f"{config['model']['name']} on {config['dataset']['name']}, "
        f"best epoch {record['best_epoch']} of {record['epochs']}"
    )
    print_metrics(title, run.metrics | {"test, constant": record["floor"]["test"]})
    if parts := record.get("alone"):
        _print_alone(parts, restore_task(record["task"]).main_metric)


def _print_alone(parts: list[dict[str, Any]], metric: str) -> None:
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False)
    for name in ("share of the blend", f"valid {metric}", f"test {metric}"):
        table.add_column(name, justify="right")
    for part in parts:
        scores = (_cell(metric, part[split].get(metric), None) for split in ("valid", "test"))
        table.add_row(Text(part["name"]), f"{part['share']:.0%}", *scores)
    results.print("Each part of the model alone", table, "")


def print_comparison(folder: Path) -> None:
    """Test metrics of a multirun's finished jobs side by side, with runs that differ in seed alone pooled."""
    jobs = sorted(folder.glob("*/metrics.json"), key=lambda path: (len(str(path)), path))
    runs = [Run(path.parent) for path in jobs]
    settings = [flatten(run.config) for run in runs]
    varied = [
        key
        for key in dict.fromkeys(key for setting in settings for key in setting)
        if key != "seed"
        and not key.endswith(("_target_", ".task"))
        and len({str(setting[key]) for setting in settings if key in setting}) > 1
    ]
    pooled: dict[str, list[Run]] = {}
    for run, setting in zip(runs, settings, strict=True):
        name = (
            " ".join(_label(key, setting[key]) for key in varied if key in setting) or setting["model.name"]
        )
        pooled.setdefault(name, []).append(run)
    summaries = {name: summarise([run.metrics["test"] for run in group]) for name, group in pooled.items()}
    if summaries:
        print_metrics(
            f"Test metrics of {len(runs)} runs; mean ± sd where there are several seeds",
            {name: mean for name, (mean, _) in summaries.items()},
            {name: spread for name, (_, spread) in summaries.items()},
        )


def _label(key: str, value: Any) -> str:
    return str(value) if key.endswith(".name") else f"{key.partition('.')[2]}={value}"
