"""Times dlmf.coupled beside TensorLy on NumPy, in float64 on equal threads, and prints a Markdown table.

"Default" rows call both libraries with no options, so ours run 10 starts and TensorLy's one. In "same error"
rows ours run one start, to a tolerance of 1e-4. TensorLy gets six (its SVD and five random ones), is
stopped at the first sweep within 1e-4 of our error, and is charged only for the fastest. Times are CPU
time, the least of up to three runs.
"""

import argparse
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import tensorly as tl
import torch
from numpy.typing import NDArray
from tensorly.decomposition import parafac
from tensorly.decomposition._cmtf_als import coupled_matrix_tensor_3d_factorization as cmtf
from threadpoolctl import threadpool_limits

from dlmf.coupled import Coupling, coupled_cp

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


def timed(call: Callable[[], Any], repeats: int = 3) -> tuple[float, Any]:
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
    residual = sum(np.sum((y - tl.cp_to_tensor(model)) ** 2) for y, model in zip(data, models, strict=False))
    return float(np.sqrt(residual / sum(np.sum(y**2) for y in data)))


def row(case: str, theirs: tuple[float, float], ours: tuple[float, float]) -> None:
    cells = " | ".join(f"{seconds:.3f} | {its_error:.5f}" for seconds, its_error in (theirs, ours))
    print(f"| {case} | {cells} | {theirs[0] / ours[0]:.1f}× |", flush=True)


def sweeps_to_reach(errors: Any, goal: float) -> int | None:
    reached = np.flatnonzero(np.asarray(errors) <= goal * (1 + SAME))
    return int(reached[0]) + 1 if len(reached) else None


def one_tensor(shape: tuple[int, ...], rank: int, random: np.random.Generator) -> None:
    y = noisy([random.normal(size=(rows, rank)) for rows in shape], random)
    case = f"{' × '.join(map(str, shape))}, rank {rank}"
    seconds, fit = timed(lambda: coupled_cp(y, rank))
    ours = seconds, error([y], fit.cp_tensors)
    seconds, (model, errors) = timed(lambda: parafac(y, rank, return_errors=True), repeats=1)
    row(f"{case}: default", (seconds, error([y], [model])), ours)

    seconds, fit = timed(lambda: coupled_cp(y, rank, starts=1, tolerance=SAME))
    ours = seconds, error([y], fit.cp_tensors)
    runs = []
    for init, seed in [("svd", 0), *(("random", seed) for seed in range(5))]:
        options = {"init": init, "random_state": seed}
        if init == "random":
            errors = parafac(y, rank, n_iter_max=30, return_errors=True, **options)[1]
        if sweeps := sweeps_to_reach(errors, ours[1]):
            seconds, model = timed(partial(parafac, y, rank, sweeps, tol=0, **options), repeats=2)
            runs.append((seconds, error([y], [model])))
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    warnings.filterwarnings("ignore", module="tensorly")
    print("| Case | TensorLy (s) | Error | dlmf (s) | Error | Speed-up |\n|---|--:|--:|--:|--:|--:|")
    with threadpool_limits(arguments.threads):
        one_tensor((200, 200, 200), 10, np.random.default_rng(arguments.seed))
        one_tensor((40, 30, 50, 20), 6, np.random.default_rng(arguments.seed))
        tensor_and_matrix(np.random.default_rng(arguments.seed))
        many_problems(np.random.default_rng(arguments.seed))
    if sys.platform == "linux":
        memory()


if __name__ == "__main__":
    main()
