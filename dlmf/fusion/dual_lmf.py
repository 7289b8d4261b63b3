"""Dual low-rank multimodal fusion."""

from collections.abc import Mapping
from functools import reduce
from itertools import cycle

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError, require_positive_integers
from dlmf.fusion.factors import attention_scorer
from dlmf.fusion.steps import mask_scores
from dlmf.fusion.temporal import TemporalFusion

MAX_ATTENTION_WEIGHTS = 250_000_000


class DualLMF(TemporalFusion):
    """K = (1 / R_2) Σ_{r_1, r_2} Π_m Z_mᵀ A_m (Eq. 18), at a cost linear in steps and in modalities.

    Z_m = [V_m, 1] W_m is (t_m, d_h R_1), and A_m = softmax over time of W_4 tanh(W_3 Z_m + b_3) is
    (t_m, d_k R_2) (Eq. 19). The paper has no 1 / R_2; with it the step weights sum to one, as FT-LMF's do.
    W_3 has (d_h R_1)² entries per modality, at most `MAX_ATTENTION_WEIGHTS` in all.

    Args:
        rank: R_1, the rank of the weights over features.
        temporal_rank: R_2, the rank of the weights over steps.
        shared_attention: use one W_3 and W_4 for all modalities, instead of a pair each.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        rank: int = 4,
        temporal_rank: int = 4,
        heads: int = 1,
        step_size: int = 1,
        shared_attention: bool = False,
    ) -> None:
        super().__init__(dims, out_dim, rank, heads, step_size)
        require_positive_integers(temporal_rank=temporal_rank)
        self.temporal_rank = temporal_rank
        count, width = 1 if shared_attention else len(dims), out_dim * rank
        if count * width**2 > MAX_ATTENTION_WEIGHTS and not self.bias.is_meta:
            raise DlmfError(
                f"Dual-LMF with {out_dim:,} outputs at rank {rank} needs {count * width**2:,} weights of "
                f"attention, past the limit of {MAX_ATTENTION_WEIGHTS:,}; use recipe=auto, or a lower rank"
            )
        self.scorers = nn.ModuleList(attention_scorer(width, heads * temporal_rank) for _ in range(count))

    def attend(self, projected: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
        """A_mᵀ per modality: (batch, heads × temporal_rank, windows), each row summing to one."""
        return [
            mask_scores(scorer(values.flatten(2)).mT, mask.unsqueeze(1)).softmax(2)
            for values, mask, scorer in zip(projected, masks, cycle(self.scorers))
        ]

    def attention(self, steps: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
        """The mean of A_m's columns."""
        return self.per_step([weights.mean(1) for weights in self.attend(*self.project(steps, masks))], masks)

    def fuse(self, steps: list[Tensor], masks: list[Tensor]) -> Tensor:
        projected, masks = self.project(steps, masks)
        attended = map(torch.bmm, self.attend(projected, masks), (values.flatten(2) for values in projected))
        product = reduce(torch.mul, attended)
        by_rank = product.unflatten(2, self.factors.shape).unflatten(1, (self.heads, self.temporal_rank))
        return by_rank.sum((2, 4)) / self.temporal_rank
