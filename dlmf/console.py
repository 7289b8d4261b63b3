"""What the user sees while a command runs: log lines and one progress bar, both on standard error."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, TextColumn, TimeElapsedColumn

# Markup is off because names and paths come from users.
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
results = Console(markup=False, highlight=False, emoji=False)


def progress_bar(*columns: ProgressColumn) -> Progress:
    """A bar that shows on terminals and in notebooks, and vanishes when done."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        *columns,
        TimeElapsedColumn(),
        console=messages,
        transient=True,
        refresh_per_second=4,
        disable=not (messages.is_terminal or messages.is_jupyter),
    )


class ConsoleHandler(logging.Handler):
    """Prints log lines above the progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        messages.print(record.getMessage(), style="yellow" if record.levelno >= logging.WARNING else None)


@contextmanager
def logging_to(handler: logging.Handler) -> Iterator[None]:
    """Send the package's log, from level INFO, to `handler` for the length of the block."""
    logger = logging.getLogger("dlmf")
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        handler.close()
