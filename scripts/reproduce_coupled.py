"""Reruns the five experiments of "Joint decompositions with flexible couplings" (Cohen, Cabral Farias and
Comon, TDA 2016), prints our figures beside the slides', and fails if a condition does not hold.

The slides give few settings; docs/coupled-experiments.md lists those that we inferred. No fit sees the
true factors: they only draw the data, and afterwards put the fitted components in order for scoring.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from dlmf.coupled import (
    CoupledFit,
    Coupling,
    TweedieCoupling,
    coupled_cp,
    cramer_rao_bound,
    dirichlet_map,
    tweedie_cp,
)

Array = NDArray[np.float64]
Truth = list[list[Array]]  # per dataset and mode, (runs, rows, rank)
Conditions = dict[str, bool]

NAMES = ("A", "B", "C", "A′", "B′", "C′")
NOISE = (0.1, 0.001)
THIRD_MODES = {0: 2, 1: 2}
RANK = 3


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("| " + " | ".join(header) + " |\n|---|" + "--:|" * (len(header) - 1))
    for row in rows:
        print(
            "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row) + " |"
        )
    print()


def full(factors: Sequence[Array]) -> Array:
    return np.einsum("pir,pjr,pkr->pijk", *factors, optimize=True)


def with_noise(truth: Truth, noise: Sequence[float], random: np.random.Generator) -> list[Array]:
    return [random.normal(full(factors), sigma) for factors, sigma in zip(truth, noise, strict=True)]


def pinned_pair(runs: int, random: np.random.Generator) -> list[Array]:
    pair = random.normal(size=(2, runs, 10, RANK))
    pair[:, :, 0] = 1
    return list(pair)


def in_true_order(fit: CoupledFit, truth: Truth) -> Truth:
    """The fitted factors, with the components in the order that brings A and B closest to the truth."""
    result = []
    for (_, factors), true in zip(fit.cp_tensors, truth, strict=True):
        costs = sum(np.square(true[m][..., :, None] - factors[m][..., None, :]).sum(1) for m in (0, 1))
        orders = np.array([linear_sum_assignment(cost)[1] for cost in np.asarray(costs)])
        result.append([np.take_along_axis(factor, orders[:, None, :], axis=2) for factor in factors])
    return result


def mean_squared_errors(fit: CoupledFit, truth: Truth) -> Array:
    """For each of the six factors, the squared error summed over entries and averaged over runs."""
    pairs = zip(chain(*in_true_order(fit, truth)), chain(*truth), strict=True)
    return np.array([np.square(fitted - true).sum((1, 2)).mean() for fitted, true in pairs])


def bound(truth: Truth, run: int, couplings: Sequence[Coupling]) -> Array:
    variances = cramer_rao_bound([[factor[run] for factor in own] for own in truth], NOISE, couplings)
    return np.array([variance.sum() for own in variances for variance in own])


def within(ratios: Array) -> bool:
    return bool(np.all((ratios >= 0.8) & (ratios <= 1.25)))


fit_pinned = partial(coupled_cp, rank=RANK, pin_scale=True, batched=True, warn=False)


def noise_removal(random: np.random.Generator, runs: int = 500) -> Conditions:
    shared = random.normal(size=(1, 10, RANK))
    truth = [[factor.repeat(runs, 0) for factor in (*pinned_pair(1, random), shared)] for _ in NOISE]
    data = with_noise(truth, NOISE, random)
    cases: list[list[Coupling]] = [[], [Coupling(THIRD_MODES, sigma=0)]]
    errors = [mean_squared_errors(fit_pinned(data, noise=NOISE, couplings=case), truth) for case in cases]
    bounds = [bound(truth, 0, case) for case in cases]
    ratios = np.array(errors) / bounds
    slides = (
        (0.008, 0.016, 0.018, 1.13e-6, 8.88e-7, 1.10e-6),
        (0.007, 0.015, 1.09e-6, 1.13e-6, 8.88e-7, 1.10e-6),
    )
    table(
        ["Factor", "Alone: slide", "MSE", "MSE / CRB", "Coupled: slide", "MSE", "MSE / CRB"],
        zip(NAMES, slides[0], errors[0], ratios[0], slides[1], errors[1], ratios[1], strict=True),
    )
    return {
        f"MSE / CRB is 0.8 to 1.25 for every factor, over {runs} runs": within(ratios),
        "coupling takes C down to the error of the clean C′": errors[1][2] <= 1.05 * errors[0][5],
    }


def similar_factors(random: np.random.Generator, runs: int = 200) -> Conditions:
    rows, worst, ratios = [], [], []
    for sigma in (1e-4, 1e-3, 1e-2, 1e-1, 1.0):
        clean = random.normal(size=(runs, 10, RANK))
        truth = [[*pinned_pair(runs, random), shared] for shared in (random.normal(clean, sigma), clean)]
        data = with_noise(truth, NOISE, random)
        cases: list[list[Coupling]] = [[], [Coupling(THIRD_MODES, 0)], [Coupling(THIRD_MODES, sigma)]]
        alone, exact, flexible = (
            mean_squared_errors(fit_pinned(data, noise=NOISE, couplings=case), truth) for case in cases
        )
        hybrid = np.mean([bound(truth, run, cases[2]) for run in range(runs)], axis=0)
        worst.append((flexible / np.minimum(alone, exact)).max())
        ratios.append(flexible[:3] / hybrid[:3])
        rows.append([sigma, alone[2], exact[2], flexible[2], worst[-1], *ratios[-1]])
    header = ["σ_c", "C alone", "C exact", "C flexible", "Worst flexible / better rival"]
    table([*header, "A / bound", "B / bound", "C / bound"], rows)
    return {
        "no factor's MSE is above 1.05 times that of the better of exact and uncoupled": max(worst) <= 1.05,
        "the noisy factors' MSE is 0.8 to 1.25 times the hybrid bound": within(np.array(ratios)),
    }


def sampling_rates(random: np.random.Generator, runs: int = 100, period: float = 4.0) -> Conditions:
    """The clean tensor has 37 samples a period and the noisy one 53. Both sample the same three signals."""
    counts, noise, fine = (37, 53), (0.001, 0.1), np.linspace(0, period, 1000, endpoint=False)
    maps = {k: dirichlet_map(count, max(counts), period) for k, count in enumerate(counts)}
    rows = [["Slide", 33.4968, 33.4968, 2.6581, 1.0375]]
    errors = {}
    for name, harmonics in {
        "Ours, up to 4.5 Hz": 18,
        "Ours, up to 6.5 Hz (aliased at 37 samples)": 26,
    }.items():
        frequencies = np.arange(1, harmonics + 1) / period
        # Above 4.5 Hz the signals are weak, as behind an imperfect anti-aliasing filter.
        sizes = np.where(frequencies <= 4.5, 1, 0.05)[:, None] / np.sqrt(18)
        amplitudes = sizes * (random.normal(size=(runs, harmonics, RANK, 2)) @ [1, 1j])
        *sampled, signals = (
            (np.exp(2j * np.pi * np.outer(times, frequencies)) @ amplitudes).real
            for times in (*(np.arange(count) * period / count for count in counts), fine)
        )
        truth = [[*pinned_pair(runs, random), factor] for factor in sampled]
        data = with_noise(truth, noise, random)
        # The two interpolants differ by the aliased part, twice over: where it is, and where it lands.
        sigma = max(1e-4, float(np.sqrt(2 * np.sum(sizes[18:] ** 2))))
        integrals = []
        for couplings in ([], [Coupling(THIRD_MODES, sigma, maps)]):
            fitted = in_true_order(fit_pinned(data, noise=noise, couplings=couplings), truth)
            gaps = [dirichlet_map(counts[k], fine, period) @ fitted[k][2] - signals for k in (0, 1)]
            integrals.append([period * np.square(gap).sum(2).mean() for gap in gaps])
        errors[harmonics] = np.array(integrals).T.ravel()
        rows.append([name, *errors[harmonics]])
    table(
        ["Integrated squared error", "Clean, alone", "Clean, coupled", "Noisy, alone", "Noisy, coupled"], rows
    )
    return {"coupling cuts the noisy tensor's error": all(its[3] < its[2] for its in errors.values())}


def gamma(random: np.random.Generator, runs: int = 100) -> Conditions:
    def around(mean: Array, dispersion: float) -> Array:
        return mean * random.gamma(1 / dispersion, dispersion, size=mean.shape)

    dispersions, clean = (1.0, 0.05), np.abs(random.normal(size=(runs, 10, RANK)))
    pairs = np.abs(random.normal(size=(2, 2, runs, 10, RANK)))
    pairs /= pairs.sum(3, keepdims=True)
    truth = [[*pairs[0], around(clean, 0.05)], [*pairs[1], clean]]
    data = [around(full(factors), dispersion) for factors, dispersion in zip(truth, dispersions, strict=True)]
    fit = partial(tweedie_cp, data, RANK, power=2, dispersion=dispersions, batched=True, warn=False)
    alone, coupled = (
        mean_squared_errors(fit(couplings=couplings), truth)
        for couplings in ([], [TweedieCoupling(THIRD_MODES, dispersion=0.05, power=2)])
    )
    slides = np.array(
        [[0.041, 0.054, 4.904, 0.001, 0.001, 0.129], [0.015, 0.021, 0.803, 0.001, 0.001, 0.127]]
    )
    gains = alone / coupled
    table(
        ["Factor", "Slide: alone", "Coupled", "Gain", "Ours: alone", "Coupled", "Gain"],
        zip(NAMES, *slides, slides[0] / slides[1], alone, coupled, gains, strict=True),
    )
    return {
        f"over {runs} draws, coupling cuts C's error 3 times or more": gains[2] >= 3,
        "and A's and B's 1.3 times or more": gains[:2].min() >= 1.3,
    }


def joint_compression(random: np.random.Generator, runs: int = 10, rows: int = 150) -> Conditions:
    """Two exactly coupled tensors. A factor's error is the squared sine of its angle to the truth."""
    noise, size, exact = (10.0, 0.1), 2 * RANK, [Coupling(THIRD_MODES, 0)]

    def fit(data: list[Array], compress: int | None = None) -> list[Array]:
        result = coupled_cp(data, RANK, noise=noise, couplings=exact, compress=compress, warn=False)
        noisy, clean = (factors for _, factors in result.cp_tensors)
        return [noisy[0], noisy[2], clean[2]]

    def fit_in_separate_bases(data: list[Array]) -> list[Array]:
        """Each tensor gets its own basis, turned to face the other's as closely as it can."""
        unfoldings = [tensor.reshape(-1, rows) for tensor in data]
        first, second = (np.linalg.eigh(matrix.T @ matrix).eigenvectors[:, -size:] for matrix in unfoldings)
        left, _, right = np.linalg.svd(first.T @ second)
        first = first @ left @ right
        a, c, c_clean = fit([data[0] @ first, data[1] @ second])
        return [a, first @ c, second @ c_clean]

    methods: dict[str, Callable[[list[Array]], list[Array]]] = {
        "None": fit,
        "Joint": partial(fit, compress=size),
        "Separate bases": fit_in_separate_bases,
    }
    scores: dict[str, list[list[float]]] = {name: [] for name in methods}
    for _ in range(runs):
        shared = random.normal(size=(1, rows, RANK))
        truth = [[*random.normal(size=(2, 1, rows, RANK)), shared] for _ in noise]
        data = [tensor[0] for tensor in with_noise(truth, noise, random)]
        units = [factor[0] / np.linalg.norm(factor[0], axis=0) for factor in (truth[0][0], shared, shared)]
        for name, method in methods.items():
            start = time.process_time()
            fitted = method(data)
            seconds = time.process_time() - start
            sines = [
                np.mean(1 - np.square(true.T @ own).max(1)) for true, own in zip(units, fitted, strict=True)
            ]
            scores[name].append([*sines, float(np.linalg.norm(fitted[1] - fitted[2])), seconds])
    whole, joint, separate = means = [np.mean(its, axis=0) for its in scores.values()]
    table(
        ["Compression", "Error of A", "Error of C", "Error of C′", "‖C − C′‖", "CPU seconds"],
        ([name, *its] for name, its in zip(methods, means, strict=True)),
    )
    return {
        "the coupling survives a joint basis, and not separate ones": joint[3] < 1e-6 and separate[3] > 0.01,
        "accuracy is kept, to within 10%": bool(np.all(joint[:3] <= 1.1 * whole[:3])),
        "time is cut": joint[4] < whole[4],
    }


EXPERIMENTS: dict[str, Callable[[np.random.Generator], Conditions]] = {
    experiment.__name__: experiment
    for experiment in (noise_removal, similar_factors, sampling_rates, gamma, joint_compression)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=EXPERIMENTS, nargs="+", default=list(EXPERIMENTS))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    failed = False
    for name in arguments.only:
        print(f"## {name.replace('_', ' ').capitalize()}\n", flush=True)
        for condition, holds in EXPERIMENTS[name](np.random.default_rng(arguments.seed)).items():
            print(f"- {'Holds' if holds else 'FAILS'}: {condition}.")
            failed |= not holds
        print(flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
