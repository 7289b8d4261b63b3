"""Drives the joint update: on fewer rows where that loses nothing, and under nonnegativity."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import Factors, Key, row_norms, times_rows
from dlmf.coupled.solver.joint import JointUpdate
from dlmf.coupled.solver.links import Link
from dlmf.coupled.solver.normal_equations import NormalEquations

DAMPING = 1e-7
FEWEST_ROWS_TO_REDUCE = 200
GAUSS_NEWTON_STEPS = 3
ACTIVE_SET_ROUNDS = 12
BARRIER_STEPS = 50


def solve_jointly(
    links: Sequence[Link],
    equations: Mapping[Key, NormalEquations],
    factors: Factors,
    pin_scale: bool,
    nonnegative: Sequence[Key],
) -> Factors:
    """The best values of one group of linked factors. The equations must carry their datasets' weights."""
    factors, basis = {key: factors[key] for key in equations}, None
    rows_alike = all(link.treats_rows_alike for link in links) and not nonnegative
    rows_alike = rows_alike and all(its.gram.shape[1] == 1 for its in equations.values())
    if rows_alike and not pin_scale and links[0].rows >= FEWEST_ROWS_TO_REDUCE:
        # The solution then lies in the span of the factors and targets, which is far smaller than the rows.
        spanning = torch.cat([*factors.values(), *(its.target for its in equations.values())], dim=1)
        basis = torch.linalg.qr(spanning.mT).Q
        factors = {key: factor @ basis for key, factor in factors.items()}
        equations = {key: NormalEquations(its.gram, its.target @ basis) for key, its in equations.items()}
    for _ in range(GAUSS_NEWTON_STEPS):
        update = JointUpdate(links, equations, factors, pin_scale)
        factors = _solve(update, nonnegative)
        if all(term.radial is None for term in update.terms):
            break  # nothing was linearised, so the step was exact
    return factors if basis is None else {key: factor @ basis.mT for key, factor in factors.items()}


def _solve(update: JointUpdate, nonnegative: Sequence[Key]) -> Factors:
    inverses = {key: its.inverse(DAMPING) for key, its in update.equations.items() if key not in nonnegative}
    if not nonnegative:
        return update.solve(update.current, inverses, {})[0]
    grams = {key: update.equations[key].damped_gram(DAMPING) for key in nonnegative}
    solution, settled = _by_active_set(update, inverses, grams)
    if settled.all():
        return solution
    fallback = _by_barrier(update, inverses, grams)
    return {key: torch.where(settled.view(-1, 1, 1), solution[key], fallback[key]) for key in solution}


def _by_active_set(update: JointUpdate, inverses: Factors, grams: Factors) -> tuple[Factors, Tensor]:
    """Guess which entries are zero, solve, and correct the guess. Also says which starts' guesses held.

    The last sweep's zeros are usually right at once, but guesses can cycle under tight, dense couplings.
    """
    free = {key: update.current[key] > 0 for key in grams}
    for _ in range(ACTIVE_SET_ROUNDS):
        start = update.current | {key: update.current[key] * free[key] for key in grams}
        held = {key: _inverse_among(gram, free[key]) for key, gram in grams.items()}
        solution, forces = update.solve(start, inverses | held, {})
        changes = []
        for key, was_free in free.items():
            downhill = forces[key] - times_rows(grams[key], solution[key] - start[key])
            negative = solution[key] < -1e-10 * row_norms(solution[key])
            free[key] = torch.where(
                was_free, ~negative, downhill > 1e-10 * row_norms(update.equations[key].target)
            )
            changes.append((free[key] != was_free).flatten(1).any(1))
        settled = ~torch.stack(changes).any(0)
        if settled.all():
            break
    return solution | {key: solution[key].clamp(min=0) for key in grams}, settled


def _inverse_among(gram: Tensor, free: Tensor) -> Tensor:
    """Each row's G⁻¹ over its free entries, (starts, rank, rows), and zero for the others."""
    both_free = free.mT.unsqueeze(-1) & free.mT.unsqueeze(-2)
    identity = torch.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    return torch.linalg.inv_ex(torch.where(both_free, gram, identity)).inverse * both_free


def _by_barrier(update: JointUpdate, inverses: Factors, grams: Factors) -> Factors:
    """A primal-dual interior-point method: Newton steps towards x z = μ, with μ → 0. Slower, but sure."""
    x, z = dict(update.current), {}
    for key, gram in grams.items():
        margin = 0.1 * row_norms(x[key]) / x[key].shape[-1] ** 0.5
        x[key] = x[key] + margin
        z[key] = gram.diagonal(dim1=-2, dim2=-1).mean(1).unsqueeze(-1) * margin.square() / x[key]

    def mean_product() -> Tensor:
        return torch.cat([(x[key] * z[key]).flatten(1) for key in z], dim=1).mean(1).view(-1, 1, 1)

    enough = 1e-13 * mean_product()
    for _ in range(BARRIER_STEPS):
        barrier = 0.1 * mean_product()
        if not (running := barrier > enough).any():
            break
        stiff = {
            key: torch.linalg.inv_ex(grams[key] + torch.diag_embed((z[key] / x[key]).mT))[0] for key in z
        }
        goal, _ = update.solve(x, inverses | stiff, {key: barrier / x[key] for key in z})
        z_goal = {key: (barrier - z[key] * (goal[key] - x[key])) / x[key] for key in z}
        shares = [(new[key] / old[key]).flatten(1) for old, new in ((x, goal), (z, z_goal)) for key in z]
        # Stop just short of the first entry to reach zero.
        length = 0.99 / (1 - torch.cat(shares, dim=1).amin(1)).clamp(min=0.99).view(-1, 1, 1)
        running &= length.isfinite()
        x = {key: torch.where(running, x[key].lerp(goal[key], length), x[key]) for key in x}
        z = {key: torch.where(running, z[key].lerp(z_goal[key], length), z[key]) for key in z}
    return x | {key: x[key] * (x[key] > 1e-10 * row_norms(x[key])) for key in z}
