"""Couplings as the solver sees them: links between pairs of factors."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

import torch
from torch import Tensor

from dlmf.coupled.solver.algebra import Key


@dataclass(frozen=True)
class Side:
    """One end of a link: some components of a factor, seen through a map (common rows, rows)."""

    key: Key
    components: list[int]
    rows: Tensor  # the factor's row numbers: 0, 1, 2, ...
    map: Tensor | None

    @cached_property
    def readers(self) -> tuple[Tensor, Tensor]:
        """For each row of the factor, the first and last common row that read it (last < first if none)."""
        if self.map is None:
            return self.rows, self.rows
        used = (self.map != 0).byte()
        first, last = used.argmax(0), len(used) - 1 - used.flip(0).argmax(0)
        unused = used.amax(0) == 0
        return first.masked_fill(unused, 2**40), last.masked_fill(unused, -1)

    def reads(self, common: slice) -> Tensor:
        """Which rows of the factor a range of common rows may depend on."""
        return (self.readers[0] < common.stop) & (self.readers[1] >= common.start)

    def map_part(self, common: slice, rows: Tensor) -> Tensor:
        return (self.rows[common, None] == rows).double() if self.map is None else self.map[common][:, rows]

    def has_the_map_of(self, other: "Side") -> bool:
        if self.map is None or other.map is None:
            return self.map is other.map
        return self.map is other.map or torch.equal(self.map, other.map)

    def mapped(self, factor: Tensor) -> Tensor:
        return factor if self.map is None else factor @ self.map.T

    def shared(self, factor: Tensor) -> Tensor:
        """(..., rank, rows) -> (..., shared components, common rows)."""
        return self.mapped(factor[..., self.components, :])


@dataclass(frozen=True)
class Link:
    """Two tied factors.

    Attributes:
        rows: the number of common rows.
        variance: (rows or 1,), σ_c² or φ.
        offset: (shared components or 1, rows).
    """

    first: Side
    second: Side
    rows: int
    variance: Tensor
    offset: Tensor | None = None
    power: float = 0.0

    @property
    def sides(self) -> tuple[Side, Side]:
        return self.first, self.second

    @property
    def size(self) -> int:
        return len(self.first.components)

    @property
    def has_maps(self) -> bool:
        return self.first.map is not None or self.second.map is not None

    def equates(self, rank: int) -> bool:
        """Whether the link makes two factors of this rank equal, up to the scale of each component."""
        whole = self.first.components == self.second.components == [*range(rank)]
        return whole and self.treats_rows_alike and not self.variance.any()

    @property
    def treats_rows_alike(self) -> bool:
        """Whether the link stays the same when both factors' rows are rotated together."""
        return not self.has_maps and self.offset is None and len(self.variance) == 1


def connected(ties: Iterable[set[Key]]) -> list[list[Key]]:
    """The sets of factors that are tied directly or through others."""
    groups: list[set[Key]] = []
    for keys in ties:
        touching = [group for group in groups if group & keys]
        groups = [group for group in groups if not group & keys] + [keys.union(*touching)]
    return [sorted(group) for group in groups]


def linked_groups(links: Sequence[Link]) -> list[tuple[list[Key], list[Link]]]:
    """The sets of factors that links join, each with its links."""
    groups = connected({link.first.key, link.second.key} for link in links)
    return [(keys, [link for link in links if link.first.key in keys]) for keys in groups]


def has_second_map(side: Side, links: Sequence[Link]) -> bool:
    """Whether an earlier link sees one of this side's components through a different map."""
    earlier = takewhile(lambda other: other is not side, (other for link in links for other in link.sides))
    return any(
        other.key == side.key
        and set(other.components) & set(side.components)
        and not other.has_the_map_of(side)
        for other in earlier
    )
