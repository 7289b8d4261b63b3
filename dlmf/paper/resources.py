"""Table 4: the memory and time that training takes."""

import platform
import re
import statistics
import time
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.profiler import ProfilerActivity, profile

from dlmf.config.run import RunSettings
from dlmf.data.dataset import SPLITS, MultimodalDataset, Split
from dlmf.lightning import FusionModule
from dlmf.lightning.data import TrainingData
from dlmf.paper.flops import STEPS
from dlmf.paper.plan import FUSIONS, paper_sized
from dlmf.report.paper.published import BENCHMARKS, MODALITIES
from dlmf.runtime import reproducible_torch
from dlmf.training.lanes import Lane
from dlmf.training.loop import GradientLoop

EPOCHS = 5
MOSI = BENCHMARKS["mosi"]


def processor_name() -> str:
    details = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", details.read_text()) if details.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def _noise_shaped_like_mosi() -> MultimodalDataset:
    random = np.random.default_rng(0)

    def split(samples: int) -> Split:
        features = {
            name: random.standard_normal((samples, STEPS, width), np.float32)
            for name, width in zip(MODALITIES, MOSI.widths, strict=True)
        }
        masks = dict.fromkeys(features, np.ones((samples, STEPS), bool))
        return Split.from_padded(
            features, masks, random.normal(size=(samples, 1)), np.arange(samples).astype(str)
        )

    return MultimodalDataset(dict(zip(SPLITS, map(split, MOSI.samples), strict=True)), ("noise",))


def _peak_bytes(loop: GradientLoop) -> int:
    """The weights, plus the most that the first two steps hold at once: Adam's state appears in the first."""
    batches = loop.samples.shuffled_batches(loop.batch_size, seed=0)[:2]
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True, acc_events=True) as profiler:
        for units in batches:
            loop.step(units)
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    held = accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return max(held) + sum(weight.nbytes for weight in loop.weights)


def _epoch_seconds(loop: GradientLoop) -> float:
    started = time.process_time()
    for units in loop.samples.shuffled_batches(loop.batch_size, seed=0):
        loop.step(units)
    return time.process_time() - started


def measure_resources() -> dict[str, Any]:
    """The content of resources.json."""
    runs = {model: RunSettings.read(paper_sized(model)) for model in FUSIONS}
    settings, lane = runs[FUSIONS[0]], Lane(torch.device("cpu"))
    data = TrainingData.fit(_noise_shaped_like_mosi(), settings)
    with reproducible_torch(threads=1):
        loops = {
            model: GradientLoop(FusionModule.build(run, data), data, lane) for model, run in runs.items()
        }
        peaks = {model: _peak_bytes(loop) for model, loop in loops.items()}
        # In turns, so that a busy moment falls on all models alike.
        rounds = [list(map(_epoch_seconds, loops.values())) for _ in range(EPOCHS)]
    costs = {
        model: {
            "parameters": sum(weight.numel() for weight in loop.weights),
            "peak_megabytes": peaks[model] / 1e6,
            "epoch_seconds": statistics.fmean(seconds),
            "epoch_seconds_sd": statistics.stdev(seconds),
        }
        for (model, loop), seconds in zip(loops.items(), zip(*rounds, strict=True), strict=True)
    }
    method = (
        f"Encoders and fusion at the paper's sizes, trained in batches of {settings.trainer.batch_size} on "
        f"random numbers shaped like MOSI's training split ({MOSI.samples[0]} samples, {STEPS} steps, "
        f"{'/'.join(map(str, MOSI.widths))} features). Memory is the peak of all tensors in a training step, "
        "with the weights and Adam's state but not the dataset. Time is CPU time on one thread "
        f"({processor_name()}), mean ± sd of {EPOCHS} epochs."
    )
    return {"method": method, "models": costs}
