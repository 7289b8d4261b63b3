"""Each fusion against the same computation on full tensors or in plain loops, in float64."""

import itertools
import math
from functools import reduce

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

from dlmf.errors import DlmfError
from dlmf.fusion import FTLMF, LMF, TFN, DualLMF, ft_lmf

FUSIONS = [TFN, LMF, FTLMF, DualLMF]
small = st.integers(1, 3)


@st.composite
def inputs(draw):
    """Features and masks of 1 to 5 modalities, with gaps anywhere and some modalities empty."""
    torch.manual_seed(draw(st.integers(0, 2**16)))
    batch = draw(small)
    shapes = draw(st.lists(st.tuples(st.integers(1, 4), small), min_size=1, max_size=5))
    features = {f"m{m}": torch.randn(batch, *shape, dtype=torch.float64) for m, shape in enumerate(shapes)}
    return features, {name: torch.rand(values.shape[:2]) < 0.7 for name, values in features.items()}


def build(kind, features, **settings):
    fusion = kind({name: values.shape[2] for name, values in features.items()}, **settings).double()
    for parameter in fusion.parameters():
        torch.nn.init.normal_(parameter, std=0.7)
    return fusion


def samples(features, masks, step_size=1):
    """Per sample, each modality's real steps with a 1 appended, averaged `step_size` at a time."""
    for sample in range(len(next(iter(masks.values())))):
        sequences = []
        for name, values in features.items():
            real = values[sample][masks[name][sample]]
            real = real if len(real) else torch.zeros_like(values[sample, :1])
            real = torch.stack([window.mean(0) for window in real.split(step_size)])
            sequences.append(torch.cat([real, torch.ones_like(real[:, :1])], 1))
        yield sequences


def outer(vectors):
    return reduce(lambda left, right: torch.tensordot(left, right, 0), vectors)


def factor_matrices(fusion):
    """W_m as (out_dim, rank, d_m + 1)."""
    layers = fusion.factors.layers
    return [torch.cat([x.weight, x.bias[:, None]], 1).unflatten(0, fusion.factors.shape) for x in layers]


def weight_tensor(fusion):
    """Eq. 4, flattened to (out_dim, Π(d_m + 1))."""
    factors, (out_dim, rank) = factor_matrices(fusion), fusion.factors.shape
    slices = [sum(outer(w[i, r] for w in factors) for r in range(rank)) for i in range(out_dim)]
    return torch.stack(slices).flatten(1)


def step_groups(fusion, sequences):
    """Eq. 8: H as (Π t_m, out_dim)."""
    weights = weight_tensor(fusion)
    return torch.stack([weights @ outer(group).flatten() for group in itertools.product(*sequences)])


def scores(scorer, values):
    return torch.tanh(values @ scorer[0].weight.T + scorer[0].bias) @ scorer[2].weight.T


@pytest.mark.parametrize("cells_held", [1, 2**18])
@given(inputs(), small, small)
def test_tfn_is_a_linear_map_of_the_outer_product(cells_held, data, out_dim, heads):
    tfn = build(TFN, data[0], out_dim=out_dim, heads=heads)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dlmf.fusion.tfn.MAX_CELLS_HELD", cells_held)
        fused = tfn(*data)
    for actual, sequences in zip(fused, samples(*data), strict=True):
        assert_close(actual, tfn.linear.weight @ outer(v.mean(0) for v in sequences).flatten() + tfn.bias)


@given(inputs(), small, small, small)
def test_lmf_is_tfn_with_the_rebuilt_weight_tensor(data, out_dim, heads, rank):
    lmf = build(LMF, data[0], out_dim=out_dim, heads=heads, rank=rank)
    tfn = build(TFN, data[0], out_dim=out_dim, heads=heads)
    tfn.load_state_dict({"linear.weight": weight_tensor(lmf), "bias": lmf.bias})
    assert_close(lmf(*data), tfn(*data))


@given(inputs(), small, small, small, small)
def test_ft_lmf_is_a_loop_over_step_groups(data, out_dim, heads, rank, step_size):
    fusion = build(FTLMF, data[0], out_dim=out_dim, heads=heads, rank=rank, step_size=step_size)
    for actual, sequences in zip(fusion(*data), samples(*data, step_size), strict=True):
        groups = step_groups(fusion, sequences)
        assert_close(actual, scores(fusion.scorer, groups).softmax(0).T @ groups + fusion.bias)


@given(inputs(), st.sampled_from([1, 7, 40]))
def test_chunks_change_neither_ft_lmf_nor_its_gradients(data, cells):
    fusion = build(FTLMF, data[0], out_dim=2, heads=2)
    whole = fusion(*data)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ft_lmf, "CPU_CHUNK_CELLS", cells)
        chunked = fusion(*data)
    assert_close(chunked, whole)
    assert_close(*(torch.autograd.grad(k.square().sum(), fusion.parameters()) for k in (chunked, whole)))


