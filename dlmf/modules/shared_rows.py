"""Lays the real steps of padded sequences end to end in a few rows, so that a CPU skips the padding."""

import heapq
import math

import torch
from torch import Tensor

Places = tuple[list[int], list[int], int]


def share_rows(lengths: list[int]) -> Places:
    """Lay sequences end to end, a step apart, in rows about as long as the longest.

    Returns each sequence's row and first column, and the length of the rows.
    """
    cells = sum(length + 1 for length in lengths if length)
    row_count = max(1, math.ceil(cells / (max(lengths) + 1)))
    free = [(0, row) for row in range(row_count)]
    rows, columns = [0] * len(lengths), [0] * len(lengths)
    for sequence in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        if lengths[sequence]:
            columns[sequence], rows[sequence] = column, row = free[0]
            heapq.heapreplace(free, (column + lengths[sequence] + 1, row))
    return rows, columns, max(1, max(free)[0] - 1)


class SharedRows:
    """Moves the real steps of a (batch, steps) mask to the cells that `share_rows` gives them, and back.

    A caller that has chosen the cells itself gives them as `places`, in the same form.

    Attributes:
        owners: (length, rows), the sample in each cell, or -1 between samples.
    """

    def __init__(self, mask: Tensor, places: Places | None = None) -> None:
        rows, columns, length = places or share_rows(mask.sum(1).tolist())
        row_count = max(rows) + 1
        column = torch.tensor(columns).unsqueeze(1) + mask.cumsum(1) - 1
        self._cells = (column * row_count + torch.tensor(rows).unsqueeze(1)).mul_(mask)
        self._real = mask.flatten().nonzero().squeeze(1)
        self._filled = self._cells.flatten()[self._real]
        self.owners = torch.full((length, row_count), -1).put_(self._filled, self._real // mask.shape[1])

    def pack(self, steps: Tensor) -> Tensor:
        """From (batch, steps, dim) to (length, rows, dim), with zeros between samples."""
        real = steps.flatten(0, 1).index_select(0, self._real)
        packed = steps.new_zeros(self.owners.numel(), steps.shape[2]).index_copy_(0, self._filled, real)
        return packed.unflatten(0, self.owners.shape)

    def unpack(self, packed: Tensor) -> Tensor:
        """From (length, rows, dim) to (batch, steps, dim). Absent steps are finite but meaningless."""
        return packed.flatten(0, 1).index_select(0, self._cells.flatten()).unflatten(0, self._cells.shape)
