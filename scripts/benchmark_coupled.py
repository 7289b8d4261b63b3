"""Times dlmf.coupled beside TensorLy on NumPy, in float64 on equal threads, and prints a Markdown table.

"Default" rows call both libraries with no options, so ours run 10 starts and TensorLy's one. In "same error"
rows ours run one start, to a tolerance of 1e-4. TensorLy gets six (its SVD and five random ones), is
stopped at the first sweep within 1e-4 of our error, and is charged only for the fastest. Times are CPU
time, the least of up to five runs.

Real tensors and blocks of spectra converge slowly, so there the goal is the best fit known. Our rows take
the loosest tolerance that reaches it, from one start or else ten, and the peer is stopped as it gets there.
MatCoupLy is compared if it is installed.
"""

import argparse
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import tensorly as tl
import torch
from numpy.typing import NDArray
from tensorly import datasets
from tensorly.decomposition import non_negative_parafac_hals, parafac
from tensorly.decomposition._cmtf_als import coupled_matrix_tensor_3d_factorization as cmtf
from threadpoolctl import threadpool_limits

from dlmf.coupled import CoupledFit, Coupling, coupled_cp

Array = NDArray[np.float64]

# An error within this share of another is the same error.
SAME = 1e-4
MEMORY_PROBE = """
import re, numpy as np
from dlmf.coupled import Coupling, coupled_cp
def kilobytes(name): return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
before, random = kilobytes("VmRSS"), np.random.default_rng(0)
def tensor(a, b, c):
    y = random.normal(size=(len(a), len(b), len(c)))
    for i in range(len(a)): y[i] += (b * a[i]) @ c.T
    return y
shared = random.normal(size=({rows}, 10))
data = [tensor(shared, *random.normal(size=(2, {others}, 10))) for _ in range({count})]
coupled_cp(data, 10, couplings=[Coupling({{0: 0, 1: 0}}, 1e-3)] if len(data) > 1 else [])
print(sum(y.nbytes for y in data) / 1e6, (kilobytes("VmHWM") - before) * 1024 / 1e6)
"""


def timed(call: Callable[[], Any], repeats: int = 5) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = call()
        times.append(time.process_time() - start)
    return min(times), result


def noisy(factors: list[Array], random: np.random.Generator) -> Array:
    clean = tl.cp_to_tensor((None, factors))
    return clean + 0.1 * np.sqrt(np.mean(clean**2)) * random.normal(size=clean.shape)


def error(data: list[Array], models: Any) -> float:
    residual = sum(
        np.nansum((y - tl.cp_to_tensor(model)) ** 2) for y, model in zip(data, models, strict=False)
    )
    return float(np.sqrt(residual / sum(np.nansum(y**2) for y in data)))


def row(case: str, theirs: tuple[float, float], ours: tuple[float, float]) -> None:
    cells = " | ".join(f"{seconds:.3f} | {its_error:.5f}" for seconds, its_error in (theirs, ours))
    print(f"| {case} | {cells} | {theirs[0] / ours[0]:.1f}× |", flush=True)


def sweeps_to_reach(errors: Any, goal: float, within: float = SAME) -> int | None:
    reached = np.flatnonzero(np.asarray(errors) <= goal * (1 + within))
    return int(reached[0]) + 1 if len(reached) else None


def one_tensor(shape: tuple[int, ...], rank: int, random: np.random.Generator) -> None:
    y = noisy([random.normal(size=(rows, rank)) for rows in shape], random)
    case = f"{' × '.join(map(str, shape))}, rank {rank}"
    seconds, fit = timed(lambda: coupled_cp(y, rank))
    ours = seconds, error([y], fit.cp_tensors)
    seconds, (model, errors) = timed(lambda: parafac(y, rank, return_errors=True), repeats=1)
    row(f"{case}: default", (seconds, error([y], [model])), ours)

    fit_ours = partial(coupled_cp, y, rank, starts=1, tolerance=SAME)
    ours, runs = (np.inf, error([y], fit_ours().cp_tensors)), []
    for init, seed in [("svd", 0), *(("random", seed) for seed in range(5))]:
        options = {"init": init, "random_state": seed}
        if init == "random":
            errors = parafac(y, rank, n_iter_max=30, return_errors=True, **options)[1]
        if sweeps := sweeps_to_reach(errors, ours[1]):
            # In turns, so that both libraries meet the same load on the machine.
            repeats = 2 if y.size > 2e6 else 5
            seconds, model = timed(partial(parafac, y, rank, sweeps, tol=0, **options), repeats)
            runs.append((seconds, error([y], [model])))
            ours = min(ours[0], timed(fit_ours, repeats)[0]), ours[1]
    if runs:
        row(f"{case}: same error ({len(runs)} of TensorLy's 6 starts reach it)", min(runs), ours)


