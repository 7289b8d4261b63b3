"""The coupled update against dense solvers."""

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import torch

from dlmf.coupled import Coupling, coupled_cp, dirichlet_map, interpolation_map
from dlmf.coupled.couplings import Dimensions, read_links
from dlmf.coupled.inputs import read_datasets
from dlmf.coupled.solver import joint_solvers
from dlmf.coupled.solver.algebra import factors_of
from dlmf.coupled.solver.normal_equations import EquationBuilder


@pytest.mark.parametrize("nonnegative", [None, "active set", "barrier"])
@pytest.mark.parametrize("missing", [False, True])
@pytest.mark.parametrize("mapped", [None, "dense", "narrow"])
def test_pinned_update_equals_a_dense_least_squares_solve(mapped, missing, nonnegative, monkeypatch):
    if nonnegative == "barrier":
        monkeypatch.setattr(joint_solvers, "ACTIVE_SET_ROUNDS", 1)
    random = np.random.default_rng(1)
    shapes, ranks, noise = [(4, 5, 6), (7, 8 if mapped else 6)], [3, 2], [0.5, 0.1]
    if mapped == "narrow":  # long enough to be solved in several blocks
        shapes = [(4, 5, 90), (7, 70)]
    data = [random.normal(size=shape) for shape in shapes]
    if missing:
        data[0][random.random(shapes[0]) < 0.3] = np.nan
    maps = [random.normal(size=(5, shape[-1])) if mapped else np.eye(6) for shape in shapes]
    if mapped == "narrow":
        maps = [interpolation_map(np.linspace(0, 1, n), np.linspace(0.1, 1, 80)) for n in (90, 70)]
    rows = len(maps[0])
    sigma, offset = random.uniform(0.05, 1, rows), random.normal(size=(rows, 2))
    coupling = Coupling(
        {0: 2, 1: 1}, sigma, dict(enumerate(maps)) if mapped else None, offset, {0: [2, 0], 1: [0, 1]}
    )
    factors = {
        (k, mode): torch.tensor(random.normal(size=(1, ranks[k], n)))
        for k, shape in enumerate(shapes)
        for mode, n in enumerate(shape)
    }
    keys = [(0, 2), (1, 1)]
    factors |= {key: factors[key].abs() for key in keys}

    blocks, targets = [], []
    for k, y in enumerate(data):
        others = [factor[0].T.numpy() for factor in factors_of(factors, k)[:-1]]
        product = scipy.linalg.khatri_rao(*others) if len(others) == 2 else others[0]
        unfolded = np.moveaxis(y, -1, 0).ravel()
        blocks.append(np.kron(np.eye(y.shape[-1]), product)[~np.isnan(unfolded)] / noise[k])
        targets.append(unfolded[~np.isnan(unfolded)] / noise[k])
    gaps = (
        np.hstack([np.kron(maps[0], np.eye(3)[[2, 0]]), -np.kron(maps[1], np.eye(2))])
        / sigma.repeat(2)[:, None]
    )
    matrix = np.vstack([scipy.linalg.block_diag(*blocks), gaps])
    target = np.concatenate([*targets, offset.ravel() / sigma.repeat(2)])
    expected = scipy.optimize.nnls(matrix, target)[0] if nonnegative else np.linalg.lstsq(matrix, target)[0]

    datasets = read_datasets(data, ranks, batched=False, device=None)
    links = read_links([coupling], Coupling, [Dimensions(d.name, d.shape, d.rank) for d in datasets], "cpu")
    equations = {
        (k, mode): EquationBuilder(datasets[k])(factors_of(factors, k), mode).weighted(
            torch.tensor([noise[k] ** -2], dtype=torch.float64)
        )
        for k, mode in keys
    }
    solution = joint_solvers.solve_jointly(links, equations, factors, True, keys if nonnegative else [])
    np.testing.assert_allclose(
        np.concatenate([solution[key][0].T.flatten() for key in keys]), expected, atol=1e-5
    )


@pytest.mark.parametrize("seed", range(3))
def test_nonnegativity_under_an_exact_dense_coupling(seed):
    """Clipped signals are not band-limited, so many bounds bind at once, and guessing them cycles."""
    random = np.random.default_rng(seed)
    data, maps = [], {}
    for k, samples in enumerate((17, 24)):
        signals = np.sin(2 * np.pi * np.outer(np.arange(samples) / samples, [1, 2]) + seed).clip(min=0)
        data.append(random.normal(np.einsum("ir,jr,kr->ijk", *random.random((2, 5, 2)), signals), 0.01))
        maps[k] = dirichlet_map(samples, 24)
    fit = coupled_cp(data, 2, couplings=[Coupling({0: 2, 1: 2}, 0, maps)], nonnegative=True, starts=1)
    coarse, fine = (factors[2] for _, factors in fit.cp_tensors)
    assert fit.converged and fit.relative_errors.max() < 0.15 and min(coarse.min(), fine.min()) >= 0
    np.testing.assert_allclose(maps[0] @ coarse * (17 / 24) ** 0.5, fine, atol=1e-6)
