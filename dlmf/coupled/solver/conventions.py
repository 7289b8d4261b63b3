"""Settles what the objective leaves free: the order of components and, for matrices, their rotation.

A Bᵀ is also (A T)(B T⁻ᵀ)ᵀ. So components that only unconstrained matrices hold can be mixed with each other,
and can take on any amount of the components that are shared more widely. By convention they are made
orthogonal to those, and turned to their principal axes.
"""

from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import Factors, factors_of, row_norms, signs
from dlmf.coupled.solver.objective import Objective

# Two components are the same if their cosines, one per mode, multiply to this.
SAME_COMPONENT = 0.99


class Family(NamedTuple):
    """Components that the same links tie, with their positions in each dataset that holds them."""

    links: frozenset[int]
    positions: dict[int, list[int]]


def families(model: Objective) -> list[Family]:
    """The most widely shared come first."""
    tied = {(k, r): {(k, r)} for k, dataset in model.datasets.items() for r in range(dataset.rank)}
    links: dict[tuple[int, int], set[int]] = {component: set() for component in tied}
    for number, link in enumerate(model.links):
        for first, second in zip(*([(s.key[0], r) for r in s.components] for s in link.sides), strict=True):
            group = tied[first] | tied[second]
            tied |= dict.fromkeys(group, group)
            links[first].add(number)
    found: dict[object, Family] = {}
    for component, group in tied.items():
        datasets = frozenset(k for k, _ in group)
        if component == min(group) and len(datasets) == len(group):
            numbers = frozenset(number for member in group for number in links[member])
            family = found.setdefault((numbers, datasets), Family(numbers, {k: [] for k in datasets}))
            for k, r in group:
                family.positions[k].append(r)
    return sorted(found.values(), key=lambda family: -len(family.links))


def _free_matrices(model: Objective) -> dict[int, int]:
    """The matrices that no constraint holds, each with its coupled mode (0 if it has none)."""
    free = {}
    for k, dataset in model.datasets.items():
        coupled = {mode for index, mode in model.coupled if index == k}
        if len(dataset.shape) == 2 and len(coupled) < 2 and not dataset.constraints:
            free[k] = min(coupled, default=0)
    return {} if model.pin_scale and model.links else free


def conventional_components(model: Objective) -> list[list[int]]:
    """Per dataset, the components that the data does not determine."""
    free, found = _free_matrices(model), families(model)
    components: dict[int, set[int]] = {k: set() for k in model.datasets}
    for family in (family for family in found if family.positions.keys() <= free.keys()):
        for k, own in family.positions.items():
            # What is taken out of a component goes into the other factor of the wider ones.
            mixed = own + _wider(family, found)[k]
            components[k].update(mixed if len(mixed) > 1 else ())
    return [sorted(its) for its in components.values()]


def _wider(family: Family, found: list[Family]) -> dict[int, list[int]]:
    wider = [
        its for its in found if its.links > family.links and its.positions.keys() >= family.positions.keys()
    ]
    return {k: [r for its in wider for r in its.positions[k]] for k in family.positions}


def canonical(model: Objective, factors: Factors) -> Factors:
    """The same models, with conventional axes and the largest components of each family first."""
    if model.pin_scale and model.links:
        return factors
    factors, found = dict(factors), families(model)
    if free := _free_matrices(model):
        factors |= {key: factor.clone() for key, factor in factors.items() if key[0] in free}
        pairs = {k: (factors[k, mode], factors[k, 1 - mode]) for k, mode in free.items()}
        _equalise_scales(model, pairs)
        turning = [family for family in found if family.positions.keys() <= free.keys()]
        for family in turning:
            _orthogonalise(pairs, family.positions, _wider(family, found))
        for family in turning:
            _turn_to_principal_axes(model, pairs, family.positions)
    for _, positions in found:
        if not any(model.datasets[k].given for k in positions):
            sizes = [
                model.datasets[k].weight.view(-1, 1, 1) * component_sizes(factors_of(factors, k))[:, own] ** 2
                for k, own in positions.items()
            ]
            order = reduce(torch.add, sizes).argsort(dim=1, descending=True, stable=True)
            for k, own in positions.items():
                whole = torch.arange(model.datasets[k].rank, device=order.device).repeat(len(order), 1)
                whole[:, own] = whole[0, own][order[..., 0]]
                for mode in model.datasets[k].modes:
                    factors[k, mode] = factors[k, mode].take_along_dim(whole.unsqueeze(-1), dim=1)
    return factors


