"""What can be asked of a factor, and the best single component that grants it.

With the other components held, component x minimises Σ_i curvature_i (x_i − goal_i)² + stiffness ‖D x‖²,
where D takes second differences. Every constraint is scale-free, so none depends on the data's unit.
Components are (starts, rows) here.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.optimize import isotonic_regression
from torch import Tensor

ADMM_STEPS = 6
LARGEST_EIGENVALUE = 16  # of DᵀD


@dataclass(frozen=True)
class Constraint:
    """What is asked of one factor.

    Attributes:
        unimodal: each component rises to one peak and then falls. It goes with `nonnegative`.
        sparse: the least share of each component's entries that are zero.
        smooth: the weight of the squared second differences of each rank-one term along this mode.
        fixed: the factor keeps the values that were given.
    """

    nonnegative: bool = False
    unimodal: bool = False
    sparse: float = 0.0
    smooth: float = 0.0
    fixed: bool = False

    @classmethod
    def all_of(cls, constraints: Iterable["Constraint"]) -> "Constraint":
        return cls(*map(max, zip(*(vars(its).values() for its in constraints), strict=True)))

    @property
    def ties_rows(self) -> bool:
        """Whether the rows of the factor can no longer be solved for one by one."""
        return bool(self.unimodal or self.sparse or self.smooth)

    def best_component(
        self, current: Tensor, goal: Tensor, curvature: Tensor, stiffness: Tensor | None
    ) -> Tensor:
        """A component that meets the constraint, and is no worse than a `current` one that does."""
        if stiffness is None:
            return self._nearest(goal, curvature, current)
        if not (self.nonnegative or self.sparse):
            return _smoother(curvature.expand_as(goal), stiffness)(curvature * goal)

        def slope(x: Tensor) -> Tensor:
            return curvature * (x - goal) + stiffness * bending(x)

        # ADMM between smoothing and projecting. Its dual starts at the value that it has at a solution.
        typical = curvature.mean(1, keepdim=True)
        rho = typical * (1 + LARGEST_EIGENVALUE * stiffness / typical) ** 0.25
        smooth = _smoother((curvature + rho).expand_as(goal), stiffness)
        x, z, dual = current, current, -slope(current) / rho
        for _ in range(ADMM_STEPS):
            z = self._nearest(x + dual, rho, z)
            dual = dual + x - z
            x = smooth(curvature * goal + rho * (z - dual))
        # A few steps of ADMM may go uphill, which a projected gradient step never does.
        rise = ((z - current) * (slope(z) + slope(current))).sum(1, keepdim=True)
        z, bound = torch.where(rise < 0, z, current), curvature + LARGEST_EIGENVALUE * stiffness
        return self._nearest(z - slope(z) / bound, bound, z)

    def _nearest(self, goal: Tensor, weights: Tensor, current: Tensor) -> Tensor:
        if self.unimodal:
            arrays = (its.expand_as(goal).cpu().numpy() for its in (goal, weights, current))
            return torch.from_numpy(np.stack(list(map(_with_one_peak, *arrays)))).to(goal)
        if self.nonnegative:
            goal = goal.clamp(min=0)
        if self.sparse:
            zeros = min(int(np.ceil(self.sparse * goal.shape[1] - 1e-9)), goal.shape[1] - 1)
            goal = goal.scatter(1, (weights * goal.square()).topk(zeros, largest=False).indices, 0.0)
        return goal


FREE = Constraint()


def bending(x: Tensor) -> Tensor:
    """DᵀD x, along the last axis."""
    return torch.nn.functional.pad(x.diff(n=2), (2, 2)).diff(n=2)


def _smoother(weights: Tensor, stiffness: Tensor) -> Callable[[Tensor], Tensor]:
    """Solves (diag(weights) + stiffness DᵀD) x = b, for all starts as one banded system."""
    ones = np.ones(weights.shape[1] - 2)
    upper = np.array([np.convolve(ones, taps) for taps in ([0, 0, 1], [0, -2, -2], [1, 4, 1])])
    bands = upper[:, None] * stiffness.cpu().numpy()
    bands[2] = bands[2] * (1 + 1e-13) + weights.cpu().numpy()
    cholesky = cholesky_banded(np.nan_to_num(bands).reshape(3, -1), check_finite=False)

    def solve(b: Tensor) -> Tensor:
        x = cho_solve_banded((cholesky, False), b.cpu().numpy().ravel(), check_finite=False)
        return torch.from_numpy(x).view(b.shape).to(b)

    return solve


def _with_one_peak(goal: np.ndarray, weights: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Isotonic regression up to a peak and down from it.

    Three peaks are tried: the current one, so that the fit never gets worse; the goal's highest point; and
    its median, which a spike does not move.
    """
    mass = goal.clip(min=0).cumsum()
    fits = []
    for peak in sorted({int(current.argmax()), int(goal.argmax()), int((mass >= mass[-1] / 2).argmax())}):
        fit = np.empty_like(goal)
        fit[peak:] = isotonic_regression(goal[peak:], weights=weights[peak:], increasing=False).x
        if peak:
            fit[:peak] = isotonic_regression(goal[:peak], weights=weights[:peak]).x
        fits.append(fit.clip(min=0))
    return min(fits, key=lambda fit: weights @ (fit - goal) ** 2)
