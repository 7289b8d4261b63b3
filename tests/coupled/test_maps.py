import numpy as np
import pytest
import scipy.signal
from hypothesis import given
from hypothesis import strategies as st

from dlmf.coupled import dirichlet_map, interpolation_map, overlap_maps
from dlmf.errors import DlmfError


@given(st.integers(1, 40), st.integers(1, 40))
def test_dirichlet_map_is_fourier_resampling(samples, extra):
    signal = np.random.default_rng(0).normal(size=samples)
    expected = scipy.signal.resample(signal, samples + extra)
    np.testing.assert_allclose(dirichlet_map(samples, samples + extra) @ signal, expected, atol=1e-10)


def test_dirichlet_map_is_exact_at_any_time():
    times = np.array([-1.3, 0, 0.7, 4, 9.1])
    samples = np.sin(2 * np.pi * 4.5 * np.arange(37) * 4 / 37 + 1)
    np.testing.assert_allclose(
        dirichlet_map(37, times, period=4) @ samples, np.sin(2 * np.pi * 4.5 * times + 1)
    )


def test_interpolation_takes_coordinates_in_any_order():
    coordinates, at = np.array([5.0, 1, 2.5, 9, 7]), np.linspace(1, 9, 11)
    order = coordinates.argsort()
    expected = np.interp(at, coordinates[order], np.sin(coordinates[order]))
    np.testing.assert_allclose(interpolation_map(coordinates, at) @ np.sin(coordinates), expected)
    np.testing.assert_allclose(interpolation_map(coordinates, at, degree=3) @ coordinates**3, at**3)


def test_overlap_maps_meet_on_the_coarser_grid():
    fine, coarse = np.arange(250, 451), np.arange(481, 240, -2)
    maps = overlap_maps({"fine": fine, "coarse": coarse})
    for name, grid in (("fine", fine), ("coarse", coarse)):
        np.testing.assert_allclose(maps[name] @ grid, np.arange(251, 450, 2))


def test_nothing_is_extrapolated():
    with pytest.raises(DlmfError, match="cover only 0 to 2"):
        interpolation_map([0, 1, 2], [2.5])
    with pytest.raises(DlmfError, match="dataset 1 covers 5 to 6"):
        overlap_maps([[0, 1], [5, 6]])
