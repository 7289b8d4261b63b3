"""Lets any module be an encoder."""

import inspect
import logging
from collections.abc import Callable

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError
from dlmf.fusion.steps import zero_padding

log = logging.getLogger(__name__)

PROBE_STEPS = 64


class ForeignEncoder(nn.Module):
    """Wraps a module that reads (batch, steps, dim), such as `nn.GRU` with `batch_first=True`.

    Args:
        make: builds the module. It is given those of `dim`, `hidden` and `dropout` that it names.

    The module gets the mask if its `forward` has an argument `mask`. It returns (batch, steps, width) or
    (batch, width), alone or first in a tuple. If it changes the number of steps, their mask must come second.

    Attributes:
        width: that of the output, found by trying the module once.
    """

    def __init__(self, make: Callable[..., nn.Module], dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        wanted = inspect.signature(make).parameters.keys() - getattr(make, "keywords", {}).keys()
        offered = {"dim": dim, "hidden": hidden, "dropout": dropout}
        self.module = make(**{name: value for name, value in offered.items() if name in wanted})
        self.takes_mask = "mask" in inspect.signature(self.module.forward).parameters
        self.width = self._try(dim)

    def forward(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        steps = zero_padding(steps, mask)
        result = self.module(steps, mask=mask) if self.takes_mask else self.module(steps)
        encoded, *rest = result if isinstance(result, tuple) else (result,)
        if encoded.dim() == 2:
            return encoded.unsqueeze(1), mask.any(1, keepdim=True)
        if rest and isinstance(rest[0], Tensor) and rest[0].dtype == torch.bool:
            mask = rest[0]
        if encoded.shape[:-1] != mask.shape:
            raise DlmfError(
                f"the encoder {type(self.module).__name__} turns {tuple(steps.shape)} into "
                f"{tuple(encoded.shape)}; one that changes the steps must return them with their mask"
            )
        return encoded, mask

    @torch.no_grad()
    def _try(self, dim: int) -> int:
        name, half = type(self.module).__name__, PROBE_STEPS // 2
        steps = torch.linspace(-9, 9, 3 * PROBE_STEPS * dim).sin().view(3, PROBE_STEPS, dim)
        mask = (torch.arange(PROBE_STEPS) < half).expand(3, -1)
        self.eval()
        try:
            together, alone = self(steps, mask)[0], self(steps[2:], mask[2:])[0]
            unpadded, real = self(steps[2:, :half], mask[2:, :half])
        except (RuntimeError, TypeError, AssertionError) as error:
            raise DlmfError(f"the encoder {name} cannot read (batch, steps, {dim}): {error}") from None
        self.train()

        def is_as_alone(found: Tensor) -> bool:
            difference = (found[:, : real.shape[1]] - alone[:, : real.shape[1]])[real]
            return bool(difference.norm() <= 1e-3 * alone.norm())

        if not is_as_alone(together[2:]):
            raise DlmfError(
                f"the encoder {name} mixes the samples of a batch; does it need batch_first=true?"
            )
        if not is_as_alone(unpadded):
            log.warning("The encoder %s reads padding; give its forward an argument `mask`, and use it", name)
        return together.shape[2]
