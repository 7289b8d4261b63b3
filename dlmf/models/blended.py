"""The network of `recipe=auto`: a fusion, and heads that each read one modality, blended on validation."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from dlmf.data.batches import Batch
from dlmf.errors import require_positive_integers
from dlmf.fusion import Fusion
from dlmf.fusion.steps import mask_scores
from dlmf.models.base import Model, Output
from dlmf.modules.blend import Blend
from dlmf.modules.dropout import Dropout
from dlmf.modules.encoders import make_encoder
from dlmf.modules.parts import for_modality
from dlmf.modules.summaries import mean_of
from dlmf.modules.windows import Windows
from dlmf.tasks import Task


class _Reading(NamedTuple):
    """What a `_Branch` makes of a modality.

    Attributes:
        steps, mask: encoded, for the fusion.
        outputs: of the course head and the level head, (batch, out_dim) each.
        attention: the course head's weights on the encoded steps.
        windows: each real step's share of each encoded one, unless the encoder changed their number.
    """

    steps: Tensor
    mask: Tensor
    outputs: list[Tensor]
    attention: Tensor
    windows: Tensor | None


class _Deviations(nn.Module):
    """Scales steps less their sample's mean by their spread over all of training so far."""

    squares: Tensor
    count: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.register_buffer("squares", torch.full((dim,), 1e-6))
        self.register_buffer("count", torch.ones(()))

    def forward(self, deviations: Tensor, mask: Tensor) -> Tensor:
        if self.training:
            self.squares += mean_of(deviations.detach().square(), mask).sum(0)
            self.count += len(mask)
        spreads = self.squares / self.count
        # A feature that hardly moves is not blown up to match the others.
        return deviations * (spreads + 0.1 * spreads.mean() + 1e-8).rsqrt()


