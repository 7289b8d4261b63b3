"""Fine-grained temporal low-rank multimodal fusion."""

import math
from collections.abc import Mapping
from functools import reduce

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from dlmf.errors import DlmfError
from dlmf.fusion.factors import attention_scorer
from dlmf.fusion.steps import mask_scores
from dlmf.fusion.temporal import TemporalFusion

MAX_CELLS_PER_SAMPLE = 100_000_000
# Cells of H held at once. A CPU is fastest when they fit its cache, a GPU when kernels are few.
CPU_CHUNK_CELLS = 2**20
GPU_CHUNK_CELLS = 2**25


def _all_groups(factors: list[Tensor]) -> Tensor:
    """The products over every choice of one step per factor: (..., t_m) each to (..., Π t_m)."""
    return reduce(lambda left, right: (left.unsqueeze(-1) * right.unsqueeze(-2)).flatten(-2), factors)


class FTLMF(TemporalFusion):
    """K = Σ_l softmax_l(W_2 tanh(W_1 H[l] + b_1)) H[l] (Eq. 8 to 11).

    l = (l_1, …, l_M) picks one step per modality, and H[l] is the LMF of those steps. H has
    out_dim × Π t_m cells per sample, at most `MAX_CELLS_PER_SAMPLE`. A large H is made in chunks, and made
    again in the backward pass, so it is never held whole.
    """

    def __init__(
        self, dims: Mapping[str, int], out_dim: int, rank: int = 4, heads: int = 1, step_size: int = 1
    ) -> None:
        super().__init__(dims, out_dim, rank, heads, step_size)
        self.scorer = attention_scorer(out_dim, heads)

    def fuse(self, steps: list[Tensor], masks: list[Tensor]) -> Tensor:
        projected, masks = self.project(steps, masks)
        # Exported graphs serve any size, so they can neither check one nor loop over chunks.
        if torch.compiler.is_exporting():
            return self._attend(*self._halves(projected, masks))[0]
        cells = self._count_cells([mask.shape[1] for mask in masks])
        halves = self._halves(projected, masks)
        budget = CPU_CHUNK_CELLS if steps[0].is_cpu else GPU_CHUNK_CELLS
        if cells * len(steps[0]) <= budget:
            return self._attend(*halves)[0]
        samples = max(1, budget // cells)
        rows = max(1, budget // (self.out_dim * halves[-1].shape[1]))
        chunks = zip(*(half.split(samples) for half in halves), strict=True)
        return torch.cat([self._attend_in_chunks(rows, *chunk) for chunk in chunks])

    def attention(self, steps: list[Tensor], masks: list[Tensor]) -> list[Tensor]:
        """The softmax over step groups, averaged over heads and summed over the other modalities' steps."""
        projected, windows = self.project(steps, masks)
        lengths = [mask.shape[1] for mask in windows]
        self._count_cells(lengths)
        groups = self._score(*self._halves(projected, windows))[1].softmax(2).mean(1)
        # The last half's groups come first.
        groups = groups.unflatten(1, (-1, math.prod(lengths[: (len(lengths) + 1) // 2]))).mT
        groups = groups.reshape(-1, *lengths)
        sums = [groups.movedim(1 + m, 1).reshape(len(groups), t, -1).sum(2) for m, t in enumerate(lengths)]
        return self.per_step(sums, masks)

    def _count_cells(self, lengths: list[int]) -> int:
        cells = self.out_dim * math.prod(lengths)
        if cells > MAX_CELLS_PER_SAMPLE:
            raise DlmfError(
                f"FT-LMF on {' × '.join(map(str, lengths))} steps with {self.out_dim} output(s) needs "
                f"{cells:,} cells per sample, past the limit of {MAX_CELLS_PER_SAMPLE:,}; "
                "raise step_size, or use Dual-LMF"
            )
        return cells

    @staticmethod
    def _halves(projected: list[Tensor], masks: list[Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Step groups of the first and of the last modalities, (batch, out_dim, rank, groups), with masks.

        H is their matrix product over the rank, so the rank axis never stands beside all of H.
        """
        factors = [values.permute(0, 2, 3, 1) for values in projected]
        if len(factors) == 1:
            factors.append(torch.ones_like(factors[0][..., :1]))
            masks = [masks[0], torch.ones_like(masks[0][:, :1])]
        middle = (len(factors) + 1) // 2
        first, last = slice(middle), slice(middle, None)
        weights = [mask.to(factors[0].dtype) for mask in masks]
        return (
            _all_groups(factors[first]),
            _all_groups(weights[first]) > 0,
            _all_groups(factors[last]),
            _all_groups(weights[last]) > 0,
        )

    def _score(
        self, first: Tensor, first_mask: Tensor, last: Tensor, last_mask: Tensor
    ) -> tuple[Tensor, Tensor]:
        """H at these step groups, (batch, groups, out_dim), and their scores, (batch, heads, groups)."""
        fused = (last.mT @ first).flatten(2).mT
        mask = (last_mask.unsqueeze(2) & first_mask.unsqueeze(1)).flatten(1)
        return fused, mask_scores(self.scorer(fused).mT, mask.unsqueeze(1))

    def _attend(self, *halves: Tensor) -> tuple[Tensor, Tensor]:
        """K over these step groups, (batch, heads, out_dim), and the log of its softmax's denominator."""
        fused, scores = self._score(*halves)
        return scores.softmax(2) @ fused, scores.logsumexp(2, keepdim=True)

    def _attend_in_chunks(
        self, rows: int, first: Tensor, first_mask: Tensor, last: Tensor, last_mask: Tensor
    ) -> Tensor:
        parts = [
            checkpoint(self._attend, *chunk, last, last_mask, use_reentrant=False, preserve_rng_state=False)
            for chunk in zip(first.split(rows, -1), first_mask.split(rows, -1), strict=True)
        ]
        means, log_masses = (torch.stack(column) for column in zip(*parts, strict=True))
        return (log_masses.softmax(0) * means).sum(0)
