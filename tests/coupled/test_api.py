import doctest
import subprocess
import sys

import numpy as np
import pytest
import tensorly as tl
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from dlmf.coupled import Coupling, TweedieCoupling, api, coupled_cp, decomposition, maps
from dlmf.errors import DlmfError
from tests.coupled.helpers import cosines, coupled_pair, full

LAST = {0: -1, 1: -1}
COUPLED = {"couplings": [Coupling(LAST, 1e-3)]}


def test_import_loads_neither_lightning_nor_hydra():
    heavy = "{'hydra', 'omegaconf', 'pytorch_lightning', 'matplotlib', 'tensorly'}"
    subprocess.run(
        [sys.executable, "-c", f"import sys, dlmf.coupled; assert not {heavy} & set(sys.modules)"], check=True
    )


@pytest.mark.parametrize("module", [api, decomposition, maps])
def test_docstring_examples_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


def test_result_is_what_tensorly_expects():
    data, truth = coupled_pair(shapes=[(17, 16, 18), (15, 19, 18)])
    fit = coupled_cp(data, 2, **COUPLED)
    np.testing.assert_allclose(fit.noise, [0.2, 0.05], rtol=0.05)
    assert fit.converged and fit.agreement > 0.5 and not fit.degenerate.any()
    for k, (y, converted) in enumerate(zip(data, fit.to_tensorly(), strict=True)):
        model = tl.cp_to_tensor(fit.cp_tensors[k])
        np.testing.assert_allclose(model, converted.to_tensor())
        np.testing.assert_allclose(model, fit.reconstruct(k))
        assert fit.relative_errors[k] == pytest.approx(np.linalg.norm(y - model) / np.linalg.norm(y))
        assert min(cosines(*pair).min() for pair in zip(truth[k], converted.factors, strict=True)) > 0.999
    np.testing.assert_allclose(fit.cp_tensors[0].factors[2], fit.cp_tensors[1].factors[2], atol=5e-3)


def test_inputs_are_never_changed_and_a_seed_fixes_the_result():
    data, _ = coupled_pair()
    data[0][0, 0] = np.nan
    data[1] = data[1][::-1]
    matrix = np.eye(8)[:5]
    copies = [array.copy() for array in (*data, matrix)]
    global_state = torch.get_rng_state()
    options = {
        "couplings": [Coupling(LAST, 0.01, {0: matrix, 1: matrix}, components=2)],
        "max_iterations": 20,
    }
    first, again, other = (coupled_cp(data, 4, seed=seed, warn=False, **options) for seed in (3, 3, 4))
    for array, copy in zip((*data, matrix), copies, strict=True):
        np.testing.assert_array_equal(array, copy)
    np.testing.assert_array_equal(first.reconstruct(0), again.reconstruct(0))
    assert first.objective != other.objective
    assert torch.get_rng_state().equal(global_state)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_tensors_in_tensors_out(device, dtype):
    data, _ = coupled_pair(noise=(0.1, 0.001))
    data[0][0, 0] = np.nan
    tensors = [torch.tensor(y, dtype=dtype, device=device, requires_grad=True) for y in data]
    fit, reference = coupled_cp(tensors, 2, **COUPLED), coupled_cp(data, 2, **COUPLED)
    weights, factors = fit.cp_tensors[0]
    assert all(
        t.dtype == dtype and t.device.type == device and not t.is_inference() for t in (weights, *factors)
    )
    assert fit.converged
    np.testing.assert_allclose(fit.noise, reference.noise, rtol=1e-3)
    np.testing.assert_allclose(fit.reconstruct(0).cpu(), reference.reconstruct(0), atol=2e-3)


def test_a_batch_equals_its_problems_one_by_one():
    problems = [coupled_pair(seed)[0] for seed in range(5)]
    problems[2][0][1, 1] = np.nan
    batch = coupled_cp(
        [np.stack(arrays) for arrays in zip(*problems, strict=True)], 2, batched=True, **COUPLED
    )
    assert len(list(batch)) == 5
    for number, data in enumerate(problems):
        single = coupled_cp(data, 2, **COUPLED)
        assert batch[number].objective == pytest.approx(single.objective, rel=1e-5)
        np.testing.assert_allclose(batch.reconstruct(0)[number], single.reconstruct(0), atol=2e-3)


@pytest.mark.parametrize("options", [{}, {"nonnegative": True}, {"pin_scale": True}])
@pytest.mark.parametrize("sigma", [0, 1e-3])
def test_rank_above_a_dimension_and_a_zero_slice(options, sigma):
    data, _ = coupled_pair(shapes=[(2, 9, 8), (3, 8)], rank=4, noise=(0.01, 0.01), positive=True)
    data[0][:, 3] = 0
    fit = coupled_cp(
        data, 4, couplings=[Coupling(LAST, sigma)], noise=0.01, max_iterations=150, warn=False, **options
    )
    assert (fit.relative_errors < 0.03).all()
    assert np.abs(fit.reconstruct(0)[:, 3]).max() < 1e-6


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_unit_of_a_dataset_does_not_matter(dtype):
    data = [y.astype(dtype) for y in coupled_pair()[0]]
    plain, scaled = coupled_cp(data, 2, **COUPLED), coupled_cp([data[0] * 1e6, data[1] * 1e-6], 2, **COUPLED)
    np.testing.assert_allclose(scaled.noise, plain.noise * [1e6, 1e-6], rtol=1e-4)
    np.testing.assert_allclose(scaled.reconstruct(0) / 1e6, plain.reconstruct(0), atol=5e-3)


