"""The tables and the plot of a run folder."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlmf.data.dataset import Split
from dlmf.files import atomic_path, write_csv
from dlmf.tasks import Task
from dlmf.training.stopping import StoppingRule


def write_predictions(
    path: Path, task: Task, splits: dict[str, Split], outputs: dict[str, np.ndarray]
) -> None:
    """split,id,label,prediction; with several targets, a label_NAME and a prediction_NAME for each."""
    suffixes = [f"_{name}" for name in task.label_names] if len(task.label_names) > 1 else [""]
    header = ["split", "id", *(kind + suffix for suffix in suffixes for kind in ("label", "prediction"))]
    rows = []
    for name, split in splits.items():
        predictions = task.decide(outputs[name])
        labels = np.full(predictions.shape, "") if split.labels is None else task.read_labels(split.labels)
        pairs = np.stack([labels.astype(object), predictions.astype(object)], axis=2).reshape(len(split), -1)
        rows += [
            [name, sample, *pair] for sample, pair in zip(split.ids.tolist(), pairs.tolist(), strict=True)
        ]
    write_csv(path, header, rows)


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
