from functools import cache

import pytest
import torch

from dlmf.build import model_factory
from dlmf.config.composing import compose


@cache
def default_settings(name):
    return compose("train", [f"model={name}"])["model"]


@pytest.fixture(scope="session")
def build():
    """A baseline from its real settings, in evaluation mode."""

    def build(name, dims, out_dim=2, **settings):
        torch.manual_seed(0)
        return model_factory(default_settings(name) | settings)(dims=dims, out_dim=out_dim).eval()

    return build


@pytest.fixture(scope="session")
def draw():
    """Features and masks with gaps anywhere. `steps` is one length, or one per modality."""

    def draw(dims, steps=6, leading=(5,), seed=0):
        random = torch.Generator().manual_seed(seed)
        features, masks = {}, {}
        for name, dim in dims.items():
            shape = (*leading, steps[name] if isinstance(steps, dict) else steps)
            masks[name] = torch.rand(shape, generator=random) < 0.7
            features[name] = torch.randn(*shape, dim, generator=random) * masks[name].unsqueeze(-1)
        return features, masks

    return draw
