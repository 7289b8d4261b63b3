"""The form in which factors are handed to users, and the test of whether they mean anything."""

import math

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import Factors, factors_of, row_norms, signs
from dlmf.coupled.solver.conventions import component_sizes, congruence
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.objective import Objective

# Two components whose cosines multiply to less than this are growing while they cancel each other.
DEGENERATE_CONGRUENCE = -0.85
# A component this many times larger than the data is cancelled by others, or hides in missing entries.
DEGENERATE_SIZE = 10


@torch.inference_mode()
def is_degenerate(dataset: Dataset, factors: list[Tensor]) -> Tensor:
    data_size = (dataset.energy / dataset.count * math.prod(dataset.shape)).sqrt()
    cancels = congruence(factors, factors).amin((1, 2)) < DEGENERATE_CONGRUENCE
    return cancels | (component_sizes(factors).amax((1, 2)) > DEGENERATE_SIZE * data_size)


@torch.inference_mode()
def standard_form(model: Objective, factors: Factors) -> tuple[dict[int, Tensor], Factors]:
    """Weights (problems, rank, 1), and unit components that point mostly upwards and agree across links."""
    if model.pin_scale:
        return {k: torch.ones_like(factors[k, 0][..., :1]) for k in model.datasets}, factors
    held = {
        (k, mode) for k, dataset in model.datasets.items() for mode in dataset.nonnegative | dataset.fixed
    }
    flips = {
        key: torch.ones_like(its[..., :1]) if key in held else signs((its * its.abs()).sum(-1, keepdim=True))
        for key, its in factors.items()
    }
    for link in model.links:
        leader, follower = link.sides[::-1] if link.second.key in held else link.sides
        if follower.key not in held or leader.key not in held:
            led = leader.shared(factors[leader.key] * flips[leader.key])
            overlap = led * follower.shared(factors[follower.key])
            flips[follower.key][:, follower.components] = signs(overlap.sum(-1, keepdim=True))
        held |= {leader.key, follower.key}
    weights = {}
    for k, dataset in model.datasets.items():
        sign, weights[k] = torch.stack(factors_of(flips, k)).prod(0), component_sizes(factors_of(factors, k))
        # The sign that is left over goes to a mode that is free to take it, or else to the weight.
        carrier = next(((k, mode) for mode in dataset.modes if (k, mode) not in held), None)
        if carrier is None:
            weights[k] = weights[k] * sign
        else:
            flips[carrier] = flips[carrier] * sign
    return weights, {key: factor * (flips[key] / row_norms(factor)) for key, factor in factors.items()}
