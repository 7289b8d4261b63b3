"""Low-rank multimodal fusion."""

from collections.abc import Mapping
from functools import reduce

import torch
from torch import Tensor

from dlmf.fusion.base import Fusion
from dlmf.fusion.factors import LowRankFactors
from dlmf.fusion.steps import masked_mean


class LMF(Fusion):
    """h = Σ_r Π_m W_{m,r}ᵀ [v_m; 1], where v_m is the mean of modality m's real steps (Eq. 7).

    This is TFN with a weight tensor of the given rank. Heads differ only in their bias.
    """

    def __init__(self, dims: Mapping[str, int], out_dim: int, rank: int = 4, heads: int = 1) -> None:
        super().__init__(dims, out_dim, heads)
        self.factors = LowRankFactors(dims.values(), out_dim, rank)

    def fuse(self, steps: list[Tensor], masks: list[Tensor]) -> Tensor:
        projected = self.factors(map(masked_mean, steps, masks))
        return reduce(torch.mul, projected).sum(-1).unsqueeze(1)
