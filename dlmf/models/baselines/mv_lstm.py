"""MV-LSTM: an LSTM whose memory is divided among the views."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError
from dlmf.fusion.steps import zero_padding
from dlmf.models.base import Model, Output
from dlmf.modules.dropout import SequenceDropout
from dlmf.modules.lstm import MaskedLSTM
from dlmf.modules.parts import (
    block_mask,
    dropout_layers,
    hidden_sizes,
    last_real,
    real_moments,
)


class MultiViewLSTM(MaskedLSTM):
    """One fused LSTM over the concatenated views, whose weights are zero outside fixed blocks."""

    mask: Tensor

    def __init__(self, dims: list[int], sizes: list[int], own_share: float, other_share: float) -> None:
        super().__init__(sum(dims), sum(sizes))
        own = torch.cat([torch.arange(size) < math.ceil(own_share * size) for size in sizes])
        other = torch.cat([torch.arange(size).flip(0) < math.ceil(other_share * size) for size in sizes])
        recurrent = torch.where(block_mask(sizes, sizes).bool(), own, other).float()
        masks = [block_mask(sizes, dims).repeat(4, 1), recurrent.repeat(4, 1), torch.ones(8 * sum(sizes))]
        self.register_buffer("mask", torch.cat([mask.flatten() for mask in masks]), persistent=False)

    def weights(self) -> list[Tensor]:
        """Views of one buffer, as cuDNN wants them. It would otherwise copy them at each call, and warn."""
        weights = super().weights()
        flat = torch.cat([weight.flatten() for weight in weights]) * self.mask
        parts = flat.split([weight.numel() for weight in weights])
        return [part.view_as(weight) for part, weight in zip(parts, weights, strict=True)]


class MVLSTM(Model):
    """Predicts from the last state of a cell per view, where a view is a modality.

    View m's gates are W_m x_m + U_m (the first α of h_m) + Σ_{k≠m} U_mk (the last β of h_k) + b_m.

    Args:
        hidden, dropout: of each view's cell and its input; one value, or one per modality.
        own_share, other_share: α and β, from 0 to 1. Counts of units are rounded up.
    """

    needs_aligned_steps = True

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
        own_share: float,
        other_share: float,
    ) -> None:
        super().__init__()
        for name, share in {"own_share": own_share, "other_share": other_share}.items():
            if not isinstance(share, int | float) or not 0 <= share <= 1:
                raise DlmfError(f"{name} must be a number from 0 to 1, not {share!r}")
        self.names = list(dims)
        sizes = hidden_sizes(hidden, dims)
        self.dropouts = dropout_layers(dropout, dims, SequenceDropout)
        self.cells = MultiViewLSTM(list(dims.values()), sizes, own_share, other_share)
        self.head = nn.Linear(sum(sizes), out_dim)

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        moments = real_moments(masks)
        views = [
            dropout(zero_padding(features[name], masks[name])).expand(-1, moments.shape[1], -1)
            for name, dropout in zip(self.names, self.dropouts, strict=True)
        ]
        return Output(self.head(last_real(self.cells(torch.cat(views, 2), moments), moments)))