@given(
    st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=3), min_size=2, max_size=3),
    st.integers(1, 5),
    st.sampled_from([0, 1e-3, 1]),
    st.booleans(),
    st.booleans(),
)
def test_any_small_problem_gives_a_finite_fit(shapes, rank, sigma, nonnegative, missing):
    random = np.random.default_rng(0)
    data = [random.random((3, *shape)) for shape in shapes]
    if missing:
        data[0][1] = np.nan
    coupling = Coupling(dict.fromkeys(range(len(data)), 0), sigma)
    fit = coupled_cp(
        data, rank, couplings=[coupling], nonnegative=nonnegative, max_iterations=15, starts=2, warn=False
    )
    assert np.isfinite(fit.objective) and (fit.relative_errors <= 1).all()
    assert all(np.isfinite(factor).all() for _, factors in fit.cp_tensors for factor in factors)


def test_a_coupling_fills_a_slice_that_one_dataset_lacks():
    data, truth = coupled_pair(noise=(0.01, 0.01))
    data[0][..., 5] = np.nan
    assert (coupled_cp(data, 2).reconstruct(0)[..., 5] == 0).all()
    np.testing.assert_allclose(coupled_cp(data, 2, **COUPLED).reconstruct(0), full(truth[0]), atol=0.05)


def test_a_tensor_settles_the_rotation_of_a_clean_matrix():
    data, truth = coupled_pair(shapes=[(20, 8), (9, 10, 8)], rank=3, noise=(1e-4, 0.05))
    fit = coupled_cp(data, 3, couplings=[Coupling(LAST)])
    assert cosines(truth[0][0], fit.cp_tensors[0].factors[0]).min() > 0.999


@pytest.mark.parametrize("seed", range(3))
def test_a_partial_coupling_finds_the_shared_components(seed):
    _, truth = coupled_pair(seed, shapes=[(9, 9, 12), (9, 9, 12)], rank=4)
    random = np.random.default_rng(seed)
    truth[1][2] = np.hstack([truth[0][2][:, :2], 3 * random.normal(size=(12, 2))])
    data = [random.normal(full(factors), 0.1) for factors in truth]
    fit = coupled_cp(data, 4, couplings=[Coupling(LAST, 0, components=2)])
    for _, factors in fit.cp_tensors:
        assert cosines(truth[0][2][:, :2], factors[2][:, :2]).min() > 0.999


def test_nonnegativity_can_be_asked_of_some_modes():
    _, (truth, _) = coupled_pair()
    truth[1] = np.abs(truth[1])
    fit = coupled_cp(full(truth), 2, nonnegative=[[1]])
    weights, factors = fit.cp_tensors[0]
    assert fit.relative_errors[0] < 1e-6 and factors[1].min() >= 0 > factors[0].min() and (weights > 0).all()


@pytest.mark.parametrize("options", [{}, {"nonnegative": True}, {"missing": True}])
def test_a_large_tensor_is_fitted_to_its_noise(options):
    (y, _), (truth, _) = coupled_pair(shapes=[(25, 450, 20), (2, 2, 20)], rank=4, positive=True)
    if options.get("missing"):
        y[np.random.default_rng(0).random(y.shape) < 0.3] = np.nan
    fit = coupled_cp(y, 4, nonnegative=options.get("nonnegative", False))
    assert np.nansum((y - fit.reconstruct()) ** 2) < np.nansum((y - full(truth)) ** 2)


def test_a_long_coupled_mode_builds_no_square_matrix():
    class Largest(TorchDispatchMode):
        entries = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **(kwargs or {}))
            self.entries = max(self.entries, result.numel() if isinstance(result, torch.Tensor) else 0)
            return result

    data, truth = coupled_pair(shapes=[(5, 6, 10_000), (7, 10_000)])
    data[1][0, ::2] = np.nan
    with Largest() as largest:
        fit = coupled_cp(data, 2, couplings=[Coupling(LAST, 1e-4)], starts=2, tolerance=1e-6)
    assert 0 < largest.entries < 1e6
    assert cosines(truth[0][2], fit.cp_tensors[0].factors[2]).min() > 0.99


