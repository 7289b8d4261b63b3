"""The network of recipe=auto and its parts."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls

from dlmf.errors import DlmfError
from dlmf.fusion import FTLMF, LMF, TFN, DualLMF
from dlmf.models import BlendedNetwork
from dlmf.modules.blend import Blend
from dlmf.modules.encoders import make_encoder
from dlmf.modules.windows import Windows
from dlmf.tasks import fit_task
from dlmf.testing import ModelTests

DIMS = {"eeg.alpha": 3, "keys": 2}
USUAL = {"encoder": "conv", "hidden": 6, "dropout": 0.1, "steps": 4, "time_crop": 0.2, "fusion": DualLMF}
TEMPORAL = ["conv", "gru", "transformer"]


def network(out_dim=2, **changes):
    torch.manual_seed(0)
    return BlendedNetwork(DIMS, out_dim, **USUAL | changes)


def draw(seed=0):
    """Gaps anywhere. The first sample lacks a modality, and the second has one step of it."""
    torch.manual_seed(seed)
    masks = {name: torch.rand(5, length) < 0.6 for name, length in zip(DIMS, (11, 3), strict=True)}
    masks["eeg.alpha"][0], masks["eeg.alpha"][1] = False, torch.arange(11) == 7
    return {
        name: torch.randn(*mask.shape, DIMS[name]) * mask[..., None] for name, mask in masks.items()
    }, masks


@given(st.lists(st.booleans(), min_size=1, max_size=30), st.integers(1, 8))
def test_windows_are_the_means_of_equal_shares_of_the_real_steps(flags, most):
    mask, values = torch.tensor([flags]), torch.arange(len(flags)).float().sin()
    weights, real = Windows(most, time_crop=0.3).eval()(mask)
    count = min(most, sum(flags))
    expected = np.repeat(values[mask[0]].numpy(), count).reshape(count, sum(flags)).sum(1) / max(
        1, sum(flags)
    )
    np.testing.assert_allclose((weights @ values)[real], expected, atol=1e-5)
    assert not weights[~real].any()


def test_training_crops_only_what_would_be_shortened():
    torch.manual_seed(0)
    weights, _ = Windows(5, time_crop=0.2)(torch.arange(50) < torch.tensor([5] + [50] * 200).unsqueeze(1))
    torch.testing.assert_close(weights[0], torch.eye(5, 50))
    torch.testing.assert_close(weights.sum(2), torch.ones(201, 5))
    used = (weights[1:].sum(1) > 0).float().mean(0)
    assert used[10:40].eq(1).all() and used[0] < 0.3 and used[-1] < 0.3


@pytest.mark.parametrize("kind", TEMPORAL)
def test_an_encoder_sees_order_but_not_gaps(kind):
    torch.manual_seed(0)
    encoder, steps = make_encoder(kind, 3, 6, 0.1)[0].eval(), torch.randn(1, 7, 3)
    mask = torch.tensor([[0, 1, 1, 0, 1, 1, 0]], dtype=torch.bool)
    (found, real), packed = encoder(steps, mask), steps[mask].unsqueeze(0)
    torch.testing.assert_close(found[real], encoder(packed, real[:, :4])[0][0])
    assert (encoder(packed.flip(1), real[:, :4])[0][0].mean(0) - found[real].mean(0)).norm() > 0.01


@pytest.mark.parametrize(
    "changes", [*({"encoder": kind} for kind in [*TEMPORAL, "lstm"]), {"fusion": None}], ids=str
)
@settings(max_examples=4)
@given(seed=st.integers(0, 1000))
def test_a_prediction_depends_on_neither_padding_nor_the_batch(changes, seed):
    model, (features, masks) = network(**changes), draw(seed)
    model(features, masks)
    for row, expected in enumerate(model.eval()(features, masks).prediction):
        kept = {name: mask[row] if mask[row].any() else slice(1) for name, mask in masks.items()}
        alone = [{name: part[name][[row]][:, kept[name]] for name in DIMS} for part in (features, masks)]
        torch.testing.assert_close(model(*alone).prediction[0], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("fusion", [TFN, LMF, FTLMF, DualLMF, None])
def test_any_fusion_trains_every_weight_and_attends_to_real_steps(fusion):
    model, (features, masks) = network(fusion=fusion), draw()
    model.heads(features, masks).square().sum().backward()
    assert all(weight.grad.isfinite().all() and weight.grad.any() for weight in model.parameters())
    for weights, mask in zip(model.eval().step_attention(features, masks), masks.values(), strict=True):
        torch.testing.assert_close(weights.sum(1), mask.any(1).float())
        assert weights.min() >= 0 and not weights[~mask].any()


class TestBlendedNetwork(ModelTests):
    model, settings = BlendedNetwork, USUAL


def test_weights_grow_in_a_line_with_the_classes():
    small, middle, large = (sum(map(torch.numel, network(count).parameters())) for count in (2, 1002, 2002))
    assert large - middle == middle - small < 100_000


def test_the_papers_attention_refuses_past_its_limit():
    with pytest.raises(DlmfError, match=r"weights of attention, past the limit.*recipe=auto"):
        DualLMF(DIMS, out_dim=3000)


def test_the_blend_finds_the_least_squares_weights_and_drops_noise():
    random = np.random.default_rng(0)
    outputs = random.normal(size=(20_000, 3, 1))
    labels = outputs[:, 0] + 0.3 * outputs[:, 1] + 0.2 * random.normal(size=(20_000, 1))
    task, blend = fit_task("regression", ["y"], labels).with_loss("mse"), Blend([("a", "b")] * 3)
    blend.fit(outputs, labels, task)
    np.testing.assert_allclose(blend.weights, nnls(outputs[..., 0], task.targets(labels)[:, 0])[0], atol=0.03)


@pytest.mark.parametrize(
    "bad", [{"steps": 0}, {"time_crop": 0.5}, {"fused_width": 1.5}, {"encoder": "cnn"}], ids=str
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(DlmfError, match=next(iter(bad))):
        network(**bad)
