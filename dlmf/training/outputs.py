"""A run folder's list of groups, and its learning curve."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlmf.data.dataset import Split
from dlmf.files import atomic_path, write_csv
from dlmf.tasks import Task
from dlmf.training.stopping import StoppingRule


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


def plot_learning_curve(path: Path, stopping: StoppingRule, task: Task) -> None:
    # Training measures each target in units of its spread; this puts both curves in the labels' units.
    train_losses = np.array(stopping.train_losses) * task.host_scale.mean()
    epochs = np.arange(1, stopping.epochs + 1)
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.plot(epochs, train_losses, marker=".", label="training")
    axes.plot(epochs, stopping.valid_losses, marker=".", label="validation")
    axes.axvline(
        stopping.best_epoch, color="grey", linestyle=":", label=f"best epoch ({stopping.best_epoch})"
    )
    axes.set(xlabel="epoch", ylabel=task.loss_name.replace("mae", "MAE").replace("_", "-"))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=120)
