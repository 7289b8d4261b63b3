"""A run folder's list of groups, its losses by epoch, and their plot."""

import time
from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlmf.data.dataset import Split
from dlmf.files import atomic_path, write_csv
from dlmf.training.history import History
from dlmf.training.loggers import LogValues
from dlmf.training.state import SECONDS_BETWEEN_SAVES


def write_groups(path: Path, splits: dict[str, Split]) -> None:
    """split,id,group where groups are known, so that error bars can resample whole videos or speakers."""
    rows = [
        [name, sample, group]
        for name, split in splits.items()
        if split.groups is not None
        for sample, group in zip(split.ids.tolist(), split.groups.tolist(), strict=True)
    ]
    if rows:
        write_csv(path, ["split", "id", "group"], rows)


class EpochLog:
    """Passes a history's new epochs to the logger, to `show` and, every few seconds, to metrics.csv."""

    def __init__(self, path: Path, log_values: LogValues, show: Callable[[History], None]) -> None:
        self.path, self.log_values, self.show = path, log_values, show
        self.rows: list[dict[str, float]] = []
        self.written_at = time.monotonic()

    def __call__(self, history: History) -> None:
        for row in history.rows[len(self.rows) :]:
            self.rows.append({"epoch": len(self.rows) + 1, **row})
            self.log_values(row, len(self.rows))
        self.show(history)
        if history.finished or time.monotonic() - self.written_at >= SECONDS_BETWEEN_SAVES:
            header = list(dict.fromkeys(name for row in self.rows for name in row))
            write_csv(self.path, header, ([row.get(name) for name in header] for row in self.rows))
            self.written_at = time.monotonic()


def plot_learning_curve(path: Path, history: History, loss_name: str) -> None:
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for label, name in (("training", "train_loss"), ("validation", "valid_loss")):
        axes.plot(range(1, history.epochs + 1), [row[name] for row in history.rows], marker=".", label=label)
    axes.axvline(history.best_epoch, color="grey", linestyle=":", label=f"best epoch ({history.best_epoch})")
    axes.set(xlabel="epoch", ylabel=loss_name.upper() if len(loss_name) == 3 else loss_name.replace("_", "-"))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=120)
