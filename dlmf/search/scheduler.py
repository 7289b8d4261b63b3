"""Keeps the workers busy with trials until the study is full."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from optuna.trial import FrozenTrial, TrialState
from rich.progress import TextColumn

from dlmf.config.values import with_settings
from dlmf.console import progress_bar
from dlmf.errors import DlmfError
from dlmf.search.jobs import Trial, TrialResult
from dlmf.search.planner import Planner
from dlmf.search.pool import LOST, Pool
from dlmf.search.study import Study

log = logging.getLogger(__name__)

FAILURES_WITHOUT_A_SUCCESS = 20
SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_BETWEEN_LOG_LINES = 60


def trial_config(config: dict[str, Any], trial: FrozenTrial) -> dict[str, Any]:
    """The settings with which `dlmf train` repeats the trial."""
    shared = {key: value for key, value in config.items() if key != "search"}
    return with_settings(shared, trial.params | {"seed": trial.user_attrs["seed"]})


def best_trial(trials: list[FrozenTrial]) -> FrozenTrial | None:
    """The earliest of those with the lowest validation loss."""
    complete = (trial for trial in trials if trial.state == TrialState.COMPLETE)
    return min(complete, key=lambda trial: trial.values, default=None)


def describe_progress(trials: list[FrozenTrial], total: int) -> str:
    states, best = Counter(trial.state for trial in trials), best_trial(trials)
    done = len(trials) - states[TrialState.RUNNING]
    counts = f"{done}/{total} done, {states[TrialState.PRUNED]} pruned, {states[TrialState.FAIL]} failed"
    return counts if best is None else f"{counts}, best {best.value:.4f}"


def _count_finished(trials: list[FrozenTrial]) -> int:
    return sum(trial.state.is_finished() for trial in trials)


def run_trials(
    config: dict[str, Any],
    total: int,
    study: Study,
    planner: Planner,
    pool: Pool,
    on_finish: Callable[[FrozenTrial], None],
) -> None:
    """Return once `total` trials have finished, here or on other machines, and none is still running."""
    started = logged = time.monotonic()
    done = done_before = _count_finished(trials := study.trials)
    failures = 0
    with progress_bar(TextColumn("{task.fields[status]}")) as progress:
        bar = progress.add_task("Searching", total=total, completed=done, status="")
        while done < max(total, len(trials)):
            while pool.has_room and (trial := study.next_trial(total, planner.propose)):
                pool.submit(trial.number, Trial(trial_config(config, trial), dict(trial.user_attrs["bars"])))
            for number, result in pool.collect(SECONDS_BETWEEN_LOOKS):
                if result is LOST:
                    result = TrialResult(
                        "FAIL", error="its process was killed twice, probably for its memory"
                    )
                study.finish(number, result)
                on_finish(study.trials[number])
                if result.error:
                    log.warning("Trial %d failed: %s", number, result.error)
                    failures += 1
                    if failures >= FAILURES_WITHOUT_A_SUCCESS and best_trial(study.trials) is None:
                        raise DlmfError(f"the first {failures} trials all failed; the last: {result.error}")

            done, now = _count_finished(trials := study.trials), time.monotonic()
            status = describe_progress(trials, total)
            if done > done_before:
                left = (now - started) / (done - done_before) * max(0, total - done)
                status += f", {timedelta(seconds=round(left))} left"
            progress.update(bar, completed=done, status=status)
            if progress.disable and now - logged > SECONDS_BETWEEN_LOG_LINES:
                log.info("%s", status)
                logged = now
