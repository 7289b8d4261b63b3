"""Self-MM: each modality also learns from labels that the model makes for it (Yu et al. 2021)."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dlmf.data.batches import Batch
from dlmf.errors import require_positive_integers
from dlmf.models.base import Model, Output
from dlmf.modules.dropout import Dropout
from dlmf.modules.parts import two_layers
from dlmf.modules.summaries import ProjectedLSTM, Summaries, sides
from dlmf.tasks import Task

EPSILON = 1e-8


def totals(labels: Tensor, vectors: Tensor) -> Tensor:
    """Each side's sum of vectors, (views, sides, width). Mixed precision would round a matrix product."""
    return (sides(labels).unsqueeze(3) * vectors.unsqueeze(2)).sum(1)


class LabelGenerator(nn.Module):
    """Keeps a label for every training sample and view. View 0 is the fusion, and the rest are modalities.

    A view's vector lies at distances D₊ and D₋ from the centres of the samples with positive and negative
    labels, and leans by α = (D₋ − D₊) / D₊. From the true label y, modality m gets
    ½ y α_m / α_0 + ½ (y + α_m − α_0), within the range of y. In epoch n > 1, counted from 1, that takes a
    share of 2 / (n + 1) in the stored label.

    Args:
        labels: (samples, targets), from `Task.signed_targets`.
    """

    labels: Tensor
    vectors: Tensor
    sums: Tensor
    counts: Tensor
    bounds: Tensor

    def __init__(self, labels: Tensor, views: int, width: int) -> None:
        super().__init__()
        known, labels = labels.nan_to_num(), labels.repeat(views, 1, 1)
        state = {
            "labels": labels,
            "vectors": labels.new_zeros(views, len(known), width),
            # Running totals per side, so that a step costs the same however many samples there are.
            "sums": labels.new_zeros(views, 2 * known.shape[1], width),
            "counts": sides(labels).sum(1),
            "bounds": torch.stack([known.amin(0), known.amax(0)]),
        }
        for name, values in state.items():
            self.register_buffer(name, values, persistent=False)

    @torch.no_grad()
    def update(self, rows: Tensor, vectors: Tensor, epoch: Tensor) -> None:
        """Move the labels of these samples, then the centres, given their (views, batch, width) vectors."""
        old = self.labels[:, rows]
        centres = self.sums / self.counts.clamp(min=1).unsqueeze(2)
        to_positive, to_negative = (vectors.unsqueeze(2) - centres.unsqueeze(1)).norm(dim=3).chunk(2, 2)
        lean = (to_negative - to_positive) / (to_positive + EPSILON)
        made = (old[0] * lean[1:] / (lean[0] + EPSILON) + old[0] + lean[1:] - lean[0]) / 2
        share = (epoch > 0) * 2 / (epoch + 2)
        new = torch.cat([old[:1], old[1:] + share * (made.clamp(*self.bounds) - old[1:])])
        self.sums += totals(new, vectors) - totals(old, self.vectors[:, rows])
        self.counts += (sides(new) - sides(old)).sum(1)
        self.labels.index_copy_(1, rows, new)
        self.vectors.index_copy_(1, rows, vectors)


class SelfMM(Model):
    """Predicts from the modalities' summaries side by side. In training, each also has a head of its own.

    That head's loss is tanh|y_m − y| × |prediction − y_m|, with y_m from the `LabelGenerator`. So it learns
    most from the samples on which its modality seems to disagree with the label.

    Args:
        summary, hidden, dropout: see `Summaries`.
        width, own_width: of the two hidden layers of the fusion's head, and of a modality's.
        head_dropout: on each head's input.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        summary: str | Mapping[str, str],
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
        width: int,
        own_width: int,
        head_dropout: float,
    ) -> None:
        super().__init__()
        require_positive_integers(width=width, own_width=own_width)
        self.summaries = Summaries(dims, ProjectedLSTM, summary, hidden, dropout)
        inputs, widths = (
            [sum(self.summaries.widths), *self.summaries.widths],
            [width] + [own_width] * len(dims),
        )
        self.widest = max(widths)
        self.views = nn.ModuleList(
            nn.Sequential(Dropout(head_dropout), nn.Linear(dim, size), nn.ReLU())
            for dim, size in zip(inputs, widths, strict=True)
        )
        self.heads = nn.ModuleList(two_layers(size, size, out_dim) for size in widths)

    def prepare(self, targets: Tensor, task: Task) -> None:
        self.generator = LabelGenerator(task.signed_targets(targets), len(self.views), self.widest)

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        return Output(self.heads[0](self.views[0](torch.cat(self.summaries(features, masks), 1))))

    def losses(self, batch: Batch, task: Task) -> dict[str, Tensor]:
        summaries, names = self.summaries(batch.features, batch.masks), self.summaries.names
        vectors = [view(x) for view, x in zip(self.views, [torch.cat(summaries, 1), *summaries], strict=True)]
        prediction, *own = (head(vector) for head, vector in zip(self.heads, vectors, strict=True))

        labels = self.generator.labels[:, batch.rows].nan_to_num()
        present = torch.stack([batch.masks[name].any(1, keepdim=True) for name in names])
        weights = (labels[1:] - labels[0]).abs().tanh() * present
        errors = (weights * (torch.stack(own) - labels[1:]).abs()).mean((1, 2))

        # Zeros bring the views to one width, and change no distance.
        padded = [
            nn.functional.pad(vector.detach(), (0, self.widest - vector.shape[1])) for vector in vectors
        ]
        self.generator.update(batch.rows, torch.stack(padded).to(labels.dtype), batch.epoch)
        unimodal = {f"unimodal_{name}": error for name, error in zip(names, errors, strict=True)}
        return {"task": task.loss(prediction, batch.targets), **unimodal}
