import pytest
import torch
from torch import nn

from dlmf.errors import DlmfError
from dlmf.fusion import FTLMF, LMF, TFN, DualLMF, Fusion
from dlmf.fusion.steps import masked_mean
from dlmf.models import DirectModel, Model, Output
from dlmf.testing import FusionTests, ModelTests


def failures(kind, **settings):
    tests, role = (FusionTests, "fusion") if issubclass(kind, Fusion) else (ModelTests, "model")
    suite = type("Suite", (tests,), {role: kind, "settings": settings})()
    failed = []
    for name in (name for name in vars(tests) if name.startswith("test_")):
        try:
            getattr(suite, name)()
        except (AssertionError, RuntimeError, DlmfError):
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


class FaultyModel(Model):
    """Without a fault, it has two losses and keeps each training sample's last error."""

    def __init__(self, dims, out_dim, fault, **attributes):
        super().__init__()
        self.fault, self.calls = fault, 0
        self.layer, self.second = nn.Linear(sum(dims.values()), out_dim), nn.Linear(out_dim, 1)
        self.gain = torch.rand(()) if fault == "plain tensor" else 1
        vars(self).update(attributes)

    def prepare(self, targets, task):
        self.register_buffer("errors", torch.zeros(len(targets)), persistent=self.fault == "saved state")

    def parameter_groups(self):
        return [{"params": list((self.layer if self.fault == "no group" else self).parameters())}]

    def pool(self, steps, mask):
        if self.fault == "mean over padding":
            return steps.mean(-2)
        if self.fault == "first step":
            return steps[..., 0, :]
        if self.fault == "divides by zero":
            return steps.sum(-2) / mask.sum(-1, keepdim=True)
        return masked_mean(steps, mask)

    def forward(self, features, masks):
        values = self.gain * self.layer(torch.cat([self.pool(features[n], masks[n]) for n in features], -1))
        if self.fault == "mixes samples":
            values = values - values.mean(0)
        if self.fault == "reads filler" and values.dim() == 3:
            values = values + values.mean(1, keepdim=True)
        if self.fault == "always drops":
            values = nn.functional.dropout(values)
        return Output(values.squeeze(0) if self.fault == "squeezed" else values)

    def losses(self, batch, task):
        prediction = self(batch.features, batch.masks).prediction
        errors, rows = self.second(prediction).square().flatten(), batch.rows.flatten()
        if self.fault == "rebound buffer":
            self.errors = self.errors.index_copy(0, rows, errors.detach())
        else:
            self.errors[rows] = errors.detach()
        if self.fault == "buffer with a graph":
            self.errors[rows] = self.errors[rows] + self.second.bias
        self.calls += self.fault == "Python counter"
        extra = errors.mean()
        if self.fault == "reads the epoch" and batch.epoch > 0:
            extra = 2 * extra
        if self.fault == "tensor on the CPU":
            extra = (errors + torch.ones(len(errors))).mean()
        faulty = {
            "loss per sample": lambda: errors,
            "unused head": extra.detach,
            "missing labels": lambda: extra + batch.targets.mean(),
            "variance of one": lambda: errors.sum() / (len(errors) - 1),
        }
        name = "main" if self.fault == "no task loss" else "task"
        return {name: task.loss(prediction, batch.targets), "extra": faulty.get(self.fault, lambda: extra)()}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"batched_by": "group"},
        {"needs_aligned_steps": True},
        {"fault": "reads the epoch", "capturable": False},
        {"fault": "Python counter", "capturable": False},
    ],
    ids=str,
)
def test_a_sound_model_passes(settings):
    assert failures(FaultyModel, **{"fault": None} | settings) == ""


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ("squeezed", "shapes"),
        ("mean over padding", "amount_of_padding"),
        ("reads filler", "amount_of_padding"),
        ("first step", "place_of_padding"),
        ("mixes samples", "alone"),
        ("always drops", "again"),
        ("divides by zero", "empty"),
        ("no task loss", "named_finite"),
        ("loss per sample", "named_finite"),
        ("missing labels", "named_finite"),
        ("variance of one", "named_finite"),
        ("unused head", "trained"),
        ("no group", "trained"),
        ("plain tensor", "saved"),
        ("saved state", "saved"),
        ("rebound buffer", "in_place"),
        ("Python counter", "in_place"),
        ("buffer with a graph", "in_place"),
        ("reads the epoch", "reads_nothing_back"),
        ("tensor on the CPU", "reads_nothing_back"),
    ],
)
def test_each_fault_of_a_model_is_caught(fault, check):
    assert check in failures(FaultyModel, fault=fault, batched_by="group" if "filler" in fault else "sample")


class MeanLabel(DirectModel):
    def __init__(self, dims, out_dim, saved):
        super().__init__()
        self.register_buffer("mean", torch.zeros(out_dim), persistent=saved)

    def fit(self, features, masks, targets, classify):
        self.mean += targets.nanmean()

    def forward(self, features, masks):
        return Output(self.mean.expand(len(masks["text"]), -1))


def test_a_direct_model_must_save_what_it_fits():
    assert failures(MeanLabel, saved=True) == ""
    assert failures(MeanLabel, saved=False) == "test_every_weight_is_saved"
