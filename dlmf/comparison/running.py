"""Brings every cell up to date."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from dlmf.comparison.cells import Cell
from dlmf.comparison.estimate import describe_duration, estimate_seconds
from dlmf.comparison.experiments import Experiment
from dlmf.errors import DlmfError
from dlmf.files import write_json
from dlmf.runs.results import RUN_FOLDER_VERSION
from dlmf.search.runs import train_many
from dlmf.search.sweep import run_sweep

log = logging.getLogger(__name__)

SECONDS_PER_MEASUREMENT = 10

# A cell that trains nothing, and what gives the content of its file.
Measurement = tuple[Cell, Callable[[], dict[str, Any]]]


@dataclass(frozen=True)
class Omissions:
    """A sentence for each model that cannot read its data, and for each cell that failed."""

    refusals: list[str]
    failures: list[str] = field(default_factory=list)

    @property
    def sentences(self) -> list[str]:
        return self.refusals + self.failures

    def require_no_failure(self) -> None:
        if self.failures:
            more = len(self.failures) - 1
            raise DlmfError(self.failures[0] + f" ({more} more failed too)" * bool(more))


def _run(experiments: Sequence[Experiment], concurrency: int | None) -> Iterator[str]:
    """Yields what failed. One model's failure should not cost the others their night's work."""
    done = 0
    for _, group in groupby(
        experiments, key=lambda one: (one.settings.model["name"], one.load, not one.search)
    ):
        first, *others = batch = list(group)
        name = f"{first.cell.name} and {len(others)} more" if others else first.cell.name
        log.info("%s %d of %d: %s", "Search" if first.search else "Run", done + 1, len(experiments), name)
        done += len(batch)
        try:
            if first.search:
                run_sweep(first.settings, first.search, first.load(), first.cell.folder, first.cell.root)
            else:
                train_many([(one.settings, one.cell.folder) for one in batch], first.load(), concurrency)
        except DlmfError as error:
            log.warning("%s failed: %s", name, error)
            yield f"{name} failed: {error}"


def run_missing(
    experiments: Sequence[Experiment],
    concurrency: int | None,
    dry_run: bool,
    measurements: Sequence[Measurement] = (),
) -> Omissions:
    """Log an estimate of the time, then run each cell that is not finished."""
    missing = [one for one in experiments if not one.cell.finished]
    seconds, reasons = estimate_seconds(missing, concurrency)
    refused = [one for one in missing if one.kind in reasons]
    named = {one.kind: one.cell.name for one in reversed(refused)}
    refusals = [f"{named[kind]} cannot run: {reason}" for kind, reason in reasons.items()]
    if experiments and len(refused) == len(experiments):
        raise DlmfError(refusals[0])
    for sentence in refusals:
        log.warning("%s", sentence)

    missing = [one for one in missing if one.kind not in reasons]
    unmeasured = [(cell, measure) for cell, measure in measurements if not cell.finished]
    total = len(experiments) + len(measurements) - len(refused)
    if left := len(missing) + len(unmeasured):
        duration = describe_duration(seconds + SECONDS_PER_MEASUREMENT * len(unmeasured))
        log.info("%d of %d cells to run. Estimated time: %s.", left, total, duration)
    else:
        log.info("All %d cells are finished.", total)
    if dry_run:
        return Omissions(refusals)
    for cell in (*(one.cell for one in experiments), *(cell for cell, _ in measurements)):
        cell.claim()
    for cell, measure in unmeasured:
        write_json(cell.folder / cell.last_file, {"version": RUN_FOLDER_VERSION, **measure()})
    return Omissions(refusals, list(_run(missing, concurrency)))
