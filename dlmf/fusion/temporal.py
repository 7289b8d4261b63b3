"""What FT-LMF and Dual-LMF share: low-rank factors applied to every step."""

from collections.abc import Mapping

from torch import Tensor

from dlmf.errors import require_positive_integers
from dlmf.fusion.base import Fusion
from dlmf.fusion.factors import LowRankFactors
from dlmf.fusion.steps import pool_steps


class TemporalFusion(Fusion):
    """A fusion that keeps the steps apart, after averaging each `step_size` of them (Fig. 5)."""

    def __init__(self, dims: Mapping[str, int], out_dim: int, rank: int, heads: int, step_size: int) -> None:
        super().__init__(dims, out_dim, heads)
        require_positive_integers(step_size=step_size)
        self.step_size = step_size
        self.factors = LowRankFactors(dims.values(), out_dim, rank)

    def project(self, steps: list[Tensor], masks: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Z_m, (batch, windows, out_dim, rank), and its mask (batch, windows), per modality."""
        pooled = [pool_steps(values, mask, self.step_size) for values, mask in zip(steps, masks, strict=True)]
        return self.factors(values for values, _ in pooled), [mask for _, mask in pooled]

    def per_step(self, weights: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
        """Share each window's weight, (batch, windows), among its steps, (batch, steps)."""
        if self.step_size == 1:
            return weights
        shared = []
        for values, mask in zip(weights, masks, strict=True):
            window = (mask.cumsum(1) - 1).clamp(min=0) // self.step_size
            sizes = (mask.sum(1, keepdim=True) - window * self.step_size).clamp(max=self.step_size)
            shared.append(values.gather(1, window) * mask / sizes)
        return shared
