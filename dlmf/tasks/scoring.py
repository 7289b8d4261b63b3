"""How every task's losses and rules become the figures of a run."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from dlmf.errors import DlmfError
from dlmf.tasks.metrics import ONCE, Draws, Rule, Scores


class Scoring(ABC):
    """The half of a task that works on arrays of labels, (samples, targets), as `read_labels` gives them.

    Attributes:
        loss_names: the losses that it can train on, the default first.
        loss_name: the chosen one: the key of `validation_loss` in `evaluate`'s result.
        rules: its metrics.
    """

    loss_names: ClassVar[tuple[str, ...]]
    name: str
    loss_name: str
    rules: Sequence[Rule]
    label_names: list[str]
    out_dim: int

    @abstractmethod
    def decide(self, outputs: np.ndarray) -> np.ndarray:
        """Predictions, (samples, targets), from outputs (samples, out_dim)."""

    @abstractmethod
    def known(self, labels: np.ndarray) -> np.ndarray:
        """Which of `read_labels`'s labels are not missing."""

    @abstractmethod
    def mean_loss(self, name: str, labels: np.ndarray, outputs: np.ndarray) -> float:
        """The default loss or the chosen one, over all samples at once and without smoothing."""

    def validation_loss(self, labels: np.ndarray, outputs: np.ndarray) -> float:
        return self.mean_loss(self.loss_name, labels, outputs)

    @property
    def _losses(self) -> dict[str, None]:
        """The default loss is always reported, so that all runs compare."""
        return dict.fromkeys([self.loss_names[0], self.loss_name])

    @property
    def metric_names(self) -> list[str]:
        """The numbers in `evaluate`'s result."""
        return list(self._losses | {name: None for rule in self.rules for name in rule.metrics})

    def scores(
        self,
        labels: np.ndarray,
        predictions: np.ndarray,
        draws: Draws = ONCE,
        rules: Sequence[Rule] | None = None,
        train_labels: np.ndarray | None = None,
    ) -> dict[str, Scores]:
        """The metrics of each target that has labels. With `train_labels`, rules put in their constants."""
        per_target: dict[str, Scores] = {}
        with np.errstate(divide="ignore", invalid="ignore"):
            for target, name in enumerate(self.label_names):
                if not (known := self.known(labels[:, target])).any():
                    continue
                true, predicted = labels[known, target], predictions[known, target]
                per_target[name] = {}
                for rule in rules or self.rules:
                    guess = predicted
                    if train_labels is not None:
                        train = train_labels[:, target]
                        if (constant := rule.constant(train[self.known(train)])) is not None:
                            guess = np.full(len(true), constant)
                    per_target[name] |= rule.score(true, guess, draws.of(known))
        return per_target

    def metrics(
        self, labels: np.ndarray, predictions: np.ndarray, train_labels: np.ndarray | None = None
    ) -> dict[str, Any]:
        """Each metric's mean over targets, or None. Several targets keep their own under `per_target`."""
        names = [name for rule in self.rules for name in rule.metrics]
        scores = self.scores(labels, predictions, train_labels=train_labels)
        metrics: dict[str, Any] = {name: _mean(name, scores) for name in names}
        if len(self.label_names) > 1:
            metrics["per_target"] = {
                target: {name: float(own[name]) if name in own else None for name in names}
                for target, own in scores.items()
            }
        return metrics

    def metric(self, name: str, labels: np.ndarray, outputs: np.ndarray) -> float:
        """One of `evaluate`'s numbers, without the cost of the others."""
        if name in self._losses:
            return self.mean_loss(name, labels, outputs)
        if not (rules := [rule for rule in self.rules if name in rule.metrics]):
            choices = ", ".join(self.metric_names)
            raise DlmfError(f"the task {self.name} has no metric {name!r}; choose from {choices}")
        if (value := _mean(name, self.scores(labels, self.decide(outputs), rules=rules))) is None:
            raise DlmfError(f"no label here counts towards {name}; follow another metric")
        return value

    def evaluate(self, labels: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
        """The losses and the metrics, by name."""
        losses = {name: self.mean_loss(name, labels, outputs) for name in self._losses}
        return losses | self.metrics(labels, self.decide(outputs))

    def best_constant(self, loss: str, train_labels: np.ndarray) -> np.ndarray:
        """The outputs, (out_dim,), to beat on a loss: by default those that a model starts at."""
        return np.zeros(self.out_dim)

    def floor(self, labels: np.ndarray, train_labels: np.ndarray) -> dict[str, Any]:
        """`evaluate` for constants that the training split gives, such as its median or majority class."""
        start = np.zeros((len(labels), self.out_dim))
        losses = {
            name: self.mean_loss(name, labels, start + self.best_constant(name, train_labels))
            for name in self._losses
        }
        return losses | self.metrics(labels, self.decide(start), train_labels)

    @property
    def starting_rules(self) -> Sequence[Rule]:
        """The rules whose floor is the prediction that a model starts at."""
        return self.rules


def _mean(metric: str, per_target: Mapping[str, Scores]) -> float | None:
    values = [float(scores[metric]) for scores in per_target.values() if metric in scores]
    return sum(values) / len(values) if values else None
