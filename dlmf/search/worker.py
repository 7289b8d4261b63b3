"""Inside a worker process: take jobs from a pipe, and give them turns."""

import gc
from collections import deque
from collections.abc import Generator
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch

from dlmf.lightning.data import TrainingData
from dlmf.runtime import is_out_of_memory
from dlmf.search.hardware import lanes_that_fit
from dlmf.search.jobs import Job
from dlmf.training.lanes import Lane, make_lane


class Finished(NamedTuple):
    key: int
    result: Any


class Worker:
    """Runs up to `width` jobs at once, each in a lane.

    A job that runs out of memory beside others starts again alone, once they have ended. If it then fits,
    the fault was the crowd's, and fewer run at once from then on.
    """

    def __init__(self, pipe: Connection, data: TrainingData, device: torch.device, width: int) -> None:
        self.pipe, self.data, self.device, self.width = pipe, data, device, width
        self.free_lanes: list[Lane] = []
        self.waiting: deque[tuple[int, Job]] = deque()
        self.running: dict[int, tuple[Job, Generator[None, None, Any], Lane]] = {}
        # Per starved job, how many others ran beside it.
        self.starved: dict[int, int] = {}

    def serve(self) -> None:
        """Answer each (key, job) with `Finished`, until None arrives."""
        while True:
            if not (self.running or self.waiting) or self.pipe.poll():
                if (message := self.pipe.recv()) is None:
                    return
                self.waiting.append(message)
            # One new job per round, so that setting many up does not leave the device idle.
            if self.waiting and len(self.running) < (1 if self.starved else self.width):
                self._start(*self.waiting.popleft())
            for key in list(self.running):
                self._give_turn(key)

    def _start(self, key: int, job: Job) -> None:
        if key in self.starved:
            # Each lane holds on to the most memory that it has ever needed.
            self.free_lanes.clear()
            gc.collect()
            torch.cuda.empty_cache()
        lane = self.free_lanes.pop() if self.free_lanes else make_lane(self.device)
        self.running[key] = job, job.turns(self.data, lane), lane

    def _give_turn(self, key: int) -> None:
        job, turns, lane = self.running[key]
        try:
            return next(turns)
        except StopIteration as stop:
            result, self.width = stop.value, min(self.width, self.starved.get(key, self.width))
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            if self.width > 1 and key not in self.starved:
                del self.running[key]
                self.starved[key] = max(1, len(self.running) + len(self.free_lanes))
                return self.waiting.appendleft((key, job))
            result = job.failed("it ran out of memory")
        del self.running[key]
        self.starved.pop(key, None)
        self.free_lanes.append(lane)
        return self.pipe.send(Finished(key, result))


def work(pipe: Connection, data: TrainingData, device: torch.device, lanes: int) -> None:
    if device.type == "cuda":
        torch.cuda.set_device(device)
        lanes = min(lanes, lanes_that_fit(device, data.dataset))
    Worker(pipe, data, device, lanes).serve()
