"""Measures the three speed targets of a GPU, in under eight minutes.

    python scripts/benchmark_gpu.py [MOSI_FILE]

Without a file, the data is generated, at MOSI's sizes.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from benchmark_sweep import UNPRUNED, saved, stock_seconds, timed_sweep
from benchmark_training import our_epoch_seconds
from stock_lightning import mosi_sized, stock_epoch_seconds

from dlmf.config.composing import compose
from dlmf.runtime import usable_gpus

SECONDS_PER_SWEEP = 170


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mosi_file", nargs="?")
    dataset, config = mosi_sized(parser.parse_args().mosi_file), compose("train", [])
    if not usable_gpus():
        sys.exit("there is no GPU here that torch can use")
    print(f"| {torch.cuda.get_device_name()}, torch {torch.__version__} | Measured | Target |\n|---|--:|--:|")
    ratio = stock_epoch_seconds(dataset, config, 5) / our_epoch_seconds(dataset, config)
    print(f"| A run's epoch, against stock Lightning | {ratio:.1f}× | 4× |", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = saved(dataset, Path(scratch, "data.h5"))
        for title, target, overrides in [
            ("300 unpruned trials, against stock Lightning", "100×", ["search.trials=300", *UNPRUNED]),
            ("2000 trials", "120 s", ["search.trials=2000"]),
        ]:
            try:
                sweep, seconds = timed_sweep(Path(scratch, target), data + overrides, SECONDS_PER_SWEEP)
                found = (
                    f"{stock_seconds(dataset, sweep) / seconds:.0f}×" if "×" in target else f"{seconds:.0f} s"
                )
            except subprocess.TimeoutExpired:
                found = f"not done in {SECONDS_PER_SWEEP} s"
            print(f"| {title} | {found} | {target} |", flush=True)


if __name__ == "__main__":
    main()
