"""Training with modalities missing at random, so that a model learns to do without them."""

import torch

from dlmf.data.batches import Inputs
from dlmf.fusion.steps import zero_padding


def drop_modalities(inputs: Inputs, chance: float) -> Inputs:
    """Each sample loses each modality with the given chance. One that would lose all keeps one of its own."""
    present = torch.stack([mask.any(-1) for mask in inputs.masks.values()])
    draws = torch.rand(present.shape, device=present.device).where(present, -1)
    kept = (draws >= chance) | (draws == draws.amax(0))
    masks = {
        name: mask & keep.unsqueeze(-1) for (name, mask), keep in zip(inputs.masks.items(), kept, strict=True)
    }
    return Inputs({name: zero_padding(steps, masks[name]) for name, steps in inputs.features.items()}, masks)
