"""Times a training epoch beside stock Lightning, and measures how the temporal fusions grow.

    python scripts/benchmark_training.py MOSI_FILE

It runs on CUDA where there is one. MOSI_FILE is any copy of MOSI with text.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stock_lightning import mosi_sized, stock_epoch_seconds

import dlmf
from dlmf.config.composing import compose
from dlmf.config.run import RunSettings
from dlmf.config.values import with_settings
from dlmf.data.dataset import MultimodalDataset
from dlmf.fusion import DualLMF
from dlmf.training.run import train_run

EPOCHS, ROUNDS = 10, 3


def our_epoch_seconds(dataset: MultimodalDataset, config: dict[str, Any]) -> float:
    """The difference between a long and a short whole run, so validation, logging and saving all count."""

    def seconds(epochs: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            train_run(RunSettings.read(config).changed({"trainer.max_epochs": epochs}), dataset, Path(folder))
            return time.perf_counter() - started

    seconds(1)
    return (seconds(2 + EPOCHS) - seconds(2)) / EPOCHS


def compare_epochs(dataset: MultimodalDataset) -> None:
    """The sides take turns, so that a machine whose speed drifts treats them alike."""
    print("| Text hidden, batch | Stock Lightning | dlmf | dlmf, one thread |\n|---|--:|--:|--:|")
    for hidden, batch in ((64, 32), (64, 16), (128, 32), (256, 128)):
        config = compose("train", [f"model.hidden.text={hidden}", f"trainer.batch_size={batch}"])
        configs = config, with_settings(config, {"trainer.threads": 1})
        rounds = [
            [stock_epoch_seconds(dataset, config, EPOCHS), *(our_epoch_seconds(dataset, c) for c in configs)]
            for _ in range(ROUNDS)
        ]
        stock, *ours = np.median(rounds, 0)
        cells = " | ".join(f"{1e3 * seconds:.0f} ms ({stock / seconds:.2f}×)" for seconds in ours)
        print(f"| {hidden}, {batch} | {1e3 * stock:.0f} ms | {cells} |", flush=True)


def ft_lmf_peak_gigabytes() -> float:
    random = np.random.default_rng(0)
    arrays = {name: random.normal(size=(80, 50, 32)) for name in ("text", "audio", "video")}
    with tempfile.TemporaryDirectory() as folder:
        arrays["labels"] = random.normal(size=(80, 16))
        dlmf.train(arrays, model="ft_lmf", recipe="paper", max_epochs=1, folder=folder)
    on_gpu = torch.cuda.max_memory_reserved() if torch.cuda.is_available() else 0
    return max(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, on_gpu) / 1e9


def dual_lmf_milliseconds(modalities: int, steps: int) -> float:
    features = {str(name): torch.randn(32, steps, 32) for name in range(modalities)}
    fusion, times = DualLMF(dict.fromkeys(features, 32), out_dim=1), []
    for _ in range(15):
        started = time.perf_counter()
        fusion(features).sum().backward()
        times.append(time.perf_counter() - started)
    return 1e3 * float(np.median(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mosi_file")
    path = parser.parse_args().mosi_file
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        peak = fresh.submit(ft_lmf_peak_gigabytes).result()
    print(f"FT-LMF, 3 × 50 steps, 16 outputs, batch 32: the whole process peaks at {peak:.2f} GB\n")
    compare_epochs(mosi_sized(path))
    torch.set_num_threads(1)
    print("\n| Dual-LMF, forward and backward (ms) | 250 steps | 500 | 1000 | 2000 |\n|---|--:|--:|--:|--:|")
    for modalities in (2, 4, 8):
        cells = (f"{dual_lmf_milliseconds(modalities, steps):.1f}" for steps in (250, 500, 1000, 2000))
        print(f"| {modalities} modalities | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
