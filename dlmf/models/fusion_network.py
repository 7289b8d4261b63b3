"""The paper's network: an encoder per modality, then a fusion."""

from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

from dlmf.data.batches import Inputs
from dlmf.fusion import Fusion
from dlmf.models.base import Model, Output
from dlmf.modules.encoders import make_encoder
from dlmf.modules.parts import for_modality


class FusionNetwork(Model):
    """Predicts the mean of the rows of K; the paper has one row.

    Args:
        fusion: makes the fusion, given the encoders' widths as `dims`, and `out_dim`.
        encoder: a name in `ENCODERS`, or a function that makes any module; see `ForeignEncoder`.
        hidden, dropout: the encoder's. These and `encoder` are each one value, or one per modality.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        fusion: Callable[..., Fusion],
        encoder: Any,
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
    ) -> None:
        super().__init__()
        made = {
            name: make_encoder(
                for_modality(encoder, name), dim, for_modality(hidden, name), for_modality(dropout, name)
            )
            for name, dim in dims.items()
        }
        # A list, since a ModuleDict would refuse modalities with names such as "eeg.alpha" or "keys".
        self.encoders = nn.ModuleList(module for module, _ in made.values())
        self.fusion = fusion(dims={name: width for name, (_, width) in made.items()}, out_dim=out_dim)

    def encode(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Inputs:
        encoded = Inputs({}, {})
        for name, encoder in zip(self.fusion.dims, self.encoders, strict=True):
            result = encoder(features[name], masks[name])
            steps, mask = result if isinstance(result, tuple) else (result, masks[name])
            encoded.features[name], encoded.masks[name] = steps, mask
        return encoded

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        return Output(self.fusion(*self.encode(features, masks)).mean(1))

    def step_attention(
        self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]
    ) -> list[Tensor] | None:
        encoded = self.encode(features, masks)
        if any(mask.shape != masks[name].shape for name, mask in encoded.masks.items()):
            return None
        return self.fusion.attention(*self.fusion.prepare(*encoded))
