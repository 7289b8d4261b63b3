"""Repeats a model's sweep on many lanes at once, until each has converged or fallen too far behind."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from dlmf.coupled.algebra import Factors, take_lanes
from dlmf.coupled.model import Model

# Called after each sweep with the stage's name, the sweep's number and the lowest objective.
Progress = Callable[[str, int, float], None]

ENTRIES_AT_ONCE = 2**22
MOST_FAILURES = 8
# A lane is given up once this many sweeps, at its recent pace, would not bring it level with the best.
CATCH_UP_SWEEPS = 200
PACE_WINDOW = 10


@dataclass(frozen=True)
class Effort:
    """How hard to search. `starts` is None where the size of the data is to decide."""

    starts: int | None
    max_iterations: int
    tolerance: float
    generator: torch.Generator
    progress: Progress | None = None


@dataclass(frozen=True)
class Descent:
    """Where the lanes ended.

    Attributes:
        trace: (lanes, sweeps), the objective; a lane that stopped early repeats its last value.
        converged: (lanes,).
    """

    factors: Factors
    trace: Tensor
    converged: Tensor

    @property
    def objective(self) -> Tensor:
        return self.trace[:, -1]

    def take(self, lanes: Tensor) -> "Descent":
        return Descent(take_lanes(self.factors, lanes), self.trace[lanes], self.converged[lanes])


def padded(traces: list[Tensor]) -> list[Tensor]:
    length = max(trace.shape[1] for trace in traces)
    return [torch.cat([trace, trace[:, -1:].expand(-1, length - trace.shape[1])], dim=1) for trace in traces]


def descend(model: Model, starts: Factors, problems: Tensor, effort: Effort, stage: str) -> Descent:
    """Minimise from every start. `problems`, (lanes,), says which problem each lane solves."""
    best = next(iter(starts.values())).new_full((int(problems.max()) + 1,), torch.inf)
    width = max(1, ENTRIES_AT_ONCE // model.entries_per_lane())
    parts = []
    for first in range(0, len(problems), width):
        lanes = slice(first, first + width)
        group = model.take(problems[lanes])
        parts.append(
            _descend_together(group, take_lanes(starts, lanes), problems[lanes], best, effort, stage)
        )
    factors = {key: torch.cat([part.factors[key] for part in parts]) for key in starts}
    trace = torch.cat(padded([part.trace for part in parts]))
    return Descent(factors, trace, torch.cat([part.converged for part in parts]))


def _descend_together(
    model: Model, factors: Factors, problems: Tensor, best: Tensor, effort: Effort, stage: str
) -> Descent:
    """Each sweep starts a little beyond the last (Nesterov's momentum) and is kept only if it does not go up.

    `best`, the lowest objective of each problem, is updated in place.
    """
    ended = {key: torch.empty_like(factor) for key, factor in factors.items()}
    trace = [best.new_full(problems.shape, torch.inf)]
    converged = torch.zeros_like(problems, dtype=torch.bool)

    lanes = torch.arange(len(problems), device=problems.device)
    previous, objective, last_gain = factors, trace[0], trace[0]
    streak, failures, running = torch.zeros_like(objective), torch.zeros_like(objective), ~converged
    for iteration in range(1, effort.max_iterations + 1):
        plain, feasible = streak == 0, objective.isfinite()
        momentum = (streak / (streak + 3)).view(-1, 1, 1)
        ahead = factors if plain.all() else model.extrapolate(factors, previous, momentum)
        sweep = model.sweep(ahead, (0.25 ** (failures * feasible)).view(-1, 1, 1))

        gain = objective - sweep.objective
        kept = running & (sweep.objective <= objective)
        flat = gain.abs() <= effort.tolerance * sweep.misfit + sweep.rounding
        previous, factors = factors, sweep.factors
        if not kept.all():
            factors = {key: torch.where(kept.view(-1, 1, 1), factors[key], previous[key]) for key in factors}
        objective = torch.where(kept, sweep.objective, objective)
        trace.append(trace[-1].index_put((lanes,), objective))
        best.scatter_reduce_(0, problems, objective, "amin")
        if effort.progress is not None:
            effort.progress(stage, iteration, float(objective.min()))

        # Momentum only slows a lane that plain sweeps already take down fast. Only a plain sweep ends a lane.
        slow = ~plain | (gain > 0.25 * last_gain)
        streak, last_gain = (streak + 1) * (kept & slow & ~flat), gain
        failures = torch.where(kept & objective.isfinite(), (failures - 0.5).relu(), failures + plain)
        converged[lanes] |= running & plain & flat
        running = running & ~(plain & flat) & (failures < MOST_FAILURES)
        if iteration > PACE_WINDOW:
            pace = (trace[-1 - PACE_WINDOW][lanes] - objective) / PACE_WINDOW
            running &= ~(objective - best[problems] > CATCH_UP_SWEEPS * pace)

        remaining = int(running.sum())
        if remaining == 0:
            break
        if remaining <= 0.75 * len(lanes):
            for key, factor in factors.items():
                ended[key][lanes] = factor
            keep = running.nonzero()[:, 0]
            model, factors, previous = model.take(keep), take_lanes(factors, keep), take_lanes(previous, keep)
            lanes, problems, objective, last_gain, streak, failures, running = (
                state[keep] for state in (lanes, problems, objective, last_gain, streak, failures, running)
            )
    for key, factor in factors.items():
        ended[key][lanes] = factor
    return Descent(ended, torch.stack(trace[1:], dim=1), converged)
