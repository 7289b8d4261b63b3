"""Several modalities in the same rows, so that attention between them spends little on the padding."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dlmf.fusion.steps import front_places, move_steps, zero_padding
from dlmf.modules.parts import last_real
from dlmf.modules.shared_rows import SharedRows, share_rows


class ModalityRows:
    """One modality as (rows, cells, dim), with each sample's real steps in order and zeros elsewhere.

    Attributes:
        owners: (rows, cells), equal for the cells of one sample, and -1 for empty ones.
        positions: (rows, cells), how many real steps of that sample come before.
    """

    def __init__(self, mask: Tensor, shared: SharedRows | None) -> None:
        self.mask, self.shared = mask, shared
        counts = self.pack(mask.long().cumsum(1).unsqueeze(2)).squeeze(2)
        self.positions = (counts - 1).clamp(min=0)
        self.owners = (counts > 0).long() - 1 if shared is None else shared.owners.T

    def pack(self, steps: Tensor) -> Tensor:
        """From (batch, steps, dim) to (rows, cells, dim)."""
        if self.shared is None:
            return move_steps(zero_padding(steps, self.mask), front_places(self.mask))
        return self.shared.pack(steps).transpose(0, 1)

    def last(self, packed: Tensor) -> Tensor:
        """Each sample's last real step, (batch, dim); zero where it has none."""
        if self.shared is None:
            return last_real(packed, self.owners == 0)
        return last_real(self.shared.unpack(packed.transpose(0, 1)), self.mask)

    def sees(self, other: "ModalityRows") -> Tensor:
        """(rows, cells, other's cells): whether two cells hold the same sample."""
        return self.owners.unsqueeze(2) == other.owners.unsqueeze(1)


def lay_out(masks: Mapping[str, Tensor], gap: int) -> dict[str, ModalityRows]:
    """On a CPU, short samples share a row, `gap` cells apart, and it is the same row in every modality.

    Elsewhere each has its own, since a captured or exported graph cannot follow the data's shape.
    """
    steps = torch.cat(list(masks.values()), 1)
    if not steps.is_cpu or torch.compiler.is_exporting():
        return {name: ModalityRows(mask, None) for name, mask in masks.items()}
    rows = share_rows(steps.sum(1).clamp(min=1).tolist())[0]
    in_row, layouts = nn.functional.one_hot(torch.tensor(rows)), {}
    for name, mask in masks.items():
        cells = in_row * (mask.sum(1, keepdim=True) + gap)
        ends = cells.cumsum(0)
        length = max(1, int(ends.max()) - gap)
        columns = ((ends - cells) * in_row).sum(1).tolist()
        layouts[name] = ModalityRows(mask, SharedRows(mask, places=(rows, columns, length)))
    return layouts
