"""The parts of a transformer."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from dlmf.errors import DlmfError, require_positive_integers
from dlmf.fusion.steps import zero_padding
from dlmf.modules.dropout import Dropout


def feed_forward(
    dim: int, inner: int, out_dim: int, dropout: float, activation: type[nn.Module] = nn.ReLU
) -> nn.Sequential:
    return nn.Sequential(nn.Linear(dim, inner), activation(), Dropout(dropout), nn.Linear(inner, out_dim))


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """From (batch, steps) positions, each below `steps`, to (batch, steps, width).

    The sines, then the cosines, of position + 1 times rates that fall from 1 to 1/10,000.
    """
    half = -(-width // 2)
    rates = (torch.arange(half, device=positions.device) * (-math.log(10_000) / max(1, half - 1))).exp()
    angles = torch.arange(1, positions.shape[1] + 1, device=positions.device).unsqueeze(1) * rates
    return nn.functional.embedding(positions, torch.cat([angles.sin(), angles.cos()], 1)[:, :width])


def require_whole_heads(width: int, heads: int) -> None:
    require_positive_integers(width=width, heads=heads)
    if width % heads:
        raise DlmfError(f"width must be a multiple of heads, but {width} is not one of {heads}")


def split_heads(steps: Tensor, heads: int) -> Tensor:
    """From (..., steps, heads × width) to (..., heads, steps, width)."""
    return steps.unflatten(-1, (heads, -1)).transpose(-2, -3)


def join_heads(steps: Tensor) -> Tensor:
    return steps.transpose(-2, -3).flatten(-2)


class Attention(nn.Module):
    """Multi-head attention of (batch, queries, width) over a (batch, steps, width) source.

    Dropout removes a step from a head for all queries at once. Each query then meets the same noise as with
    dropout on the weights, and the fused kernel, which never stores those, can still run.
    """

    def __init__(self, width: int, heads: int, head_width: int, dropout: float) -> None:
        super().__init__()
        self.heads, inner = heads, heads * head_width
        # A bias on the keys would shift all of a query's scores alike, and so never learn.
        self.query, self.key = nn.Linear(width, inner), nn.Linear(width, inner, bias=False)
        self.value, self.merge = nn.Linear(width, inner), nn.Linear(inner, width)
        self.dropout = Dropout(dropout)

    def forward(self, queries: Tensor, source: Tensor, visible: Tensor | None = None) -> Tensor:
        """Query i reads step j where `visible[:, i, j]`. One that sees nothing reads zeros."""
        query, key, value = (
            split_heads(part, self.heads)
            for part in (self.query(queries), self.key(source), self.value(source))
        )
        if self.training and self.dropout.p:
            value = value * self.dropout(torch.ones_like(value[..., :1]))
        if visible is None:
            return self.merge(join_heads(scaled_dot_product_attention(query, key, value)))
        # Runtimes differ on a query that sees nothing, so it sees everything and is zeroed after.
        sighted = visible.any(2)
        read = scaled_dot_product_attention(query, key, value, (visible | ~sighted.unsqueeze(2)).unsqueeze(1))
        return self.merge(zero_padding(join_heads(read), sighted))


class PreNormLayer(nn.Module):
    """x ← x + attention(norm(x), norm(source)), then x ← x + network(norm(x)). The default source is x."""

    def __init__(self, attention: Attention, network: nn.Module) -> None:
        super().__init__()
        self.attention, self.network = attention, network
        self.attention_norm, self.network_norm = (nn.LayerNorm(attention.query.in_features) for _ in range(2))

    def forward(self, steps: Tensor, source: Tensor | None = None, visible: Tensor | None = None) -> Tensor:
        queries = self.attention_norm(steps)
        steps = steps + self.attention(
            queries, queries if source is None else self.attention_norm(source), visible
        )
        return steps + self.network(self.network_norm(steps))
