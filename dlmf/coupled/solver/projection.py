"""The scores of new samples, with every other factor held."""

from dataclasses import replace

import torch
from torch import Tensor

from dlmf.coupled.solver.constraints import Constraint
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.descent import SearchOptions, descend
from dlmf.coupled.solver.least_squares import LeastSquares
from dlmf.coupled.solver.tweedie import Tweedie

MOST_SWEEPS = 5000
TOLERANCE = 1e-13


def best_scores(dataset: Dataset, factors: list[Tensor], mode: int) -> Tensor:
    """A new factor for `mode`, (1, rank, samples), with NaN for samples with fewer values than that rank."""
    others = [other for other in dataset.modes if other != mode]
    # New samples are not in a series, so of this mode's constraints only the sign applies.
    constraints = {**dataset.constraints, mode: Constraint(nonnegative=mode in dataset.nonnegative)}
    dataset = replace(dataset, constraints=constraints).holding(others)
    # Multiplicative updates cannot leave zero. Least squares from zero keeps unseen components there.
    start = factors[mode].mean(-1, keepdim=True).expand(-1, -1, dataset.shape[mode]) * bool(dataset.power)
    initial = {(0, other): start if other == mode else factor for other, factor in enumerate(factors)}
    model = (Tweedie if dataset.power else LeastSquares)({0: dataset}, (), False)
    search = SearchOptions(1, MOST_SWEEPS, TOLERANCE, torch.Generator())
    scores = descend(model, initial, start.new_zeros(1, dtype=torch.long), search, "new samples").factors[
        0, mode
    ]
    observed = dataset.observed.sum([1 + other for other in others])
    return scores.masked_fill((observed < dataset.rank).unsqueeze(1), torch.nan)
