"""Alternating least squares for Σ_k ‖Y_k − [[A_k, B_k, C_k]]‖² / σ_k² plus Gaussian couplings."""

from functools import cached_property

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import Factors, Key, factors_of, row_norms, signs
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.joint import coupling_term
from dlmf.coupled.solver.joint_solvers import solve_jointly
from dlmf.coupled.solver.links import Link, linked_groups
from dlmf.coupled.solver.normal_equations import EquationBuilder, NormalEquations
from dlmf.coupled.solver.objective import Objective, SweepResult

# ‖Y‖² − explained is free, but loses digits. Past this error, the residual is formed entry by entry.
LEAST_RESOLUTION = 1e-5


class LeastSquares(Objective):
    """With `pin_scale`, the first row of each pinned mode stays at 1."""

    @cached_property
    def groups(self) -> list[tuple[list[Key], list[Link]]]:
        """The factors that are updated together, in order of mode, which the dimension tree needs."""
        groups = linked_groups(self.links)
        coupled = {key for keys, _ in groups for key in keys}
        keys = [(index, mode) for index, dataset in self.datasets.items() for mode in dataset.modes]
        groups += [([key], []) for key in keys if key not in coupled]
        return sorted(groups, key=lambda group: group[0][0][1])

    def sweep(self, factors: Factors, stride: Tensor) -> SweepResult:
        factors = dict(factors)
        builders = {index: EquationBuilder(dataset) for index, dataset in self.datasets.items()}
        latest: dict[int, tuple[Key, NormalEquations]] = {}
        for keys, links in self.groups:
            equations = {(k, mode): builders[k](factors_of(factors, k), mode) for k, mode in keys}
            if links:
                factors |= self._update_together(links, equations, factors, stride)
            else:
                factors[keys[0]] = self._update_alone(keys[0], equations[keys[0]], factors[keys[0]])
            latest |= {key[0]: (key, equations[key]) for key in keys}

        misfit = rounding = stride.new_zeros(len(stride))
        for index, (key, last_equations) in latest.items():
            dataset = self.datasets[index]
            error = dataset.energy - last_equations.explained(factors[key])
            lost = dataset.precision * dataset.energy
            if (lost > LEAST_RESOLUTION * error).any():
                error = dataset.squared_error(factors_of(factors, index))
                lost = dataset.precision * (
                    error + 100 * lost + (error * dataset.energy / dataset.count).sqrt()
                )
            misfit = misfit + dataset.weight * error
            rounding = rounding + dataset.weight * 4 * lost
        objective = sum((coupling_term(link, factors, self.pin_scale) for link in self.links), misfit)
        return SweepResult(factors, objective, misfit, rounding)

    def _update_alone(self, key: Key, equations: NormalEquations, factor: Tensor) -> Tensor:
        dataset, mode = self.datasets[key[0]], key[1]
        factor = equations.improve(factor, mode in dataset.nonnegative, _damping(dataset))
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
        coupled = {side.key for link in self.links for side in link.sides}
        for key in equations:
            factor, dataset = factors[key].lerp(solution[key], stride), self.datasets[key[0]]
            # The scale-free update holds each length, so without an uncoupled mode nothing else would fit it.
            if not self.pin_scale and all((key[0], mode) in coupled for mode in dataset.modes):
                ones = torch.ones_like(factor[..., :1])
                scales = (
                    equations[key].for_scales(factor).improve(ones, key in nonnegative, _damping(dataset))
                )
                factor = factor * (scales.clamp(min=1e-3) if key in nonnegative else scales)
            solution[key] = factor
        return solution

    def extrapolate(self, factors: Factors, previous: Factors, momentum: Tensor) -> Factors:
        ahead = {key: factor.lerp(previous[key], -momentum) for key, factor in factors.items()}
        for (index, mode), factor in ahead.items():
            if mode in self.datasets[index].nonnegative:
                factor.clamp_(min=0)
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
        return factors

    def residual_statistic(self, index: int, factors: Factors, objective: Tensor) -> Tensor:
        return objective


def _damping(dataset: Dataset) -> float:
    """Enough to keep rounding errors in the data's products from filling a singular direction."""
    return 1e-11 if dataset.values.dtype == torch.float64 else 1e-6


def clip_to_nonnegative(factors: Factors, index: int, dataset: Dataset) -> Factors:
    """One dataset's factors with each nonnegative mode turned to its mostly positive side, and clipped."""
    result = {(index, mode): factors[index, mode] for mode in dataset.modes}
    carrier = min(set(dataset.modes) - dataset.nonnegative, default=None)
    for mode in dataset.nonnegative:
        factor = result[index, mode]
        sign = signs((factor * factor.abs()).sum(-1, keepdim=True))
        factor = (factor * sign).clamp(min=0)
        # A component of zeros has no direction to couple, and could not grow back.
        vanished = factor.amax(-1, keepdim=True) == 0
        result[index, mode] = torch.where(vanished, 1e-6 * factor.amax((1, 2), keepdim=True) + 1e-30, factor)
        if carrier is not None:
            result[index, carrier] = result[index, carrier] * sign
    return result
