"""How long the work will take, from the time of a few real training steps."""

import statistics
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna.distributions import CategoricalDistribution

from dlmf.config.values import with_settings
from dlmf.errors import DlmfError
from dlmf.paper.plan import Job, Plan
from dlmf.search.hardware import plan_workers
from dlmf.search.space import search_space
from dlmf.training.lanes import make_lane
from dlmf.training.learner import reproducible_torch
from dlmf.training.settings import TrainerSettings, choose_device
from dlmf.training.workshop import Workshop

# Typical of MOSI and POM: the epochs before the best one, and those of a trial where most are pruned.
EPOCHS_TO_BEST, EPOCHS_PER_PRUNED_TRIAL = 20, 11
SECONDS_PER_RUN_FOLDER = 0.5
SAMPLED_SETTINGS, TIMED_STEPS = 4, 2


def _time_epoch(config: dict[str, Any], workshop: Workshop) -> tuple[float, int]:
    """The seconds of one epoch, and the most epochs that this model may take."""
    learner = workshop.learner(config, make_lane(choose_device(config["trainer"]["device"])))
    batches = learner.start_epoch()
    is_direct = learner.optimizer is None
    timed = batches if is_direct else [batches[0]] * TIMED_STEPS
    if not is_direct:
        learner.step(batches[0])
        learner.lane.wait()
    started = time.perf_counter()
    learner.step(*timed)
    learner.lane.wait()
    seconds = (time.perf_counter() - started) / len(timed) * len(learner.train_set) / len(batches[0])
    learner.close()
    return seconds, 1 if is_direct else config["trainer"]["max_epochs"]


def _likely_settings(job: Job, plan: Plan) -> list[dict[str, Any]]:
    """A few points of a search's space, with each list of choices walked from end to end."""
    if not job.is_search:
        return [job.config]
    random = np.random.default_rng(0)
    points: list[dict[str, Any]] = [{} for _ in range(SAMPLED_SETTINGS)]
    for name, values in search_space(job.config, job.dataset.dims, plan.fixed).items():
        if isinstance(values, CategoricalDistribution):
            places = np.linspace(0, len(values.choices) - 1, SAMPLED_SETTINGS).round().astype(int)
            for point, place in zip(points, random.permutation(places), strict=True):
                point[name] = values.choices[place]
    return [with_settings(job.config, point) for point in points]


def _job_seconds(job: Job, configs: list[dict[str, Any]], workshop: Workshop) -> float:
    timings = []
    for config in configs:
        timings.append(_time_epoch(config, workshop))
        # A direct fit is timed whole, which is too slow to repeat.
        if timings[0][1] == 1:
            break
    epoch = statistics.fmean(seconds for seconds, _ in timings)
    epochs = min(timings[0][1], EPOCHS_TO_BEST + job.config["trainer"]["patience"])
    run = epoch * epochs + SECONDS_PER_RUN_FOLDER
    if not job.is_search:
        return run
    trial = epoch * (min(epochs, EPOCHS_PER_PRUNED_TRIAL) if job.config["search"]["prune"] else epochs)
    return job.cell.trials_left * trial + job.cell.seeds * run


def estimate_seconds(jobs: Sequence[Job], plan: Plan) -> tuple[float, dict[str, str]]:
    """The seconds that the jobs take and, by cell, the reason why a model cannot run on its data.

    Runs of one model on one dataset count alike.
    """
    if not jobs:
        return 0, {}
    settings = TrainerSettings.from_config(plan.shared["trainer"])
    workshops = {job.config["dataset"]["name"]: Workshop(job.dataset) for job in jobs}
    seconds: dict[tuple[str, str, bool], float] = {}
    total, refusals = 0.0, {}
    with reproducible_torch(settings.threads):
        for job in jobs:
            dataset = job.config["dataset"]["name"]
            # A fault of the data or of the search space is no model's refusal, and stops everything.
            workshops[dataset].training_data(job.config, choose_device(settings.device))
            if (key := (dataset, job.config["model"]["name"], job.is_search)) not in seconds:
                configs = _likely_settings(job, plan)
                try:
                    seconds[key] = _job_seconds(job, configs, workshops[dataset])
                except DlmfError as error:
                    refusals[job.cell.name] = str(error)
            total += seconds.get(key, 0)
    return total / len(plan_workers(settings, jobs[0].dataset, plan.search["concurrency"])), refusals


def describe_duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3_600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"about {seconds / size:.0f} {unit}"
    return "under 2 minutes"