class _Branch(nn.Module):
    """One modality, read in two ways, since its level tells the label in some data and the person in other.

    The course head attends over the encoding of the steps less their mean. The level head reads their mean
    and sd. The fusion gets that encoding, and beside it a narrow one of each step as it is.
    """

    def __init__(
        self, dim: int, out_dim: int, encoder: Any, hidden: int, dropout: float, steps: int, crop: float
    ) -> None:
        super().__init__()
        self.windows, self.deviations = Windows(steps, crop), _Deviations(dim)
        self.encoder, width = make_encoder(encoder, dim, hidden, dropout)
        self.scorer, self.course = nn.Linear(width, 1, bias=False), nn.Linear(width, out_dim)
        self.level = nn.Sequential(
            *(nn.Linear(2 * dim, hidden), nn.GELU(), Dropout(dropout), nn.Linear(hidden, hidden), nn.GELU()),
            *(nn.LayerNorm(hidden), Dropout(dropout), nn.Linear(hidden, out_dim)),
        )
        narrow = max(2, hidden // 2)
        self.plain, self.plain_norm = nn.Sequential(nn.Linear(dim, narrow), nn.GELU()), nn.LayerNorm(narrow)
        self.width = width + narrow
        nn.init.zeros_(self.scorer.weight)

    def forward(self, steps: Tensor, mask: Tensor, teaches: Tensor) -> _Reading:
        """`teaches` says whether the course head's loss reaches the encoder."""
        windows, real = self.windows(mask)
        windows, mean = windows.to(steps.dtype), mean_of(steps, mask)
        deviations = steps - mean.unsqueeze(1)
        level = self.level(torch.cat([mean, (mean_of(deviations.square(), mask) + 1e-6).sqrt()], 1))
        result = self.encoder(self.deviations(windows @ deviations, real), real)
        plain = self.plain_norm(windows @ self.plain(steps))
        encoded, mask = result if isinstance(result, tuple) else (result, real)
        if not (same_steps := mask.shape == real.shape):
            plain = mean_of(plain, real).unsqueeze(1).expand(-1, mask.shape[1], -1)
        read = encoded.where(teaches, encoded.detach())
        attention = mask_scores(self.scorer(read).squeeze(2), mask).softmax(1)
        course = self.course((attention.unsqueeze(1) @ read).squeeze(1))
        outputs = [course * (real.sum(1, keepdim=True) > 1), level * real[:, :1]]
        return _Reading(
            torch.cat([encoded, plain], 2), mask, outputs, attention, windows if same_steps else None
        )


class BlendedNetwork(Model):
    """Predicts a `Blend` of the fusion and of two heads per modality. Each is trained on its own loss.

    A head's loss keeps other modalities from crowding its own out. But where a modality says nothing alone,
    that loss is noise, and drowns what the fusion could find. So it reaches the encoder only once the head
    has proved informative on validation.

    Args:
        fusion: as for `FusionNetwork`. With None, this is late fusion: the plain mean of the heads.
        encoder, hidden, dropout: as for `FusionNetwork`.
        steps, crop: those of `Windows`. Like the above, each is one value or one per modality.
        fused_width: the fusion's d_h. A linear layer follows, so that its cost is not tied to `out_dim`.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        encoder: Any,
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
        steps: int | Mapping[str, int],
        crop: float | Mapping[str, float],
        fusion: Callable[..., Fusion] | None = None,
        fused_width: int = 16,
    ) -> None:
        super().__init__()
        require_positive_integers(fused_width=fused_width)
        settings = encoder, hidden, dropout, steps, crop
        branches = {
            name: _Branch(dim, out_dim, *(for_modality(setting, name) for setting in settings))
            for name, dim in dims.items()
        }
        self.names, self.branches = list(dims), nn.ModuleList(branches.values())
        heads: list[tuple[str | None, str]] = [(name, head) for name in dims for head in ("course", "level")]
        self.fusion = None
        if fusion is not None:
            self.fusion = fusion(dims={name: branches[name].width for name in dims}, out_dim=fused_width)
            self.readout = nn.Linear(fused_width, out_dim)
            heads.append((None, "fusion"))
        self.blend = Blend(heads, even=fusion is None)

    def _read(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> list[_Reading]:
        teaching = self.blend.informative | (self.fusion is None)
        return [
            branch(features[name], masks[name], teaching[2 * place])
            for place, (name, branch) in enumerate(zip(self.names, self.branches, strict=True))
        ]

    def _for_fusion(self, readings: list[_Reading]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        named = dict(zip(self.names, readings, strict=True))
        return {name: one.steps for name, one in named.items()}, {
            name: one.mask for name, one in named.items()
        }

    def heads(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Tensor:
        """Every head's output, (batch, heads, out_dim), in the order of `blend.heads`."""
        readings = self._read(features, masks)
        outputs = [output for reading in readings for output in reading.outputs]
        if self.fusion is not None:
            outputs.append(self.readout(self.fusion(*self._for_fusion(readings)).mean(1)))
        return torch.stack(outputs, 1)

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        return Output(self.blend(self.heads(features, masks)))

    def losses(self, batch: Batch, task: Task) -> dict[str, Tensor]:
        """The blend's loss is only logged."""
        outputs, count = self.heads(batch.features, batch.masks), len(self.blend.heads)
        own = count * task.loss(outputs, batch.targets.unsqueeze(1).expand(-1, count, -1))
        return {"task": task.loss(self.blend(outputs.detach()), batch.targets), "heads": own}

    def step_attention(
        self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]
    ) -> list[Tensor] | None:
        """That of the course heads and of the fusion, if it has any, in proportion to their weights."""
        readings, weights = self._read(features, masks), self.blend.weights
        fused = self.fusion and self.fusion.attention(*self.fusion.prepare(*self._for_fusion(readings)))
        found = []
        for place, reading in enumerate(readings):
            if reading.windows is None:
                return None
            share = weights[-1] / (weights[-1] + weights[2 * place])
            attention = reading.attention.lerp(fused[place], share) if fused else reading.attention
            found.append((attention.unsqueeze(1) @ reading.windows).squeeze(1))
        return found
