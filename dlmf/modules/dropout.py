"""Dropout that is cheap on a CPU."""

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError

LEVELS = 2**16


class Dropout(nn.Dropout):
    """On a CPU, one 64-bit draw decides four values, where torch takes a draw for each and 7 times as long.

    So the chance of a drop is rounded to a multiple of 2⁻¹⁶. The scale matches it, and the mean is kept.
    """

    def __init__(self, chance: float) -> None:
        if not isinstance(chance, int | float) or not 0 <= chance < 1:
            raise DlmfError(f"dropout must be at least 0 and below 1, not {chance!r}")
        super().__init__(chance)

    def forward(self, values: Tensor) -> Tensor:
        if not (self.training and self.p and values.is_cpu):
            return super().forward(values)
        count, dropped = values.numel(), int(self.p * LEVELS)
        draws = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(2**63), None)
        levels = draws.view(torch.int16)[:count].view(values.shape).float()
        gains = levels.ge_(dropped - LEVELS // 2).mul_(LEVELS / (LEVELS - dropped))
        return values * gains.to(values.dtype)


class SequenceDropout(Dropout):
    """Drops the same features at every step of a sample."""

    def forward(self, steps: Tensor) -> Tensor:
        return steps * super().forward(torch.ones_like(steps[:, :1])) if self.training else steps
