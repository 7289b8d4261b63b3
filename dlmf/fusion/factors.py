"""The low-rank weight tensor of Eq. 4, and the scoring network of Eq. 11 and 19."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from dlmf.errors import require_positive_integers


class LowRankFactors(nn.Module):
    """One factor W_m per modality. Its bias is the row that meets the constant 1 appended to each step."""

    def __init__(self, dims: Iterable[int], out_dim: int, rank: int) -> None:
        super().__init__()
        require_positive_integers(rank=rank)
        self.shape = (out_dim, rank)
        layers = [nn.Linear(dim, out_dim * rank) for dim in dims]
        self.layers = nn.ModuleList(layers)
        with torch.no_grad():
            # Factors that start near 1 keep the product and its gradient alive for any number of modalities.
            for layer in layers[1:]:
                layer.bias.add_(1)
            layers[0].weight.div_(rank**0.5)
            layers[0].bias.zero_()

    def forward(self, steps: Iterable[Tensor]) -> list[Tensor]:
        """Z_m = V_m W_m: from (..., d_m) to (..., out_dim, rank) per modality."""
        return [
            layer(values).unflatten(-1, self.shape) for layer, values in zip(self.layers, steps, strict=True)
        ]


def attention_scorer(width: int, scores: int) -> nn.Sequential:
    """x -> W' tanh(W x + b), from (..., width) to (..., scores)."""
    inner, outer = nn.Linear(width, width), nn.Linear(width, scores, bias=False)
    # From torch's smaller default, weight decay flattens the attention before it learns, which leaves LMF.
    for layer in (inner, outer):
        nn.init.kaiming_uniform_(layer.weight, nonlinearity="tanh")
    return nn.Sequential(inner, nn.Tanh(), outer)
