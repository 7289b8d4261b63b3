"""Worker processes, as the main process sees them."""

import logging
import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from typing import Any, Self

import cloudpickle
import psutil
import torch
from loky.backend import get_context

from dlmf.config.values import flatten
from dlmf.search import worker
from dlmf.search.jobs import Job
from dlmf.training.workshop import Workshop

log = logging.getLogger(__name__)

# The result of a job whose process died under it twice, as when the system kills it for its memory.
LOST = object()


@dataclass
class _Worker:
    device: torch.device
    lanes: int
    process: Any
    pipe: Any
    jobs: dict[int, Job] = field(default_factory=dict)


def _can_fork(threads: int) -> bool:
    """A fork starts at once and shares the data, but neither CUDA nor a pool of threads survives one."""
    return sys.platform == "linux" and threads == 1 and torch.cuda.device_count() == 0


def _classes_in_main(configs: list[dict[str, Any]]) -> dict[str, type]:
    targets = {
        value for config in configs for key, value in flatten(config).items() if key.endswith("_target_")
    }
    names = [target.removeprefix("__main__.") for target in targets if target.startswith("__main__.")]
    return {name: getattr(sys.modules["__main__"], name) for name in names}


class Pool:
    """Runs jobs for `configs` on the workers of `plan_workers`. A worker starts when it is first needed."""

    def __init__(
        self, workshop: Workshop, plan: list[tuple[torch.device, int]], configs: list[dict[str, Any]]
    ) -> None:
        self.workshop = workshop
        self.capacity = sum(lanes for _, lanes in plan)
        self.threads = configs[0]["trainer"]["threads"]
        self.own_classes = _classes_in_main(configs)
        self.unstarted = list(plan)
        self.workers: list[_Worker] = []
        self.retried: set[int] = set()
        self.warnings: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for member in self.workers:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(member.process.pid).kill()
        for member in self.workers:
            member.process.join()

    @property
    def running(self) -> int:
        return sum(len(member.jobs) for member in self.workers)

    @property
    def has_room(self) -> bool:
        return self.running < self.capacity

    def submit(self, key: int, job: Job) -> None:
        """Start a job, for which there must be room."""
        if self.unstarted and all(member.jobs for member in self.workers):
            self._start(*self.unstarted.pop(0))
        member = min(self.workers, key=lambda member: len(member.jobs) / member.lanes)
        member.jobs[key] = job
        # A worker that has died is noticed, and its jobs started again, in `collect`.
        with suppress(ConnectionError):
            member.pipe.send((key, job))

    def collect(self, timeout: float) -> Iterator[tuple[int, Any]]:
        """The keys and results of the jobs that have finished, or that finish within `timeout` seconds."""
        ready = wait([member.pipe for member in self.workers], timeout)
        for member in [member for member in self.workers if member.pipe in ready]:
            try:
                message = member.pipe.recv()
            except (EOFError, ConnectionError):
                yield from self._replace(member)
                continue
            if isinstance(message, worker.Finished):
                del member.jobs[message.key]
                yield message.key, message.result
            elif isinstance(message, Exception):
                raise message
            elif message not in self.warnings:
                self.warnings.add(message)
                log.warning("%s", message)

    def _start(self, device: torch.device, lanes: int) -> None:
        pipe, far_end = multiprocessing.Pipe()
        if _can_fork(self.threads):
            context, workshop, own = multiprocessing.get_context("fork"), self.workshop, {}
        else:
            # Unlike the standard spawn, loky does not run the user's script again.
            context, workshop, own = get_context("loky"), Workshop(self.workshop.dataset), self.own_classes
        arguments = far_end, os.getpid(), workshop, device, lanes, self.threads, cloudpickle.dumps(own)
        process = context.Process(target=worker.main, args=arguments)
        process.start()
        far_end.close()
        self.workers.append(_Worker(device, lanes, process, pipe))

    def _replace(self, dead: _Worker) -> Iterator[tuple[int, Any]]:
        dead.process.join()
        dead.pipe.close()
        self.workers.remove(dead)
        self.unstarted.append((dead.device, dead.lanes))
        lost = [key for key in dead.jobs if key in self.retried]
        for key, job in dead.jobs.items():
            if key not in lost:
                self.retried.add(key)
                self.submit(key, job)
        yield from ((key, LOST) for key in lost)
