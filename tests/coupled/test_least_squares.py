"""The objective, written out plainly, against what the solver reaches."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dlmf.coupled import Coupling, coupled_cp
from dlmf.coupled.solver.least_squares import LeastSquares
from tests.coupled.helpers import coupled_pair, full, leaves, objective

RANDOM = np.random.default_rng(5)
MAP, OTHER_MAP = RANDOM.normal(size=(2, 5, 8))
LAST = {0: 2, 1: 2}
CASES = {
    "none": {"couplings": []},
    "plain": {"couplings": [Coupling(LAST, 0.01)]},
    "maps": {"couplings": [Coupling(LAST, 0.01, {0: MAP, 1: MAP + 0.1 * OTHER_MAP})]},
    "long mode": {"couplings": [Coupling({0: 2, 1: 1}, 0.001)], "shapes": [(3, 4, 250), (5, 250)]},
    "one map": {"couplings": [Coupling(LAST, 0.02, {1: np.eye(8) + 0.05 * RANDOM.normal(size=(8, 8))})]},
    "partial": {"couplings": [Coupling(LAST, 0.01, components=1)], "rank": [2, 3]},
    "positions": {"couplings": [Coupling(LAST, 0.01, components={0: [1], 1: [0]})]},
    "spread per row": {"couplings": [Coupling(LAST, np.geomspace(1e-3, 1, 8))]},
    "missing": {"couplings": [Coupling(LAST, 0.01, {0: MAP, 1: MAP})], "missing": True},
    "nonnegative": {"couplings": [Coupling(LAST, 0.01)], "nonnegative": True, "missing": True},
    "nonnegative maps": {"couplings": [Coupling(LAST, 0.01, {0: MAP, 1: MAP})], "nonnegative": True},
    "pinned": {"couplings": [Coupling(LAST, 0.01)], "pin_scale": True},
    "offset": {
        "couplings": [Coupling(LAST, 0.05, offset=0.1 * RANDOM.normal(size=(8, 2)))],
        "pin_scale": True,
    },
    "three datasets": {
        "couplings": [Coupling({0: 2, 1: 3, 2: 1}, 0.02)],
        "shapes": [(7, 6, 8), (3, 4, 5, 8), (9, 8)],
    },
    "chain": {
        "couplings": [Coupling(LAST, 0.02, {0: MAP, 1: MAP}), Coupling({1: 2, 2: 1}, 0.01, {1: MAP, 2: MAP})],
        "shapes": [(7, 6, 8), (5, 9, 8), (9, 8)],
    },
    "two maps on one factor": {
        "couplings": [
            Coupling(LAST, 1e-3, {0: MAP, 1: MAP}),
            Coupling({1: 2, 2: 2}, 0.01, {1: OTHER_MAP, 2: OTHER_MAP}),
        ],
        "shapes": [(7, 6, 8), (5, 9, 8), (4, 5, 8)],
    },
    "every mode": {
        "couplings": [Coupling({0: 2, 1: 1}, 0.02), Coupling({0: 0, 1: 0}, 0.5)],
        "shapes": [(7, 6, 8), (7, 8)],
    },
}


def solve(case, seed=0, **options):
    options = {"rank": 2} | CASES[case] | options
    shapes = options.pop("shapes", [(7, 6, 8), (5, 9, 8)])
    noise = [0.2, 0.1, 0.15][: len(shapes)]
    data, _ = coupled_pair(seed, shapes, noise=noise, positive=options.get("nonnegative", False))
    if options.get("nonnegative"):
        for y in data:
            y[..., 3] = -0.1  # so that some constraints bind
    if options.pop("missing", False):
        data[0][np.random.default_rng(seed).random(shapes[0]) < 0.2] = np.nan
    return data, coupled_cp(data, noise=noise, warn=False, **options)


@pytest.mark.parametrize("case", CASES)
def test_the_gradient_vanishes_at_the_solution(case):
    data, fit = solve(case, tolerance=1e-14, max_iterations=5000, starts=2)
    pin_scale = CASES[case].get("pin_scale", False)
    factors = leaves(fit)
    value = objective(data, factors, fit.noise, CASES[case]["couplings"], pin_scale)
    assert fit.converged
    assert fit.objective == pytest.approx(value.item(), rel=1e-9)
    assert (np.diff(fit.trace) <= 0).all()
    value.backward()
    for own in factors:
        for mode, factor in enumerate(own):
            gradient = factor.grad * factor.norm(dim=0)
            if pin_scale and mode < 2:
                assert (factor[0] == 1).all()
                gradient = gradient[1:]
            if CASES[case].get("nonnegative"):
                assert (factor >= 0).all()
                gradient = torch.where(factor > 1e-9, gradient, gradient.clamp(max=0))
            # At a random point these are about 1e4.
            assert gradient.abs().max() < 0.02


@given(
    st.sampled_from([case for case in CASES if case not in ("spread per row", "two maps on one factor")]),
    st.integers(0, 100),
)
def test_a_plain_sweep_never_raises_the_objective(case, seed):
    """From random factors, and without the descent's safeguard, which the two cases left out rely on."""
    models = []
    with pytest.MonkeyPatch.context() as patch:
        sweep = LeastSquares.sweep
        patch.setattr(LeastSquares, "sweep", lambda *args: models.append(args) or sweep(*args))
        solve(case, seed, starts=1, max_iterations=1)
    model, factors, stride = models[-1]
    generator = torch.Generator().manual_seed(seed)
    factors = model.feasible(
        {key: torch.randn(f.shape, generator=generator).double() for key, f in factors.items()}
    )
    values = []
    for _ in range(8):
        factors, value, *_ = model.sweep(factors, stride)
        values.append(value)
    values = torch.stack(values)
    assert (values.diff(dim=0) <= 1e-9 * values[1:]).all()


