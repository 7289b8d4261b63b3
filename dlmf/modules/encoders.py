"""Encoders keep every step: (batch, steps, dim) and its mask give (batch, steps, hidden)."""

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError, require_positive_integers
from dlmf.modules.dropout import Dropout
from dlmf.modules.lstm import MaskedLSTM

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


ENCODERS = {"lstm": LSTMEncoder, "feed_forward": FeedForwardEncoder}


def make_encoder(kind: str, dim: int, hidden: int, dropout: float) -> nn.Module:
    if kind not in ENCODERS:
        raise DlmfError(f"no encoder {kind!r}; choose from {', '.join(ENCODERS)}")
    require_positive_integers(hidden=hidden)
    return ENCODERS[kind](dim, hidden, dropout)
