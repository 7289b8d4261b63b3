"""Tensor fusion."""

import math
from collections.abc import Mapping
from functools import reduce

from torch import Tensor, nn

from dlmf.errors import DlmfError
from dlmf.fusion.base import Fusion
from dlmf.fusion.steps import masked_mean

MAX_WEIGHTS = 100_000_000
# Inputs that must be narrowed anyway go down to this many, at which a step is quick.
AFFORDABLE_WEIGHTS = 2_000_000
MAX_CELLS_HELD = 2**18


def _outer(vectors: list[Tensor]) -> Tensor:
    return reduce(lambda left, right: (left.unsqueeze(2) * right.unsqueeze(1)).flatten(1), vectors)


class TFN(Fusion):
    """h = W · ⊗_m [v_m; 1], where v_m is the mean of modality m's real steps (Eq. 1 and 2).

    W has out_dim × Π(d_m + 1) entries, at most `MAX_WEIGHTS`. Heads differ only in their bias.
    """

    def __init__(self, dims: Mapping[str, int], out_dim: int, heads: int = 1) -> None:
        super().__init__(dims, out_dim, heads)
        cells = math.prod(dim + 1 for dim in dims.values())
        # Weights on the meta device take no memory, so any size may be counted there.
        if cells * out_dim > MAX_WEIGHTS and not self.bias.is_meta:
            raise DlmfError(
                f"TFN on widths {list(dims.values())} needs {cells * out_dim:,} weights, past the limit of "
                f"{MAX_WEIGHTS:,}; use narrower encoders, or LMF"
            )
        self.linear = nn.Linear(cells, out_dim, bias=False)

    @classmethod
    def affordable_widths(cls, dims: Mapping[str, int], out_dim: int) -> dict[str, int]:
        if out_dim * math.prod(dim + 1 for dim in dims.values()) <= MAX_WEIGHTS:
            return dict(dims)
        widest = max(1, int((AFFORDABLE_WEIGHTS / out_dim) ** (1 / len(dims))) - 1)
        return {name: min(dim, widest) for name, dim in dims.items()}

    def fuse(self, steps: list[Tensor], masks: list[Tensor]) -> Tensor:
        vectors = [nn.functional.pad(mean, (0, 1), value=1.0) for mean in map(masked_mean, steps, masks)]
        if self.linear.in_features <= MAX_CELLS_HELD or len(vectors) == 1:
            return self.linear(_outer(vectors)).unsqueeze(1)
        # The same sum, as firstᵀ W last, so that no sample's whole outer product is ever held.
        first, last = _outer(vectors[: len(vectors) // 2]), _outer(vectors[len(vectors) // 2 :])
        halfway = nn.functional.linear(last, self.linear.weight.view(-1, last.shape[1]))
        return first.unsqueeze(1) @ halfway.unflatten(1, (self.out_dim, -1)).mT
