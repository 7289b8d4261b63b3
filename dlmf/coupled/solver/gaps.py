"""The linear system (D G⁻¹ Dᵀ + σ²) λ = gaps, which has an unknown for each entry of each link's gap.

Without maps it splits into one small system per row. With maps, two common rows interact only if they
read the same row of a factor. So for interpolation the matrix is block tridiagonal, and a dense map makes
it a single block.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import Factors
from dlmf.coupled.solver.links import Link, Side, has_second_map

JITTER = 1e-13  # keeps redundant exact constraints solvable
FEWEST_BLOCK_UNKNOWNS = 48


@dataclass(frozen=True)
class Term:
    """One factor's share of a link's gap, a block of D: selector @ factor @ mapᵀ.

    Attributes:
        selector: (starts, shared, rank). It picks and scales the shared components.
        radial: unit vectors, (starts, shared, common rows), whose direction is then projected out, if any.
    """

    link: int
    side: Side
    selector: Tensor
    radial: Tensor | None = None

    def forward(self, cases: Tensor) -> Tensor:
        """(starts, cases, rank, rows) -> (starts, cases, shared, common rows)."""
        return self.project(self.side.mapped(self.selector.unsqueeze(1) @ cases))

    def backward(self, pulls: Tensor) -> Tensor:
        """The transpose of `forward`."""
        pulls = self.project(pulls)
        return self.selector.mT.unsqueeze(1) @ (pulls if self.side.map is None else pulls @ self.side.map)

    def project(self, gaps: Tensor) -> Tensor:
        if self.radial is None:
            return gaps
        radial = self.radial.unsqueeze(1)
        return gaps - radial * (radial * gaps).sum(-1, keepdim=True)


def block_rows(links: Sequence[Link], dense: bool) -> int:
    """How many common rows make a block, so that only neighbouring blocks interact."""
    rows = max(link.rows for link in links)
    sides = [side for link in links for side in link.sides]
    height = FEWEST_BLOCK_UNKNOWNS // sum(link.size for link in links)
    for key in {side.key for side in sides}:
        spans = [side.readers for side in sides if side.key == key]
        first, last = torch.stack([span[0] for span in spans]), torch.stack([span[1] for span in spans])
        height = max(height, int((last.amax(0) - first.amin(0)).max()))
    return rows if dense or 2 * height >= rows else max(1, height)


def block_unknowns(links: Sequence[Link], pin_scale: bool) -> int:
    """The size of the largest matrix that a group of links needs."""
    if not any(link.has_maps for link in links):
        return sum(link.size for link in links)
    dense = not pin_scale and any(has_second_map(side, links) for link in links for side in link.sides)
    height = block_rows(links, dense)
    return sum(link.size * min(height, link.rows) for link in links)


class GapSystem:
    """The matrix D G⁻¹ Dᵀ + σ², from the terms of D and each G⁻¹, (starts, rows or 1, rank, rank)."""

    def __init__(self, links: Sequence[Link], terms: Sequence[Term], inverses: Factors) -> None:
        self.links = links
        # Two terms interact when they belong to the same factor.
        self.pairs = [
            (
                left,
                right,
                left.selector.unsqueeze(1) @ inverses[left.side.key] @ right.selector.mT.unsqueeze(1),
            )
            for left in terms
            for right in terms
            if left.side.key == right.side.key
        ]
        self.dense = any(term.radial is not None for term in terms)

    def solve(self, gaps: Sequence[Tensor]) -> Sequence[Tensor]:
        """λ. Both it and the gaps are, for each link, (starts, cases, shared, common rows)."""
        return (
            self._solve_blocks(gaps) if any(link.has_maps for link in self.links) else self._solve_rows(gaps)
        )

    def _solve_rows(self, gaps: Sequence[Tensor]) -> Sequence[Tensor]:
        sizes = [link.size for link in self.links]
        systems = max(
            *(shared.shape[1] for *_, shared in self.pairs), *(len(link.variance) for link in self.links)
        )
        matrix = gaps[0].new_zeros(len(gaps[0]), systems, sum(sizes), sum(sizes))
        parts = _parts(matrix, sizes, sizes)
        for left, right, shared in self.pairs:
            parts[left.link][right.link].add_(shared)
        _add_variances(matrix, [link.variance[:, None] for link in self.links], sizes)
        cholesky, stacked = torch.linalg.cholesky_ex(matrix).L, torch.cat(list(gaps), dim=2)
        if systems > 1:
            return torch.cholesky_solve(stacked.transpose(1, 3), cholesky).transpose(1, 3).split(sizes, dim=2)
        columns = stacked.transpose(1, 2)
        pulls = torch.cholesky_solve(columns.flatten(2), cholesky[:, 0])
        return pulls.reshape(columns.shape).transpose(1, 2).split(sizes, dim=2)

    def _solve_blocks(self, gaps: Sequence[Tensor]) -> Sequence[Tensor]:
        """Block Cholesky: eliminate downwards, then substitute upwards."""
        height = block_rows(self.links, self.dense)
        blocks = [slice(top, top + height) for top in range(0, max(link.rows for link in self.links), height)]
        eliminated: list[tuple[Tensor, Tensor, Tensor]] = []
        for number, rows in enumerate(blocks):
            matrix = self._block(rows, rows)
            variances = [link.variance.expand(link.rows)[rows].repeat(link.size) for link in self.links]
            _add_variances(matrix.unsqueeze(1), variances, self._sizes(rows))
            column = torch.cat([gap[..., rows].flatten(2) for gap in gaps], dim=2).mT
            bridge = matrix[:, :0]
            if eliminated:
                above, _, reduced = eliminated[-1]
                bridge = torch.linalg.solve_triangular(
                    above, self._block(blocks[number - 1], rows), upper=False
                )
                matrix, column = matrix - bridge.mT @ bridge, column - bridge.mT @ reduced
            cholesky = torch.linalg.cholesky_ex(matrix).L
            eliminated.append(
                (cholesky, bridge, torch.linalg.solve_triangular(cholesky, column, upper=False))
            )

        pulls = [torch.empty_like(gap) for gap in gaps]
        from_below: Tensor | int = 0
        for rows, (cholesky, bridge, reduced) in zip(blocks[::-1], eliminated[::-1], strict=True):
            solution = torch.linalg.solve_triangular(cholesky.mT, reduced - from_below, upper=True)
            for pull, part in zip(pulls, solution.mT.split(self._sizes(rows), dim=2), strict=True):
                pull[..., rows] = part.reshape(pull[..., rows].shape)
            from_below = bridge @ solution
        return pulls

    def _sizes(self, rows: slice) -> list[int]:
        return [link.size * len(range(link.rows)[rows]) for link in self.links]

    def _block(self, rows: slice, columns: slice) -> Tensor:
        """The part of D G⁻¹ Dᵀ between two ranges of common rows, ordered by link, component and row."""
        some, heights, widths = self.pairs[0][2], self._sizes(rows), self._sizes(columns)
        matrix = some.new_zeros(len(some), sum(heights), sum(widths))
        parts = _parts(matrix, heights, widths)
        for left, right, shared in self.pairs:
            # Σ_i H[a, i] shared[i, r, s] H′[b, i], over the factor's rows i that both ranges read.
            read = (left.side.reads(rows) & right.side.reads(columns)).nonzero()[:, 0]
            first, second = left.side.map_part(rows, read), right.side.map_part(columns, read)
            if shared.shape[1] == 1:
                part = shared[:, 0, :, None, :, None] * (first @ second.T)[:, None, :]
            else:
                part = (shared[:, read].permute(0, 2, 3, 1).unsqueeze(2) * first[:, None, :]) @ second.T
            part = right.project(part.flatten(1, 2)).flatten(2)
            if left.radial is not None:
                part = left.project(part.mT.unflatten(2, left.radial.shape[1:])).flatten(2).mT
            parts[left.link][right.link].add_(part)
        return matrix


def _parts(matrix: Tensor, heights: list[int], widths: list[int]) -> list[Sequence[Tensor]]:
    return [band.split(widths, dim=-1) for band in matrix.split(heights, dim=-2)]


def _add_variances(matrix: Tensor, variances: Sequence[Tensor], sizes: list[int]) -> None:
    """Add each link's σ² to its stretch of the diagonal of (starts, systems, unknowns, unknowns)."""
    diagonal = matrix.diagonal(dim1=-2, dim2=-1)
    typical = diagonal.mean((1, 2), keepdim=True)
    diagonal.add_(JITTER * torch.where(diagonal > 0, diagonal, typical.masked_fill(typical == 0, 1.0)))
    for variance, stretch in zip(variances, diagonal.split(sizes, dim=2), strict=True):
        stretch.add_(variance)
