"""What the descent asks of an objective."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import Factors, Key, balanced_split, factors_of, take_starts
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.gaps import block_unknowns
from dlmf.coupled.solver.links import Link, linked_groups


class SweepResult(NamedTuple):
    """New factors, and per start their objective, the data's part of it, and its rounding error.

    `errors`, (starts, datasets), holds each dataset's own term of the objective, before its weight.
    """

    factors: Factors
    objective: Tensor
    misfit: Tensor
    rounding: Tensor
    errors: Tensor


@dataclass(frozen=True)
class Descent:
    """Where the starts ended.

    Attributes:
        trace: (starts, sweeps), the objective; a start that stopped early repeats its last value.
        converged: (starts,).
        errors: those of the last sweep, where they are known.
    """

    factors: Factors
    trace: Tensor
    converged: Tensor
    errors: Tensor | None = None

    @property
    def objective(self) -> Tensor:
        return self.trace[:, -1]

    def take(self, starts: Tensor) -> "Descent":
        errors = None if self.errors is None else self.errors[starts]
        return Descent(take_starts(self.factors, starts), self.trace[starts], self.converged[starts], errors)


@dataclass(frozen=True)
class Objective(ABC):
    """Datasets, by index, and the links between their factors."""

    datasets: Mapping[int, Dataset]
    links: Sequence[Link]
    pin_scale: bool

    @abstractmethod
    def sweep(self, factors: Factors, stride: Tensor) -> SweepResult:
        """Update every factor once. `stride`, (starts, 1, 1), shortens the steps that can overshoot."""

    @abstractmethod
    def extrapolate(self, factors: Factors, previous: Factors, momentum: Tensor) -> Factors:
        """Go on from `previous` through `factors`, by `momentum`, (starts, 1, 1), times the last step."""

    @abstractmethod
    def feasible(self, factors: Factors) -> Factors:
        """Nearby factors that meet the pins and the signs asked for."""

    def head_start(self, factors: Factors) -> Tensor | None:
        """The objective after the first update of a sweep, where that is cheap to know.

        What the other updates gain bounds what is left to gain, so one sweep can be enough.
        """
        return None

    def with_pins(self, factors: Factors) -> Factors:
        """Uncoupled fits, rescaled to meet any pins that their sweeps ignore."""
        return factors

    def residual_statistic(self, best: Descent) -> Tensor:
        """Σ (y − ŷ)² / ŷ^power over the only dataset, (problems,)."""
        return self.squared_errors(best)[:, 0]

    def deviances(self, best: Descent, squared_errors: Tensor) -> Tensor:
        """Per dataset, the loss that noise makes about σ² or φ for each degree of freedom."""
        return squared_errors

    def squared_errors(self, best: Descent) -> Tensor:
        """‖Y − model‖² over the observed entries, (problems, datasets)."""
        errors = []
        for column, (k, dataset) in enumerate(self.datasets.items()):
            if best.errors is None or dataset.power or dataset.smooth or dataset.shrink is not None:
                errors.append(dataset.squared_error(factors_of(best.factors, k), dataset.mask))
            else:
                errors.append(best.errors[:, column])
        return torch.stack(errors, dim=1)

    @cached_property
    def coupled(self) -> set[Key]:
        return {side.key for link in self.links for side in link.sides}

    def weighted(self, variances: Tensor) -> Self:
        """With each dataset divided by its noise level, from `variances`, (problems, datasets)."""
        return replace(
            self, datasets={k: replace(its, weight=1 / variances[:, k]) for k, its in self.datasets.items()}
        )

    def take(self, starts: Tensor) -> Self:
        if len(starts) == 1 and all(len(dataset.energy) == 1 for dataset in self.datasets.values()):
            return self
        return replace(
            self, datasets={index: dataset.take(starts) for index, dataset in self.datasets.items()}
        )

    def alone(self, index: int) -> Self:
        return replace(self, datasets={index: self.datasets[index]}, links=())

    def entries_per_start(self) -> int:
        """Roughly how many numbers the largest temporaries of a sweep hold."""
        total = 0
        for dataset in self.datasets.values():
            split = balanced_split(dataset.shape)
            sides = math.prod(dataset.shape[:split]) + math.prod(dataset.shape[split:])
            total += sides * dataset.rank ** (1 if dataset.mask is None else 2)
            if len(dataset.values) > 1 or dataset.power:
                total += math.prod(dataset.shape)
        for _, links in linked_groups(self.links):
            entries = sum(link.rows * link.size for link in links)
            total += entries * (block_unknowns(links, self.pin_scale) + 8 * max(link.size for link in links))
        return total
