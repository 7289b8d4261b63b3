"""What labels mean: the loss, the decision rule and the metrics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dlmf.errors import DlmfError
from dlmf.tasks.base import Task
from dlmf.tasks.classification import Classification
from dlmf.tasks.regression import CLASS_RULES, Regression

__all__ = ["Classification", "Regression", "Task", "fit_task", "higher_is_better", "restore_task"]


def fit_task(name: str, label_names: Sequence[str], train_labels: np.ndarray) -> Task:
    """The task called `name`, with its statistics taken from the (samples, targets) training labels."""
    if name == "classification":
        return Classification.fit(label_names, train_labels)
    if name not in CLASS_RULES:
        raise DlmfError(f"no task {name!r}; choose from classification, {', '.join(CLASS_RULES)}")
    return Regression.fit(name, label_names, train_labels)


def restore_task(description: dict[str, Any]) -> Task:
    """Undo `Task.describe`."""
    kind = Classification if description["name"] == "classification" else Regression
    return kind(**description)


def higher_is_better(name: str) -> bool:
    """False for every loss, `valid_loss` too, and true for all other metrics."""
    return not name.endswith(("loss", *Regression.loss_names, *Classification.loss_names))