@pytest.mark.parametrize("pin_scale", [False, True])
@pytest.mark.parametrize(
    "maps", [None, {0: MAP, 1: MAP}, {0: np.vstack([MAP, OTHER_MAP]), 1: np.vstack([MAP, OTHER_MAP])}]
)
def test_both_limits_of_sigma_hold(pin_scale, maps):
    data, _ = coupled_pair()

    def fit(*sigmas):
        couplings = [Coupling(LAST, sigma, maps) for sigma in sigmas]
        return coupled_cp(data, 2, couplings=couplings, pin_scale=pin_scale, tolerance=1e-13, starts=2)

    exact, alone = fit(0), fit()
    first, second = (factors[2] if maps is None else maps[0] @ factors[2] for _, factors in exact.cp_tensors)
    np.testing.assert_allclose(
        first / np.linalg.norm(first, axis=0), second / np.linalg.norm(second, axis=0), atol=1e-9
    )
    assert exact.objective > alone.objective + 1
    for sigma, limit in ((1e-6, exact), (1e-10, exact), (1e-30, exact), (1e6, alone), (np.inf, alone)):
        near = fit(sigma)
        for k in (0, 1):
            np.testing.assert_allclose(near.reconstruct(k), limit.reconstruct(k), atol=1e-4)


def test_an_exact_coupling_of_two_tensors_is_one_cp_of_their_blocks():
    """Two tensors that share all but one factor are one taller tensor, which TensorLy can fit."""
    from tensorly.decomposition import parafac

    (tall, _), _ = coupled_pair(shapes=[(12, 6, 8), (2, 2, 8)])
    couplings = [Coupling({0: 1, 1: 1}), Coupling(LAST)]
    fit = coupled_cp([tall[:7], tall[7:]], 2, couplings=couplings, noise=1, tolerance=1e-13)
    _, factors = parafac(tall, 2, tol=1e-14, n_iter_max=2000)
    np.testing.assert_allclose(
        np.concatenate([fit.reconstruct(0), fit.reconstruct(1)]), full(factors), atol=1e-5
    )


@pytest.mark.parametrize("nonnegative", [False, True])
def test_an_exact_chain_through_different_overlaps(nonnegative):
    data, _ = coupled_pair(shapes=[(7, 6, 8), (5, 9, 8), (4, 5, 8)], noise=[0.1] * 3, positive=True)
    low, high = np.eye(8)[:6], np.eye(8)[3:]

    def fit(sigma):
        couplings = [
            Coupling(LAST, sigma, {0: low, 1: low}),
            Coupling({1: 2, 2: 2}, sigma, {1: high, 2: high}),
        ]
        return coupled_cp(data, 2, couplings=couplings, nonnegative=nonnegative, starts=2)

    exact = fit(0)
    assert exact.converged and exact.objective == pytest.approx(fit(1e-5).objective, rel=1e-5)
    first, middle, last = (factors[2] for _, factors in exact.cp_tensors)
    for ratios in (first[:6] / middle[:6], last[3:] / middle[3:]):
        assert np.ptp(ratios, axis=0).max() < 1e-5
