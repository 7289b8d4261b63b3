"""What every fusion shares: named inputs, masks, empty modalities and the output bias."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError, require_positive_integers
from dlmf.fusion.steps import zero_padding


class Fusion(nn.Module, ABC):
    """Maps a sequence per modality to the matrix K of shape (d_k, d_h). A subclass writes `fuse`.

    Args:
        dims: the feature width d_m of each modality.
        out_dim: d_h, the number of outputs.
        heads: d_k, the number of ways of weighting the steps.
    """

    def __init__(self, dims: Mapping[str, int], out_dim: int, heads: int = 1) -> None:
        super().__init__()
        if not dims:
            raise DlmfError("a fusion needs at least one modality")
        require_positive_integers(out_dim=out_dim, heads=heads)
        require_positive_integers(**{f"the width of {name}": dim for name, dim in dims.items()})
        self.dims = dict(dims)
        self.out_dim = out_dim
        self.heads = heads
        self.bias = nn.Parameter(torch.zeros(heads, out_dim))

    @classmethod
    def affordable_widths(cls, dims: Mapping[str, int], out_dim: int) -> dict[str, int]:
        """`dims`, or narrower ones where this fusion would refuse them. `recipe=auto` projects to these."""
        return dict(dims)

    @abstractmethod
    def fuse(self, steps: list[Tensor], masks: list[Tensor]) -> Tensor:
        """K without its bias, (batch, heads or 1, out_dim), from the output of `prepare`."""

    def attention(self, steps: list[Tensor], masks: list[Tensor]) -> list[Tensor] | None:
        """For `dlmf explain`: each modality's step weights, (batch, t_m), summing to one, or None."""
        return None

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor] | None = None) -> Tensor:
        """Fuse (batch, t_m, d_m) per modality into (batch, heads, out_dim).

        A mask is (batch, t_m) and true at real steps. Without one, all-zero steps are absent.
        """
        return self.fuse(*self.prepare(features, masks)) + self.bias

    def prepare(
        self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor] | None = None
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Steps and masks in the order of `dims`. Absent steps are zero, and no mask is empty."""
        masks = masks or {}
        self._check(features, masks)
        all_steps, all_masks = [], []
        for name in self.dims:
            mask = masks[name].bool() if name in masks else features[name].ne(0).any(2)
            all_steps.append(zero_padding(features[name], mask))
            # An empty modality becomes zero steps that count, so that only its constant 1 contributes.
            all_masks.append(mask | ~mask.any(1, keepdim=True))
        return all_steps, all_masks

    def _check(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> None:
        if features.keys() != self.dims.keys() or not masks.keys() <= self.dims.keys():
            raise DlmfError(
                f"expected the modalities {list(self.dims)}, got {list(features)} with masks {list(masks)}"
            )
        batch = next(iter(features.values())).shape[0]
        for name, dim in self.dims.items():
            shape = tuple(features[name].shape)
            if len(shape) != 3 or shape[0] != batch or shape[1] == 0 or shape[2] != dim:
                raise DlmfError(f"{name} has shape {shape}; expected ({batch}, steps, {dim})")
            if name in masks and masks[name].shape != shape[:2]:
                raise DlmfError(f"the mask of {name} has shape {tuple(masks[name].shape)}, not {shape[:2]}")
