"""What labels mean: the loss, the decision rule and the metrics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dlmf.errors import DlmfError
from dlmf.tasks.base import Task
from dlmf.tasks.classification import Classification, DialogueEmotions
from dlmf.tasks.multilabel import MultiLabel
from dlmf.tasks.regression import CLASS_RULES, Regression, Sims

__all__ = [
    "Classification",
    "MultiLabel",
    "Regression",
    "Task",
    "fit_task",
    "higher_is_better",
    "is_percentage",
    "restore_task",
]

TASKS: dict[str, type[Task]] = dict.fromkeys(CLASS_RULES, Regression)
TASKS |= {"sims": Sims, "classification": Classification, "meld": DialogueEmotions, "multilabel": MultiLabel}


def _task_type(name: str) -> type[Task]:
    if name not in TASKS:
        raise DlmfError(f"no task {name!r}; choose from {', '.join(TASKS)}")
    return TASKS[name]


def fit_task(name: str, label_names: Sequence[str], train_labels: np.ndarray) -> Task:
    """The task called `name`, with its statistics taken from the (samples, targets) training labels."""
    return _task_type(name).fit(name, label_names, train_labels)


def restore_task(description: dict[str, Any]) -> Task:
    """Undo `Task.describe`."""
    return _task_type(description["name"])(**description)


def higher_is_better(name: str) -> bool:
    """False for every loss, `valid_loss` too, and true for all other metrics."""
    return not name.endswith(("loss", *(loss for task in TASKS.values() for loss in task.loss_names)))


def is_percentage(name: str) -> bool:
    return name.startswith(("acc", "f1", "precision", "recall", "jaccard"))