def component_sizes(factors: list[Tensor]) -> Tensor:
    """The norm of each rank-one term, (starts, rank, 1)."""
    return reduce(torch.mul, map(row_norms, factors))


# The functions below change `pairs` in place: for each matrix, its coupled factor and its other one.
Pairs = dict[int, tuple[Tensor, Tensor]]


def _equalise_scales(model: Objective, pairs: Pairs) -> None:
    """Give tied components one length and sign, so that the same mixture keeps them tied."""
    waiting = [link for link in model.links if all(side.key[0] in pairs for side in link.sides)]
    done: set[int] = set()
    while waiting:
        touching = [n for n, link in enumerate(waiting) if any(side.key[0] in done for side in link.sides)]
        link = waiting.pop(min(touching, default=0))
        leader, follower = link.sides if link.first.key[0] in done else link.sides[::-1]
        led, own = (side.shared(pairs[side.key[0]][0]) for side in (leader, follower))
        scale = signs((led * own).sum(-1, keepdim=True)) * row_norms(led) / row_norms(own)
        coupled, other = pairs[follower.key[0]]
        coupled[:, follower.components] *= scale
        other[:, follower.components] /= scale
        done |= {leader.key[0], follower.key[0]}


def _orthogonalise(pairs: Pairs, own: dict[int, list[int]], wider: dict[int, list[int]]) -> None:
    if any(wider.values()):
        these, those = (torch.cat([pairs[k][0][:, its[k]] for k in own], dim=-1) for its in (own, wider))
        lengths = row_norms(those)
        amounts = these @ torch.linalg.pinv((those / lengths).nan_to_num(), rtol=1e-9) / lengths.mT
        for k in own:
            coupled, other = pairs[k]
            coupled[:, own[k]] -= amounts @ coupled[:, wider[k]]
            other[:, wider[k]] += amounts.mT @ other[:, own[k]]


def _turn_to_principal_axes(model: Objective, pairs: Pairs, own: dict[int, list[int]]) -> None:
    """The SVD of the family's models side by side, each divided by its noise level."""
    coupled = torch.cat([pairs[k][0][:, its] for k, its in own.items()], dim=-1)
    weighted = [
        pairs[k][1][:, its] * model.datasets[k].weight.sqrt().view(-1, 1, 1) for k, its in own.items()
    ]
    lengths = row_norms(coupled)
    units = (coupled / lengths).nan_to_num()
    values, vectors = torch.linalg.eigh(units @ units.mT)
    roots = values.clamp(min=1e-14).sqrt().unsqueeze(-1)
    whiten, colour = vectors.mT / roots / lengths.mT, vectors.mT * roots * lengths.mT
    others = (colour @ torch.cat(weighted, dim=-1)).nan_to_num()
    axes = torch.linalg.eigh(others @ others.mT).eigenvectors.flip(-1).mT
    for k, its in own.items():
        for factor, turn in zip(pairs[k], (whiten, colour), strict=True):
            factor[:, its] = axes @ turn @ factor[:, its]


def congruence(first: list[Tensor], second: list[Tensor]) -> Tensor:
    """For each pair of components, the product of their cosines in every mode: (starts, rank, rank)."""
    pairs = zip(first, second, strict=True)
    return reduce(torch.mul, ((a / row_norms(a)) @ (b / row_norms(b)).mT for a, b in pairs))


def same_components(first: Factors, second: Factors) -> Tensor:
    """Whether two fits have the same components, in any order, scale and sign: (starts,)."""
    worst = [
        congruence(factors_of(first, k), factors_of(second, k)).abs().amax(1).amin(1)
        for k in {k for k, _ in first}
    ]
    return torch.stack(worst).amin(0) >= SAME_COMPONENT
