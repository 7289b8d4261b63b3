"""How long the work will take, from the time of a few real training steps."""

import statistics
import time
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution

from dlmf.comparison.experiments import Experiment
from dlmf.config.run import RunSettings
from dlmf.errors import DlmfError
from dlmf.lightning.data import TrainingData
from dlmf.runtime import choose_device, reproducible_torch
from dlmf.search.hardware import plan_workers
from dlmf.search.space import search_space
from dlmf.training.lanes import make_lane
from dlmf.training.loop import GradientLoop, open_loop

# Typical of MOSI and POM: the epochs before the best one, and those of a trial where most are pruned.
EPOCHS_TO_BEST, EPOCHS_PER_PRUNED_TRIAL = 20, 7
SECONDS_PER_RUN_FOLDER = 0.5
SAMPLED_SETTINGS, TIMED_STEPS = 4, 2
# On a GPU, the first step warms up and the second is captured.
UNTIMED_STEPS = {"cpu": 1, "cuda": 2}


def _time_epoch(settings: RunSettings, data: TrainingData) -> tuple[float, int]:
    """The seconds of one epoch, and the most epochs that this model may take."""
    lane = make_lane(choose_device(settings.trainer.device))
    with open_loop(settings, data, lane) as loop:
        started = time.perf_counter()
        if not isinstance(loop, GradientLoop):
            list(loop.epoch())
            return time.perf_counter() - started, 1
        with lane.active():
            batches = loop.samples.shuffled_batches(loop.batch_size, seed=0)
            for count in (UNTIMED_STEPS[lane.device.type], TIMED_STEPS):
                started = time.perf_counter()
                for _ in range(count):
                    loop.step(batches[0])
                lane.wait()
        return (time.perf_counter() - started) / TIMED_STEPS * len(batches), settings.trainer.max_epochs


def _likely_settings(job: Experiment) -> list[RunSettings]:
    """A few points of a search's space, with each list of choices walked from end to end."""
    if not job.search:
        return [job.settings]
    random = np.random.default_rng(0)
    points: list[dict[str, Any]] = [{} for _ in range(SAMPLED_SETTINGS)]
    for name, values in search_space(
        job.settings, job.search.space, job.load().dims, job.search.fixed
    ).items():
        if isinstance(values, CategoricalDistribution):
            places = np.linspace(0, len(values.choices) - 1, SAMPLED_SETTINGS).round().astype(int)
            for point, place in zip(points, random.permutation(places), strict=True):
                point[name] = values.choices[place]
    return [job.settings.changed(point) for point in points]


def _job_seconds(job: Experiment, likely: list[RunSettings], data: TrainingData) -> float:
    timings = []
    for settings in likely:
        timings.append(_time_epoch(settings, data))
        # A direct fit is timed whole, which is too slow to repeat.
        if timings[0][1] == 1:
            break
    epoch = statistics.fmean(seconds for seconds, _ in timings)
    epochs = min(timings[0][1], EPOCHS_TO_BEST + job.settings.trainer.patience)
    run = epoch * epochs + SECONDS_PER_RUN_FOLDER
    if not job.search:
        return run
    trial = epoch * (min(epochs, EPOCHS_PER_PRUNED_TRIAL) if job.search.prune else epochs)
    return job.cell.trials_left * trial + job.cell.seeds * run


def estimate_seconds(jobs: Sequence[Experiment], concurrency: int | None) -> tuple[float, dict[str, str]]:
    """The seconds that the jobs take and, by their `kind`, the reason why a model cannot run on its data."""
    if not jobs:
        return 0, {}
    trainer = jobs[0].settings.trainer
    workers = plan_workers(trainer, jobs[0].load(), concurrency)
    seconds: dict[str, float] = {}
    refusals: dict[str, str] = {}
    with reproducible_torch(trainer.threads or 1):
        for _, group in groupby(jobs, key=lambda job: job.load):
            if not (new := {job.kind: job for job in group if job.kind not in seconds | refusals}):
                continue
            # A fault of the data or of the search space is no model's refusal, and stops everything.
            first = next(iter(new.values()))
            data = TrainingData.fit(first.load(), first.settings)
            for kind, job in new.items():
                likely = _likely_settings(job)
                try:
                    seconds[kind] = _job_seconds(job, likely, data)
                except DlmfError as error:
                    refusals[kind] = str(error)
    return sum(seconds.get(job.kind, 0) for job in jobs) / sum(lanes for _, lanes in workers), refusals


def describe_duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"about {seconds / size:.0f} {unit}"
    return "under 2 minutes"
