"""Averaging a sequence's real steps into windows, whose edges may fall inside a step."""

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError, require_positive_integers


def window_weights(mask: Tensor, edges: Tensor) -> Tensor:
    """Each step's share of each window's mean, (batch, windows, steps). An empty window has only zeros.

    `edges`, (batch, windows + 1), count real steps, so windows do not depend on where the padding is.
    """
    starts = torch.where(mask, mask.long().cumsum(1) - 1, 2 * mask.shape[1]).to(edges.dtype)
    covered = (edges.unsqueeze(2) - starts.unsqueeze(1)).clamp_(0, 1)
    widths = (edges[:, 1:] - edges[:, :-1]).clamp(min=1e-6)
    return (covered[:, 1:] - covered[:, :-1]).div_(widths.unsqueeze(2))


class Windows(nn.Module):
    """Shortens each sample to at most `steps` windows. One that is no longer than that keeps its steps.

    In training, a longer one first loses a random share of up to `time_crop` at each end.
    """

    def __init__(self, steps: int, time_crop: float) -> None:
        super().__init__()
        require_positive_integers(steps=steps)
        if not isinstance(time_crop, int | float) or not 0 <= time_crop < 0.5:
            raise DlmfError(f"time_crop must be at least 0 and below 0.5, not {time_crop!r}")
        self.steps, self.time_crop = steps, time_crop

    def forward(self, mask: Tensor) -> tuple[Tensor, Tensor]:
        """`window_weights`, and the windows' mask, (batch, windows). The real windows come first."""
        most = self.steps if torch.compiler.is_exporting() else min(self.steps, mask.shape[1])
        lengths, numbers = mask.sum(1, keepdim=True).float(), torch.arange(most + 1, device=mask.device)
        counts, start, end = lengths.clamp(max=self.steps), 0.0, lengths
        if self.training and self.time_crop:
            cuts = self.time_crop * lengths * torch.rand(2, *lengths.shape, device=mask.device)
            start, lost = cuts.minimum((lengths - counts) / 2)
            end = lengths - lost
        edges = start + (end - start) * numbers.minimum(counts) / counts.clamp(min=1)
        return window_weights(mask, edges), numbers[:-1] < counts
