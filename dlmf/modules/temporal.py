"""Encoders that see the order of the steps: (batch, steps, dim) and its mask give (batch, steps, hidden).

Each moves the real steps to the front, and returns their new mask too.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

from dlmf.fusion.steps import front_places, move_steps
from dlmf.modules.dropout import Dropout
from dlmf.modules.recurrence import Recurrence
from dlmf.modules.transformer import Attention, PreNormLayer, feed_forward

WAVES = 6
DILATIONS = (1, 2, 4)
TRANSFORMER_LAYERS, ATTENTION_HEADS = 2, 4


class _TemporalEncoder(nn.Module):
    """Embeds each step with its place in the sample, mixes the steps, and normalises. A subclass mixes."""

    def __init__(self, dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.embed, self.norm, self.dropout = nn.Linear(dim, hidden), nn.LayerNorm(hidden), Dropout(dropout)
        self.waves = nn.Parameter(0.3 * torch.randn(WAVES, hidden))

    def mix(self, steps: Tensor, mask: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        numbers, lengths = torch.arange(mask.shape[1], device=mask.device), mask.sum(1, keepdim=True)
        steps, mask = move_steps(steps, front_places(mask)), numbers < lengths
        # A place is a share of the sample's own length, so that slow and fast samples agree.
        places = ((numbers + 0.5) / lengths.clamp(min=1)).unsqueeze(2).to(self.waves.dtype)
        waves = (places * math.pi * torch.arange(1, WAVES + 1, device=mask.device)).cos()
        return self.dropout(self.norm(self.mix(gelu(self.embed(steps) + waves @ self.waves), mask))), mask


class ConvolutionEncoder(_TemporalEncoder):
    """Residual convolutions of three steps, dilated so that each step sees fifteen."""

    def __init__(self, dim: int, hidden: int, dropout: float) -> None:
        super().__init__(dim, hidden, dropout)
        # As images one step high, the steps need no transposing in memory, which saves a CPU a quarter.
        self.layers = nn.ModuleList(
            nn.Conv2d(hidden, hidden, (1, 3), padding=(0, gap), dilation=(1, gap)) for gap in DILATIONS
        )

    def mix(self, steps: Tensor, mask: Tensor) -> Tensor:
        real = mask.unsqueeze(2).to(steps.dtype)
        for layer in self.layers:
            steps = steps + gelu(layer((self.dropout(steps) * real).mT.unsqueeze(2)).squeeze(2).mT)
        return steps


class GRUEncoder(_TemporalEncoder):
    def __init__(self, dim: int, hidden: int, dropout: float) -> None:
        super().__init__(dim, hidden, dropout)
        self.gru = nn.GRU(hidden, hidden, batch_first=True)

    def mix(self, steps: Tensor, mask: Tensor) -> Tensor:
        if not torch.compiler.is_exporting():
            return steps + self.gru(self.dropout(steps))[0]
        # The exporter would fix the number of steps of torch's own loop.
        loop, (inputs, recurrent, *biases) = Recurrence(mask), self.gru.parameters()

        def advance(state: Tensor, step: Tensor) -> tuple[Tensor]:
            reset, keep, new = step.chunk(3, 1)
            old_reset, old_keep, old = (state @ recurrent.T + biases[1]).chunk(3, 1)
            return (
                torch.lerp(
                    (new + (reset + old_reset).sigmoid() * old).tanh(), state, (keep + old_keep).sigmoid()
                ),
            )

        (states,) = loop.run(advance, [steps.shape[2]], loop.pack(steps) @ inputs.T + biases[0])
        return steps + states.unflatten(0, (steps.shape[1], steps.shape[0])).transpose(0, 1)


class TransformerEncoder(_TemporalEncoder):
    def __init__(self, dim: int, hidden: int, dropout: float) -> None:
        super().__init__(dim, hidden, dropout)
        self.layers = nn.ModuleList(
            PreNormLayer(
                Attention(hidden, ATTENTION_HEADS, -(-hidden // ATTENTION_HEADS), dropout),
                feed_forward(hidden, 2 * hidden, hidden, dropout, nn.GELU),
            )
            for _ in range(TRANSFORMER_LAYERS)
        )

    def mix(self, steps: Tensor, mask: Tensor) -> Tensor:
        for layer in self.layers:
            steps = layer(steps, visible=mask.unsqueeze(1).expand(-1, mask.shape[1], -1))
        return steps
