"""Measures sweeps. Times are of the whole command, and it runs on CUDA where there is one.

    python scripts/benchmark_sweep.py speed MOSI_FILE --trials 100
    python scripts/benchmark_sweep.py memory MOSI_FILE --trials 2000
    python scripts/benchmark_sweep.py choice FILE dataset=mosi --seeds 4

`speed` and `memory` add random audio and video of MOSI's sizes to its text. `choice` takes any data as it is.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import psutil
import torch
from stock_lightning import mosi_sized, stock_epoch_seconds

from dlmf.config.composing import compose
from dlmf.config.values import with_settings
from dlmf.data.dataset import MultimodalDataset
from dlmf.search import Sweep

# With one finalist, both sides train the same runs.
UNPRUNED = ["search.sampler=random", "search.prune=false", "search.finalists=1"]


def saved(dataset: MultimodalDataset, path: Path) -> list[str]:
    """The settings that read the dataset back."""
    with h5py.File(path, "w") as file:
        for name, split in dataset.splits.items():
            file.create_group(name).update({**split.padded()[0], "labels": split.labels})
    return ["dataset=mosi", f"dataset.path={path}"]


def start_sweep(folder: Path, overrides: list[str]) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "dlmf", "sweep", f"hydra.run.dir={folder}", *overrides]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def timed_sweep(folder: Path, overrides: list[str], timeout: float | None = None) -> tuple[Sweep, float]:
    process, started = start_sweep(folder, overrides), time.perf_counter()
    try:
        if process.wait(timeout):
            sys.exit("the sweep failed")
    finally:
        process.kill()
    return Sweep(folder), time.perf_counter() - started


def stock_seconds(dataset: MultimodalDataset, sweep: Sweep) -> float:
    """Stock Lightning's time for the same trials and final runs, one by one, with no start-up charged.

    An epoch's time rests mostly on the text's width and the batch size. For each such pair, the first and the
    last trial are timed for three epochs, and every trial is charged the epochs that the stopping rule took.
    A pruned trial is charged the median of the complete ones.
    """
    trials, base = sweep.trials, compose("train", [])
    lengths, seconds = trials.epochs.where(trials.state == "COMPLETE"), 0.0
    for _, alike in trials.groupby(["model.hidden.text", "trainer.batch_size"]):
        sample = alike.iloc[sorted({0, len(alike) - 1})][list(sweep.best)].to_dict("records")
        epoch = np.mean([stock_epoch_seconds(dataset, with_settings(base, trial), 3) for trial in sample])
        seconds += float(epoch * lengths[alike.index].fillna(lengths.median()).sum())
    final_epochs = sum(run.record["epochs"] for run in sweep.runs)
    return seconds + final_epochs * stock_epoch_seconds(dataset, sweep.runs[0].config, 3)


def speed(scratch: Path, options: argparse.Namespace) -> None:
    data = saved(dataset := mosi_sized(options.file), scratch / "data.h5")
    print("| Sweep | Trials | Pruned | dlmf (s) | Stock Lightning (s) | Ratio |\n|---|--:|--:|--:|--:|--:|")
    unpruned = options.trials if options.unpruned is None else options.unpruned
    for name, overrides, trials in [
        ("Unpruned", UNPRUNED, unpruned),
        ("Defaults", [], options.trials),
    ]:
        if not trials:
            continue
        sweep, seconds = timed_sweep(scratch / name, [*data, f"search.trials={trials}", *overrides])
        stock, pruned = stock_seconds(dataset, sweep), (sweep.trials.state == "PRUNED").sum()
        print(
            f"| {name} | {trials} | {pruned} | {seconds:.0f} | {stock:.0f} | {stock / seconds:.2f}× |",
            flush=True,
        )


def choice(scratch: Path, options: argparse.Namespace) -> None:
    """Validation scores on the final seeds: of the chosen setting, and of the best single trial's."""
    print(
        "| Seed | Trials | Seconds | Chosen | Best trial: its own score | On the final seeds | Test, chosen |"
    )
    print("|--:|--:|--:|--:|--:|--:|--:|")
    for seed in range(1, options.seeds + 1):
        overrides = [f"dataset.path={options.file}", f"seed={seed}", *options.overrides]
        sweep, seconds = timed_sweep(scratch / str(seed), overrides)
        chosen, metric = sweep.metrics, options.metric
        timed_sweep(sweep.folder, [*overrides, "search.finalists=1"])
        single = Sweep(sweep.folder)
        cells = [
            f"{chosen['valid'][metric]:.3f} ± {chosen['valid_sd'][metric]:.3f}",
            f"{single.record['best']['value']:.3f}",
            f"{single.metrics['valid'][metric]:.3f} ± {single.metrics['valid_sd'][metric]:.3f}",
            f"{chosen['test'][metric]:.3f} ± {chosen['test_sd'][metric]:.3f}",
        ]
        print(f"| {seed} | {len(sweep.trials)} | {seconds:.0f} | {' | '.join(cells)} |", flush=True)


def megabytes(sweep: psutil.Process) -> list[str]:
    sizes = [sweep.memory_info().rss, sum(worker.memory_info().rss for worker in sweep.children())]
    free, total = torch.cuda.mem_get_info() if torch.cuda.is_available() else (0, 0)
    return [f"{size / 1e6:.0f}" for size in (*sizes, total - free)]


def memory(scratch: Path, options: argparse.Namespace) -> None:
    """A leak grows with the count of trials, so these are short: 2 epochs of 64 samples."""
    dataset = mosi_sized(options.file)
    small = replace(
        dataset, splits={name: split.take(np.arange(64)) for name, split in dataset.splits.items()}
    )
    overrides = [
        *saved(small, scratch / "data.h5"),
        f"search.trials={options.trials}",
        "trainer.max_epochs=2",
        "search.first_rung=1",
        *options.overrides,
    ]
    process, journal = start_sweep(scratch / "sweep", overrides), scratch / "sweep/study.log"
    marks = [options.trials * tenths // 10 for tenths in (1, 2, 4, 6, 8)] + [options.trials - 20]
    print("| Trials done | Main process (MB) | Workers (MB) | GPU (MB) |\n|--:|--:|--:|--:|")
    while marks and process.poll() is None:
        time.sleep(0.2)
        if journal.exists() and journal.read_bytes().count(b'"epochs"') >= marks[0]:
            print(f"| {marks.pop(0)} | {' | '.join(megabytes(psutil.Process(process.pid)))} |", flush=True)
    process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    measures = {"speed": speed, "choice": choice, "memory": memory}
    parser.add_argument("measure", choices=measures)
    parser.add_argument("file")
    parser.add_argument("overrides", nargs="*", help="settings for the sweeps of `choice` and `memory`")
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--unpruned", type=int, help="trials of the unpruned sweep of `speed`; 0 skips it")
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--metric", default="mae")
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        measures[options.measure](Path(scratch), options)


if __name__ == "__main__":
    main()
