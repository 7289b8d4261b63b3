"""The floor that every model should beat."""

from collections.abc import Mapping

import torch
from torch import Tensor

from dlmf.models.base import DirectModel, Output


class Constant(DirectModel):
    """Predicts zero, which the task turns into the training median or the training majority."""

    def __init__(self, dims: Mapping[str, int], out_dim: int) -> None:
        super().__init__()
        self.out_dim = out_dim

    def fit(
        self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor], targets: Tensor, classify: bool
    ) -> None:
        """The task has already fitted the constant."""

    def shorten(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return steps[:, :1].clone(), mask[:, :1]

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        steps = next(iter(features.values()))
        return Output(torch.zeros(steps.shape[0], self.out_dim, dtype=steps.dtype, device=steps.device))
