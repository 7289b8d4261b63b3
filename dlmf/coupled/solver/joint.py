"""The joint update of factors that Gaussian couplings tie together.

With G and b from each factor's normal equations, and D x − μ the gaps of all links, it minimises

    xᵀ G x − 2 bᵀ x + ‖(D x − μ) / σ‖²   through   (D G⁻¹ Dᵀ + σ²) λ = D G⁻¹ b − μ,   x = G⁻¹ (b − Dᵀ λ).

σ² is only ever added, so σ = 0 and σ → ∞ need no special case. When the scale is free, D also divides each
shared component by its current length, and the solution is held on the plane that touches the unit sphere
there: see `_scale_constraints`.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import Factors, Key, row_norms, signs, times_rows
from dlmf.coupled.solver.gaps import JITTER, GapSystem, Term
from dlmf.coupled.solver.links import Link, has_second_map
from dlmf.coupled.solver.normal_equations import NormalEquations

EXACT_GAP = 1e-4  # relative; a wider gap means that an exact coupling is not met


class ScaleConstraints(NamedTuple):
    """nᵀ c = 1 for some components c of one factor, with the normals n as (starts, components, rows)."""

    key: Key
    components: list[int]
    normals: Tensor
    cases: range


def _multipliers(link: Link, first: Tensor, second: Tensor, pin_scale: bool) -> tuple[Tensor, Tensor]:
    """What each side's shared components are multiplied by to form the gap, (starts, shared, 1)."""
    if pin_scale:
        ones = first.new_ones(len(first), link.size, 1)
        return ones, -ones
    trust = 1 / link.variance.clamp(min=1e-30)
    sign = signs((first * second * trust).sum(-1, keepdim=True))
    return 1 / row_norms(first), -sign / row_norms(second)


def coupling_term(link: Link, factors: Factors, pin_scale: bool) -> Tensor:
    """The link's part of the objective, (starts,): infinite where an exact coupling is not met."""
    first, second = (side.shared(factors[side.key]) for side in link.sides)
    first_multiplier, second_multiplier = _multipliers(link, first, second, pin_scale)
    first, second = first * first_multiplier, second * second_multiplier
    gap = first + second if link.offset is None else first + second - link.offset
    exact = link.variance < 1e-24
    term = (gap.square() / link.variance.masked_fill(exact, torch.inf)).sum((1, 2))
    broken = (gap * exact).square().sum((1, 2)) > EXACT_GAP**2 * first.square().sum((1, 2))
    return term.masked_fill(broken, torch.inf)


class JointUpdate:
    """The joint least-squares problem of one group of linked factors, set up at their current values."""

    def __init__(
        self,
        links: Sequence[Link],
        equations: Mapping[Key, NormalEquations],
        factors: Factors,
        pin_scale: bool,
    ) -> None:
        self.links, self.equations = links, equations
        self.current = {key: factors[key] for key in equations}
        self.terms: list[Term] = []
        for number, link in enumerate(links):
            shared = [side.shared(factors[side.key]) for side in link.sides]
            multipliers = _multipliers(link, shared[0], shared[1], pin_scale)
            for side, own, multiplier in zip(link.sides, shared, multipliers, strict=True):
                identity = torch.eye(factors[side.key].shape[1], dtype=own.dtype, device=own.device)
                # A component's length can be held through one map only. Through another, the gap uses the
                # first-order change of the unit vector instead (Gauss-Newton).
                radial = multiplier * own if not pin_scale and has_second_map(side, links) else None
                self.terms.append(Term(number, side, multiplier * identity[side.components], radial))
        self.constraints = [] if pin_scale else self._scale_constraints()
        self.cases = self.constraints[-1].cases.stop if self.constraints else 1

    def _scale_constraints(self) -> list[ScaleConstraints]:
        """With u = H c / ‖H c‖ at the current c, each shared component is held to uᵀ H c_new = ‖H c‖.

        None can then shrink to cheat the coupling, and bringing the new ones back to unit length only
        narrows their gaps.
        """
        constraints: list[ScaleConstraints] = []
        for side in (term.side for term in self.terms if term.radial is None):
            held = {r for earlier in constraints if earlier.key == side.key for r in earlier.components}
            if components := [r for r in side.components if r not in held]:
                shared = side.mapped(self.current[side.key][:, components])
                normals = shared / row_norms(shared).square()
                normals = normals if side.map is None else normals @ side.map
                first = constraints[-1].cases.stop if constraints else 1
                cases = range(first, first + len(components))
                constraints.append(ScaleConstraints(side.key, components, normals, cases))
        return constraints

    def solve(self, start: Factors, inverses: Factors, extra_forces: Factors) -> tuple[Factors, Factors]:
        """The minimiser, found as a step from `start`, and the force that the step answers: G × step.

        `inverses` holds each G⁻¹. Changing it, and adding forces, is how entries are kept nonnegative.
        """
        # The step is linear in the forces, (starts, cases, rank, rows). Case 0 is the pull of the data; each
        # scale constraint adds a case, whose strength is found afterwards.
        forces = {key: x.new_zeros(len(x), self.cases, *x.shape[1:]) for key, x in start.items()}
        for key, x in start.items():
            forces[key][:, 0] = self.equations[key].downhill(x) + extra_forces.get(key, 0)
        for key, components, normals, cases in self.constraints:
            forces[key][:, cases, components] = normals

        uncoupled = {key: times_rows(inverses[key], forces[key]) for key in start}
        for key, x in start.items():
            uncoupled[key][:, 0] += x
        pulls = GapSystem(self.links, self.terms, inverses).solve(self._gaps(uncoupled))
        for term in self.terms:
            forces[term.side.key] -= term.backward(pulls[term.link])
        steps = {key: times_rows(inverses[key], forces[key]) for key in start}

        strengths = self._strengths(start, steps, uncoupled)
        solution = {key: x + (strengths * steps[key]).sum(1) for key, x in start.items()}
        return solution, {key: (strengths * forces[key]).sum(1) for key in start}

    def _strengths(self, start: Factors, steps: Factors, uncoupled: Factors) -> Tensor:
        """The mix of cases, (starts, cases, 1, 1), that meets the scale constraints. Case 0 counts once."""
        some = next(iter(start.values()))
        strengths = some.new_ones(len(some), self.cases, 1, 1)
        if self.constraints:
            responses, shortfalls, sizes = [], [], []
            for key, components, normals, cases in self.constraints:
                responses.append((steps[key][:, :, components] * normals.unsqueeze(1)).sum(-1).mT)
                shortfalls.append(1 - (start[key][:, components] * normals).sum(-1))
                sizes.append((uncoupled[key][:, cases, components] * normals).sum(-1))
            response, size = torch.cat(responses, 1), torch.cat(sizes, 1)
            matrix = response[..., 1:] + torch.diag_embed((JITTER * size).masked_fill(size == 0, 1.0))
            wanted = torch.cat(shortfalls, 1) - response[..., 0]
            strengths[:, 1:, 0] = torch.linalg.solve_ex(matrix, wanted.unsqueeze(-1)).result
        return strengths

    def _gaps(self, uncoupled: Factors) -> list[Tensor]:
        """D x − μ for each link, (starts, cases, shared, common rows). The constants belong to case 0."""
        gaps = []
        for link, first, second in zip(self.links, self.terms[::2], self.terms[1::2], strict=True):
            gap = first.forward(uncoupled[first.side.key]) + second.forward(uncoupled[second.side.key])
            for constant in (first.radial, second.radial, None if link.offset is None else -link.offset):
                if constant is not None:
                    gap[:, 0] += constant
            gaps.append(gap)
        return gaps
