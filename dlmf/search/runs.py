"""Whole training runs, side by side."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.progress import MofNCompleteColumn

from dlmf.console import progress_bar
from dlmf.data.dataset import MultimodalDataset
from dlmf.errors import DlmfError
from dlmf.runs.folders import Run
from dlmf.search.hardware import plan_workers
from dlmf.search.jobs import FullRun
from dlmf.search.pool import LOST, Pool
from dlmf.training.settings import TrainerSettings
from dlmf.training.workshop import Workshop


def make_pool(
    configs: list[dict[str, Any]], workshop: Workshop, concurrency: int | None, extra_bytes: int = 0
) -> Pool:
    settings = TrainerSettings.from_config(configs[0]["trainer"])
    return Pool(workshop, plan_workers(settings, workshop.dataset, concurrency, extra_bytes), configs)


def train_on(pool: Pool, runs: Sequence[tuple[dict[str, Any], Path]]) -> list[Run]:
    # Negative keys, apart from the trials'.
    waiting = {-1 - place: FullRun(*run) for place, run in enumerate(runs)}
    with progress_bar(MofNCompleteColumn()) as progress:
        bar = progress.add_task("Training", total=len(runs))
        while waiting or pool.running:
            while waiting and pool.has_room:
                pool.submit(key := max(waiting), waiting.pop(key))
            for key, result in pool.collect(timeout=60):
                if result is LOST:
                    raise DlmfError(
                        f"the run in {runs[-1 - key][1]} was killed twice, probably for its memory"
                    )
                progress.advance(bar)
    return [Run(folder) for _, folder in runs]


def train_many(
    runs: Sequence[tuple[dict[str, Any], Path]], dataset: MultimodalDataset, concurrency: int | None = None
) -> list[Run]:
    """`train_run` for each (config, folder), side by side."""
    if not runs:
        return []
    with make_pool([config for config, _ in runs], Workshop(dataset), concurrency) as pool:
        return train_on(pool, runs)
