"""Times the preparation of generated .csd files at MOSI's size and at a multiple of it.

    python scripts/benchmark_alignment.py [--scale 10] [--gzip]

Each run is a fresh process. The larger folder links to the same 93 videos under new names, so it is
read in full but needs no more disk for the sources.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from dlmf.data.loading import load_dataset

VIDEOS, SECONDS, WORDS, SEGMENTS = 93, 240, 600, 24
STREAMS = {"COVAREP": (100, 74), "Facet_41": (30, 47)}


def generate_video(random: np.random.Generator) -> dict[str, tuple[NDArray[np.float64], NDArray[np.generic]]]:
    """Per sequence, intervals and features. A fifth of the words are pauses; labels cover half the time."""
    edges = np.sort(random.uniform(0, SECONDS, WORDS + 1))
    words = np.column_stack([edges[:-1], edges[1:]])
    first_words = np.arange(SEGMENTS) * (WORDS // SEGMENTS)
    video = {
        "TimestampedWords": (words, np.where(random.random((WORDS, 1)) < 0.2, b"sp", b"word")),
        "TimestampedWordVectors": (words, random.standard_normal((WORDS, 300), np.float32)),
        "Labels": (
            np.column_stack([edges[first_words], edges[first_words + random.integers(4, 26, SEGMENTS)]]),
            random.uniform(-3, 3, (SEGMENTS, 1)),
        ),
    }
    for name, (rate, width) in STREAMS.items():
        times = np.arange(SECONDS * rate + 1) / rate
        features = random.standard_normal((SECONDS * rate, width), np.float32)
        features[random.random(len(features)) < 0.001, 7] = -np.inf
        video[name] = (np.column_stack([times[:-1], times[1:]]), features)
    return video


def write_folder(folder: Path, compression: str | None) -> None:
    random = np.random.default_rng(0)
    for number in range(VIDEOS):
        for name, (intervals, features) in generate_video(random).items():
            with h5py.File(folder / f"{name}.csd", "a") as file:
                for key, values in (("intervals", intervals), ("features", features)):
                    path = f"{name}/data/video{number:02}/{key}"
                    file.create_dataset(path, data=values, compression=compression)


def repeat_videos(folder: Path, times: int) -> None:
    for path in folder.glob("*.csd"):
        with h5py.File(path, "a") as file:
            videos = file[f"{path.stem}/data"]
            for name in list(videos):
                for copy in range(1, times):
                    videos[f"{name}-{copy}"] = videos[name]


def measure(folder: Path) -> tuple[int, float, float, float]:
    """Segments, CPU seconds, and megabytes of output and of growth in peak memory."""
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
    split = load_dataset("custom", folder, root=folder / "cache", make_splits=False).splits["test"]
    seconds = time.process_time() - start
    growth = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) * 1024
    return len(split), seconds, sum(values.nbytes for values in split.features.values()) / 1e6, growth / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=10)
    parser.add_argument("--gzip", action="store_true", help="compress the files, as the SDK's deploy does")
    arguments = parser.parse_args()
    print("| Videos | Segments | First read, CPU s | Cached, CPU s | Output, MB | Peak memory growth, MB |")
    print("|--:|--:|--:|--:|--:|--:|")
    with (
        tempfile.TemporaryDirectory() as name,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        folder = Path(name)
        pool.submit(write_folder, folder, "gzip" if arguments.gzip else None).result()
        for scale in sorted({1, arguments.scale}):
            repeat_videos(folder, scale)
            segments, seconds, output, growth = pool.submit(measure, folder).result()
            cached = pool.submit(measure, folder).result()[1]
            print(
                f"| {VIDEOS * scale} | {segments} | {seconds:.2f} | {cached:.2f} "
                f"| {output:.0f} | {growth:.0f} |"
            )


if __name__ == "__main__":
    main()
