"""Keeps the workers busy with trials until the study is full."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from datetime import timedelta

from optuna.trial import FrozenTrial, TrialState
from rich.progress import TextColumn

from dlmf.console import progress_bar
from dlmf.errors import DlmfError
from dlmf.search.definition import Search
from dlmf.search.jobs import Trial
from dlmf.search.planner import Planner, thresholds_of
from dlmf.search.pool import Pool
from dlmf.search.stopping import reason_to_stop, trial_counts
from dlmf.search.study import Study

log = logging.getLogger(__name__)

FAILURES_WITHOUT_A_SUCCESS = 20
SECONDS_BETWEEN_LOOKS = 0.5
SECONDS_BETWEEN_LOG_LINES = 60


def describe_progress(search: Search, trials: list[FrozenTrial], total: int) -> str:
    states, ranked = Counter(trial.state for trial in trials), search.ranked(trials)
    done = len(trials) - states[TrialState.RUNNING]
    counts = f"{done}/{total} done, {states[TrialState.PRUNED]} pruned, {states[TrialState.FAIL]} failed"
    return f"{counts}, best {ranked[0].value:.4f}" if ranked else counts


def _count_finished(trials: list[FrozenTrial]) -> int:
    return sum(trial.state.is_finished() for trial in trials)


def run_search(
    search: Search, study: Study, planner: Planner, pool: Pool, on_finish: Callable[[FrozenTrial], None]
) -> None:
    """Run the given number of trials, or as many as are likely to help."""
    for count in trial_counts(search):
        _run_trials(search, count, study, planner, pool, on_finish)
        if not search.settings.trials and (reason := reason_to_stop(search, study.trials[:count])):
            log.info("Stopping after %d trials: %s. Set search.trials to run more.", count, reason)
            break
    log.info("%s", describe_progress(search, study.trials, len(study.trials)))


def is_done(search: Search, trials: list[FrozenTrial]) -> bool:
    counts = [count for count in trial_counts(search) if count <= len(trials)]
    return _count_finished(trials) == len(trials) and any(
        count == search.settings.most_trials or reason_to_stop(search, trials[:count]) for count in counts
    )


def _run_trials(
    search: Search,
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
                job = Trial(search.trial_settings(trial), thresholds_of(trial), search.settings.patience)
                pool.submit(trial.number, job)
            for number, result in pool.collect(SECONDS_BETWEEN_LOOKS):
                study.finish(number, result)
                on_finish(study.trials[number])
                if result.error:
                    log.warning("Trial %d failed: %s", number, result.error)
                    failures += 1
                    if failures >= FAILURES_WITHOUT_A_SUCCESS and not search.ranked(study.trials):
                        raise DlmfError(f"the first {failures} trials all failed; the last: {result.error}")

            done, now = _count_finished(trials := study.trials), time.monotonic()
            status = describe_progress(search, trials, total)
            if done > done_before:
                left = (now - started) / (done - done_before) * max(0, total - done)
                status += f", {timedelta(seconds=round(left))} left"
            progress.update(bar, completed=done, status=status)
            if progress.disable and now - logged > SECONDS_BETWEEN_LOG_LINES:
                log.info("%s", status)
                logged = now
