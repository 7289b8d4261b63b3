"""Worker processes, as the main process sees them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Any, Self

import torch

from dlmf.config.run import RunSettings
from dlmf.lightning import FusionModule
from dlmf.lightning.data import TrainingData
from dlmf.models import DirectModel
from dlmf.runtime import reproducible_torch
from dlmf.search.hardware import plan_workers
from dlmf.search.jobs import Job
from dlmf.search.worker import work
from dlmf.training.processes import WorkerProcess


@dataclass
class _Member:
    device: torch.device
    lanes: int
    process: WorkerProcess
    jobs: dict[int, Job] = field(default_factory=dict)


class Pool:
    """Runs jobs that are like `runs`, on workers that start when they are first needed.

    `concurrency` and `most` are those of `plan_workers`.
    """

    def __init__(
        self, data: TrainingData, runs: Sequence[RunSettings], concurrency: int | None, most: int = 2**16
    ) -> None:
        self.data, self.runs = data, runs
        # One model is built here, so that bad settings fail at once.
        with reproducible_torch(threads=1):
            module = FusionModule.build(runs[0], data)
        model, samples = module.model, len(data.labels["train"])
        self.fits_directly = isinstance(model, DirectModel)
        bytes_to_fit = model.bytes_to_fit(samples) if isinstance(model, DirectModel) else None
        self.unstarted = plan_workers(runs[0].trainer, data.dataset, concurrency, most, bytes_to_fit)
        self.capacity = sum(lanes for _, lanes in self.unstarted)
        self.layout = module.predictor.layout
        self.members: list[_Member] = []
        self.retried: set[int] = set()
        self.warned: set[str] = set()

    def __enter__(self) -> Self:
        if (device := self.unstarted[0][0]).type == "cpu":
            # Forked workers then share these tensors.
            with reproducible_torch(threads=1):
                self.data.training_set(self.layout, device)
                self.data.batches("valid", self.layout, device)
        return self

    def __exit__(self, *exception: object) -> None:
        for member in self.members:
            member.process.stop()

    @property
    def running(self) -> int:
        return sum(len(member.jobs) for member in self.members)

    @property
    def has_room(self) -> bool:
        return self.running < self.capacity

    def submit(self, key: int, job: Job) -> None:
        """Start a job, for which there must be room."""
        if self.unstarted and all(member.jobs for member in self.members):
            place = self.unstarted.pop(0)
            self.members.append(
                _Member(*place, WorkerProcess(work, (self.data, *place), self.runs, self.warned))
            )
        member = min(self.members, key=lambda member: len(member.jobs) / member.lanes)
        member.jobs[key] = job
        # A worker that has died is noticed, and its jobs started again, in `collect`.
        with suppress(ConnectionError):
            member.process.pipe.send((key, job))

    def collect(self, timeout: float) -> Iterator[tuple[int, Any]]:
        """The keys and results of the jobs that have finished, or that finish within `timeout` seconds."""
        ready = wait([member.process.pipe for member in self.members], timeout)
        for member in [member for member in self.members if member.process.pipe in ready]:
            try:
                finished = member.process.receive()
            except EOFError:
                yield from self._replace(member)
                continue
            if finished:
                del member.jobs[finished.key]
                self.retried.discard(finished.key)
                yield finished

    def _replace(self, dead: _Member) -> Iterator[tuple[int, Any]]:
        dead.process.stop()
        self.members.remove(dead)
        self.unstarted.append((dead.device, dead.lanes))
        lost = {key: job for key, job in dead.jobs.items() if key in self.retried}
        for key, job in dead.jobs.items():
            if key not in lost:
                self.retried.add(key)
                self.submit(key, job)
        for key, job in lost.items():
            yield key, job.failed("its process was killed twice, probably for its memory")
