"""MulT: each modality attends to each other one, with no need to align them (Tsai et al. 2019)."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError, require_positive_integers
from dlmf.models.base import Model, Output
from dlmf.modules.dropout import Dropout
from dlmf.modules.modality_rows import ModalityRows, lay_out
from dlmf.modules.parts import dropout_layers
from dlmf.modules.transformer import Attention, PreNormLayer, feed_forward, require_whole_heads, sinusoids


class CrossmodalTransformer(nn.Module):
    """Layers in which a sequence attends to a source, which stays as it came, or else to itself."""

    def __init__(self, width: int, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.width, self.dropout = width, Dropout(dropout)
        self.layers = nn.ModuleList(
            PreNormLayer(
                Attention(width, heads, width // heads, dropout), feed_forward(width, 4 * width, width, 0)
            )
            for _ in range(layers)
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, steps: Tensor, source: Tensor | None, visible: Tensor) -> Tensor:
        steps, source = self.dropout(steps), None if source is None else self.dropout(source)
        for layer in self.layers:
            steps = layer(steps, source, visible)
        return self.norm(steps)


def with_positions(steps: Tensor, rows: ModalityRows) -> Tensor:
    width = steps.shape[2]
    return math.sqrt(width) * steps + sinusoids(rows.positions, width)


class MulT(Model):
    """Predicts from the last real step of a transformer per modality, through a residual block.

    A convolution over time brings each modality to `width`. For each other modality, a crossmodal transformer
    lets it attend to that one. Its own transformer reads their outputs side by side. A lone modality takes
    itself as the other one.

    Args:
        width, heads, layers: of every transformer. A modality's own is as many times wider as it has sources.
        kernel_size: of the convolutions; an odd number of real steps.
        dropout: on each modality's features; one value, or one per modality.
        inner_dropout: on each transformer's inputs, on its attention, and in the residual block.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        width: int,
        heads: int,
        layers: int,
        kernel_size: int,
        dropout: float | Mapping[str, float],
        inner_dropout: float,
    ) -> None:
        super().__init__()
        require_whole_heads(width, heads)
        require_positive_integers(layers=layers, kernel_size=kernel_size)
        if kernel_size % 2 == 0:
            raise DlmfError(f"kernel_size must be odd, not {kernel_size}")
        self.names, self.reach = list(dims), kernel_size // 2
        self.sources = {name: [other for other in dims if other != name] or [name] for name in dims}
        self.dropouts = dropout_layers(dropout, dims)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(dim, width, kernel_size, padding=self.reach, bias=False) for dim in dims.values()
        )
        self.crossmodal = nn.ModuleList(
            CrossmodalTransformer(width, heads, layers, inner_dropout)
            for sources in self.sources.values()
            for _ in sources
        )
        widths = [width * len(sources) for sources in self.sources.values()]
        self.own = nn.ModuleList(CrossmodalTransformer(wide, heads, layers, inner_dropout) for wide in widths)
        self.residual = feed_forward(sum(widths), sum(widths), sum(widths), inner_dropout)
        self.head = nn.Linear(sum(widths), out_dim)

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        rows, steps, lasts = lay_out(masks, gap=self.reach), {}, []
        for name, dropout, convolution in zip(self.names, self.dropouts, self.convolutions, strict=True):
            convolved = convolution(dropout(rows[name].pack(features[name])).mT).mT
            steps[name] = with_positions(convolved.contiguous(), rows[name])
        crossmodal = iter(self.crossmodal)
        for name, own in zip(self.names, self.own, strict=True):
            target = rows[name]
            read = [
                next(crossmodal)(steps[name], steps[source], target.sees(rows[source]))
                for source in self.sources[name]
            ]
            states = own(with_positions(torch.cat(read, 2), target), None, target.sees(target))
            lasts.append(target.last(states))
        joint = torch.cat(lasts, 1)
        return Output(self.head(joint + self.residual(joint)))
