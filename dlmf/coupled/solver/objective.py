"""What the descent asks of an objective."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from torch import Tensor

from dlmf.coupled.solver.algebra import Factors, balanced_split
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.gaps import block_unknowns
from dlmf.coupled.solver.links import Link, linked_groups


class SweepResult(NamedTuple):
    """New factors, and per start their objective, the data's part of it, and its rounding error."""

    factors: Factors
    objective: Tensor
    misfit: Tensor
    rounding: Tensor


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

    @abstractmethod
    def residual_statistic(self, index: int, factors: Factors, objective: Tensor) -> Tensor:
        """Σ (y − ŷ)² / ŷ^power over one dataset, (starts,), from its own fit and that fit's objective."""

    def take(self, starts: Tensor) -> Self:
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