def tensor_and_matrix(random: np.random.Generator, rank: int = 10) -> None:
    a, b, c, d = (random.normal(size=(rows, rank)) for rows in (100, 100, 100, 50))
    data = [noisy([a, b, c], random), noisy([a, d], random)]
    fit_ours = partial(coupled_cp, data, rank, noise=1.0, couplings=[Coupling({0: 0, 1: 0})])
    seconds, fit = timed(fit_ours)
    ours = seconds, error(data, fit.cp_tensors)
    seconds, models = timed(lambda: cmtf(*data, rank), repeats=1)
    row(f"100³ with 100 × 50, rank {rank}: default", (seconds, error(data, models)), ours)

    seconds, fit = timed(partial(fit_ours, starts=1, tolerance=SAME))
    ours = seconds, error(data, fit.cp_tensors)
    runs, energy = [], sum(np.sum(y**2) for y in data)
    for init, seed in [("svd", 0), *(("random", seed) for seed in range(5))]:

        def run(sweeps: int, init: str = init, seed: int = seed) -> Any:
            np.random.seed(seed)  # this function of TensorLy's takes no seed
            return cmtf(*data, rank, init=init, n_iter_max=sweeps, tol=0)

        squares = models[2] if init == "svd" else run(20)[2]
        if sweeps := sweeps_to_reach(np.sqrt(np.array(squares) / energy), ours[1]):
            seconds, reached = timed(partial(run, sweeps), repeats=2)
            runs.append((seconds, error(data, reached)))
    if runs:
        row(f"100³ with 100 × 50: same error ({len(runs)} of TensorLy's 6 starts reach it)", min(runs), ours)


def many_problems(random: np.random.Generator, count: int = 1000, rank: int = 3) -> None:
    batch = np.stack([noisy(list(random.normal(size=(3, 10, rank))), random) for _ in range(count)])
    case = f"{count:,} problems of 10³, rank {rank}"
    seconds, runs = timed(lambda: [parafac(y, rank, return_errors=True) for y in batch], repeats=1)
    theirs = seconds, float(np.mean([errors[-1] for _, errors in runs]))
    seconds, fit = timed(lambda: coupled_cp(batch, rank, batched=True, warn=False), repeats=1)
    row(f"{case}: default", theirs, (seconds, fit.relative_errors.mean()))

    seconds, fit = timed(lambda: coupled_cp(batch, rank, batched=True, starts=1, tolerance=SAME, warn=False))
    goals = fit.relative_errors[:, 0]
    sweeps = [
        sweeps_to_reach(errors, goal) or len(errors) for (_, errors), goal in zip(runs, goals, strict=True)
    ]
    their_seconds, models = timed(
        lambda: [parafac(y, rank, n, tol=0) for y, n in zip(batch, sweeps, strict=True)]
    )
    their_error = float(np.mean([error([y], [model]) for y, model in zip(batch, models, strict=True)]))
    row(
        f"{case}: same error, from TensorLy's SVD start",
        (their_seconds, their_error),
        (seconds, goals.mean()),
    )


def ours_to_reach(
    fit: Callable[..., CoupledFit], error_of: Callable[[CoupledFit], float], goal: float
) -> tuple[float, float]:
    for starts in (1, 10):
        for tolerance in (1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8):
            if (reached := error_of(fit(starts=starts, tolerance=tolerance))) <= goal:
                return timed(partial(fit, starts=starts, tolerance=tolerance))[0], reached
    seconds, default = timed(fit, repeats=1)
    return seconds, error_of(default)


def real_tensor(name: str, y: Array, rank: int, most_sweeps: int) -> None:
    case, seen = f"{name}, rank {rank}", ~np.isnan(y)
    theirs = partial(parafac, np.nan_to_num(y), rank, mask=None if seen.all() else seen)
    fit_ours = partial(coupled_cp, y, rank, warn=False)
    (seconds, fit), (their_seconds, model) = timed(fit_ours, repeats=1), timed(theirs, repeats=1)
    best = fit.relative_errors[0]
    row(f"{case}: default", (their_seconds, error([y], [model])), (seconds, best))

    runs = []
    for init, seed in [("svd", 0), *(("random", seed) for seed in range(5))]:
        run = partial(theirs, init=init, random_state=seed, tol=0)
        model, errors = run(n_iter_max=most_sweeps, return_errors=True)
        # With a mask, TensorLy's errors are relative to the tensor as it has filled it in.
        if sweeps := sweeps_to_reach(np.array(errors) * error([y], [model]) / errors[-1], best):
            seconds, model = timed(partial(run, n_iter_max=sweeps), repeats=1 if y.size > 1e5 else 3)
            runs.append((seconds, error([y], [model])))
            most_sweeps = sweeps + 1  # the other starts only matter if they are faster
    ours = ours_to_reach(fit_ours, lambda fit: fit.relative_errors[0], best * (1 + SAME))
    if runs:
        row(f"{case}: same error", min(runs), ours)
    else:
        seconds, model = timed(partial(run, n_iter_max=most_sweeps), repeats=1)
        row(f"{case}: TensorLy stopped short", (seconds, error([y], [model])), ours)


