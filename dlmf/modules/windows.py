"""Averaging a sequence's real steps into windows, whose edges may fall inside a step."""

import torch
from torch import Tensor


def window_weights(mask: Tensor, edges: Tensor) -> Tensor:
    """Each step's share of each window's mean, (batch, windows, steps). An empty window has only zeros.

    `edges`, (batch, windows + 1), count real steps, so windows do not depend on where the padding is.
    """
    starts = torch.where(mask, mask.long().cumsum(1) - 1, 2 * mask.shape[1]).to(edges.dtype)
    covered = (edges.unsqueeze(2) - starts.unsqueeze(1)).clamp_(0, 1)
    widths = (edges[:, 1:] - edges[:, :-1]).clamp(min=1e-6)
    return (covered[:, 1:] - covered[:, :-1]).div_(widths.unsqueeze(2))
