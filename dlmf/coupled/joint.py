"""The joint update of factors that Gaussian couplings tie together.

With G and b from each factor's normal equations, and D x − μ the gaps of all links, it minimises

    xᵀ G x − 2 bᵀ x + ‖(D x − μ) / σ‖²   through   (D G⁻¹ Dᵀ + σ²) λ = D G⁻¹ b − μ,   x = G⁻¹ (b − Dᵀ λ).

σ² is only ever added, so σ = 0 and σ → ∞ need no special case. Without maps the system splits into a small
one per row. When the scale is free, D also divides each shared component by its current length, and the
solution is held on the plane that touches the unit sphere there: see `_scale_constraints`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dlmf.coupled.algebra import Factors, Key, row_norms, signs, times_rows
from dlmf.coupled.couplings import Link, Side
from dlmf.coupled.normal_equations import NormalEquations

DAMPING = 1e-7
JITTER = 1e-13  # keeps redundant exact constraints solvable
EXACT_GAP = 1e-4  # relative; a wider gap means that an exact coupling is not met
ACTIVE_SET_ROUNDS = 25


@dataclass(frozen=True)
class Term:
    """One factor's share of a link's gap: selector @ factor @ mapᵀ, with selector (lanes, shared, rank)."""

    link: int
    side: Side
    selector: Tensor

    def forward(self, cases: Tensor) -> Tensor:
        return self.side.mapped(self.selector.unsqueeze(1) @ cases)

    def backward(self, pulls: Tensor) -> Tensor:
        return self.selector.mT.unsqueeze(1) @ (pulls if self.side.map is None else pulls @ self.side.map)


def _multipliers(link: Link, first: Tensor, second: Tensor, pin_scale: bool) -> tuple[Tensor, Tensor]:
    """What the two sides' shared components are multiplied by before they are added, each (lanes, shared, 1)."""
    if pin_scale:
        ones = first.new_ones(len(first), link.size, 1)
        return ones, -ones
    trust = 1 / link.variance.clamp(min=1e-30)
    sign = signs((first * second * trust).sum(-1, keepdim=True))
    return 1 / row_norms(first), -sign / row_norms(second)


