"""An LSTM that reads only the real steps of padded sequences."""

from functools import cache
from importlib.util import find_spec

import torch
from torch import Tensor, nn

from dlmf.fusion.steps import front_places, move_steps, restore_steps


@cache
def _has_numba() -> bool:
    """A GPU needs none, so a machine with one may do without."""
    return find_spec("numba") is not None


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

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
        if steps.is_cpu and self.lstm.weight_hh_l0.dtype == torch.float32 and not is_traced and _has_numba():
            return self.on_real_steps(steps, mask)
        return self.in_fixed_shape(steps, mask)

    def in_fixed_shape(self, steps: Tensor, mask: Tensor) -> Tensor:
        """Compute on the padding too, since a captured or exported graph cannot follow the data's shape."""
        places, start = front_places(mask), steps.new_zeros(1, steps.shape[0], self.lstm.hidden_size)
        states = torch.lstm(
            move_steps(steps, places),
            (start, start),
            self.weights(),
            has_biases=True,
            num_layers=1,
            dropout=0.0,
            train=self.training,
            bidirectional=False,
            batch_first=True,
        )[0]
        return restore_steps(states, places)

    def on_real_steps(self, steps: Tensor, mask: Tensor) -> Tensor:
        """A CPU is bound by its arithmetic, so it leaves the padding out."""
        # Numba takes half a second to load, which models without an LSTM need not wait for.
        from dlmf.modules.compiled_lstm import compiled_lstm

        w, u, input_bias, recurrent_bias = self.weights()
        return compiled_lstm(steps, mask, w, u, input_bias + recurrent_bias)