def real_tensors(_: np.random.Generator) -> None:
    kinetic = datasets.load_kinetic()
    real_tensor("Kinetic", np.where(kinetic.missing_values_position, np.nan, kinetic.tensor), 4, 600)
    real_tensor("IL2", datasets.load_IL2data().tensor, 3, 4000)
    real_tensor("COVID-19", datasets.load_covid19_serology().tensor, 2, 200)


def blocks_of_spectra(random: np.random.Generator, rank: int = 3, within: float = 3e-4) -> None:
    """Broad, overlapping peaks with 1% noise. An error within 0.03% is an objective within 0.06%."""
    axis, scores, blocks = np.linspace(0, 1, 200)[:, None], random.random((60, rank)), []
    for centre in random.uniform(0.3, 0.7, 7):
        peaks = np.exp(
            -0.5 * ((axis - random.normal(centre, 0.06, rank)) / random.uniform(0.15, 0.25, rank)) ** 2
        )
        clean = scores @ peaks.T
        blocks.append(random.normal(clean, 0.01 * clean.std()) / (0.01 * clean.std()))
    samples, y = [Coupling(dict.fromkeys(range(7), 0))], np.hstack(blocks)
    fit_ours = partial(coupled_cp, blocks, rank, couplings=samples, nonnegative=True, warn=False)
    case = "7 nonnegative blocks of 60 × 200, rank 3"
    seconds, fit = timed(fit_ours, repeats=1)
    best = error(blocks, fit.cp_tensors)
    their_seconds, model = timed(lambda: non_negative_parafac_hals(y, rank), repeats=1)
    row(
        f"{case}: default, beside HALS on their concatenation",
        (their_seconds, error([y], [model])),
        (seconds, best),
    )
    ours = ours_to_reach(fit_ours, lambda fit: error(blocks, fit.cp_tensors), best * (1 + within))

    def hals(sweeps: int) -> tuple[float, Any]:
        model, errors = non_negative_parafac_hals(y, rank, sweeps, tol=1e-300, return_errors=True)
        return error([y], [model]), errors

    def matcouply(sweeps: int) -> tuple[float, Any]:
        """Its matrices share their columns' factor, so the blocks are transposed."""
        from matcouply.decomposition import cmf_aoadmm

        _, log = cmf_aoadmm(
            [block.T for block in blocks],
            rank,
            n_iter_max=sweeps,
            non_negative=True,
            random_state=0,
            return_errors=True,
        )
        return log.rec_errors[-1], log.rec_errors[1:]

    for name, peer in [("HALS", hals), *[("MatCoupLy", matcouply)] * bool(find_spec("matcouply"))]:
        seconds, (reached, errors) = timed(partial(peer, 3000), repeats=1)
        if sweeps := sweeps_to_reach(errors, best, within):
            seconds, (reached, _) = timed(partial(peer, sweeps), repeats=1)
        row(f"{case}: same error, {name}{'' if sweeps else ' (stopped short)'}", (seconds, reached), ours)


def memory() -> None:
    print(
        "\n| Case, rank 10 | Data (MB) | Peak above imports, with the data (MB) | Ratio |\n|---|--:|--:|--:|"
    )
    for case, sizes in {
        "200³": {"rows": 200, "others": 200, "count": 1},
        "two of 10,000 × 20 × 20, long modes coupled": {"rows": 10_000, "others": 20, "count": 2},
    }.items():
        output = subprocess.check_output([sys.executable, "-c", MEMORY_PROBE.format(**sizes)], text=True)
        data, peak = map(float, output.split())
        print(f"| {case} | {data:.0f} | {peak:.0f} | {peak / data:.1f} |")


CASES: dict[str, Callable[[np.random.Generator], None]] = {
    "large": partial(one_tensor, (200, 200, 200), 10),
    "four-way": partial(one_tensor, (40, 30, 50, 20), 6),
    "with-matrix": tensor_and_matrix,
    "batch": many_problems,
    "real": real_tensors,
    "blocks": blocks_of_spectra,
    "memory": lambda _: memory() if sys.platform == "linux" else None,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=CASES, nargs="+", default=list(CASES))
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    warnings.filterwarnings("ignore", module="tensorly")
    print("| Case | Peer (s) | Error | dlmf (s) | Error | Speed-up |\n|---|--:|--:|--:|--:|--:|")
    with threadpool_limits(arguments.threads):
        for case in arguments.only:
            CASES[case](np.random.default_rng(arguments.seed))


if __name__ == "__main__":
    main()
