"""Chooses a setting, and not a lucky seed: the leading trials are run again on further seeds."""

import logging
import statistics
from itertools import islice, product
from typing import Any

from optuna.trial import FrozenTrial

from dlmf.files import write_json
from dlmf.runs.results import Sweep
from dlmf.search.definition import Search
from dlmf.search.jobs import Trial, TrialResult
from dlmf.search.planner import trial_seeds
from dlmf.search.pool import Pool
from dlmf.search.runs import run_jobs
from dlmf.search.settings import MAX_TRIALS

log = logging.getLogger(__name__)

MAX_FINALISTS, TRIALS_PER_FINALIST = 4, 5


def _finalists(ranked: list[FrozenTrial], count: int) -> list[FrozenTrial]:
    """The best trial of each of the best settings. A sampler may try one setting many times."""
    distinct: dict[str, FrozenTrial] = {}
    for trial in ranked:
        distinct.setdefault(repr(sorted(trial.params.items())), trial)
    return list(islice(distinct.values(), count))


def _rerun(search: Search, finalists: list[FrozenTrial], pool: Pool) -> list[list[float | None]]:
    """Each finalist's scores on the same further seeds; None where it failed. sweep.json keeps them."""
    record = Sweep(search.folder).record
    # These are the seeds of trials that no search can reach, so none of them has been used.
    seeds = [trial_seeds(search.base.seed, MAX_TRIALS + n)[1] for n in range(search.settings.reruns)]
    scores, keys = record.setdefault("reruns", {}), "trial {0.number}, seed {1}".format
    missing = [pair for pair in product(finalists, seeds) if keys(*pair) not in scores]

    def keep(place: int, result: TrialResult) -> None:
        scores[keys(*missing[place])] = result.value
        write_json(search.folder / "sweep.json", record)

    log.info("Running the best %d settings on %d further seeds each", len(finalists), len(seeds))
    runs = [search.trial_settings(trial).changed({"seed": seed}) for trial, seed in missing]
    run_jobs(pool, [Trial(run, patience=search.settings.patience) for run in runs], "Choosing", keep)
    return [[scores[keys(trial, seed)] for seed in seeds] for trial in finalists]


def choose(
    search: Search, trials: list[FrozenTrial], pool: Pool
) -> tuple[FrozenTrial, dict[str, Any] | None]:
    """The trial whose setting has the best mean on further seeds, and the figures behind that choice."""
    # A direct fit has no luck, and a sweep that the first release began ends as it would have.
    is_plain = pool.fits_directly or Sweep(search.folder).record["version"] == 1
    count = search.settings.finalists or min(MAX_FINALISTS, max(1, len(trials) // TRIALS_PER_FINALIST))
    finalists = _finalists(search.ranked(trials), 1 if is_plain else count)
    if len(finalists) == 1:
        return finalists[0], None
    # A trial's own score is left out, since that is what it was picked for.
    means = {
        trial.number: statistics.fmean(scores)  # type: ignore[arg-type]
        for trial, scores in zip(finalists, _rerun(search, finalists, pool), strict=True)
        if None not in scores
    }
    sign, leader = -1 if search.maximises else 1, finalists[0]
    chosen = min(finalists, key=lambda trial: sign * means.get(trial.number, sign * float("inf")))
    rows = [
        {"number": t.number, "value": t.value, "on_further_seeds": means.get(t.number)} for t in finalists
    ]
    luck = sign * (means[leader.number] - leader.values[0]) if leader.number in means else None
    return chosen, {"finalists": rows, "luck": luck}
