"""The paper's network: an encoder per modality, then a fusion."""

from collections.abc import Callable, Mapping

from torch import Tensor, nn

from dlmf.fusion import Fusion
from dlmf.models.base import Model, Output
from dlmf.modules.encoders import make_encoder
from dlmf.modules.parts import for_modality


class FusionNetwork(Model):
    """Predicts the mean of the rows of K; the paper has one row.

    Args:
        fusion: makes the fusion, given the encoders' widths as `dims`, and `out_dim`.
        encoder, hidden, dropout: each one value, or one per modality.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        fusion: Callable[..., Fusion],
        encoder: str | Mapping[str, str],
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
    ) -> None:
        super().__init__()
        widths = {name: for_modality(hidden, name) for name in dims}
        # A list, since a ModuleDict would refuse modalities with names such as "eeg.alpha" or "keys".
        self.encoders = nn.ModuleList(
            make_encoder(for_modality(encoder, name), dim, widths[name], for_modality(dropout, name))
            for name, dim in dims.items()
        )
        self.fusion = fusion(dims=widths, out_dim=out_dim)

    def encode(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> dict[str, Tensor]:
        encoders = zip(self.fusion.dims, self.encoders, strict=True)
        return {name: encoder(features[name], masks[name]) for name, encoder in encoders}

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        return Output(self.fusion(self.encode(features, masks), masks).mean(1))
