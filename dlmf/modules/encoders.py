"""Encoders: (batch, steps, dim) and its mask give (batch, steps, hidden).

One that changes the steps, as by pooling them, returns its own mask too.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError, require_positive_integers
from dlmf.modules.dropout import Dropout
from dlmf.modules.foreign import ForeignEncoder
from dlmf.modules.lstm import MaskedLSTM
from dlmf.modules.temporal import ConvolutionEncoder, GRUEncoder, TransformerEncoder

# From this width, a text encoder's for one, a CPU saves time by keeping the padding out of the first layer.
WIDE = 384


class LSTMEncoder(nn.Module):
    def __init__(self, dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.lstm = MaskedLSTM(dim, hidden)
        self.dropout = Dropout(dropout)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        return self.dropout(self.lstm(steps, mask))


class FeedForwardEncoder(nn.Module):
    def __init__(self, dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(dim, hidden), nn.ReLU(), Dropout(dropout), nn.Linear(hidden, hidden), nn.ReLU()
        )

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        if steps.shape[-1] < WIDE or not steps.is_cpu or torch.compiler.is_exporting():
            return self.layers(steps)
        real = mask.flatten().nonzero().squeeze(1)
        hidden = self.layers[0](steps.flatten(0, 1).index_select(0, real))
        hidden = hidden.new_zeros(mask.numel(), hidden.shape[1]).index_copy(0, real, hidden)
        return self.layers[1:](hidden.unflatten(0, mask.shape))


ENCODERS = {
    "lstm": LSTMEncoder,
    "feed_forward": FeedForwardEncoder,
    "conv": ConvolutionEncoder,
    "gru": GRUEncoder,
    "transformer": TransformerEncoder,
}


def make_encoder(
    kind: str | Callable[..., nn.Module], dim: int, hidden: int, dropout: float
) -> tuple[nn.Module, int]:
    """One of `ENCODERS` by name, or any module from a function that makes it, and the width that it gives."""
    require_positive_integers(hidden=hidden)
    if callable(kind):
        encoder = ForeignEncoder(kind, dim, hidden, dropout)
        return encoder, encoder.width
    if not isinstance(kind, str) or kind not in ENCODERS:
        raise DlmfError(f"no encoder {kind!r}; choose from {', '.join(ENCODERS)}, or give a _target_")
    return ENCODERS[kind](dim, hidden, dropout), hidden
