"""New samples, saved fits and diagnostics."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.optimize
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dlmf.coupled import Coupling, coupled_cp, load_fit, tweedie_cp
from dlmf.errors import DlmfError
from tests.coupled.helpers import coupled_pair, full

(CUBE, TABLE), _ = coupled_pair(shapes=[(7, 6, 30), (9, 30)], rank=3, noise=(0.1, 0.1), positive=True)
COUPLINGS = [Coupling({0: 2, 1: 1})]


@pytest.mark.parametrize("nonnegative", [False, True])
def test_scores_are_the_least_squares_fit_of_each_new_sample(nonnegative):
    fit = coupled_cp(
        [CUBE[..., :20], TABLE[:, :20]], 3, couplings=COUPLINGS, nonnegative=nonnegative, starts=2
    )
    for k, new in enumerate([CUBE[..., 20:] - 0.3, TABLE[:, 20:] - 0.3]):
        new[np.random.default_rng(0).random(new.shape) < 0.15] = new[..., 0] = np.nan
        scores, residuals = fit.project(new, k, -1, return_residuals=True)
        weights, (*others, _) = fit.cp_tensors[k]
        design = weights * (scipy.linalg.khatri_rao(*others) if k == 0 else others[0])
        assert scores.shape == (10, 3) and np.isnan(scores[0]).all()
        for sample, own in zip(new.reshape(-1, 10).T[1:], scores[1:], strict=True):
            seen = ~np.isnan(sample)
            solve = scipy.optimize.nnls if nonnegative else np.linalg.lstsq
            np.testing.assert_allclose(own, solve(design[seen], sample[seen])[0], atol=1e-5)
        np.testing.assert_allclose(residuals, new - (design @ scores.T).reshape(new.shape), atol=1e-9)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (coupled_cp, {"centre": True, "scale": True}),
        (coupled_cp, {"nonnegative": True, "smooth": {1: 0.1}, "shrink_missing": 0.05}),
        (coupled_cp, {"pin_scale": True}),
        (tweedie_cp, {"power": 1}),
    ],
)
def test_a_saved_fit_gives_its_own_samples_their_scores(tmp_path, method, options):
    y = np.abs(CUBE.T)
    y[::3, 0] = np.nan
    fit = method({"a/b": y}, 2, starts=1, tolerance=1e-13, **options)
    fit.save(tmp_path / "fit")
    scores = fit.cp_tensors[0].factors[0]
    for its in (fit, load_fit(tmp_path / "fit"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_allclose(its.project(y[:4], "a/b"), scores[:4], atol=1e-4)
        np.testing.assert_allclose(its.project(y[5]), scores[5:6], atol=1e-4)
        np.testing.assert_array_equal(its.reconstruct(), fit.reconstruct())


def test_a_centred_and_scaled_matrix_gives_principal_components():
    frame = pd.DataFrame(TABLE.T * np.geomspace(1, 1e4, 9), columns=list("abcdefghi")).assign(constant=0.1)
    fit = coupled_cp(frame[:20], 2, centre=True, scale=True)
    pca = make_pipeline(StandardScaler(), PCA(2)).fit(frame[:20])
    scores, residuals = fit.project(frame.iloc[20:, ::-1], return_residuals=True)
    expected = pca.transform(frame[20:])
    np.testing.assert_allclose(np.abs(scores * fit.cp_tensors[0].weights), np.abs(expected), atol=1e-7)
    np.testing.assert_allclose(frame[20:] - residuals, pca.inverse_transform(expected), atol=1e-6)
    with pytest.raises(DlmfError, match="cannot take new rows"):
        fit.project(frame[:20], mode=1)
    with pytest.raises(DlmfError, match=r"has shape \(3, 4\), not \(any, 10\)"):
        fit.project(np.ones((3, 4)))


@pytest.mark.parametrize("content", [b"", b"text", None, {"version": 1}, {"version": 99}, {"version": [{}]}])
def test_a_file_that_is_no_fit_is_named(tmp_path, content):
    if isinstance(content, dict):
        np.savez(tmp_path / "factors.npz", **content)
    elif content is not None:
        (tmp_path / "factors.npz").write_bytes(content)
    with pytest.raises(DlmfError, match=r"factors\.npz"):
        load_fit(tmp_path)


def test_core_consistency_equals_that_of_a_dense_solve():
    for rank in (3, 4):
        fit = coupled_cp(CUBE, rank, starts=1, warn=False)
        weights, (a, b, c) = fit.cp_tensors[0]
        core = np.linalg.lstsq(np.kron(np.kron(a * weights, b), c), CUBE.ravel())[0]
        expected = 100 - 100 * np.sum((core - full([np.eye(rank)] * 3).ravel()) ** 2) / rank
        assert fit.core_consistency[0] == pytest.approx(expected) and (expected > 95) == (rank == 3)


def test_leverage_and_residual_tell_two_kinds_of_outlier_apart():
    y = CUBE.T.copy()
    y[3] *= 6
    y[8] += np.random.default_rng(0).normal(0, 1, y[8].shape)
    y[0, 0] = np.nan
    fit = coupled_cp(y, 3, starts=2, tolerance=1e-12)
    table, scores = fit.influence(), fit.cp_tensors[0].factors[0]
    np.testing.assert_allclose(table.leverage, np.diag(scores @ np.linalg.pinv(scores)))
    np.testing.assert_allclose(table.residual, np.nansum((y - fit.reconstruct()) ** 2, axis=(1, 2)))
    assert (table.leverage.idxmax(), table.residual.idxmax(), table.observed[0]) == (3, 8, 35)
    pd.testing.assert_frame_equal(fit.influence(y), table, rtol=1e-3)


def test_diagnostics_refuse_data_that_has_changed():
    y = CUBE.copy()
    fit = coupled_cp(y, 1)
    y *= 2
    with pytest.raises(DlmfError, match="changed after the fit"):
        fit.influence()


def test_only_true_components_survive_a_split():
    couplings = [Coupling({0: 2, 1: 1}, np.full(30, 1e-3))]
    right, excessive = (
        coupled_cp(
            [CUBE, TABLE], rank, couplings=couplings, starts=2, max_iterations=100, warn=False
        ).split_half(-1)
        for rank in (3, 4)
    )
    assert right.min() > 0.98 and excessive[0] < 0.9