def coupling_term(link: Link, factors: Factors, pin_scale: bool) -> Tensor:
    """The link's part of the objective, (lanes,): infinite where an exact coupling is not met."""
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
        self.by_row = not any(link.has_maps for link in links)
        self.terms: list[Term] = []
        for number, link in enumerate(links):
            first, second = (side.shared(factors[side.key]) for side in link.sides)
            for side, multiplier in zip(
                link.sides, _multipliers(link, first, second, pin_scale), strict=True
            ):
                identity = torch.eye(factors[side.key].shape[1], dtype=first.dtype, device=first.device)
                self.terms.append(Term(number, side, multiplier * identity[side.components]))
        self.normals = {} if pin_scale else self._scale_constraints()

    def _scale_constraints(self) -> dict[tuple[Key, int], Tensor]:
        """For each shared component c, the vector n, (lanes, rows), of its constraint nᵀ c = 1.

        With u = H c / ‖H c‖ at the current c, the constraint is uᵀ H c_new = ‖H c‖. No component can then
        shrink to cheat the coupling, and bringing the new ones back to unit length only narrows their gaps.
        """
        normals = {}
        for side in (term.side for term in self.terms):
            shared = side.shared(self.current[side.key])
            normal = shared / row_norms(shared).square()
            normal = normal if side.map is None else normal @ side.map
            normals |= {
                (side.key, r): vector for r, vector in zip(side.components, normal.unbind(1), strict=True)
            }
        return normals

    def solve(self, nonnegative: Sequence[Key]) -> Factors:
        """The minimiser. Nonnegative factors take a few rounds of guessing which entries are zero."""
        free = {key: self.current[key] > 0 for key in nonnegative}
        for _ in range(ACTIVE_SET_ROUNDS):
            solution, downhill = self._solve_with_zeros(free)
            settled = True
            for key, was_free in free.items():
                negative = solution[key] < -1e-10 * row_norms(solution[key])
                rising = downhill[key] > 1e-10 * row_norms(self.equations[key].target)
                free[key] = torch.where(was_free, ~negative, rising)
                settled = settled and free[key].equal(was_free)
            if settled:
                break
        return solution | {key: solution[key].clamp(min=0) for key in nonnegative}

    def _solve_with_zeros(self, free: Mapping[Key, Tensor]) -> tuple[Factors, Factors]:
        """The minimiser with the entries outside `free` at zero, and minus half the Lagrangian's gradient."""
        start = {key: x * free[key] if key in free else x for key, x in self.current.items()}
        inverses = {key: self.equations[key].inverse(DAMPING, free.get(key)) for key in start}

        # The step is linear in the forces, (lanes, cases, rank, rows). Case 0 is the pull of the data; each
        # scale constraint adds a case, whose strength is found afterwards.
        forces = {key: x.new_zeros(len(x), 1 + len(self.normals), *x.shape[1:]) for key, x in start.items()}
        for key, x in start.items():
            forces[key][:, 0] = self.equations[key].downhill(x)
        for case, ((key, component), normal) in enumerate(self.normals.items(), start=1):
            forces[key][:, case, component] = normal

        uncoupled = {key: times_rows(inverses[key], forces[key]) for key in start}
        for key, x in start.items():
            uncoupled[key][:, 0] += x
        pulls = self._pulls(inverses, uncoupled)
        for term in self.terms:
            forces[term.side.key] -= term.backward(pulls[term.link])
        steps = {key: times_rows(inverses[key], forces[key]) for key in start}

        strengths = self._strengths(start, steps, uncoupled)
        solution = {key: x + (strengths * steps[key]).sum(1) for key, x in start.items()}
        downhill = {
            key: (strengths * forces[key]).sum(1)
            - times_rows(self.equations[key].gram, solution[key] - start[key])
            for key in free
        }
        return solution, downhill

    def _strengths(self, start: Factors, steps: Factors, uncoupled: Factors) -> Tensor:
        """The mix of cases, (lanes, cases, 1, 1), that meets the scale constraints. Case 0 counts once."""
        some = next(iter(start.values()))
        strengths = some.new_ones(len(some), 1 + len(self.normals), 1, 1)
        if self.normals:
            responses, shortfalls, sizes = [], [], []
            for case, ((key, component), normal) in enumerate(self.normals.items(), start=1):
                responses.append((steps[key][:, :, component] * normal.unsqueeze(1)).sum(-1))
                shortfalls.append(1 - (start[key][:, component] * normal).sum(-1))
                sizes.append((uncoupled[key][:, case, component] * normal).sum(-1))
            response, size = torch.stack(responses, 1), torch.stack(sizes, 1)
            matrix = response[..., 1:] + torch.diag_embed((JITTER * size).masked_fill(size == 0, 1.0))
            wanted = torch.stack(shortfalls, 1) - response[..., 0]
            strengths[:, 1:, 0] = torch.linalg.solve_ex(matrix, wanted.unsqueeze(-1)).result
        return strengths

    def _pulls(self, inverses: Factors, uncoupled: Factors) -> list[Tensor]:
        """λ for each link, (lanes, cases, shared, common rows), from the gaps of the uncoupled solution."""
        gaps = []
        for link, first, second in zip(self.links, self.terms[::2], self.terms[1::2], strict=True):
            gaps.append(first.forward(uncoupled[first.side.key]) + second.forward(uncoupled[second.side.key]))
            if link.offset is not None:
                gaps[-1][:, 0] -= link.offset
        # Lay the gaps out as (lanes, cases, unknowns of a system, systems).
        columns = [gap if self.by_row else gap.flatten(2).unsqueeze(-1) for gap in gaps]
        sizes = [column.shape[2] for column in columns]
        stacked = torch.cat(columns, dim=2)
        cholesky = torch.linalg.cholesky_ex(self._gap_covariance(inverses, sizes)).L
        if cholesky.shape[1] == 1:
            sides = stacked.transpose(1, 2)
            pulls = (
                torch.cholesky_solve(sides.flatten(2), cholesky[:, 0]).reshape(sides.shape).transpose(1, 2)
            )
        else:
            pulls = torch.cholesky_solve(stacked.transpose(1, 3), cholesky).transpose(1, 3)
        return [pull.reshape(gap.shape) for pull, gap in zip(pulls.split(sizes, dim=2), gaps, strict=True)]

    def _gap_covariance(self, inverses: Factors, sizes: list[int]) -> Tensor:
        """D G⁻¹ Dᵀ + σ², (lanes, systems, unknowns, unknowns). One system serves all rows where it can."""
        some = next(iter(inverses.values()))
        systems = 1
        if self.by_row:
            systems = max(
                *(g.shape[1] for g in inverses.values()), *(len(link.variance) for link in self.links)
            )
        matrix = some.new_zeros(len(some), systems, sum(sizes), sum(sizes))
        blocks = [band.split(sizes, dim=3) for band in matrix.split(sizes, dim=2)]
        for left in self.terms:
            for right in (term for term in self.terms if term.side.key == left.side.key):
                shared = left.selector.unsqueeze(1) @ inverses[left.side.key] @ right.selector.mT.unsqueeze(1)
                blocks[left.link][right.link].add_(
                    shared if self.by_row else self._through_maps(shared, left, right)
                )
        diagonal = matrix.diagonal(dim1=-2, dim2=-1)
        typical = diagonal.mean((1, 2), keepdim=True)
        diagonal.add_(JITTER * torch.where(diagonal > 0, diagonal, typical))
        for link, part in zip(self.links, diagonal.split(sizes, dim=2), strict=True):
            part.add_(
                link.variance[:, None] if self.by_row else link.variance.expand(link.rows).repeat(link.size)
            )
        return matrix

    def _through_maps(self, shared: Tensor, left: Term, right: Term) -> Tensor:
        """Σ_i H[a, i] shared[i, r, s] H′[b, i], as a matrix with rows (r, a) and columns (s, b)."""
        rows = self.current[left.side.key].shape[-1]
        first, second = (
            torch.eye(rows, dtype=shared.dtype, device=shared.device) if side.map is None else side.map
            for side in (left.side, right.side)
        )
        if shared.shape[1] == 1:
            blocks = shared[:, 0, :, None, :, None] * (first @ second.T)[:, None, :]
        else:
            blocks = (shared.permute(0, 2, 3, 1).unsqueeze(2) * first[:, None, :]) @ second.T
        return blocks.flatten(3).flatten(1, 2).unsqueeze(1)