def test_joint_compression_keeps_the_coupling_and_the_fit():
    data, _ = coupled_pair(shapes=[(25, 30, 40), (20, 35, 40)], rank=3)
    whole, small = (coupled_cp(data, 3, couplings=[Coupling(LAST)], compress=size) for size in (None, 5))
    np.testing.assert_allclose(small.cp_tensors[0].factors[2], small.cp_tensors[1].factors[2], atol=1e-9)
    np.testing.assert_allclose(small.relative_errors, whole.relative_errors, rtol=1e-3)
    np.testing.assert_allclose(small.noise, whole.noise, rtol=0.02)
    assert small.objective == pytest.approx(objective_of(data, small))


def objective_of(data, fit):
    return sum(np.sum((y - fit.reconstruct(k)) ** 2) / fit.noise[k] ** 2 for k, y in enumerate(data))


def test_a_degenerate_fit_is_flagged(caplog):
    a, b = np.random.default_rng(0).normal(size=(2, 6, 1))
    without_best_rank_two = full([a, a, b]) + full([a, b, a]) + full([b, a, a])
    fit = coupled_cp(without_best_rank_two, 2, max_iterations=50)
    assert fit.degenerate[0] and "dataset 0 is degenerate" in caplog.text


def test_growth_inside_a_missing_region_is_flagged_and_can_be_stopped():
    y = np.array([[0, 1], [1, np.nan]])  # rank 1 approaches this only as the missing entry goes to infinity
    assert coupled_cp(y, 1, warn=False).degenerate[0]
    fit = coupled_cp(y, 1, noise=1, shrink_missing=0.01)
    model = fit.reconstruct()
    assert fit.converged and not fit.degenerate[0]
    assert fit.objective == pytest.approx(np.nansum((y - model) ** 2) + 0.01 * model[1, 1] ** 2)
    assert fit.relative_errors[0] ** 2 == pytest.approx(np.nansum((y - model) ** 2) / 2)


def test_a_fit_that_is_cut_short_says_so(caplog):
    assert not coupled_cp(coupled_pair()[0], 4, max_iterations=2).converged
    assert "did not converge" in caplog.text


ONES = np.ones((3, 4, 5))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"couplings": [Coupling({0: 0, 1: 1})]},
            "mode 0 of dataset 0 has 3 rows but mode 1 of dataset 1 has 4",
        ),
        (
            {"datasets": {"a": ONES, "b": ONES}, "couplings": [Coupling({"a": 0, "b": 1})]},
            "mode 1 of dataset b",
        ),
        (
            {"couplings": [Coupling({0: 0, 1: 1}, maps={1: np.ones((3, 5))})]},
            "map for mode 1 of dataset 1.*4 columns",
        ),
        ({"couplings": [Coupling({0: 0, 1: 3})]}, "mode 3 of dataset 1"),
        ({"couplings": [Coupling({0: 0, 2: 0})]}, "name dataset 2"),
        ({"couplings": [Coupling({0: 0})]}, "two or more datasets"),
        ({"couplings": [Coupling(LAST, -1)]}, "zero or more"),
        ({"couplings": [Coupling(LAST, [1, 2])]}, "one number, or 5"),
        ({"couplings": [Coupling(LAST, components=3)]}, "whose rank is 2"),
        ({"couplings": [Coupling(LAST, offset=np.ones(5))]}, "pin_scale"),
        ({"couplings": [TweedieCoupling(LAST, 0.1)]}, "must be a Coupling"),
        (
            {
                "datasets": [np.ones((3, 3))] * 2,
                "couplings": [Coupling({0: 0, 1: 0}), Coupling({0: 1, 1: 0})],
            },
            "each other",
        ),
        ({"datasets": [ONES, np.ones(4)]}, "dataset 1 has shape"),
        ({"datasets": [ONES, ONES * np.inf]}, "dataset 1 is infinite at index 0 of mode 0"),
        ({"datasets": [ONES, ONES * np.nan]}, "dataset 1 holds nothing"),
        ({"datasets": [ONES, ONES * 1j]}, "real numbers"),
        ({"datasets": [ONES, ONES[:2]], "batched": True}, "dataset 1 holds 2 problems"),
        ({"datasets": []}, "at least one"),
        ({"rank": [2, 0]}, "rank of dataset 1"),
        ({"rank": [2, 2, 2]}, "3 values for 2 datasets"),
        ({"noise": [1, 0]}, "noise of dataset 1"),
        ({"nonnegative": [[3], False]}, "nonnegative for dataset 0"),
        ({"compress": 3, "nonnegative": True}, "cannot be compressed"),
        ({"starts": 0}, "starts"),
        ({"device": "tpu"}, "cpu or cuda"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(DlmfError, match=message):
        coupled_cp(**{"datasets": [ONES, ONES], "rank": 2} | arguments)


def test_an_exact_coupling_that_nothing_can_meet_is_an_error():
    matrices = np.random.default_rng(0).normal(size=(2, 30, 8))
    with pytest.raises(DlmfError, match="sigma above 0"):
        coupled_cp(coupled_pair()[0], 2, couplings=[Coupling(LAST, 0, dict(enumerate(matrices)))])
