"""Standardisation by the training split's statistics."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.data.dataset import Split
from dlmf.data.steps import Steps


class FeatureScaler(nn.Module):
    """(x − mean) × gain per feature of one modality. Missing values and absent steps become zero."""

    mean: Tensor
    gain: Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        # In float64 for the sake of features that are; float32 ones meet it rounded.
        self.register_buffer("mean", torch.zeros(dim, dtype=torch.float64))
        self.register_buffer("gain", torch.ones(dim))

    def fit(self, steps: Steps) -> None:
        """Use the finite values of the real steps, in float64 and a block at a time."""

        def moments(centre: np.ndarray) -> np.ndarray:
            sums = np.zeros((3, steps.shape[2]))
            for block in steps.blocks():
                values = steps.real(block) - centre
                finite = np.isfinite(values)
                values[~finite] = 0
                sums += finite.sum(0), values.sum(0), np.einsum("ij,ij->j", values, values)
            return sums[1:] / np.maximum(sums[0], 1)

        mean = moments(np.zeros(steps.shape[2]))[0]
        spread = np.sqrt(moments(mean)[1])
        # Nothing can be learnt about a feature that never varies in training, so it is switched off.
        varies = spread > np.maximum(
            (1e-7 if steps.values.dtype == np.float32 else 1e-14) * np.abs(mean), 1e-30
        )
        self.mean.copy_(torch.from_numpy(mean))
        self.gain.copy_(torch.from_numpy(varies / np.where(varies, spread, 1)))

    def _centred(self, steps: Tensor) -> Tensor:
        return (steps - self.mean.to(steps.dtype)).float()

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        return torch.where(mask.unsqueeze(-1) & steps.isfinite(), self._centred(steps) * self.gain, 0)

    def of_real_steps(self, steps: Tensor) -> Tensor:
        """`forward` for (steps, features) that are all real. A CPU is slow to choose value by value."""
        if steps.sum().isfinite():
            return self._centred(steps).mul_(self.gain)
        return self(steps, steps.new_ones(len(steps), dtype=torch.bool))


class Standardiser(nn.Module):
    """A `FeatureScaler` per modality. Until fitted, it only zeroes what is missing."""

    def __init__(self, dims: Mapping[str, int]) -> None:
        super().__init__()
        self.dims = dict(dims)
        self.scalers = {name: FeatureScaler(dim) for name, dim in dims.items()}
        self.registered = nn.ModuleList(self.scalers.values())

    def fit(self, train: Split, skip: tuple[str, ...] = ()) -> None:
        for name, scaler in self.scalers.items():
            if name not in skip:
                scaler.fit(train.features[name])

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {name: scaler(features[name], masks[name]) for name, scaler in self.scalers.items()}
