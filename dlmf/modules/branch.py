"""One modality's part of `recipe=auto`'s network."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dlmf.fusion.steps import mask_scores
from dlmf.modules.dropout import Dropout
from dlmf.modules.encoders import make_encoder
from dlmf.modules.summaries import mean_of
from dlmf.modules.windows import Windows

HEADS = ("course", "level")


class Reading(NamedTuple):
    """What a `Branch` makes of a batch.

    Attributes:
        outputs: of each of `HEADS`, (batch, out_dim). They are zero where a head has nothing to read.
        encoded, mask: the encoder's steps, (batch, steps, width).
        attention: the course head's weights on those.
        windows, real: the result of `Windows`.
    """

    outputs: tuple[Tensor, Tensor]
    encoded: Tensor
    mask: Tensor
    attention: Tensor
    windows: Tensor
    real: Tensor


class _RunningScale(nn.Module):
    """Divides each feature by its root mean square over all of training so far."""

    squares: Tensor
    count: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("squares", torch.full((dim,), 1e-6))
        self.register_buffer("count", torch.ones(()))

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        if self.training:
            self.squares += mean_of(steps.detach().square(), mask).sum(0)
            self.count += len(mask)
        means = self.squares / self.count
        # A feature that hardly moves is not blown up to match the others.
        return steps * (means + 0.1 * means.mean() + 1e-8).rsqrt()


class Branch(nn.Module):
    """Reads a modality in two ways, since its level tells the label in some data and the person in other.

    Course: the windows less the sample's mean go through `encoder`, and a head attends over them.
    Level: a head reads the sample's mean and sd.

    Attributes:
        width: the encoder's.
    """

    def __init__(
        self, dim: int, out_dim: int, encoder: Any, hidden: int, dropout: float, steps: int, time_crop: float
    ) -> None:
        super().__init__()
        self.windows, self.scale = Windows(steps, time_crop), _RunningScale(dim)
        self.encoder, self.width = make_encoder(encoder, dim, hidden, dropout)
        self.scorer, self.course = nn.Linear(self.width, 1, bias=False), nn.Linear(self.width, out_dim)
        nn.init.zeros_(self.scorer.weight)
        self.level = nn.Sequential(
            *(nn.Linear(2 * dim, hidden), nn.GELU(), Dropout(dropout), nn.Linear(hidden, hidden), nn.GELU()),
            *(nn.LayerNorm(hidden), Dropout(dropout), nn.Linear(hidden, out_dim)),
        )

    def forward(self, steps: Tensor, mask: Tensor) -> Reading:
        windows, real = self.windows(mask)
        windows, mean = windows.to(steps.dtype), mean_of(steps, mask)
        deviations = steps - mean.unsqueeze(1)
        level = self.level(torch.cat([mean, (mean_of(deviations.square(), mask) + 1e-6).sqrt()], 1))

        result = self.encoder(self.scale(windows @ deviations, real), real)
        encoded, kept = result if isinstance(result, tuple) else (result, real)
        attention = mask_scores(self.scorer(encoded).squeeze(2), kept).softmax(1)
        course = self.course((attention.unsqueeze(1) @ encoded).squeeze(1))
        outputs = course * (real.sum(1, keepdim=True) > 1), level * real[:, :1]
        return Reading(outputs, encoded, kept, attention, windows, real)


class PlainEncoder(nn.Module):
    """One layer on each step as it is. It comes before the windows, which would blur a single step."""

    def __init__(self, dim: int, width: int) -> None:
        super().__init__()
        self.layer, self.norm = nn.Linear(dim, width), nn.LayerNorm(width)

    def forward(self, steps: Tensor, windows: Tensor) -> Tensor:
        return self.norm(windows @ nn.functional.gelu(self.layer(steps)))
