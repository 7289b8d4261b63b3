import numpy as np
import pytest
import torch
from sklearn.metrics import mean_tweedie_deviance

from dlmf.coupled import TweedieCoupling, tweedie_cp
from dlmf.coupled.solver.tweedie import Tweedie, divergence
from dlmf.errors import DlmfError
from tests.coupled.helpers import cosines, full

POWERS = [(1, 1), (2, 2), (3, 3), (1.5, 2.5), (3, 1), (1, 3)]


def gamma_pair(dispersion=0.02):
    random = np.random.default_rng(0)
    shared = random.uniform(5, 50, (7, 2))
    truth = [[*(random.dirichlet(np.ones(n), 2).T for n in shape), shared] for shape in ((6, 8), (9, 5))]
    return [full(own) * random.gamma(1 / dispersion, dispersion, full(own).shape) for own in truth], truth


@pytest.fixture
def last_sweep(monkeypatch):
    """The model and factors of the last sweep of a fit."""
    calls, sweep = [], Tweedie.sweep
    monkeypatch.setattr(Tweedie, "sweep", lambda *args: calls.append(args) or sweep(*args))

    def fit(power, coupling_power, **options):
        data, _ = gamma_pair()
        data[0][0, 1] = np.nan
        coupling = TweedieCoupling({0: 2, 1: 2}, 0.05 * 20 ** (2 - coupling_power), coupling_power)
        result = tweedie_cp(data, 2, power=power, couplings=[coupling], starts=1, warn=False, **options)
        return data, coupling, result, calls[-1]

    return fit


def plain_objective(data, factors, power, dispersions, coupling):
    total = 0
    for y, own, dispersion in zip(data, factors, dispersions, strict=True):
        seen = ~np.isnan(y)
        total = total + divergence(torch.tensor(y[seen]), full(own)[seen], power).sum() / dispersion
    drawn, mean = factors[0][2], factors[1][2]
    return (
        total
        + (
            coupling.power / 2 * drawn.log() + divergence(drawn, mean, coupling.power) / coupling.dispersion
        ).sum()
    )


@pytest.mark.parametrize("power", [1, 1.5, 2, 3])
def test_divergence_is_half_of_scikit_learns_deviance(power):
    value, mean = np.random.default_rng(0).uniform(0.1, 5, (2, 50))
    ours = divergence(torch.tensor(value), torch.tensor(mean), power).mean()
    assert 2 * ours == pytest.approx(mean_tweedie_deviance(value, mean, power=power))


@pytest.mark.parametrize(("power", "coupling_power"), POWERS)
def test_updates_split_autograds_gradient_and_never_go_up(last_sweep, power, coupling_power):
    data, coupling, fit, (model, factors, stride) = last_sweep(power, coupling_power, max_iterations=1)
    generator = torch.Generator().manual_seed(0)
    factors = model.feasible(
        {key: torch.rand(f.shape, generator=generator).double() for key, f in factors.items()}
    )
    own = [[factors[k, mode][0].T.clone().requires_grad_() for mode in range(3)] for k in (0, 1)]
    value = plain_objective(data, own, power, fit.noise, coupling)
    value.backward()
    for k, mode in factors:
        positive, negative, *_ = model.gradient_parts((k, mode), factors)
        torch.testing.assert_close((positive - negative)[0].T, own[k][mode].grad)
    values = [value.item()]
    for _ in range(30):
        factors, value, *_ = model.sweep(factors, stride)
        values.append(value.item())
    assert (np.diff(values) < 0).all()


@pytest.mark.parametrize(("power", "coupling_power"), POWERS[:3])
def test_the_solution_is_stationary_with_unit_sums(last_sweep, power, coupling_power):
    data, coupling, fit, _ = last_sweep(power, coupling_power, tolerance=1e-13)
    own = [[torch.tensor(factor, requires_grad=True) for factor in factors] for _, factors in fit.cp_tensors]
    value = plain_objective(data, own, power, fit.noise, coupling)
    assert fit.converged and fit.objective == pytest.approx(value.item())
    value.backward()
    for factors in own:
        for mode, factor in enumerate(factors):
            multiplier = (factor * factor.grad).sum(0) if mode < 2 else 0
            assert (factor * (factor.grad - multiplier)).abs().max() < 0.01
            assert mode == 2 or torch.allclose(factor.sum(0), torch.ones(2).double())


def test_dispersion_and_factors_are_recovered():
    data, truth = gamma_pair()
    fit = tweedie_cp(data, 2, power=2, couplings=[TweedieCoupling({0: 2, 1: 2}, 1e-3)])
    np.testing.assert_allclose(fit.noise, 0.02, rtol=0.25)
    assert cosines(truth[0][2], fit.cp_tensors[0].factors[2]).min() > 0.99


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_counts_with_zero_slices_and_a_high_rank(device):
    counts = np.random.default_rng(0).poisson(3, (2, 5, 6)).astype(np.float32)
    counts[:, 0] = counts[..., 1] = 0
    fit = tweedie_cp(counts, 3, power=1, max_iterations=100, device=device, warn=False)
    model = fit.reconstruct()
    assert model.dtype == np.float32 and model[:, 0].max() < 1e-5
    # A Poisson fit keeps the margins.
    np.testing.assert_allclose(model.sum((0, 1)), counts.sum((0, 1)), atol=1e-3)


@pytest.mark.parametrize(("value", "power", "word"), [(-1, 1, "negative"), (0, 2, "zero")])
def test_data_outside_the_support_is_located(value, power, word):
    data, _ = gamma_pair()
    data[1][3, 1, 4] = value
    with pytest.raises(
        DlmfError, match=f"dataset 1 is {word} at index 3 of mode 0, index 1 of mode 1, index 4 of mode 2"
    ):
        tweedie_cp(data, 2, power=power)
