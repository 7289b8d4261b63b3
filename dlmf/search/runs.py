"""Whole training runs, side by side."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from rich.progress import MofNCompleteColumn

from dlmf.config.run import RunSettings
from dlmf.console import progress_bar
from dlmf.data.dataset import MultimodalDataset
from dlmf.lightning.data import TrainingData
from dlmf.runs.results import Run
from dlmf.search.jobs import FullRun, Job
from dlmf.search.pool import Pool


def run_jobs(
    pool: Pool, jobs: Sequence[Job], title: str, on_result: Callable[[int, Any], None] = lambda *_: None
) -> None:
    """`on_result` gets each job's place in the list and its result, as they come."""
    # Negative keys, apart from the trials'.
    waiting = {-1 - place: job for place, job in enumerate(jobs)}
    with progress_bar(MofNCompleteColumn()) as progress:
        bar = progress.add_task(title, total=len(jobs))
        while waiting or pool.running:
            while waiting and pool.has_room:
                pool.submit(key := max(waiting), waiting.pop(key))
            for key, result in pool.collect(timeout=60):
                on_result(-1 - key, result)
                progress.advance(bar)


def train_many(
    runs: Sequence[tuple[RunSettings, Path]], dataset: MultimodalDataset, concurrency: int | None = None
) -> list[Run]:
    """`train_run` for each (settings, folder). They share their task and what is standardised."""
    if runs:
        with Pool(
            TrainingData.fit(dataset, runs[0][0]), [settings for settings, _ in runs], concurrency
        ) as pool:
            run_jobs(pool, [FullRun(run.among_others(), folder) for run, folder in runs], "Training")
    return [Run(folder) for _, folder in runs]
