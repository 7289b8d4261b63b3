"""An LSTM that reads only the real steps of padded sequences."""

import heapq
import math

import torch
from torch import Tensor, nn

from dlmf.fusion.steps import front_places, move_steps, restore_steps

# Added to a gate's input, this shuts it exactly: the sigmoid and its gradient both round to zero.
SHUT = -1e4
# Longer rows fill more evenly, but leave the kernel fewer of them to work on at once.
STRETCH = 1.5


def share_rows(lengths: list[int], stretch: float = 1) -> tuple[list[int], list[int], int]:
    """Lay sequences end to end, a step apart, in rows about `stretch` times as long as the longest.

    Returns each sequence's row and first column, and the length of the rows.
    """
    cells = sum(length + 1 for length in lengths if length)
    row_count = max(1, math.ceil(cells / (stretch * (max(lengths) + 1))))
    free = [(0, row) for row in range(row_count)]
    rows, columns = [0] * len(lengths), [0] * len(lengths)
    for sequence in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        if lengths[sequence]:
            columns[sequence], rows[sequence] = column, row = free[0]
            heapq.heapreplace(free, (column + lengths[sequence] + 1, row))
    return rows, columns, max(1, max(free)[0] - 1)


def stretch_for(lengths: list[int]) -> float:
    """Longer rows need short sequences to fill them, which a full batch with little padding lacks."""
    nearly_unpadded = len(lengths) > 8 and sum(lengths) > 0.9 * len(lengths) * max(lengths)
    return 1 if nearly_unpadded else STRETCH


class MaskedLSTM(nn.Module):
    """From (batch, steps, dim) to the hidden state at each real step, (batch, steps, hidden).

    Absent steps are skipped wherever they lie, and their outputs are finite but meaningless.
    """

    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(dim, hidden, batch_first=True)

    def weights(self) -> list[Tensor]:
        """The input and recurrent weights, then their biases. A subclass may constrain them."""
        return list(self.lstm.parameters())

    def _run(self, steps: Tensor, weights: list[Tensor], batch_first: bool) -> Tensor:
        start = steps.new_zeros(1, steps.shape[0 if batch_first else 1], self.lstm.hidden_size)
        return torch.lstm(
            steps,
            (start, start),
            weights,
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=self.training,
            bidirectional=False,
            batch_first=batch_first,
        )[0]

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        if steps.is_cpu and not torch.compiler.is_exporting():
            return self.in_shared_rows(steps, mask)
        return self.in_fixed_shape(steps, mask)

    def in_fixed_shape(self, steps: Tensor, mask: Tensor) -> Tensor:
        """Compute on the padding too, since a captured or exported graph cannot follow the data's shape."""
        places = front_places(mask)
        return restore_steps(self._run(move_steps(steps, places), self.weights(), batch_first=True), places)

    def in_shared_rows(self, steps: Tensor, mask: Tensor) -> Tensor:
        """Compute on little but the real steps, which a CPU is bound by.

        Packed sequences would miss the fused CPU kernel and be slower than padding. So several sequences
        share a row, and between them an extra input shuts the input and forget gates, zeroing the state.
        """
        lengths = mask.sum(1).tolist()
        rows, columns, length = share_rows(lengths, stretch_for(lengths))
        row_count, dim, hidden = max(rows) + 1, self.lstm.input_size, self.lstm.hidden_size
        column = torch.tensor(columns).unsqueeze(1) + mask.cumsum(1) - 1
        cells = (column * row_count + torch.tensor(rows).unsqueeze(1)).mul_(mask).flatten()
        real = mask.flatten().nonzero().squeeze(1)
        filled = cells[real]

        inputs = steps.new_zeros(length * row_count, dim + 1)
        inputs[:, dim] = steps.new_ones(len(inputs)).index_fill_(0, filled, 0)
        inputs[:, :dim].index_copy_(0, filled, steps.flatten(0, 1).index_select(0, real))
        input_weight, *others = self.weights()
        shut = steps.new_zeros(4 * hidden, 1)
        shut[: 2 * hidden] = SHUT
        weights = [torch.cat([input_weight, shut], 1), *others]
        states = self._run(inputs.view(length, row_count, -1), weights, batch_first=False)
        return states.flatten(0, 1).index_select(0, cells).view(*mask.shape, hidden)
