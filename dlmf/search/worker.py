"""Inside a worker process: take jobs from a pipe, and give them turns."""

import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Generator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import torch

from dlmf.console import messages
from dlmf.errors import DlmfError
from dlmf.training.lanes import Lane, make_lane
from dlmf.training.learner import reproducible_torch
from dlmf.training.workshop import Workshop


@dataclass(frozen=True)
class Finished:
    key: int
    result: Any


class _ForwardWarnings(logging.Handler):
    def __init__(self, pipe: Connection) -> None:
        super().__init__(logging.WARNING)
        self.pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        self.pipe.send(record.getMessage())


def serve(pipe: Connection, workshop: Workshop, free_lanes: list[Lane]) -> None:
    """Answer each (key, job) with `Finished`, until None arrives. The sender keeps within the lanes."""
    running: dict[int, tuple[Generator[None, None, Any], Lane]] = {}
    while True:
        # One new job per round, so that setting many up does not starve the device.
        if not running or (free_lanes and pipe.poll()):
            if (message := pipe.recv()) is None:
                return
            key, job = message
            lane = free_lanes.pop()
            running[key] = job.turns(workshop, lane), lane
        for key, (turns, lane) in list(running.items()):
            try:
                next(turns)
            except StopIteration as stop:
                del running[key]
                free_lanes.append(lane)
                pipe.send(Finished(key, stop.value))


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.05)
    os._exit(1)


def main(
    pipe: Connection,
    parent: int,
    workshop: Workshop,
    device: torch.device,
    lanes: int,
    threads: int,
    own: bytes,
) -> None:
    """The process's entry. `own` has the pickled classes that the user's script or notebook defines."""
    # The parent answers Ctrl-C. If it is killed outright, no worker may live on and keep its locks.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    messages.quiet = True
    logger = logging.getLogger("dlmf")
    logger.handlers, logger.propagate = [_ForwardWarnings(pipe)], False
    vars(sys.modules["__main__"]).update(cloudpickle.loads(own))
    try:
        if device.type == "cuda":
            torch.cuda.set_device(device)
        with reproducible_torch(threads):
            serve(pipe, workshop, [make_lane(device) for _ in range(lanes)])
    except (DlmfError, OSError) as error:
        pipe.send(error)
    except Exception:
        pipe.send(RuntimeError(f"a worker failed:\n{traceback.format_exc()}"))
