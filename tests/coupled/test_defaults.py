"""What must be right, or be said, with no option set."""

import numpy as np
import pytest
from tensorly import datasets

from dlmf.coupled import Coupling, coupled_cp
from tests.coupled.helpers import cosines, full

SAMPLES = [Coupling({0: 0, 1: 0})]


@pytest.fixture
def random():
    return np.random.default_rng(0)


@pytest.fixture
def measured(random):
    """Scores, and a tensor of them with 10% noise."""
    scores, b, c = (random.normal(size=(rows, 3)) for rows in (40, 20, 15))
    tensor = full([scores, b, c])
    return scores, random.normal(tensor, 0.1 * tensor.std())


@pytest.mark.parametrize("derived", [np.zeros((3, 0)), np.ones((3, 1)), np.arange(60).reshape(3, 20) % 7])
@pytest.mark.parametrize("sigma", [0, 1e-3])
def test_derived_columns_do_not_overrule_the_other_dataset(measured, random, derived, sigma):
    scores, tensor = measured
    assays = random.normal(scores @ random.normal(size=(3, 3)), 0.8)
    fit = coupled_cp([tensor, np.c_[assays, assays @ derived]], 3, couplings=[Coupling({0: 0, 1: 0}, sigma)])
    assert fit.explained[0] > 0.985 and cosines(scores, fit.cp_tensors[0].factors[0]).min() > 0.999


def test_a_matrix_that_really_is_clean_keeps_its_weight(measured, random):
    scores, tensor = measured
    fit = coupled_cp([tensor, random.normal(scores @ random.normal(size=(3, 6)), 1e-4)], 3, couplings=SAMPLES)
    assert fit.noise[1] == pytest.approx(1e-4, rel=0.2) and not fit.contradicted.any()


@pytest.mark.parametrize("columns", [5, 300])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_contradicted_coupling_is_reported(measured, random, caplog, columns, shuffled):
    scores, tensor = measured
    matrix = random.normal(scores @ random.normal(size=(3, columns)), 0.03)
    matrix = random.permutation(matrix) if shuffled else matrix
    fit = coupled_cp([tensor, matrix], 3, couplings=SAMPLES)
    squares = np.linalg.svd(matrix, compute_uv=False) ** 2
    alone = [coupled_cp(tensor, 3).explained[0], squares[:3].sum() / squares.sum()]
    np.testing.assert_allclose(fit.explained_alone, alone, rtol=1e-6)
    assert (
        fit.contradicted.any()
        == shuffled
        == ("more than noise" in caplog.text)
        == ("contradicted" in repr(fit))
    )


@pytest.mark.parametrize("transposed", [False, True])
def test_coupled_matrices_get_the_principal_axes_of_their_concatenation(measured, random, transposed):
    blocks = [random.normal(measured[0] @ random.normal(size=(3, n)), 0.1) for n in (30, 50)]
    data = [blocks[0], blocks[1].T if transposed else blocks[1]]
    fit = coupled_cp(data, 3, couplings=[Coupling({0: 0, 1: int(transposed)})], tolerance=1e-13)
    left = np.linalg.svd(np.hstack([block / noise for block, noise in zip(blocks, fit.noise, strict=True)])).U
    np.testing.assert_allclose(np.abs(left[:, :3].T @ fit.cp_tensors[0].factors[0]), np.eye(3), atol=1e-5)
    assert fit.conventional == [[0, 1, 2]] * 2 and "convention" in repr(fit) and np.isnan(fit.agreement)


