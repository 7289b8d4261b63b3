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

from dlmf.build import model_factory
from dlmf.data.dataset import SPLITS, MultimodalDataset, Split
from dlmf.paper.flops import STEPS
from dlmf.paper.plan import FUSIONS, paper_sized
from dlmf.report.published import BENCHMARKS, MODALITIES
from dlmf.training.data import TrainingData
from dlmf.training.lanes import make_lane
from dlmf.training.learner import Learner, reproducible_torch
from dlmf.training.settings import TrainerSettings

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
        return Split(features, masks, random.normal(size=(samples, 1)), np.arange(samples).astype(str))

    return MultimodalDataset(dict(zip(SPLITS, map(split, MOSI.samples), strict=True)), ("noise",))


def _peak_bytes(learner: Learner) -> int:
    """The weights, plus the most that the first two steps hold at once: Adam's state appears in the first."""
    batches = learner.start_epoch()[:2]
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True, acc_events=True) as profiler:
        learner.step(*batches)
    events = [event for event in profiler.profiler.kineto_results.events() if event.name() == "[memory]"]
    held = accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return max(held) + sum(parameter.nbytes for parameter in learner.model.parameters())


def _epoch_seconds(learner: Learner) -> float:
    started = time.process_time()
    learner.step(*learner.start_epoch())
    return time.process_time() - started


def measure_resources() -> dict[str, Any]:
    """The content of resources.json."""
    device = torch.device("cpu")
    data = TrainingData(_noise_shaped_like_mosi(), "regression", (), device)
    learners = {}
    with reproducible_torch(threads=1):
        for model in FUSIONS:
            config = paper_sized(model)
            settings = TrainerSettings.from_config(config["trainer"])
            learners[model] = Learner(model_factory(config["model"]), data, settings, 0, make_lane(device))
        peaks = {model: _peak_bytes(learner) for model, learner in learners.items()}
        # In turns, so that a busy moment falls on all models alike.
        rounds = [list(map(_epoch_seconds, learners.values())) for _ in range(EPOCHS)]
    costs = {
        model: {
            "parameters": sum(parameter.numel() for parameter in learner.model.parameters()),
            "peak_megabytes": peaks[model] / 1e6,
            "epoch_seconds": statistics.fmean(seconds),
            "epoch_seconds_sd": statistics.stdev(seconds),
        }
        for (model, learner), seconds in zip(learners.items(), zip(*rounds, strict=True), strict=True)
    }
    method = (
        f"Encoders and fusion at the paper's sizes, trained in batches of {settings.batch_size} on "
        f"random numbers shaped like MOSI's training split ({MOSI.samples[0]} samples, {STEPS} steps, "
        f"{'/'.join(map(str, MOSI.widths))} features). Memory is the peak of all tensors in a training step, "
        "with the weights and Adam's state but not the dataset. Time is CPU time on one thread "
        f"({processor_name()}), mean ± sd of {EPOCHS} epochs."
    )
    return {"method": method, "models": costs}
