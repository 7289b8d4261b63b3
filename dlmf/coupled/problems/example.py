"""The generated data of `problem=demo`: two instruments that see the same three compounds."""

import numpy as np
from numpy.typing import NDArray


def example_arrays() -> dict[str, NDArray[np.float64]]:
    """`bench` is clean and fine. `field` is noisy and coarse, with gaps and a compound of its own."""
    random = np.random.default_rng(0)
    emission_peaks, excitation_peaks = np.array([310, 350, 385, 430]), np.array([255, 285, 270, 300])

    def measure(
        samples: int, emission: NDArray[np.int64], compounds: int, noise: float
    ) -> NDArray[np.float64]:
        spectra = [
            np.exp(-0.5 * ((axis[:, None] - peaks[:compounds]) / width) ** 2)
            for axis, peaks, width in (
                (emission, emission_peaks, 18),
                (np.arange(240, 321, 5), excitation_peaks, 12),
            )
        ]
        return random.normal(np.einsum("ir,jr,kr->ijk", random.random((samples, compounds)), *spectra), noise)

    bench, field = measure(8, np.arange(260, 461, 2), 3, 0.005), measure(20, np.arange(270, 491, 5), 4, 0.15)
    field[random.random(field.shape) < 0.05] = np.nan
    return {"bench": bench, "field": field}
