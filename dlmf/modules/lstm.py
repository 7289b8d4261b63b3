"""An LSTM that reads only the real steps of padded sequences."""

import torch
from torch import Tensor, nn

from dlmf.fusion.steps import front_places, move_steps, restore_steps
from dlmf.modules.shared_rows import SharedRows

# Added to a gate's input, this shuts it exactly: the sigmoid and its gradient both round to zero.
SHUT = -1e4
# Longer rows fill more evenly, but leave the kernel fewer of them to work on at once.
STRETCH = 1.5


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
        rows = SharedRows(mask, stretch_for(mask.sum(1).tolist()))
        inputs = torch.cat([rows.pack(steps), (rows.owners < 0).unsqueeze(2).to(steps.dtype)], 2)
        input_weight, *others = self.weights()
        shut = steps.new_zeros(4 * self.lstm.hidden_size, 1)
        shut[: 2 * self.lstm.hidden_size] = SHUT
        weights = [torch.cat([input_weight, shut], 1), *others]
        return rows.unpack(self._run(inputs, weights, batch_first=False))
