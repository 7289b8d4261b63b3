"""The table of predictions that runs, ensembles and `dlmf predict` all write."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dlmf.data.dataset import Split
from dlmf.files import write_csv
from dlmf.tasks import Classification, Task

ROWS_PER_CHUNK = 1024

Columns = dict[str, np.ndarray]


def target_suffixes(task: Task) -> list[str]:
    return [f"_{name}" for name in task.label_names] if len(task.label_names) > 1 else [""]


def readable_values(task: Task, outputs: np.ndarray) -> np.ndarray:
    """Outputs (..., out_dim) in the labels' units, or as the probability of each class."""
    values = task.host_offset + task.host_scale * outputs
    if not isinstance(task, Classification):
        return values
    odds = np.exp(values - values.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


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
        kinds["spread"] = readable_values(task, outputs).std(1, ddof=1)
        if isinstance(task, Classification):
            chosen = readable_values(task, mean).argmax(1, keepdims=True)
            kinds["spread"] = np.take_along_axis(kinds["spread"], chosen, 1)
    columns = {"split": np.broadcast_to(name, len(split)), "id": split.ids}
    for target, suffix in enumerate(target_suffixes(task)):
        columns |= {kind + suffix: values[:, target] for kind, values in kinds.items()}
    if probabilities and isinstance(task, Classification):
        names = (f"probability_{name}" for name in task.classes)
        columns |= dict(zip(names, readable_values(task, mean).T, strict=True))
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
