"""Alternating least squares for Σ_k ‖Y_k − [[A_k, B_k, C_k]]‖² / σ_k² plus Gaussian couplings."""

from dataclasses import astuple, replace
from functools import cached_property, reduce
from operator import add

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import TINY, Factors, Key, factors_of, row_norms, signs
from dlmf.coupled.solver.constraints import Constraint
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.joint import coupling_term
from dlmf.coupled.solver.joint_solvers import solve_jointly
from dlmf.coupled.solver.links import Link, linked_groups
from dlmf.coupled.solver.normal_equations import EquationBuilder, NormalEquations, roughness_penalty
from dlmf.coupled.solver.objective import Objective, SweepResult

# ‖Y‖² − explained is free, but loses digits. Past this error, the residual is formed entry by entry.
LEAST_RESOLUTION = 1e-5


class LeastSquares(Objective):
    """With `pin_scale`, the first row of each pinned mode stays at 1."""

    @cached_property
    def groups(self) -> list[tuple[list[Key], list[Link]]]:
        """The factors that are updated together, in order of mode, which the dimension tree needs."""
        groups = linked_groups(self.links)
        keys = [(index, mode) for index, dataset in self.datasets.items() for mode in dataset.modes]
        groups += [([key], []) for key in keys if key not in self.coupled]
        return sorted(groups, key=lambda group: group[0][0][1])

    @cached_property
    def shared(self) -> list[list[Key]]:
        """The groups that are one factor, whose normal equations simply add up. `feasible` equates them."""
        return [
            keys
            for keys, links in linked_groups(self.links)
            if all(link.equates(self.datasets[k].rank) for link in links for k, _ in keys)
            and (self.pin_scale or all(self._carrier(key, keys) is not None for key in keys))
        ]

    def _carrier(self, key: Key, keys: list[Key]) -> Key | None:
        """A factor that can take the scale and sign of the shared factor `key`."""
        dataset = self.datasets[key[0]]
        free = [m for m in dataset.modes if (key[0], m) not in self.coupled and m not in dataset.fixed]
        signed = [mode for mode in free if mode not in dataset.nonnegative]
        needs_no_sign = key[1] in dataset.nonnegative or self.constraint(keys).ties_rows
        return next(((key[0], mode) for mode in signed + free * needs_no_sign), None)

    def constraint(self, keys: list[Key]) -> Constraint:
        return Constraint.all_of(self.datasets[k].constraint(mode) for k, mode in keys)

    @cached_property
    def nonnegative(self) -> set[Key]:
        own = {
            (k, mode) for k, dataset in self.datasets.items() for mode in dataset.nonnegative - dataset.fixed
        }
        return own.union(*(keys for keys in self.shared if own.intersection(keys)))

    @cached_property
    def builders(self) -> dict[int, EquationBuilder]:
        return {index: EquationBuilder(dataset) for index, dataset in self.datasets.items()}

    def sweep(self, factors: Factors, stride: Tensor) -> SweepResult:
        factors = dict(factors)
        latest: dict[int, tuple[Key, NormalEquations]] = {}
        loose: list[Link] = []
        for keys, links in self.groups:
            equations = {(k, mode): self.builders[k](factors_of(factors, k), mode) for k, mode in keys}
            if not links:
                factors[keys[0]] = self._update_alone(keys[0], equations[keys[0]], factors[keys[0]])
            elif keys in self.shared:
                total = reduce(
                    add, (its.weighted(self.datasets[k].weight) for (k, _), its in equations.items())
                )
                damping = max(_damping(self.datasets[k]) for k, _ in keys)
                factors |= dict.fromkeys(
                    keys, total.improve(factors[keys[0]], self.constraint(keys), damping)
                )
            else:
                factors |= self._update_together(links, equations, factors, stride)
                loose += links
            latest |= {key[0]: (key, equations[key]) for key in keys}

        errors, misfits, roundings = [], [], []
        for index, dataset in self.datasets.items():
            key, last_equations = latest[index]
            error, lost = dataset.energy - last_equations.explained(factors[key]), dataset.rounding
            if (lost > LEAST_RESOLUTION * error).any():
                own = factors_of(factors, index)
                error = dataset.squared_error(own, dataset.entry_weights)
                error = error + roughness_penalty(dataset, own).sum((1, 2))
                lost = dataset.precision * (
                    error + 100 * lost + (error * dataset.energy / dataset.count).sqrt()
                )
            errors.append(error)
            misfits.append(dataset.weight * error)
            roundings.append(dataset.weight * lost)
        misfit = reduce(add, misfits)
        objective = sum((coupling_term(link, factors, self.pin_scale) for link in loose), misfit)
        return SweepResult(factors, objective, misfit, 4 * reduce(add, roundings), torch.stack(errors, dim=1))

    def head_start(self, factors: Factors) -> Tensor | None:
        (index, dataset), *others = self.datasets.items()
        if others or dataset.constraints:
            return None
        # The builder keeps its pass over the data for the sweep.
        equations = self.builders[index](factors_of(factors, index), 0)
        first = self._update_alone((index, 0), equations, factors[index, 0])
        return dataset.weight * (dataset.energy - equations.explained(first))

    def _update_alone(self, key: Key, equations: NormalEquations, factor: Tensor) -> Tensor:
        dataset, mode = self.datasets[key[0]], key[1]
        factor = equations.improve(factor, dataset.constraint(mode), _damping(dataset))
        # Alone, a dataset fits equally well at any scale, and converges sooner without its pins.
        if self.links and mode in dataset.pinned:
            factor[..., 0] = 1
        return factor

    def _update_together(
        self, links: list[Link], equations: dict[Key, NormalEquations], factors: Factors, stride: Tensor
    ) -> Factors:
        weighted = {key: its.weighted(self.datasets[key[0]].weight) for key, its in equations.items()}
        nonnegative = [key for key in equations if key[1] in self.datasets[key[0]].nonnegative]
        solution = solve_jointly(links, weighted, factors, self.pin_scale, nonnegative)
        for key in equations:
            factor, dataset = factors[key].lerp(solution[key], stride), self.datasets[key[0]]
            # The scale-free update holds each length, so without a free mode nothing else would fit it.
            held = (mode in dataset.fixed or (key[0], mode) in self.coupled for mode in dataset.modes)
            if not self.pin_scale and all(held):
                ones, constraint = torch.ones_like(factor[..., :1]), dataset.constraint(key[1])
                scales = equations[key].for_scales(factor).improve(ones, constraint, _damping(dataset))
                factor = factor * (scales.clamp(min=1e-3) if key in nonnegative else scales)
            solution[key] = factor
        return solution

    def extrapolate(self, factors: Factors, previous: Factors, momentum: Tensor) -> Factors:
        back = -momentum
        ahead = {key: factor.lerp(previous[key], back) for key, factor in factors.items()}
        for key in self.nonnegative:
            ahead[key].clamp_(min=0)
        return ahead

    def feasible(self, factors: Factors) -> Factors:
        factors = dict(factors)
        for index, dataset in self.datasets.items():
            factors |= clip_to_nonnegative(factors, index, dataset)
            carrier = index, max(set(dataset.modes) - dataset.pinned)
            for mode in dataset.pinned:
                factor = factors[index, mode]
                first = factor[..., :1]
                first = signs(first) * first.abs().clamp(min=1e-9 * row_norms(factor))
                factors[index, mode] = torch.cat([torch.ones_like(first), factor[..., 1:] / first], dim=-1)
                factors[carrier] = factors[carrier] * first
        for keys in self.shared:
            factors |= self._equated(factors, keys)
        return factors

    def with_pins(self, factors: Factors) -> Factors:
        return replace(self, links=()).feasible(factors) if self.pin_scale else factors

    def _equated(self, factors: Factors, keys: list[Key]) -> Factors:
        """One factor for all of `keys`: a fixed one, or else their mean, weighted by signal over noise."""
        leader = max(keys, key=lambda key: astuple(self.constraint([key]))[::-1])
        changed, total, mass = {}, factors[leader] * 0, factors[leader] * 0
        for key in keys:
            factor, dataset = factors[key], self.datasets[key[0]]
            if not self.pin_scale and (carrier := self._carrier(key, keys)):
                # Rows that one dataset lacks are zero there, and say nothing of its scale.
                own, led = (its * (factor != 0) * (factors[leader] != 0) for its in (factor, factors[leader]))
                scale = row_norms(own) / row_norms(led)
                if carrier[1] not in dataset.nonnegative:
                    scale = scale * signs((own * led).sum(-1, keepdim=True))
                factor, changed[carrier] = factor / scale, factors[carrier] * scale
            trust = (dataset.weight * dataset.energy).view(-1, 1, 1) * (factor != 0).any(1, keepdim=True)
            total, mass = total + trust * factor, mass + trust
        mean = factors[leader] if self.constraint(keys).fixed else total / mass.clamp(min=TINY)
        return changed | dict.fromkeys(keys, mean)


def _damping(dataset: Dataset) -> float:
    """Enough to keep rounding errors in the data's products from filling a singular direction."""
    return 1e-11 if dataset.values.dtype == torch.float64 else 1e-6


def clip_to_nonnegative(factors: Factors, index: int, dataset: Dataset) -> Factors:
    """One dataset's factors with each nonnegative mode turned to its mostly positive side, and clipped."""
    result = {(index, mode): factors[index, mode] for mode in dataset.modes}
    carrier = min(set(dataset.modes) - dataset.nonnegative - dataset.fixed, default=None)
    for mode in dataset.nonnegative - dataset.fixed:
        factor = result[index, mode]
        sign = signs((factor * factor.abs()).sum(-1, keepdim=True))
        factor = (factor * sign).clamp(min=0)
        # A component of zeros has no direction to couple, and could not grow back.
        vanished = factor.amax(-1, keepdim=True) == 0
        result[index, mode] = torch.where(vanished, 1e-6 * factor.amax((1, 2), keepdim=True) + 1e-30, factor)
        if carrier is not None:
            result[index, carrier] = result[index, carrier] * sign
    return result
