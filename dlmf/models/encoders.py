"""Encoders keep every step: (batch, steps, dim) and its mask give (batch, steps, hidden)."""

from torch import Tensor, nn

from dlmf.errors import DlmfError, require_positive_integers
from dlmf.models.lstm import MaskedLSTM


class LSTMEncoder(nn.Module):
    def __init__(self, dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.lstm = MaskedLSTM(dim, hidden)
        self.dropout = nn.Dropout(dropout)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        return self.dropout(self.lstm(steps, mask))


class FeedForwardEncoder(nn.Module):
    def __init__(self, dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(dim, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, hidden), nn.ReLU()
        )

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        return self.layers(steps)


ENCODERS = {"lstm": LSTMEncoder, "feed_forward": FeedForwardEncoder}


def check_dropout(dropout: float) -> float:
    if not isinstance(dropout, int | float) or not 0 <= dropout < 1:
        raise DlmfError(f"dropout must be at least 0 and below 1, not {dropout!r}")
    return dropout


def make_encoder(kind: str, dim: int, hidden: int, dropout: float) -> nn.Module:
    if kind not in ENCODERS:
        raise DlmfError(f"no encoder {kind!r}; choose from {', '.join(ENCODERS)}")
    require_positive_integers(hidden=hidden)
    return ENCODERS[kind](dim, hidden, check_dropout(dropout))
