import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.isotonic import IsotonicRegression

from dlmf.coupled import Coupling, coupled_cp
from dlmf.errors import DlmfError
from tests.coupled.helpers import cosines, coupled_pair, full, leaves

GRID = np.linspace(0, 1, 40)[:, None]
PEAKS = np.exp(-0.5 * ((GRID - [0.35, 0.6]) / 0.1) ** 2)


def spectra(noise, seed=0):
    random = np.random.default_rng(seed)
    truth = [random.exponential(size=(8, 2)), PEAKS, random.exponential(size=(5, 2))]
    return random.normal(full(truth), noise), truth


def has_one_peak(factor):
    return all((np.diff(np.sign(steps[steps != 0])) <= 0).all() for steps in np.diff(factor.T))


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("missing", [False, True])
def test_a_smooth_fit_minimises_its_stated_objective(nonnegative, missing):
    y, _ = spectra(0.1)
    y[:4, 10] = y[:, 20] = np.nan if missing else 0
    fit = coupled_cp(
        y, 2, smooth={1: 20, 2: 0.01}, nonnegative=nonnegative, noise=1, starts=1, tolerance=1e-13
    )
    [factors] = leaves(fit)
    terms = torch.einsum("ir,jr,kr->rijk", *factors)
    value = (torch.tensor(y) - terms.sum(0))[~np.isnan(y)].square().sum()
    assert fit.relative_errors[0] ** 2 == pytest.approx(value.item() / np.nansum(y**2))
    value = value + 20 * terms.diff(n=2, dim=2).square().sum() + 0.01 * terms.diff(n=2, dim=3).square().sum()
    value.backward()
    assert fit.converged and fit.objective == pytest.approx(value.item(), rel=1e-9)
    for factor in factors:
        gradient = torch.where((factor > 1e-9) | (not nonnegative), factor.grad, factor.grad.clamp(max=0))
        assert (gradient * factor.norm(dim=0)).abs().max() < 0.01


@pytest.mark.parametrize(
    "options", [{"smooth": {1: 3}}, {"unimodal": [1]}, {"smooth": {1: 3}, "unimodal": [1]}]
)
def test_true_constraints_bring_noisy_spectra_closer(options):
    y, _ = spectra(1.0)
    plain, held = (
        coupled_cp(y, 2, starts=2, warn=False, **its).cp_tensors[0].factors[1] for its in ({}, options)
    )
    assert 1 - cosines(PEAKS, held).mean() < 0.6 * (1 - cosines(PEAKS, plain).mean())
    assert "unimodal" not in options or (has_one_peak(held) and held.min() >= 0)


@given(st.integers(0, 1000))
def test_a_unimodal_component_is_the_best_over_every_peak(seed):
    noisy = np.random.default_rng(seed).normal(PEAKS[::2, 0], 0.1)
    ones = np.ones((3, 1))
    fit = coupled_cp(ones * noisy, 1, unimodal=[1], init=[ones, None], fixed=[0], starts=1)

    def error(values, increasing):
        fitted = IsotonicRegression(y_min=0, increasing=increasing).fit_transform(range(len(values)), values)
        return np.sum((fitted - values) ** 2)

    best = min(error(noisy[:peak], True) + error(noisy[peak:], False) for peak in range(4, 12))
    assert np.sum((fit.reconstruct()[0] - noisy) ** 2) == pytest.approx(best)


@pytest.mark.parametrize("nonnegative", [False, True])
def test_a_sparse_shared_factor_has_the_true_zeros(nonnegative):
    random = np.random.default_rng(0)
    scores = np.stack([random.permutation(np.r_[1 + random.random(5), np.zeros(15)]) for _ in "ab"], axis=1)
    data = [random.normal(full([scores, *random.random((n, 6, 2))]), 0.02) for n in (2, 1)]
    fit = coupled_cp(data, 2, couplings=[Coupling({0: 0, 1: 0})], sparse={0: 0.75}, nonnegative=nonnegative)
    for _, factors in fit.cp_tensors:
        assert sorted(map(tuple, factors[0].T != 0)) == sorted(map(tuple, scores.T != 0))
    assert (np.diff(fit.trace) <= 0).all()


def test_fixed_factors_keep_their_order_and_sign():
    y, truth = spectra(0.01)
    known = PEAKS * [-1, 1e-3]
    weights, factors = coupled_cp(y, 2, init=[None, known, None], fixed=[1]).cp_tensors[0]
    np.testing.assert_allclose(factors[1], known / np.linalg.norm(known, axis=0))
    np.testing.assert_allclose(full([factors[0] * weights, *factors[1:]]), full(truth), atol=0.02)


@pytest.mark.parametrize("sigma", [0, 1e-3])
def test_a_warm_start_resumes_and_fixed_loadings_score_new_samples(sigma):
    data, truth = coupled_pair(shapes=[(7, 6, 20), (5, 20)], noise=(0.02, 0.02))
    old, new = ([y[..., rows] for y in data] for rows in (slice(12), slice(12, None)))
    options = {"couplings": [Coupling({0: 2, 1: 1}, sigma)], "noise": 0.02}
    fit = coupled_cp(old, 2, **options)
    again = coupled_cp(old, 2, init=fit, **options)
    assert len(again.trace) <= 3 and again.objective == pytest.approx(fit.objective) and again.starts == 1
    scored = coupled_cp(new, 2, init=fit, fixed=[[0, 1], [0]], **options)
    np.testing.assert_allclose(scored.cp_tensors[1].factors[0], fit.cp_tensors[1].factors[0])
    assert cosines(truth[0][2][12:], scored.cp_tensors[0].factors[2]).min() > 0.999
    assert scored.explained.min() > 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"smooth": 3}, "a number by mode"),
        ({"smooth": True}, "a positive weight"),
        ({"sparse": {0: 1}}, "share of zeros"),
        ({"sparse": {0: 0.5}, "unimodal": True}, "not both"),
        ({"unimodal": "time"}, "no mode time"),
        ({"unimodal": [0, 1]}, "a list of its modes"),
        ({"smooth": {2: 1}, "couplings": [Coupling({0: 2, 1: 2}, 0.1)]}, "only if its coupling is exact"),
        ({"fixed": [[1], []]}, "init lacks"),
        ({"init": [[np.ones((3, 2)), None, None], None]}, r"must be finite and \(7, 2\)"),
        ({"centre": True, "nonnegative": True}, "both centred and nonnegative"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(DlmfError, match=message):
        coupled_cp(coupled_pair()[0], 2, **options)
