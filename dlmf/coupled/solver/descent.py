"""Repeats a model's sweep on many starts at once, until each has converged or fallen too far behind."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import Factors, take_starts
from dlmf.coupled.solver.objective import Objective

# Called after each sweep with the stage's name, the sweep's number and the lowest objective.
Progress = Callable[[str, int, float], None]

ENTRIES_AT_ONCE = 2**22
MOST_FAILURES = 8
# A start is given up once this many sweeps, at its recent pace, would not bring it level with the best.
CATCH_UP_SWEEPS = 200
PACE_WINDOW = 10


@dataclass(frozen=True)
class SearchOptions:
    """How hard to search. `starts` is None where the size of the data is to decide."""

    starts: int | None
    max_iterations: int
    tolerance: float
    generator: torch.Generator
    progress: Progress | None = None


@dataclass(frozen=True)
class Descent:
    """Where the starts ended.

    Attributes:
        trace: (starts, sweeps), the objective; a start that stopped early repeats its last value.
        converged: (starts,).
    """

    factors: Factors
    trace: Tensor
    converged: Tensor

    @property
    def objective(self) -> Tensor:
        return self.trace[:, -1]

    def take(self, starts: Tensor) -> "Descent":
        return Descent(take_starts(self.factors, starts), self.trace[starts], self.converged[starts])


def padded(traces: list[Tensor]) -> list[Tensor]:
    length = max(trace.shape[1] for trace in traces)
    return [torch.cat([trace, trace[:, -1:].expand(-1, length - trace.shape[1])], dim=1) for trace in traces]


def descend(
    model: Objective, initial: Factors, problems: Tensor, search: SearchOptions, stage: str
) -> Descent:
    """Minimise from every start. `problems`, (starts,), says which problem each start solves."""
    best = next(iter(initial.values())).new_full((int(problems.max()) + 1,), torch.inf)
    width = max(1, ENTRIES_AT_ONCE // model.entries_per_start())
    parts = []
    for first in range(0, len(problems), width):
        starts = slice(first, first + width)
        group = model.take(problems[starts])
        parts.append(
            _descend_together(group, take_starts(initial, starts), problems[starts], best, search, stage)
        )
    factors = {key: torch.cat([part.factors[key] for part in parts]) for key in initial}
    trace = torch.cat(padded([part.trace for part in parts]))
    return Descent(factors, trace, torch.cat([part.converged for part in parts]))


def _descend_together(
    model: Objective, factors: Factors, problems: Tensor, best: Tensor, search: SearchOptions, stage: str
) -> Descent:
    """Each sweep starts a little beyond the last (Nesterov's momentum) and is kept only if it does not go up.

    `best`, the lowest objective of each problem, is updated in place.
    """
    ended = {key: torch.empty_like(factor) for key, factor in factors.items()}
    trace = [best.new_full(problems.shape, torch.inf)]
    converged = torch.zeros_like(problems, dtype=torch.bool)

    starts = torch.arange(len(problems), device=problems.device)
    previous, objective, last_gain = factors, trace[0], trace[0]
    streak, failures, running = torch.zeros_like(objective), torch.zeros_like(objective), ~converged
    for iteration in range(1, search.max_iterations + 1):
        plain, feasible = streak == 0, objective.isfinite()
        momentum = (streak / (streak + 3)).view(-1, 1, 1)
        ahead = factors if plain.all() else model.extrapolate(factors, previous, momentum)
        sweep = model.sweep(ahead, (0.25 ** (failures * feasible)).view(-1, 1, 1))

        gain = objective - sweep.objective
        kept = running & (sweep.objective <= objective)
        flat = gain.abs() <= search.tolerance * sweep.misfit + sweep.rounding
        previous, factors = factors, sweep.factors
        if not kept.all():
            factors = {key: torch.where(kept.view(-1, 1, 1), factors[key], previous[key]) for key in factors}
        objective = torch.where(kept, sweep.objective, objective)
        trace.append(trace[-1].index_put((starts,), objective))
        best.scatter_reduce_(0, problems, objective, "amin")
        if search.progress is not None:
            search.progress(stage, iteration, float(objective.min()))

        # Momentum only slows a start that plain sweeps already take down fast.
        slow = ~plain | (gain > 0.25 * last_gain)
        streak, last_gain = (streak + 1) * (kept & slow & ~flat), gain
        failures = torch.where(kept & objective.isfinite(), (failures - 0.5).relu(), failures + plain)
        converged[starts] |= running & plain & flat
        running = running & ~(plain & flat) & (failures < MOST_FAILURES)
        if iteration > PACE_WINDOW:
            pace = (trace[-1 - PACE_WINDOW][starts] - objective) / PACE_WINDOW
            running &= ~(objective - best[problems] > CATCH_UP_SWEEPS * pace)

        remaining = int(running.sum())
        if remaining == 0:
            break
        if remaining <= 0.75 * len(starts):
            for key, factor in factors.items():
                ended[key][starts] = factor
            keep = running.nonzero()[:, 0]
            model, factors, previous = (
                model.take(keep),
                take_starts(factors, keep),
                take_starts(previous, keep),
            )
            starts, problems, objective, last_gain, streak, failures, running = (
                state[keep] for state in (starts, problems, objective, last_gain, streak, failures, running)
            )
    for key, factor in factors.items():
        ended[key][starts] = factor
    return Descent(ended, torch.stack(trace[1:], dim=1), converged)
