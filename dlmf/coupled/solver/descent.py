"""Repeats a model's sweep on many starts at once, until each has converged or fallen too far behind."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import Factors, take_starts
from dlmf.coupled.solver.objective import Descent, Objective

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


def padded(traces: list[Tensor]) -> list[Tensor]:
    length = max(trace.shape[1] for trace in traces)
    return [torch.cat([trace, trace[:, -1:].expand(-1, length - trace.shape[1])], dim=1) for trace in traces]


def descend(
    model: Objective, initial: Factors, problems: Tensor, search: SearchOptions, stage: str
) -> Descent:
    """Minimise from every start. `problems`, (starts,), says which problem each start solves."""
    best = np.full(int(problems.max()) + 1, np.inf)
    width = max(1, ENTRIES_AT_ONCE // model.entries_per_start())
    parts = []
    for first in range(0, len(problems), width):
        starts = slice(first, first + width)
        group, own = model.take(problems[starts]), problems[starts].cpu().numpy()
        with np.errstate(invalid="ignore"):  # a start has an infinite objective until it is feasible
            parts.append(_descend_together(group, take_starts(initial, starts), own, best, search, stage))
    if len(parts) == 1:
        return parts[0]
    factors = {key: torch.cat([part.factors[key] for part in parts]) for key in initial}
    trace = torch.cat(padded([part.trace for part in parts]))
    converged, errors = (
        torch.cat([getattr(part, name) for part in parts]) for name in ("converged", "errors")
    )
    return Descent(factors, trace, converged, errors)


def _descend_together(
    model: Objective,
    factors: Factors,
    problems: np.ndarray,
    best: np.ndarray,
    search: SearchOptions,
    stage: str,
) -> Descent:
    """Each sweep starts a little beyond the last (Nesterov's momentum) and is kept only if it does not go up.

    `best`, the lowest objective of each problem, is updated in place. The state of the starts is held in
    NumPy, whose small operations cost a third of torch's.
    """
    ended = {key: torch.empty_like(factor) for key, factor in factors.items()}
    device = next(iter(factors.values())).device
    starts, converged = np.arange(len(problems)), np.zeros(len(problems), dtype=bool)
    trace, errors = [np.full(len(starts), np.inf)], np.full((len(starts), len(model.datasets)), np.inf)

    def per_start(values: np.ndarray) -> Tensor:
        return torch.from_numpy(values[:, None, None]).to(device)

    head_start = model.head_start(factors)
    previous, objective, last_gain = factors, trace[0], trace[0]
    streak, failures, running = np.zeros(len(starts)), np.zeros(len(starts)), ~converged
    for iteration in range(1, search.max_iterations + 1):
        plain = streak == 0
        ahead = (
            factors if plain.all() else model.extrapolate(factors, previous, per_start(streak / (streak + 3)))
        )
        swept, *figures = model.sweep(ahead, per_start(0.25 ** (failures * np.isfinite(objective))))
        reached, misfit, rounding, new_errors = (its.cpu().numpy() for its in figures)

        gain = (objective if iteration > 1 or head_start is None else head_start.cpu().numpy()) - reached
        kept = running & (reached <= objective)
        flat = np.abs(gain) <= search.tolerance * misfit + rounding
        previous, factors = factors, swept
        if not kept.all():
            chosen = per_start(kept)
            factors = {key: torch.where(chosen, factors[key], previous[key]) for key in factors}
        objective = np.where(kept, reached, objective)
        trace.append(trace[-1].copy())
        trace[-1][starts], errors[starts[kept]] = objective, new_errors[kept]
        np.minimum.at(best, problems, objective)
        if search.progress is not None:
            search.progress(stage, iteration, float(objective.min()))

        # Momentum only slows a start that plain sweeps already take down fast.
        slow = ~plain | (gain > 0.25 * last_gain)
        streak, last_gain = (streak + 1) * (kept & slow & ~flat), gain
        failures = np.where(kept & np.isfinite(objective), np.maximum(failures - 0.5, 0), failures + plain)
        # A sweep with momentum can gain nothing far from a minimum, so convergence is judged without it.
        settled = plain & flat
        converged[starts] |= running & settled
        running = running & ~settled & (failures < MOST_FAILURES)
        if iteration > PACE_WINDOW:
            pace = (trace[-1 - PACE_WINDOW][starts] - objective) / PACE_WINDOW
            running &= ~(objective - best[problems] > CATCH_UP_SWEEPS * pace)

        if not running.any():
            break
        if running.sum() <= 0.75 * len(starts):
            for key, factor in factors.items():
                ended[key][torch.from_numpy(starts)] = factor
            keep = torch.from_numpy(np.flatnonzero(running)).to(device)
            model, factors, previous = (
                model.take(keep),
                take_starts(factors, keep),
                take_starts(previous, keep),
            )
            starts, problems, objective, last_gain, streak, failures, running = (
                state[running]
                for state in (starts, problems, objective, last_gain, streak, failures, running)
            )
    for key, factor in factors.items():
        ended[key][torch.from_numpy(starts)] = factor
    results = (np.stack(trace[1:], axis=1), converged, errors)
    return Descent(ended, *(torch.from_numpy(its).to(device) for its in results))
