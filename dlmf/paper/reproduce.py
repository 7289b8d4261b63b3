"""The paper as a comparison: its targets' experiments, and the two tables that train nothing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from dlmf.comparison.cells import Cell
from dlmf.comparison.experiments import Experiment
from dlmf.comparison.running import Measurement, Omissions, run_missing
from dlmf.config.run import RunSettings
from dlmf.paper import flops, resources
from dlmf.paper.plan import FUSIONS, Plan, jobs_for, paper_sized
from dlmf.paper.sources import load, locate_data
from dlmf.runs.identity import run_identity


def plan_jobs(plan: Plan, data: Any, dataset_settings: dict[str, Any]) -> list[Experiment]:
    """Each job once, though targets may share it. All data is read first, so that bad data fails early."""
    located = locate_data(plan.targets, data, dataset_settings["name"])
    paths: dict[str, Path | None] = {name: path for names in located.values() for name, path in names.items()}
    loaded = {name: load(name, path, dataset_settings) for name, path in paths.items()}
    jobs = (
        job for target in located for name in located[target] for job in jobs_for(plan, target, *loaded[name])
    )
    return list({job.cell.name: job for job in jobs}.values())


def _cost_cells(plan: Plan) -> list[Measurement]:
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


def reproduce(plan: Plan, jobs: Sequence[Experiment], dry_run: bool = False) -> Omissions:
    return run_missing(jobs, plan.search["concurrency"], dry_run, _cost_cells(plan))
