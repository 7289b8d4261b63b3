"""MISA: each modality splits into what all share and what is its own (Hazarika et al. 2020)."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dlmf.data.batches import Batch
from dlmf.errors import require_positive_integers, require_weights
from dlmf.models.base import Model, Output
from dlmf.modules.dropout import Dropout
from dlmf.modules.summaries import StackedLSTM, Summaries
from dlmf.modules.transformer import Attention, feed_forward, require_whole_heads
from dlmf.tasks import Task

MOMENTS = 5
TRANSFORMER_DROPOUT = 0.1


def moment_discrepancy(shared: Tensor) -> Tensor:
    """Of (modalities, batch, width): the distances between means and central moments, averaged over pairs."""
    mean = shared.mean(1, keepdim=True)
    powers = [centred := shared - mean]
    for _ in range(MOMENTS - 1):
        powers.append(powers[-1] * centred)
    moments = torch.cat([mean, torch.stack(powers[1:], 1).mean(2)], 1)
    ordered_pairs = max(1, len(shared) * (len(shared) - 1))
    return (moments.unsqueeze(1) - moments).norm(dim=3).sum() / ordered_pairs


def overlap(private: Tensor, shared: Tensor) -> Tensor:
    """Σ mean((AᵀB)²), over each private matrix with its shared one and with every later private one.

    Columns are centred over the batch, and rows then scaled to length one. The sum of the squares of AᵀB
    is that of AAᵀ ⊙ BBᵀ, whose size is the batch's.
    """
    centred = torch.stack([private, shared])
    centred = centred - centred.mean(2, keepdim=True)
    unit = centred / (centred.detach().norm(dim=3, keepdim=True) + 1e-6)
    own, common = (unit @ unit.mT).flatten(2)
    return ((own * common).sum() + (own @ own.T).triu(1).sum()) / private.shape[2] ** 2


class MISA(Model):
    """Predicts from a transformer layer over each modality's private and shared vector.

    A modality's summary u gives a private vector σ(P_m u), and a shared one σ(S u) with the same S for all.
    Three losses shape them: the shared ones should be distributed alike, the private ones should be
    orthogonal to those and to each other, and a linear layer on a modality's two should give back u.

    Args:
        summary, hidden, dropout: see `Summaries`.
        width: of u and of the vectors.
        heads, inner: of the transformer layer's attention and of its network.
        head_dropout: in the two layers that predict.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        summary: str | Mapping[str, str],
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
        width: int,
        heads: int,
        inner: int,
        head_dropout: float,
        similarity_weight: float,
        difference_weight: float,
        reconstruction_weight: float,
    ) -> None:
        super().__init__()
        require_whole_heads(width, heads)
        require_positive_integers(inner=inner)
        require_weights(
            similarity_weight=similarity_weight,
            difference_weight=difference_weight,
            reconstruction_weight=reconstruction_weight,
        )
        self.weights = similarity_weight, difference_weight, reconstruction_weight
        self.summaries = Summaries(dims, StackedLSTM, summary, hidden, dropout)
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Linear(dim, width), nn.ReLU(), nn.LayerNorm(width))
            for dim in self.summaries.widths
        )
        self.private = nn.ModuleList(nn.Linear(width, width) for _ in dims)
        self.shared = nn.Linear(width, width)
        self.decoders = nn.ModuleList(nn.Linear(width, width) for _ in dims)
        self.mixer = Attention(width, heads, width // heads, TRANSFORMER_DROPOUT)
        self.network = feed_forward(width, inner, width, TRANSFORMER_DROPOUT)
        self.mixer_norm, self.network_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.residual_dropout = Dropout(TRANSFORMER_DROPOUT)
        self.head = feed_forward(2 * len(dims) * width, len(dims) * width, out_dim, head_dropout)

    def represent(
        self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """u, the private vectors and the shared ones, each (modalities, batch, width)."""
        whole = each(self.projections, self.summaries(features, masks))
        return whole, each(self.private, whole).sigmoid(), self.shared(whole).sigmoid()

    def predict(self, private: Tensor, shared: Tensor) -> Tensor:
        vectors = torch.stack([*private, *shared], 1)
        vectors = self.mixer_norm(vectors + self.residual_dropout(self.mixer(vectors, vectors)))
        vectors = self.network_norm(vectors + self.residual_dropout(self.network(vectors)))
        return self.head(vectors.flatten(1))

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        return Output(self.predict(*self.represent(features, masks)[1:]))

    def losses(self, batch: Batch, task: Task) -> dict[str, Tensor]:
        whole, private, shared = self.represent(batch.features, batch.masks)
        similarity, difference, reconstruction = self.weights
        return {
            "task": task.loss(self.predict(private, shared), batch.targets),
            "similarity": similarity * moment_discrepancy(shared),
            "difference": difference * overlap(private, shared),
            "reconstruction": reconstruction
            * (each(self.decoders, private + shared) - whole).square().mean(),
        }


def each(layers: nn.ModuleList, vectors: Tensor | list[Tensor]) -> Tensor:
    """Every modality through its own layer."""
    return torch.stack([layer(vector) for layer, vector in zip(layers, vectors, strict=True)])
