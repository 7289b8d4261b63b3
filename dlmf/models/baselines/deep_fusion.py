"""DF: late fusion of one prediction per modality."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dlmf.errors import require_positive_integers
from dlmf.fusion.steps import masked_mean
from dlmf.models.base import Model, Output
from dlmf.modules.parts import dropout_layers, hidden_sizes, two_layers


class DeepFusion(Model):
    """y = MLP(y_1, …, y_M), where y_m = MLP_m(the mean of modality m over time).

    Args:
        hidden, dropout: of each modality's two hidden layers and its input; one value, or one per modality.
        combiner_hidden: the width of the network that combines the predictions.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
        combiner_hidden: int,
    ) -> None:
        super().__init__()
        require_positive_integers(combiner_hidden=combiner_hidden)
        self.names = list(dims)
        settings = zip(dims.values(), hidden_sizes(hidden, dims), dropout_layers(dropout, dims), strict=True)
        self.experts = nn.ModuleList(
            nn.Sequential(drop, nn.Linear(dim, size), nn.ReLU(), *two_layers(size, size, out_dim))
            for dim, size, drop in settings
        )
        self.combiner = two_layers(len(dims) * out_dim, combiner_hidden, out_dim)

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        predictions = [
            expert(masked_mean(features[name], masks[name]))
            for name, expert in zip(self.names, self.experts, strict=True)
        ]
        return Output(self.combiner(torch.cat(predictions, 1)))
