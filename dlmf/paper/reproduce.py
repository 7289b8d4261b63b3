"""Runs whatever the targets still lack."""

import logging
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import torch

from dlmf.config.run import RunSettings
from dlmf.errors import DlmfError
from dlmf.files import write_json
from dlmf.paper import flops, resources
from dlmf.paper.cells import Cell
from dlmf.paper.estimate import describe_duration, estimate_seconds
from dlmf.paper.plan import FUSIONS, Experiment, Plan, jobs_for, paper_sized
from dlmf.paper.sources import load, locate_data
from dlmf.runs.identity import run_identity
from dlmf.runs.results import RUN_FOLDER_VERSION
from dlmf.search.runs import train_many
from dlmf.search.sweep import run_sweep

log = logging.getLogger(__name__)

SECONDS_PER_COST_TABLE = 10


def plan_jobs(plan: Plan, data: Any, dataset_settings: dict[str, Any]) -> list[Experiment]:
    """Each job once, though targets may share it. All data is read first, so that bad data fails early."""
    located = locate_data(plan.targets, data, dataset_settings["name"])
    paths: dict[str, Path | None] = {name: path for names in located.values() for name, path in names.items()}
    loaded = {name: load(name, path, dataset_settings) for name, path in paths.items()}
    jobs = (
        job for target in located for name in located[target] for job in jobs_for(plan, target, *loaded[name])
    )
    return list({job.cell.name: job for job in jobs}.values())


def _cost_cells(plan: Plan) -> list[tuple[Cell, Callable[[], dict[str, Any]]]]:
    tables = {
        "table3": ("flops.json", flops.measure_flops, flops.METHOD),
        "table4": ("resources.json", resources.measure_resources, resources.processor_name()),
    }
    wanted = {target: table for target, table in tables.items() if target in plan.targets}
    sizes = [run_identity(RunSettings.read(paper_sized(model)), "") for model in FUSIONS if wanted]
    return [
        (
            Cell(plan.root, target, {"sizes": sizes, "torch": str(torch.__version__), "how": how}, file),
            measure,
        )
        for target, (file, measure, how) in wanted.items()
    ]


def _run_jobs(jobs: Sequence[Experiment], plan: Plan) -> Iterator[str]:
    """Yields what failed. One model's failure should not cost the others their night's work."""
    searches = [(job, job.search) for job in jobs if job.search]
    for place, (job, search) in enumerate(searches, 1):
        log.info("Search %d of %d: %s", place, len(searches), job.cell.name)
        try:
            run_sweep(job.settings, search, job.dataset, job.cell.folder, plan.root)
        except DlmfError as error:
            log.warning("%s failed: %s", job.cell.name, error)
            yield f"{job.cell.name} failed: {error}"
    runs = (job for job in jobs if not job.search)
    for model, group in groupby(runs, key=lambda job: job.settings.model["name"]):
        batch = list(group)
        log.info("%d runs of %s for the figures", len(batch), model)
        try:
            folders = [(job.settings, job.cell.folder) for job in batch]
            train_many(folders, batch[0].dataset, plan.search["concurrency"])
        except DlmfError as error:
            yield f"The figures' runs of {model} failed: {error}"


def reproduce(plan: Plan, jobs: Sequence[Experiment], dry_run: bool = False) -> tuple[list[str], list[str]]:
    """Log an estimate of the time, then bring every cell up to date.

    Returns a sentence for each cell whose model cannot read its data, and one for each that failed.
    """
    costs = _cost_cells(plan)
    missing = [job for job in jobs if not job.cell.finished]
    seconds, refusals = estimate_seconds(missing, plan)
    missing = [job for job in missing if job.cell.name not in refusals]
    missing_costs = [(cell, measure) for cell, measure in costs if not cell.finished]
    left_out = [f"{name} cannot run: {reason}" for name, reason in refusals.items()]
    if jobs and len(refusals) == len(jobs):
        raise DlmfError(left_out[0])
    for sentence in left_out:
        log.warning("%s", sentence)
    total = len(jobs) + len(costs) - len(refusals)
    if left := len(missing) + len(missing_costs):
        size = f" (trials={plan.search['trials']}, seeds={plan.search['final_seeds']})" * bool(missing)
        duration = describe_duration(seconds + SECONDS_PER_COST_TABLE * len(missing_costs))
        log.info("%d of %d cells to run%s. Estimated time: %s.", left, total, size, duration)
    else:
        log.info("All %d cells are finished.", total)
    if dry_run:
        return left_out, []
    for cell in (*(job.cell for job in jobs), *(cell for cell, _ in costs)):
        cell.claim()
    for cell, measure in missing_costs:
        write_json(cell.folder / cell.last_file, {"version": RUN_FOLDER_VERSION, **measure()})
    return left_out, list(_run_jobs(missing, plan))
