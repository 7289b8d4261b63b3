"""MMIM: a fusion trained to keep mutual information, between modalities and with them (Han et al. 2021)."""

from collections.abc import Mapping
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from dlmf.data.batches import Batch
from dlmf.errors import require_positive_integers, require_weights
from dlmf.models.base import Model, Output
from dlmf.modules.dropout import Dropout
from dlmf.modules.parts import two_layers
from dlmf.modules.summaries import ProjectedLSTM, Summaries, sides
from dlmf.tasks import Task

# Added to each variance, so that a side with few samples, or a constant modality, has a finite entropy.
RIDGE = 1e-5
MAX_ENTROPY_WIDTH = 8


def log_determinant(matrices: Tensor) -> Tensor:
    """Of small positive definite matrices, by elimination. It needs no solver, which might wait for a GPU."""
    pivots = []
    for _ in range(matrices.shape[-1]):
        pivots.append(matrices[..., :1, :1].clamp(min=RIDGE))
        matrices = matrices[..., 1:, 1:] - matrices[..., 1:, :1] * matrices[..., :1, 1:] / pivots[-1]
    return torch.cat(pivots, -1).log().sum((-2, -1))


def contrastive_loss(vectors: Tensor, guesses: Tensor) -> Tensor:
    """How badly each sample's vector picks its own guess out of the batch's, by cosine."""
    return -(normalize(vectors) @ normalize(guesses).T).log_softmax(1).diagonal().mean()


class InformationBound(nn.Module):
    """The two terms of I(x; y) ≥ E log q(y | x) + H(y), for the text's summary x and another modality's y.

    q is a Gaussian whose mean and variance come from x. H takes a fixed random projection of y to be Gaussian
    on either side of the label, and is estimated from the batch and the `memory` samples before it.
    """

    points: Tensor
    members: Tensor

    def __init__(self, text_width: int, width: int, memory: int, out_dim: int) -> None:
        super().__init__()
        self.mean, self.log_variance = (two_layers(text_width, width, width) for _ in range(2))
        self.project = nn.Linear(width, min(max(1, width // 4), MAX_ENTROPY_WIDTH)).requires_grad_(False)
        self.register_buffer("points", torch.zeros(memory, self.project.out_features), persistent=False)
        self.register_buffer("members", torch.zeros(memory, 2 * out_dim), persistent=False)

    def forward(self, text: Tensor, other: Tensor, own_sides: Tensor) -> dict[str, Tensor]:
        return {"likelihood": self.likelihood(text, other), "entropy": self.entropy(other, own_sides)}

    def likelihood(self, text: Tensor, other: Tensor) -> Tensor:
        return -((self.mean(text) - other).square() * (-self.log_variance(text)).exp()).sum(1).mean() / 2

    def entropy(self, other: Tensor, own_sides: Tensor) -> Tensor:
        points = torch.cat([self.project(other).tanh(), self.points])
        members = torch.cat([own_sides, self.members])
        self.points.copy_(points.detach()[: len(self.points)])
        self.members.copy_(members[: len(self.members)])

        counts = members.sum(0)
        shares = (members / counts.clamp(min=1)).T.unsqueeze(2)
        centred = points - (shares * points).sum(1, keepdim=True)
        covariances = ((shares * centred).unsqueeze(3) * centred.unsqueeze(2)).sum(1)
        ridge = RIDGE * torch.eye(points.shape[1], device=points.device)
        # A covariance of full rank needs more samples than dimensions.
        return (log_determinant(covariances + ridge) * (counts > points.shape[1])).mean() / 2


class MMIM(Model):
    """Predicts from a fusion Z, which two tanh layers make of the modalities' summaries side by side.

    Two bounds on mutual information are raised beside the task's loss: between the text, or else the first
    modality, and each other one (`InformationBound`); and between Z and each modality (`contrastive_loss`).

    Args:
        summary, hidden, dropout: see `Summaries`.
        width, head_dropout: of Z, and on the summaries that make it.
        memory: how many earlier samples join the batch to estimate an entropy.
        contrast_weight, bound_weight: α and β in the paper.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        summary: str | Mapping[str, str],
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
        width: int,
        head_dropout: float,
        memory: int,
        contrast_weight: float,
        bound_weight: float,
    ) -> None:
        super().__init__()
        require_positive_integers(width=width, memory=memory)
        require_weights(contrast_weight=contrast_weight, bound_weight=bound_weight)
        self.contrast_weight, self.bound_weight = contrast_weight, bound_weight
        self.summaries = Summaries(dims, partial(ProjectedLSTM, bidirectional=True), summary, hidden, dropout)
        widths = self.summaries.widths
        self.fusion = nn.Sequential(
            Dropout(head_dropout),
            nn.Linear(sum(widths), width),
            nn.Tanh(),
            nn.Linear(width, width),
            nn.Tanh(),
        )
        self.head = nn.Linear(width, out_dim)
        self.guesses = nn.ModuleList(nn.Linear(width, size) for size in widths)
        self.bounds = nn.ModuleList(InformationBound(widths[0], size, memory, out_dim) for size in widths[1:])

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        return Output(self.head(self.fusion(torch.cat(self.summaries(features, masks), 1))))

    def losses(self, batch: Batch, task: Task) -> dict[str, Tensor]:
        text, *others = summaries = self.summaries(batch.features, batch.masks)
        fused = self.fusion(torch.cat(summaries, 1))
        contrast = [
            contrastive_loss(x, guess(fused)) for x, guess in zip(summaries, self.guesses, strict=True)
        ]
        losses = {
            "task": task.loss(self.head(fused), batch.targets),
            "contrast": self.contrast_weight * torch.stack(contrast).sum(),
        }
        own_sides = sides(task.signed_targets(batch.targets))
        for bound, other in zip(self.bounds, others, strict=True):
            terms = bound(text, other, own_sides)
            losses |= {name: losses.get(name, 0) - self.bound_weight * term for name, term in terms.items()}
        return losses
