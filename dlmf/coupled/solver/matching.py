"""Turns uncoupled fits into starts for the coupled fit, by deciding which components belong together."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from dlmf.coupled.solver.algebra import Factors, row_norms
from dlmf.coupled.solver.links import Link
from dlmf.coupled.solver.objective import Objective

MOST_CANDIDATES = 32
CANDIDATE_DRAWS = 300

Orders = dict[int, NDArray[np.intp]]  # per dataset, which component goes to each position


def _placing_order(model: Objective) -> list[int]:
    """Given factors first, then tensors, and where possible each dataset after one that it is linked to."""
    datasets = model.datasets
    waiting = sorted(datasets, key=lambda index: (not datasets[index].given, len(datasets[index].shape) == 2))
    pairs = [{link.first.key[0], link.second.key[0]} for link in model.links]
    placed: list[int] = []
    while waiting:
        linked = [index for index in waiting if any({index, other} in pairs for other in placed)]
        placed.append((linked or waiting)[0])
        waiting.remove(placed[-1])
    return placed


def _costs(link: Link, factors: Factors, pin_scale: bool) -> NDArray[np.float64]:
    """(starts, shared, first rank, second rank): the squared gap of each pair in each shared position."""
    first, second = (side.mapped(factors[side.key]) for side in link.sides)
    if not pin_scale:
        costs = 2 - 2 * ((first / row_norms(first)) @ (second / row_norms(second)).mT).abs().unsqueeze(1)
    else:
        shifted = first.unsqueeze(1) - (0 if link.offset is None else link.offset.unsqueeze(1))
        costs = torch.cdist(shifted, second.unsqueeze(1)).square()
    return costs.expand(-1, link.size, -1, -1).nan_to_num(1e100, 1e100).cpu().numpy()


class Matcher:
    """Orders the components for small gaps, by the Hungarian method on one dataset at a time."""

    def __init__(self, model: Objective, generator: torch.Generator) -> None:
        self.links = model.links
        self.placing = _placing_order(model)
        self.given = {index for index, dataset in model.datasets.items() if dataset.given}
        self.random = np.random.default_rng(int(torch.randint(2**31, (), generator=generator)))
        # Positions have the same role when the same links use them in the same way.
        self.roles: dict[int, NDArray[np.intp]] = {}
        for index, dataset in model.datasets.items():
            uses = np.zeros((dataset.rank, len(self.links)), dtype=int)
            for number, link in enumerate(self.links):
                distinct = link.offset is not None and len(link.offset) > 1
                for side in (side for side in link.sides if side.key[0] == index):
                    uses[side.components, number] = 1 + np.arange(link.size) * distinct
            self.roles[index] = np.unique(uses, axis=0, return_inverse=True)[1].ravel()
        self.partial = any(roles.any() for roles in self.roles.values())

    def candidates(self, costs: Sequence[NDArray[np.float64]], count: int) -> list[Orders]:
        """Up to `count` orders, cheapest first, that differ in which components are shared.

        In noise the closest pair is often the wrong one, so the coupled objective has the last word.
        """
        unchanged: Orders = {index: np.arange(len(roles)) for index, roles in self.roles.items()}
        if not self.partial:
            return [self._improve(unchanged, costs, keep_roles=True)]
        found: dict[bytes, tuple[float, Orders]] = {}
        for draw in range(CANDIDATE_DRAWS if count > 1 else 10):
            shuffled = {
                index: order if index in self.given else self.random.permutation(order)
                for index, order in unchanged.items()
            }
            orders = self._improve(shuffled, costs, keep_roles=draw >= 10 and draw % 4 > 0)
            cost = sum(
                its[
                    np.arange(link.size), *(orders[side.key[0]][side.components] for side in link.sides)
                ].sum()
                for link, its in zip(self.links, costs, strict=True)
            )
            choice = b"".join(
                roles[np.argsort(orders[index])].tobytes() for index, roles in self.roles.items()
            )
            if choice not in found or cost < found[choice][0]:
                found[choice] = cost, orders
        return [orders for _, orders in sorted(found.values(), key=lambda entry: entry[0])[:count]]

    def _improve(self, orders: Orders, costs: Sequence[NDArray[np.float64]], keep_roles: bool) -> Orders:
        orders, placed = dict(orders), self.placing[:1]
        for index in self.placing[1:] + ([] if keep_roles else self.placing * 2):
            roles = self.roles[index]
            table = np.zeros((len(roles), len(roles)))  # position × component
            for link, its in zip(self.links, costs, strict=True):
                for own, other, view in ((*link.sides, its.swapaxes(1, 2)), (*link.sides[::-1], its)):
                    if own.key[0] == index and other.key[0] in placed:
                        table[own.components] += view[
                            np.arange(link.size), orders[other.key[0]][other.components]
                        ]
            if keep_roles:
                table[roles[:, None] != roles[np.argsort(orders[index])]] = np.inf
            if index not in self.given:
                orders[index] = linear_sum_assignment(table)[1]
            placed.append(index)
        return orders


def matched_starts(
    model: Objective, factors: Factors, thorough: Tensor, generator: torch.Generator
) -> tuple[Factors, Tensor]:
    """Starts for the coupled fit, and for each the start of `factors` that it came from.

    Starts where `thorough` is true give one start for each candidate set of shared components.
    """
    matcher = Matcher(model, generator)
    costs = [_costs(link, factors, model.pin_scale) for link in model.links]
    sources, orders = [], []
    for start, try_all in enumerate(thorough.tolist()):
        found = matcher.candidates([its[start] for its in costs], MOST_CANDIDATES if try_all else 1)
        sources += [start] * len(found)
        orders += found
    origins = torch.tensor(sources, device=thorough.device)
    positions = {
        k: torch.as_tensor(np.stack([order[k] for order in orders])).to(origins) for k in model.datasets
    }
    starts = {key: factor[origins.unsqueeze(1), positions[key[0]]] for key, factor in factors.items()}
    for number, index in enumerate(matcher.placing):
        if len(model.datasets[index].shape) == 2 and index not in matcher.given:
            starts |= _rotate_matrix(model, starts, index, matcher.placing[:number])
    return starts, origins


def _rotate_matrix(model: Objective, factors: Factors, index: int, placed: Sequence[int]) -> Factors:
    """A matrix fixes only the span of its factors, so turn them within it to face a linked dataset's."""
    for link in model.links:
        for own, other, sign in ((*link.sides, 1), (*link.sides[::-1], -1)):
            if own.key[0] != index or other.key[0] not in placed:
                continue
            factor, partner = factors[own.key], (index, 1 - own.key[1])
            goal = other.shared(factors[other.key]) + (0 if link.offset is None else sign * link.offset)
            facing = goal @ torch.linalg.pinv(own.mapped(factor), rtol=1e-9)
            unshared = [r for r in range(factor.shape[1]) if r not in own.components]
            rotation = factor.new_empty(*factor.shape[:2], factor.shape[1])
            rotation[:, own.components] = facing
            rotation[:, unshared] = torch.linalg.svd(facing).Vh[:, link.size :] * row_norms(facing).mean(
                1, True
            )
            inverse = torch.linalg.pinv(rotation, rtol=1e-9)
            return {own.key: rotation @ factor, partner: inverse.mT @ factors[partner]}
    return {}
