"""Memory and time on generated data of any size. Linux only, since it reads /proc.

python scripts/benchmark_data.py FOLDER [reading | memory | outlier | mapped]

Each case runs in a process of its own, on one thread. `mapped` needs about 9 GB in FOLDER.
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import dlmf
from dlmf.config.keywords import compose_keywords
from dlmf.config.run import RunSettings
from dlmf.data.loading import load_dataset
from dlmf.lightning.data import TrainingData
from dlmf.runtime import choose_device, reproducible_torch
from dlmf.training.lanes import make_lane
from dlmf.training.loop import open_loop

# The most steps, and the features, of MMSA's unaligned MOSEI.
MOSEI = {"text": (50, 768), "audio": (500, 74), "video": (500, 35)}


def megabytes(name: str) -> float:
    return int(Path("/proc/self/status").read_text().split(f"{name}:")[1].split()[0]) * 1024 / 1e6


def write_clips(folder: Path, shares: np.ndarray, shapes: dict[str, tuple[int, int]]) -> Path:
    """A table and a file per clip. Clip i has `shares[i]` of each modality's steps."""
    random = np.random.default_rng(0)
    for name, (steps, width) in shapes.items() if not (folder / "labels.csv").exists() else ():
        (folder / name).mkdir(parents=True, exist_ok=True)
        lengths = np.ceil(shares * steps).astype(int)
        noise = random.standard_normal((lengths.max() + len(shares), width), np.float32)
        for clip, length in enumerate(lengths):
            np.save(folder / name / f"{clip}.npy", noise[clip : clip + length])
    if not (folder / "labels.csv").exists():
        rows = (f"{clip},{label:.2f}\n" for clip, label in enumerate(random.normal(size=len(shares))))
        (folder / "labels.csv").write_text("id,label\n" + "".join(rows))
    return folder


def like_speech(count: int) -> np.ndarray:
    return np.random.default_rng(0).lognormal(np.log(0.3), 0.6, count).clip(0.01, 1)


def read(folder: Path) -> str:
    load_dataset("custom", folder)  # For the imports and the system's cache of files.
    start = time.process_time()
    count = sum(map(len, load_dataset("custom", folder).splits.values()))
    return f"{count:,} clips are read in {time.process_time() - start:.2f} CPU s"


def train(folder: Path) -> str:
    """A whole run of one epoch, after a small one that loads what runs import."""
    dlmf.train("demo", max_epochs=1, folder=folder.with_name(f"run-{time.time_ns()}"))
    before = megabytes("VmRSS")
    dlmf.train(folder, max_epochs=1, folder=folder.with_name(f"run-{time.time_ns()}"))
    peak = megabytes("VmHWM")
    real = sum(path.stat().st_size - 128 for path in folder.glob("*/*.npy")) / 1e6
    return (
        f"{real:,.0f} MB of real steps: peak {peak:,.0f} MB, {(peak - before) / real:.2f}x above the imports"
    )


def steps(folder: Path, limit: int | None, batches: int = 100) -> str:
    """The first batches of an epoch, and under a limit the rest of a whole run too."""
    if limit:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
    settings, root = RunSettings.read(compose_keywords("train", {}, {})[0]), folder.with_name("root")
    start = time.process_time()
    dataset = load_dataset("custom", folder, root=root, memory_gb=None if limit else 100)
    loading = time.process_time() - start
    data, lane = TrainingData.fit(dataset, settings), make_lane(choose_device("cpu"))
    loop: Any
    with reproducible_torch(1), open_loop(settings, data, lane) as loop, lane.active():
        start = time.process_time()
        for units in loop.samples.shuffled_batches(loop.batch_size, 0)[:batches]:
            loop.step(units)
        speed = batches / (time.process_time() - start)
    if limit:
        dlmf.train(folder, root=root, max_epochs=1, folder=folder.with_name(f"run-{time.time_ns()}"))
    private = f"{megabytes('RssAnon'):,.0f} MB private at the end"
    return f"limit {limit}: loaded in {loading:.1f} CPU s, {speed:.1f} batches per CPU s, {private}"


def apart(function: Callable[..., str], *arguments: Any) -> None:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(function, arguments), flush=True)


def main(root: Path, cases: list[str]) -> None:
    if "reading" in cases:
        for count in (2000, 20_000):
            apart(read, write_clips(root / f"small-{count}", like_speech(count), {"audio": (50, 74)}))
    if "memory" in cases:
        apart(train, write_clips(root / "medium", like_speech(6000), MOSEI))
    if "outlier" in cases:
        shares = np.append(like_speech(2000), 300)
        apart(train, write_clips(root / "outlier", shares, {"audio": (50, 74), "video": (50, 35)}))
    if "mapped" in cases:
        for limit in (None, 2 * 10**9):
            apart(steps, write_clips(root / "large", like_speech(23_000), MOSEI), limit)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["reading", "memory", "outlier", "mapped"])
