"""Multiplicative updates for Σ_k d_β(Y_k | [[A_k, B_k, C_k]]) / φ_k plus Tweedie couplings.

β is the variance power: 1 Poisson, 2 Gamma, 3 inverse Gaussian. (scikit-learn's `beta_loss` is 2 − β.)

Split the gradient at an entry x as P − N, both positive, and write the new entry as t x. Jensen's inequality
on the convex parts and tangents on the concave ones bound the objective by a function whose slope is
P t^a − N t^−b, where a and b are the largest exponents that any term needs. Its minimum,
t = (N / P)^(1 / (a + b)), therefore cannot raise the objective.
"""

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import TINY, DimensionTree, Factors, Key, factors_of, reconstruct
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.least_squares import clip_to_nonnegative
from dlmf.coupled.solver.links import Link
from dlmf.coupled.solver.objective import Descent, Objective, SweepResult

# Entries stay above this share of a typical one: zero is a trap for these updates, and log C has no floor.
FLOOR = 1e-9


def divergence(value: Tensor, mean: Tensor, power: float) -> Tensor:
    """d_β(value | mean), entry by entry: half the Tweedie unit deviance."""
    if power == 1:
        return torch.xlogy(value, value / mean) - value + mean
    if power == 2:
        ratio = value / mean
        return ratio - ratio.log() - 1
    return (
        value ** (2 - power) / ((1 - power) * (2 - power))
        - value * mean ** (1 - power) / (1 - power)
        + mean ** (2 - power) / (2 - power)
    )


def _observed_sum(entries: Tensor, dataset: Dataset) -> Tensor:
    if dataset.mask is not None:
        entries = entries.masked_fill(dataset.mask == 0, 0)
    return entries.flatten(1).sum(1)


class Tweedie(Objective):
    """The columns of each pinned mode sum to 1. Powers of the model overflow float32, so all is float64."""

    def sweep(self, factors: Factors, stride: Tensor) -> SweepResult:
        factors = dict(factors)
        for key in sorted(factors):
            if key[1] not in self.datasets[key[0]].fixed:
                factors[key] = self._update(key, factors)
        misfit = rounding = stride.new_zeros(len(stride))
        errors = []
        for index, dataset in self.datasets.items():
            mean = reconstruct(factors_of(factors, index))
            errors.append(_observed_sum(divergence(dataset.values, mean, dataset.power), dataset))
            misfit = misfit + dataset.weight * errors[-1]
            typical = (dataset.energy / dataset.count).sqrt()
            rounding = rounding + 1e-14 * dataset.weight * dataset.count * typical ** (2 - dataset.power)
        objective = misfit
        for link in self.links:
            drawn, mean = (side.shared(factors[side.key]) for side in link.sides)
            entries = link.power / 2 * drawn.log() + divergence(drawn, mean, link.power) / link.variance
            objective = objective + entries.sum((1, 2))
        return SweepResult(factors, objective, misfit, rounding, torch.stack(errors, dim=1))

    def gradient_parts(self, key: Key, factors: Factors) -> tuple[Tensor, Tensor, float, float]:
        """P and N, each shaped like the factor, and the exponents a and b."""
        dataset, own = self.datasets[key[0]], factors_of(factors, key[0])
        mean = reconstruct(own)
        scaled = mean.reciprocal().pow_(dataset.power)
        if dataset.mask is not None:
            scaled.mul_(dataset.mask)
        weight = dataset.weight.view(-1, 1, 1)
        positive = weight * DimensionTree(mean.mul_(scaled)).mttkrp(own, key[1])
        negative = weight * DimensionTree(scaled.mul_(dataset.values)).mttkrp(own, key[1])
        rise, fall = 0.0, dataset.power
        for link in self.links:
            for side in (side for side in link.sides if side.key == key):
                more_positive, more_negative = _coupling_parts(link, factors, drawn_side=side is link.first)
                positive[:, side.components] += more_positive
                negative[:, side.components] += more_negative
                fall = max(fall, link.power)
                rise = 1.0 if link.power == 1 and side is link.first else rise
        return positive, negative, rise, fall

    def _update(self, key: Key, factors: Factors) -> Tensor:
        positive, negative, rise, fall = self.gradient_parts(key, factors)
        if key[1] in self.datasets[key[0]].pinned:
            updated = _update_with_unit_sum(factors[key], positive, negative, fall)
        else:
            updated = factors[key] * (negative / positive.clamp(min=TINY)) ** (1 / (rise + fall))
        return updated.clamp(min=self._floor(key))

    def _floor(self, key: Key) -> Tensor:
        dataset = self.datasets[key[0]]
        carriers = len(dataset.modes) - len(dataset.pinned)
        total = (dataset.energy * dataset.count).sqrt().view(-1, 1, 1)
        share = 0 if key[1] in dataset.pinned else 1 / carriers
        return FLOOR * total**share / dataset.shape[key[1]]

    def extrapolate(self, factors: Factors, previous: Factors, momentum: Tensor) -> Factors:
        return {
            key: factor
            if key[1] in self.datasets[key[0]].fixed
            else (factor * (factor / previous[key]) ** momentum).clamp(min=self._floor(key))
            for key, factor in factors.items()
        }

    def feasible(self, factors: Factors) -> Factors:
        factors = dict(factors)
        for index, dataset in self.datasets.items():
            for key, factor in clip_to_nonnegative(factors, index, dataset).items():
                factors[key] = factor.clamp(min=1e-2 * factor.mean(-1, keepdim=True))
            factors |= self.pinned(factors, index)
        return factors

    def pinned(self, factors: Factors, index: int) -> Factors:
        """One dataset's factors with the same model and unit sums in the pinned modes."""
        dataset = self.datasets[index]
        result = {(index, mode): factors[index, mode] for mode in dataset.modes}
        carrier = index, max(set(dataset.modes) - dataset.pinned)
        for mode in dataset.pinned:
            sums = result[index, mode].sum(-1, keepdim=True)
            result[index, mode], result[carrier] = result[index, mode] / sums, result[carrier] * sums
        return result

    def deviances(self, best: Descent, squared_errors: Tensor) -> Tensor:
        assert best.errors is not None
        return 2 * best.errors

    def residual_statistic(self, best: Descent) -> Tensor:
        [(index, dataset)] = self.datasets.items()
        mean = reconstruct(factors_of(best.factors, index))
        return _observed_sum((dataset.values - mean).square() / mean**dataset.power, dataset)


