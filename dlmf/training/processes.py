"""Worker processes that know the user's classes, and report their warnings and errors to their parent."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import psutil
import torch
from loky.backend import get_context

from dlmf.build import classes_in
from dlmf.config.run import RunSettings
from dlmf.console import messages
from dlmf.errors import DlmfError
from dlmf.runtime import allow_many_streams, reproducible_torch

log = logging.getLogger(__name__)


def _can_fork(threads: int) -> bool:
    """A fork starts at once and shares the data, but neither CUDA nor a pool of threads survives one."""
    return sys.platform == "linux" and threads == 1 and torch.cuda.device_count() == 0


class WorkerProcess:
    """Runs `work(pipe, *arguments)`, with the threads and the classes that `runs` need.

    Args:
        warned: the warnings that have been logged, which several workers may share.
    """

    def __init__(
        self,
        work: Callable[..., None],
        arguments: tuple[Any, ...],
        runs: Sequence[RunSettings],
        warned: set[str],
    ) -> None:
        self.pipe, far_end = multiprocessing.Pipe()
        self.warned, threads = warned, runs[0].trainer.threads or 1
        if _can_fork(threads):
            context, in_main = multiprocessing.get_context("fork"), {}
        else:
            # Unlike the standard spawn, loky does not run the user's script again.
            context, classes = (
                get_context("loky"),
                [item for run in runs for item in classes_in(run).values()],
            )
            in_main = {found.__name__: found for found in classes if found.__module__ == "__main__"}
        start = far_end, os.getpid(), threads, cloudpickle.dumps(in_main), work, arguments
        self.process = context.Process(target=_main, args=start)
        self.process.start()
        far_end.close()

    def receive(self) -> Any:
        """The next message, or None after a warning. It raises the worker's error, or EOFError at its end."""
        try:
            message = self.pipe.recv()
        except ConnectionError:
            raise EOFError from None
        if isinstance(message, Exception):
            raise message
        if not isinstance(message, str):
            return message
        if message not in self.warned:
            self.warned.add(message)
            log.warning("%s", message)
        return None

    def stop(self) -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(self.process.pid).kill()
        self.process.join()
        self.pipe.close()


class _ForwardWarnings(logging.Handler):
    def __init__(self, pipe: Connection) -> None:
        super().__init__(logging.WARNING)
        self.pipe = pipe

    def emit(self, record: logging.LogRecord) -> None:
        self.pipe.send(record.getMessage())


def _exit_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.05)
    os._exit(1)


def _main(
    pipe: Connection,
    parent: int,
    threads: int,
    in_main: bytes,
    work: Callable[..., None],
    arguments: tuple[Any, ...],
) -> None:
    # The parent answers Ctrl-C. If it is killed outright, no worker may live on and keep its locks.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    messages.quiet = True
    logger = logging.getLogger("dlmf")
    logger.handlers, logger.propagate = [_ForwardWarnings(pipe)], False
    vars(sys.modules["__main__"]).update(cloudpickle.loads(in_main))
    allow_many_streams()
    try:
        with reproducible_torch(threads):
            work(pipe, *arguments)
    except (DlmfError, OSError) as error:
        pipe.send(error)
    except Exception:
        pipe.send(RuntimeError(f"a worker failed:\n{traceback.format_exc()}"))