@given(inputs(), small, small, small, small, small, st.booleans())
def test_dual_lmf_is_equation_14_on_full_tensors(data, out_dim, heads, rank, temporal_rank, step, shared):
    sizes = {"out_dim": out_dim, "heads": heads, "rank": rank, "temporal_rank": temporal_rank}
    fusion = build(DualLMF, data[0], **sizes, step_size=step, shared_attention=shared)
    assert len(fusion.scorers) == (1 if shared else len(data[0]))
    for actual, sequences in zip(fusion(*data), samples(*data, step), strict=True):
        attention = [
            scores(scorer, v @ w.flatten(0, 1).T).softmax(0).unflatten(1, (heads, temporal_rank))
            for v, w, scorer in zip(sequences, factor_matrices(fusion), itertools.cycle(fusion.scorers))
        ]
        w_k = [sum(outer(a[:, j, r] for a in attention) for r in range(temporal_rank)) for j in range(heads)]
        expected = torch.stack(w_k).flatten(1) @ step_groups(fusion, sequences) / temporal_rank
        assert_close(actual, expected + fusion.bias)


@pytest.mark.parametrize("kind", [FTLMF, DualLMF])
@given(inputs(), small, small)
def test_one_window_gives_lmf(kind, data, out_dim, heads):
    longest = max(mask.shape[1] for mask in data[1].values())
    lmf = build(LMF, data[0], out_dim=out_dim, heads=heads)
    temporal = build(kind, data[0], out_dim=out_dim, heads=heads, step_size=longest)
    temporal.load_state_dict(lmf.state_dict(), strict=False)
    assert_close(temporal(*data), lmf(*data))


@pytest.mark.parametrize("kind", FUSIONS)
@given(inputs(), st.integers(0, 2), st.integers(0, 2), small)
def test_padding_and_the_rest_of_the_batch_change_nothing(kind, data, left, right, step_size):
    features, masks = data
    settings = {"step_size": step_size} if kind in (FTLMF, DualLMF) else {}
    fusion = build(kind, features, out_dim=2, **settings)
    expected = fusion(features, masks)[:1]
    pad = torch.nn.functional.pad
    masks = {name: pad(mask[:1], (left, right)) for name, mask in masks.items()}
    features = {name: pad(values[:1], (0, 0, left, right)) for name, values in features.items()}
    junk = {name: values.where(masks[name][..., None], math.nan) for name, values in features.items()}
    assert_close(fusion(junk, masks), expected)
    assert_close(fusion({name: values.nan_to_num() for name, values in junk.items()}), expected)


@pytest.mark.parametrize("kind", FUSIONS)
@pytest.mark.parametrize("modalities", [1, 3, 5])
def test_every_parameter_gets_a_finite_gradient_beside_an_empty_modality(kind, modalities):
    torch.manual_seed(0)
    features = {f"m{m}": torch.randn(3, 3, 2) for m in range(modalities)}
    features["m0"][0] = 0
    fusion = kind(dict.fromkeys(features, 2), out_dim=2)
    fusion(features).square().sum().backward()
    for name, parameter in fusion.named_parameters():
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name


def test_dual_lmf_costs_are_linear_in_steps_and_modalities():
    def flops(modalities, steps):
        features = {f"m{m}": torch.ones(1, steps, 8) for m in range(modalities)}
        with FlopCounterMode(display=False) as counter:
            DualLMF(dict.fromkeys(features, 8), 2)(features)
        return counter.get_total_flops()

    assert flops(6, 20) == 3 * flops(2, 20) > 0
    assert flops(2, 200) == 10 * flops(2, 20)


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda: TFN(dict.fromkeys("abcd", 200), 1), "past the limit"),
        (lambda: FTLMF(dict.fromkeys("abc", 1), 1)(dict.fromkeys("abc", torch.ones(1, 500, 1))), "500 × 500"),
        (lambda: LMF({"a": 2}, 1, rank=0), "rank must be"),
        (lambda: LMF({"a": 2}, 1)({"b": torch.ones(1, 1, 2)}), "expected the modalities"),
        (lambda: LMF({"a": 2}, 1)({"a": torch.ones(4, 2)}), r"a has shape \(4, 2\)"),
        (lambda: LMF({"a": 2}, 1)({"a": torch.ones(4, 3, 2)}, {"a": torch.ones(4, 2)}), "the mask of a"),
    ],
)
def test_errors_give_the_sizes(act, message):
    with pytest.raises(DlmfError, match=message):
        act()
