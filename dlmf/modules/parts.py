"""What several models share. Nothing here reads a value back or has a shape that depends on the data."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError, require_positive_integers
from dlmf.fusion.steps import zero_padding
from dlmf.modules.dropout import Dropout
from dlmf.modules.lstm import MaskedLSTM

T = TypeVar("T")


def for_modality(setting: T | Mapping[str, T], modality: str) -> T:
    """A setting is one value for all, or a value per modality with `other` for those it does not name."""
    if not isinstance(setting, Mapping):
        return setting
    if modality not in setting and "other" not in setting:
        raise DlmfError(f"a setting for {', '.join(setting)} needs a value for {modality}, or for `other`")
    return setting[modality if modality in setting else "other"]


def hidden_sizes(hidden: int | Mapping[str, int], names: Iterable[str]) -> list[int]:
    sizes = {name: for_modality(hidden, name) for name in names}
    require_positive_integers(**{f"hidden.{name}": size for name, size in sizes.items()})
    return list(sizes.values())


def dropout_layers(
    dropout: float | Mapping[str, float], names: Iterable[str], kind: type[Dropout] = Dropout
) -> nn.ModuleList:
    return nn.ModuleList(kind(for_modality(dropout, name)) for name in names)


def two_layers(dim: int, hidden: int, out_dim: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(dim, hidden), nn.ReLU(), nn.Linear(hidden, out_dim))


def block_mask(rows: list[int], columns: list[int]) -> Tensor:
    """Ones where a row and a column belong to the same modality, given how many each modality has."""
    return torch.block_diag(*(torch.ones(shape) for shape in zip(rows, columns, strict=True)))


def common_length(masks: Mapping[str, Tensor]) -> int:
    """The number of steps that all modalities have, but for those with one."""
    length = max(mask.shape[1] for mask in masks.values())
    if any(mask.shape[1] not in (1, length) for mask in masks.values()):
        lengths = ", ".join(f"{name} has {mask.shape[1]}" for name, mask in masks.items())
        raise DlmfError(f"this model needs the modalities aligned step by step, but {lengths}")
    return length


def real_moments(masks: Mapping[str, Tensor]) -> Tensor:
    """The steps, (batch, steps), at which any sequence is real. One-step modalities repeat at each.

    Where a sample's sequences are all empty, its one-step modalities are still read once. So it gets the
    same prediction in a batch whose sequences are cut to one step.
    """
    length = common_length(masks)
    moments = torch.stack([mask for mask in masks.values() if mask.shape[1] == length]).any(0)
    anything = torch.cat(list(masks.values()), 1).any(1, keepdim=True)
    first = torch.arange(length, device=moments.device) == 0
    return moments | (first & anything & ~moments.any(1, keepdim=True))


def last_real(states: Tensor, mask: Tensor) -> Tensor:
    """The state at each sample's last real step, (batch, hidden); zero where there is none."""
    last = (mask * torch.arange(mask.shape[1], device=mask.device)).amax(1)
    chosen = states.gather(1, last[:, None, None].expand(-1, 1, states.shape[2])).squeeze(1)
    return zero_padding(chosen, mask.any(1))


class BidirectionalLSTM(nn.Module):
    """From (batch, steps, dim) to both directions' states at the real steps, (batch, steps, 2 hidden)."""

    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.onward = MaskedLSTM(dim, hidden)
        self.reverse = MaskedLSTM(dim, hidden)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        return torch.cat([self.onward(steps, mask), self.reverse(steps.flip(1), mask.flip(1)).flip(1)], 2)
