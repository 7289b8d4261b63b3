"""ALMT: language picks what to keep of the other modalities, and that predicts (Zhang et al. 2023)."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from dlmf.errors import require_positive_integers
from dlmf.fusion.steps import mask_scores
from dlmf.models.base import Model, Output
from dlmf.modules.parts import dropout_layers
from dlmf.modules.summaries import text_first
from dlmf.modules.transformer import (
    Attention,
    PreNormLayer,
    feed_forward,
    join_heads,
    require_whole_heads,
    sinusoids,
    split_heads,
)


class TokenEmbedding(nn.Module):
    """From (batch, steps, dim) to (batch, tokens, width): learnt tokens read themselves and the steps.

    This is a transformer layer over both, less the steps' own outputs, which nothing reads. Its few queries
    are the same for every sample, so the key weights are applied to those, and the value weights to what
    they have read. No step passes through either.
    """

    def __init__(self, dim: int, width: int, tokens: int, layer: PreNormLayer) -> None:
        super().__init__()
        self.project, self.layer = nn.Linear(dim, width), layer
        self.tokens = nn.Parameter(torch.randn(tokens, width))

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        (count, width), batch = self.tokens.shape, steps.shape[0]
        attention, norm = self.layer.attention, self.layer.attention_norm
        steps = self.project(steps) + sinusoids((mask.long().cumsum(1) - 1).clamp(min=0), width)
        source = norm(torch.cat([self.tokens.expand(batch, -1, -1), steps], 1))
        visible = nn.functional.pad(mask, (count, 0), value=True).unsqueeze(1)

        key, value = (
            part.weight.view(attention.heads, -1, width) for part in (attention.key, attention.value)
        )
        queries = split_heads(attention.query(norm(self.tokens)), attention.heads) @ key / key.shape[1] ** 0.5
        weights = mask_scores(queries.flatten(0, 1) @ source.mT, visible).softmax(2)
        read = torch.einsum("bhtw,hvw->bthv", (weights @ source).unflatten(1, (-1, count)), value)
        tokens = self.tokens + attention.merge(read.flatten(2) + attention.value.bias)
        return tokens + self.layer.network(self.layer.network_norm(tokens))


class HyperModalityLayer(nn.Module):
    """H ← norm(H) + W Σ_m attention(the language's tokens, modality m's tokens)."""

    def __init__(self, width: int, heads: int, others: int) -> None:
        super().__init__()
        self.heads, self.norm, self.merge = heads, nn.LayerNorm(width), nn.Linear(width, width)
        self.query = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width, bias=False))
        self.keys_and_values = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width, bias=False)) for _ in range(others)
        )

    def forward(self, hyper: Tensor, language: Tensor, others: list[Tensor]) -> Tensor:
        query = split_heads(self.query(language), self.heads)
        read = []
        for layer, tokens in zip(self.keys_and_values, others, strict=True):
            key, value = split_heads(layer(tokens), 2 * self.heads).chunk(2, 1)
            read.append(scaled_dot_product_attention(query, key, value))
        return self.norm(hyper) + self.merge(join_heads(torch.stack(read).sum(0)))


class ALMT(Model):
    """Predicts from a learnt query that attends to the hyper-modality H.

    Each modality becomes a few tokens. The language's, which are the text's or else the first modality's,
    pass through transformer layers. Before those and after each, they attend to the other modalities' tokens,
    and the result is added to H. A lone modality takes itself as the other one.

    Args:
        width, tokens: of every modality, once embedded, and of H.
        heads, head_width: of the transformer layers. Those that write H divide `width` among their heads.
        scales: how many times H is written.
        fusion_layers: how many times the query reads H.
        dropout: on each modality's features; one value, or one per modality.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        width: int,
        tokens: int,
        heads: int,
        head_width: int,
        scales: int,
        fusion_layers: int,
        dropout: float | Mapping[str, float],
    ) -> None:
        super().__init__()
        require_whole_heads(width, heads)
        require_positive_integers(
            tokens=tokens, head_width=head_width, scales=scales, fusion_layers=fusion_layers
        )

        def layer() -> PreNormLayer:
            network = feed_forward(width, width, width, 0, nn.GELU)
            return PreNormLayer(Attention(width, heads, head_width, 0), network)

        self.names = text_first(dims)
        self.dropouts = dropout_layers(dropout, self.names)
        self.embeddings = nn.ModuleList(
            TokenEmbedding(dims[name], width, tokens, layer()) for name in self.names
        )
        self.language_layers = nn.ModuleList(layer() for _ in range(scales - 1))
        self.hyper_layers = nn.ModuleList(
            HyperModalityLayer(width, heads, max(1, len(dims) - 1)) for _ in range(scales)
        )
        self.fusion_layers = nn.ModuleList(layer() for _ in range(fusion_layers))
        self.head = nn.Linear(width, out_dim)
        self.hyper = nn.Parameter(torch.ones(tokens, width))
        self.query = nn.Parameter(torch.randn(1, width))
        self.language_positions = nn.Parameter(torch.randn(tokens, width))
        # The first is a token of its own, which the query reads beside H.
        self.hyper_positions = nn.Parameter(torch.randn(1 + tokens, width))

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        embedded = [
            embedding(dropout(features[name]), masks[name])
            for name, dropout, embedding in zip(self.names, self.dropouts, self.embeddings, strict=True)
        ]
        language, others = embedded[0] + self.language_positions, embedded[1:] or embedded
        hyper = self.hyper_layers[0](self.hyper, language, others)
        for language_layer, hyper_layer in zip(
            self.language_layers, list(self.hyper_layers)[1:], strict=True
        ):
            language = language_layer(language)
            hyper = hyper_layer(hyper, language, others)
        source = nn.functional.pad(hyper, (0, 0, 1, 0)) + self.hyper_positions
        query = self.query.expand(source.shape[0], -1, -1)
        for layer in self.fusion_layers:
            query = layer(query, source)
        return Output(self.head(query.squeeze(1)))
