"""The table of predictions that runs, ensembles and `dlmf predict` all write."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dlmf.data.dataset import Split
from dlmf.files import write_csv
from dlmf.tasks import Task

ROWS_PER_CHUNK = 1024

Columns = dict[str, np.ndarray]


def prediction_columns(
    task: Task, name: str, split: Split, outputs: np.ndarray, probabilities: bool = False
) -> Columns:
    """split, id, label and prediction; with several targets, a label_NAME and a prediction_NAME for each.

    Args:
        outputs: (samples, members, out_dim). Several members add a `spread`: the standard deviation of their
            predictions, or of the probabilities that they give the predicted class.
        probabilities: add a probability_CLASS for each class, if the task has classes.
    """
    mean = outputs.mean(1)
    kinds = {
        "label": task.read_labels(split.labels)
        if split.labels is not None
        else np.full((len(split), len(task.label_names)), np.nan),
        "prediction": task.decide(mean),
    }
    if outputs.shape[1] > 1:
        spread = task.readable(outputs).std(1, ddof=1)
        kinds["spread"] = np.take_along_axis(spread, task.deciding_outputs(mean), 1)
    columns = {"split": np.broadcast_to(name, len(split)), "id": split.ids}
    for target, label_name in enumerate(task.label_names):
        suffix = f"_{label_name}" if len(task.label_names) > 1 else ""
        columns |= {kind + suffix: values[:, target] for kind, values in kinds.items()}
    if probabilities:
        columns |= {f"probability_{name}": values for name, values in task.probabilities(mean).items()}
    return columns


def write_tables(path: Path, tables: Sequence[Mapping[str, np.ndarray]]) -> None:
    """Tables with the same columns, one after another. Only a chunk at a time becomes Python values."""

    def rows() -> Iterator[tuple[Any, ...]]:
        for table in tables:
            for start in range(0, len(table["id"]), ROWS_PER_CHUNK):
                chunk = (column[start : start + ROWS_PER_CHUNK].tolist() for column in table.values())
                yield from zip(*chunk, strict=True)

    write_csv(path, list(tables[0]), rows())


def write_predictions(
    path: Path, task: Task, splits: Mapping[str, Split], outputs: Mapping[str, np.ndarray]
) -> None:
    """`outputs` are (samples, out_dim) per split, or an ensemble's (samples, members, out_dim)."""
    tables = [
        prediction_columns(task, name, split, outputs[name].reshape(len(split), -1, task.out_dim))
        for name, split in splits.items()
    ]
    write_tables(path, tables)
