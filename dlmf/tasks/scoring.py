"""How every task's losses and rules become the figures of a run."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from dlmf.errors import DlmfError
from dlmf.tasks.metrics import ONCE, Draws, Rule, Scores

# (samples, targets), or such predictions for each of some rules.
Predictions = np.ndarray | list[tuple[Rule, np.ndarray]]


class Scoring(ABC):
    """The half of a task that works on arrays of labels, (samples, targets), as `read_labels` gives them.

    Attributes:
        loss_names: the losses that it can train on, the default first.
        loss_name: the chosen one: the key of `validation_loss` in `evaluate`'s result.
        rules: its metrics.
        main_targets: those whose mean is a metric. The others are only trained on, and listed apart.
        breakdown_key: where `evaluate` puts the `breakdown`.
    """

    loss_names: ClassVar[tuple[str, ...]]
    name: str
    loss_name: str
    rules: Sequence[Rule]
    label_names: list[str]
    out_dim: int
    main_targets: ClassVar[slice] = slice(None)
    breakdown_key: ClassVar[str] = "per_target"

    @abstractmethod
    def decide(self, outputs: np.ndarray) -> np.ndarray:
        """Predictions, (samples, targets), from outputs (samples, out_dim)."""

    def known(self, labels: np.ndarray) -> np.ndarray:
        """Which of `read_labels`'s labels are not missing."""
        return ~np.isnan(labels)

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
    def score_names(self) -> list[str]:
        """The metrics that labels and predictions alone give."""
        return [name for rule in self.rules for name in rule.metrics]

    @property
    def metric_names(self) -> list[str]:
        """The numbers in `evaluate`'s result."""
        return list(self._losses | dict.fromkeys(self.score_names))

    def _per_target(
        self, labels: np.ndarray, predictions: np.ndarray, draws: Draws, rule: Rule
    ) -> Iterator[tuple[str, Scores]]:
        for target, name in enumerate(self.label_names):
            if (known := self.known(labels[:, target])).any():
                yield name, rule.score(labels[known, target], predictions[known, target], draws.of(known))

    @np.errstate(divide="ignore", invalid="ignore")
    def scores(self, labels: np.ndarray, predictions: Predictions, draws: Draws = ONCE) -> Scores:
        """Each metric that the labels define, as its mean over the targets. A draw without it has NaN."""
        found: dict[str, list[np.ndarray]] = defaultdict(list)
        main = self.label_names[self.main_targets]
        for rule, guess in self._by_rule(predictions):
            if not rule.joint:
                parts = [own for name, own in self._per_target(labels, guess, draws, rule) if name in main]
            elif (known := self.known(labels).sum(1) > 0).any():
                parts = [rule.score(labels[known], guess[known], draws.of(known))]
            else:
                continue
            for name, values in (item for part in parts for item in part.items()):
                found[name].append(values)
        return {name: np.nansum(values, 0) / np.isfinite(values).sum(0) for name, values in found.items()}

    @np.errstate(divide="ignore", invalid="ignore")
    def breakdown(
        self, labels: np.ndarray, predictions: Predictions, draws: Draws = ONCE
    ) -> dict[str, Scores]:
        """The scores of each target, where there are several."""
        parts: dict[str, Scores] = defaultdict(dict)
        for rule, guess in self._by_rule(predictions):
            if len(self.label_names) > 1 and not rule.joint:
                for name, scores in self._per_target(labels, guess, draws, rule):
                    parts[name] |= scores
        return parts

    def _by_rule(self, predictions: Predictions) -> list[tuple[Rule, np.ndarray]]:
        return (
            [(rule, predictions) for rule in self.rules]
            if isinstance(predictions, np.ndarray)
            else predictions
        )

    def metrics(self, labels: np.ndarray, predictions: Predictions) -> dict[str, Any]:
        """`scores`, with None for an undefined one, and the `breakdown`, as plain values."""
        metrics: dict[str, Any] = dict.fromkeys(self.score_names) | _plain(self.scores(labels, predictions))
        if parts := self.breakdown(labels, predictions):
            metrics[self.breakdown_key] = {name: _plain(scores) for name, scores in parts.items()}
        return metrics

    def metric(self, name: str, labels: np.ndarray, outputs: np.ndarray) -> float:
        """One of `evaluate`'s numbers, without the cost of the others."""
        if name in self._losses:
            return self.mean_loss(name, labels, outputs)
        if name not in self.score_names:
            choices = ", ".join(self.metric_names)
            raise DlmfError(f"the task {self.name} has no metric {name!r}; choose from {choices}")
        scores = self.scores(
            labels, [(rule, self.decide(outputs)) for rule in self.rules if name in rule.metrics]
        )
        if name not in scores:
            raise DlmfError(f"no label here counts towards {name}; follow another metric")
        return float(scores[name])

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
        return losses | self.metrics(labels, self.constants(train_labels, len(labels)))

    def constants(self, train_labels: np.ndarray, samples: int) -> list[tuple[Rule, np.ndarray]]:
        """Each rule's prediction to beat: its own constant, or else the one that a model starts at."""
        constants = []
        for rule in self.rules:
            row = self.decide(np.zeros((1, self.out_dim)))
            for target, train in enumerate(train_labels.T):
                if (constant := rule.constant(train[self.known(train)])) is not None:
                    row[0, target] = constant
            constants.append((rule, row.repeat(samples, 0)))
        return constants

    def constants_of_floor(self, labels: np.ndarray, floor: Mapping[str, Any]) -> dict[int, np.ndarray]:
        """`constants` by the rule's place, told from their scores, since a run keeps no training labels.

        A rule is left out if no constant gives its floor, as when it is newer than the run.
        """
        found = {}
        for place, rule in enumerate(self.rules):
            row = self.decide(np.zeros((1, self.out_dim)))
            for target, name in enumerate(self.label_names):
                true = labels[self.known(labels[:, target]), target]
                if len(true) and len(others := rule.candidates(true)):
                    recorded = floor.get("per_target", {}).get(name, floor)
                    scoring = (one for one in (row[0, target], *others) if _gives(rule, true, one, recorded))
                    if (constant := next(scoring, None)) is None:
                        break
                    row[0, target] = constant
            else:
                found[place] = row.repeat(len(labels), 0)
        return found


def _gives(rule: Rule, labels: np.ndarray, constant: np.generic, recorded: Mapping[str, Any]) -> bool:
    scores, metric = rule.score(labels, np.full(len(labels), constant), ONCE), next(iter(rule.metrics))
    return metric in scores and bool(np.isclose(scores[metric], recorded.get(metric, np.nan)))


def _plain(scores: Scores) -> dict[str, float]:
    return {name: value.item() for name, value in scores.items()}