def _coupling_parts(link: Link, factors: Factors, drawn_side: bool) -> tuple[Tensor, Tensor]:
    """P and N of the coupling term, for C (the drawn side) or for C′."""
    drawn, mean = (side.shared(factors[side.key]) for side in link.sides)
    power, dispersion = link.power, link.variance
    if not drawn_side:
        return mean ** (1 - power) / dispersion, drawn * mean**-power / dispersion
    from_log = power / (2 * drawn)
    if power == 1:
        # The slope is log(C / C′) + log t, and (t − 1/t) / 2 is steeper than log t on both sides of 1.
        slope = (drawn / mean).log()
        return from_log + (0.5 + slope.relu()) / dispersion, (0.5 + (-slope).relu()) / dispersion
    scale = (power - 1) * dispersion
    return from_log + mean ** (1 - power) / scale, drawn ** (1 - power) / scale


def _update_with_unit_sum(factor: Tensor, positive: Tensor, negative: Tensor, fall: float) -> Tensor:
    """x (N / (P + λ))^(1 / b), with the multiplier λ that makes each component sum to 1.

    The sum to the power −b is concave in λ, so Newton's method climbs to the root from any λ below it.
    """
    pull = negative * factor**fall
    # Shifted so that at λ = 0 the largest entry alone is 1.
    slack = (positive - pull).masked_fill(pull == 0, torch.inf)
    denominator = (slack - slack.amin(-1, keepdim=True) + pull).nan_to_num(nan=torch.inf, posinf=torch.inf)
    for _ in range(50):
        updated = (pull / denominator) ** (1 / fall)
        total = updated.sum(-1, keepdim=True)
        if not (total > 1 + 1e-10).any():
            break
        denominator = denominator + total * (total**fall - 1) / (updated / denominator).sum(-1, keepdim=True)
    return torch.where(total > 0, updated / total, factor)
