"""Two fluorescence datasets that share tryptophan and phenylalanine."""

import numpy as np
import pytest
import scipy.io

from dlmf.config.values import CONFIG_FOLDER
from dlmf.coupled import coupled_cp
from dlmf.coupled.problems.loading import load_problem
from tests.coupled.helpers import cosines


@pytest.fixture(scope="module")
def example(real_data):
    folder = real_data / "fluorescence"
    dorrit = scipy.io.loadmat(folder / "dorrit.mat", simplify_cells=True)
    included = [rows.astype(int) - 1 for rows in dorrit["EEM"]["includ"][:, 0]]
    problem = load_problem(CONFIG_FOLDER / "problem/fluorescence.yaml", folder)
    data = {name: dataset.values for name, dataset in problem.datasets.items()}
    seen = ~np.isnan(data["dorrit"])
    np.testing.assert_array_equal(data["dorrit"][seen], dorrit["EEM"]["data"][np.ix_(*included)][seen])
    return (
        data,
        problem.couplings,
        scipy.io.loadmat(folder / "amino.mat")["Y"],
        dorrit["Y"]["data"][included[0]],
    )


def test_concentrations_are_recovered_and_the_right_pair_is_shared(example):
    data, couplings, amino, dorrit = example
    first, second = (factors[0] for _, factors in coupled_cp(data, [3, 4], couplings=couplings).cp_tensors)
    assert cosines(amino, first).min() >= 0.99 and cosines(dorrit, second).min() >= 0.97
    assert cosines(amino[:, [0, 2]], first[:, :2]).min() >= 0.99
    assert cosines(dorrit[:, [1, 2]], second[:, :2]).min() >= 0.97


def test_held_out_samples_get_their_concentrations(example):
    data, _, _, truth = example
    held_out = np.arange(len(truth)) % 4 == 0
    fit = coupled_cp(data["dorrit"][~held_out], 4, nonnegative=True, starts=2)
    assert cosines(truth[held_out], fit.project(data["dorrit"][held_out])).min() > 0.97


def test_coupling_rescues_the_noisy_dataset(example):
    """A quick check on three seeds; scripts/coupled_fluorescence.py measures the gain on twenty."""
    data, couplings, _, dorrit = example
    gains = []
    for seed in range(3):
        noisy = np.random.default_rng(seed).normal(
            data["dorrit"], 4 * np.sqrt(np.nanmean(data["dorrit"] ** 2))
        )
        alone = coupled_cp(noisy, 4, warn=False)
        coupled = coupled_cp(data | {"dorrit": noisy}, [3, 4], couplings=couplings, warn=False)
        scores = [cosines(dorrit, fit.cp_tensors[-1].factors[0])[1:3].mean() for fit in (alone, coupled)]
        gains.append(scores[1] - scores[0])
    assert np.median(gains) > 0.05
