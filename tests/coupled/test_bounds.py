import numpy as np
import pytest
import scipy.linalg
import torch

from dlmf.coupled import Coupling, bayesian_bound, coupled_cp, cramer_rao_bound
from dlmf.errors import DlmfError
from tests.coupled.helpers import coupled_pair, full

NOISE, SHAPES = (0.2, 0.05), [(3, 4, 5), (3, 2, 3, 5)]
MAP = np.random.default_rng(0).normal(size=(3, 5))


def autograd_information(truth, coupling=None):
    """JᵀJ of all the residuals, over every entry of every factor, and which entries are not pinned."""
    flat = [torch.tensor(factor) for own in truth for factor in own]

    def residuals(*factors):
        parts = [full(factors[:3]) / NOISE[0], full(factors[3:]) / NOISE[1]]
        if coupling is not None:
            gap = (factors[2] - factors[6])[:, : coupling.components]
            gap = torch.tensor(MAP) @ gap if coupling.maps else gap
            parts.append(gap / torch.tensor(coupling.sigma, dtype=torch.float64).reshape(-1, 1))
        return torch.cat([part.flatten() for part in parts])

    jacobian = torch.cat(
        [j.flatten(1) for j in torch.func.jacfwd(residuals, tuple(range(7)))(*flat)], 1
    ).numpy()
    free = [np.arange(f.numel()) >= (0 if place in (2, 6) else f.shape[1]) for place, f in enumerate(flat)]
    return jacobian.T @ jacobian, np.concatenate(free)


def assert_is_inverse(bound, information, free, rtol=1e-7):
    flat = np.concatenate([variances.ravel() for own in bound for variances in own])
    np.testing.assert_allclose(flat[free], np.diag(np.linalg.inv(information[np.ix_(free, free)])), rtol=rtol)
    assert not flat[~free].any()


@pytest.mark.parametrize(
    "coupling",
    [
        None,
        Coupling({0: 2, 1: 3}, 0.03),
        Coupling({0: 2, 1: 3}, [0.1, 0.01, 1], {0: MAP, 1: MAP}, components=1),
    ],
)
def test_standard_and_hybrid_bounds_equal_autograds(coupling):
    _, truth = coupled_pair(shapes=SHAPES)
    bound = cramer_rao_bound(truth, NOISE, [coupling] if coupling else [])
    assert_is_inverse(bound, *autograd_information(truth, coupling))


def test_the_exact_bound_is_the_limit_of_the_hybrid_one():
    _, truth = coupled_pair(shapes=SHAPES)
    bound = cramer_rao_bound(truth, NOISE, [Coupling({0: 2, 1: 3}, 0)])
    assert_is_inverse(bound, *autograd_information(truth, Coupling({0: 2, 1: 3}, 1e-5)), rtol=1e-4)


def test_the_bayesian_bound_averages_the_information():
    truths = [coupled_pair(seed, shapes=SHAPES)[1] for seed in range(3)]
    coupling = Coupling({0: 2, 1: 3}, 0.1)
    informations, frees = zip(*(autograd_information(truth, coupling) for truth in truths), strict=True)
    prior = scipy.linalg.block_diag(np.zeros((len(frees[0]) - 10,) * 2), np.eye(10) / 0.5**2)
    draws = [[np.stack(factor) for factor in zip(*own, strict=True)] for own in zip(*truths, strict=True)]
    bound = bayesian_bound(draws, NOISE, [coupling], prior_std={(1, 3): 0.5})
    assert_is_inverse(bound, np.mean(informations, axis=0) + prior, frees[0])


def test_the_pinned_fit_reaches_the_bound():
    _, truth = coupled_pair(rank=1)
    random, couplings = np.random.default_rng(0), [Coupling({0: 2, 1: 2})]
    data = [
        random.normal(full(own), sigma, (300, *full(own).shape))
        for own, sigma in zip(truth, NOISE, strict=True)
    ]
    fit = coupled_cp(data, 1, couplings=couplings, noise=NOISE, pin_scale=True, batched=True, starts=1)
    for own, (_, fitted), variances in zip(
        truth, fit.cp_tensors, cramer_rao_bound(truth, NOISE, couplings), strict=True
    ):
        for true, estimates, variance in zip(own, fitted, variances, strict=True):
            assert 0.8 < np.square(estimates - true).mean(0).sum() / variance.sum() < 1.25


def test_a_matrix_has_a_bound_only_when_coupled():
    _, truth = coupled_pair(shapes=[(4, 4, 5), (6, 5)])
    assert np.isfinite(cramer_rao_bound(truth, 0.1, [Coupling({0: 2, 1: 1})])[1][0]).all()
    with pytest.raises(DlmfError, match="not identifiable"):
        cramer_rao_bound(truth, 0.1)
