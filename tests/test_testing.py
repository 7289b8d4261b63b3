import pytest
import torch
from torch import nn

from dlmf.fusion import FTLMF, LMF, TFN, DualLMF, Fusion
from dlmf.fusion.steps import masked_mean
from dlmf.testing import FusionTests

CHECKS = [name for name in vars(FusionTests) if name.startswith("test_")]


def failures(fusion, **settings):
    suite = type("Suite", (FusionTests,), {"fusion": fusion, "settings": settings})()
    failed = []
    for name in CHECKS:
        try:
            getattr(suite, name)()
        except (AssertionError, RuntimeError):
            failed.append(name)
    return " ".join(failed)


@pytest.mark.parametrize("fusion", [TFN, LMF, FTLMF, DualLMF])
def test_the_built_in_fusions_pass(fusion):
    assert failures(fusion) == ""
    if fusion in (FTLMF, DualLMF):
        assert failures(fusion, heads=2, step_size=2) == ""


class Faulty(Fusion):
    def __init__(self, dims, out_dim, fault):
        super().__init__(dims, out_dim)
        self.fault = fault
        layers = [nn.Linear(dim, out_dim) for dim in dims.values()]
        self.layers = layers if fault == "plain list" else nn.ModuleList(layers)
        self.spare = nn.Linear(1, 1) if fault == "unused layer" else None

    def attention(self, steps, masks):
        return [torch.ones(mask.shape).softmax(1) for mask in masks] if self.fault == "attention" else None

    def fuse(self, steps, masks):
        means = [
            values.mean(1) if self.fault == "mean over padding" else masked_mean(values, mask)
            for values, mask in zip(steps, masks, strict=True)
        ]
        if self.fault == "divides by zero":
            means = [mean / mean.norm(dim=1, keepdim=True) for mean in means]
        if self.fault == "detached":
            means[0] = means[0].detach()
        total = sum(layer(mean) for layer, mean in zip(self.layers, means, strict=True))
        total = total - total.mean(0) if self.fault == "mixes samples" else total
        return total if self.fault == "no head axis" else total.unsqueeze(1)


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("no head axis", "shapes"),
        ("mean over padding", "padding"),
        ("mixes samples", "alone"),
        ("divides by zero", "empty"),
        ("unused layer", "every_parameter"),
        ("plain list", "saved"),
        ("detached", "finite_differences"),
        ("attention", "attention"),
    ],
)
def test_each_fault_is_caught(fault, check):
    assert failures(Faulty, fault=None) == ""
    assert check in failures(Faulty, fault=fault)