@pytest.mark.parametrize("sigma", [0, 1e-3])
def test_the_unshared_part_of_a_matrix_is_the_same_for_every_seed(measured, random, sigma):
    scores, tensor = measured
    matrix = random.normal(np.c_[scores, random.normal(size=(40, 2))] @ random.normal(size=(5, 30)), 0.05)
    matrix[random.random(matrix.shape) < 0.1] = np.nan
    first, second = (
        coupled_cp([tensor, matrix], [3, 5], couplings=[Coupling({0: 0, 1: 0}, sigma)], seed=seed, starts=3)
        for seed in (0, 1)
    )
    assert first.conventional == [[], [0, 1, 2, 3, 4]] and first.agreement > 0.5
    weights, (own, loadings) = first.cp_tensors[1]
    np.testing.assert_allclose((own.T @ own)[3:], np.eye(5)[3:], atol=1e-9)
    np.testing.assert_allclose(loadings, second.cp_tensors[1].factors[1], atol=2e-3)
    error = np.nansum((matrix - own * weights @ loadings.T) ** 2) / np.nansum(matrix**2)
    assert weights[3] > weights[4] and error == pytest.approx(1 - first.explained[1])


def test_starts_with_one_objective_but_other_components_do_not_agree(random, caplog):
    matrix = (1 + random.random((30, 3))) @ (1 + random.random((3, 20)))  # far from zero, so free to rotate
    fit = coupled_cp(matrix, 3, nonnegative=True, max_iterations=200)
    assert fit.relative_errors[0] < 1e-4 and fit.seed_dependent and "another seed" in caplog.text


@pytest.mark.parametrize("seed", [1, 3, 4])
def test_the_best_fit_of_a_large_tensor_with_gaps_is_found(seed):
    kinetic = datasets.load_kinetic()
    tensor = np.where(kinetic.missing_values_position, np.nan, kinetic.tensor)
    assert coupled_cp(tensor, 4, seed=seed, warn=False).relative_errors[0] < 0.02861


def test_missing_blocks_are_filled_with_plausible_values():
    whole = np.asarray(datasets.load_covid19_serology().tensor)[::3]
    tensor = whole.copy()
    tensor[:73, :3] = tensor[73:, :, :5] = tensor[100:, 2:] = np.nan
    assert np.abs(coupled_cp(tensor, 2, shrink_missing=0, warn=False).reconstruct()).max() > 20
    fit, hidden = coupled_cp(tensor, 2, warn=False), np.isnan(tensor)
    assert fit.shrink_missing[0] > 0 and np.abs(fit.reconstruct()).max() < 10
    assert np.linalg.norm((fit.reconstruct() - whole)[hidden]) < np.linalg.norm(whole[hidden])


def test_a_missing_peak_of_clean_data_is_still_restored():
    peak = np.exp(-(np.linspace(-2, 2, 15)[:, None] ** 2))
    whole = full([peak] * 3)
    fit = coupled_cp(np.random.default_rng(0).normal(np.where(whole > 0.3, np.nan, whole), 1e-3), 1)
    np.testing.assert_allclose(fit.reconstruct(), whole, atol=0.01)


@pytest.mark.parametrize("shapes", [[(9, 12), (9, 7), (9, 5)], [(9, 4, 6), (9, 5, 6)], [(9, 4, 6), (9, 5)]])
@pytest.mark.parametrize("nonnegative", [False, True])
def test_an_exact_coupling_is_the_limit_of_a_tight_one(random, shapes, nonnegative):
    """The first takes a short cut, as one shared factor or one concatenated dataset."""
    shared = {rows: random.random((rows, 2)) for rows in (9, 6)}
    data = [
        random.normal(full([shared.get(n, random.random((n, 2))) for n in shape]), 0.02) for shape in shapes
    ]
    data[0][0, 0] = np.nan
    modes = [0, 2] if len(shapes[1]) == 3 else [0]
    exact, tight = (
        coupled_cp(
            data,
            2,
            couplings=[Coupling(dict.fromkeys(range(len(data)), m), sigma) for m in modes],
            nonnegative=nonnegative,
            noise=0.02,
            starts=2,
            warn=False,
        )
        for sigma in (0, 1e-7)
    )
    misfit = sum(np.nansum((y - exact.reconstruct(k)) ** 2) for k, y in enumerate(data)) / 0.02**2
    assert exact.objective == pytest.approx(misfit) == pytest.approx(tight.objective, rel=1e-4)
