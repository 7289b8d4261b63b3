"""What the tests of fusions and of models share."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

import torch
from torch import Tensor, nn

Named = dict[str, Tensor]
M = TypeVar("M", bound=nn.Module)


def require_close(found: Tensor, expected: Tensor, fault: str) -> None:
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5, msg=lambda detail: f"{fault}\n{detail}")


@torch.no_grad()
def nudge(module: M, size: float) -> M:
    """Add noise to every parameter."""
    for parameter in module.parameters():
        parameter.add_(size * torch.randn_like(parameter))
    return module


def random_inputs(
    dims: Mapping[str, int], leading: tuple[int, ...], lengths: Iterable[int]
) -> tuple[Named, Named]:
    """Features and masks. Steps are absent at any place, but each sequence keeps at least one."""
    features, masks = {}, {}
    for (name, dim), length in zip(dims.items(), lengths, strict=True):
        features[name] = torch.randn(*leading, length, dim)
        draws = torch.rand(*leading, length)
        masks[name] = (draws > 0.3) | (draws == draws.amax(-1, keepdim=True))
    return features, masks
