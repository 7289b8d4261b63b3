"""The end of a sweep: the best setting is tested on fresh seeds, and the folder filled."""

import logging

from optuna.trial import FrozenTrial

from dlmf.config.values import write_config
from dlmf.errors import DlmfError
from dlmf.files import write_json
from dlmf.inference.ensemble import save_ensemble
from dlmf.runs.results import Sweep, summarise
from dlmf.search.choice import choose
from dlmf.search.definition import Search
from dlmf.search.jobs import FullRun
from dlmf.search.outputs import plot_study, write_trials
from dlmf.search.pool import Pool
from dlmf.search.runs import run_jobs

log = logging.getLogger(__name__)


def conclude(search: Search, trials: list[FrozenTrial], pool: Pool) -> None:
    folder, base, sweep = search.folder, search.base, Sweep(search.folder)
    record, seeds = sweep.record, list(range(base.seed, base.seed + search.settings.final_seeds))
    wanted = {"trials": len(trials), "final_seeds": seeds}
    if record["version"] > 1:
        wanted["chosen_from"] = search.settings.model_dump(include={"finalists", "reruns"})
    if sweep.finished and wanted.items() <= record.items():
        log.info("%s already holds this sweep, finished.", folder)
        return
    write_trials(folder / "trials.csv", trials, search.space)
    if not search.ranked(trials):
        raise DlmfError(f"every trial failed; the last: {trials[-1].user_attrs['error']}")

    best, choice = choose(search, trials, pool)
    (folder / "metrics.json").unlink(missing_ok=True)
    earlier = record.get("best", {}).get("number", best.number)
    if earlier != best.number and (folder / "final").exists():
        (folder / "final").rename(folder / f"superseded_trial_{earlier}")
    chosen = search.trial_settings(best)
    write_config(folder / "config.yaml", search.config)
    write_config(folder / "best.yaml", chosen.model_dump(exclude={"logger"}))
    outcome = {
        "search": record["identity"]["search"],
        "data_hash": record["identity"]["data_hash"],
        "best": {"number": best.number, "value": best.value, "parameters": best.params},
        "choice": choice,
    }
    write_json(folder / "sweep.json", sweep.record | wanted | outcome)

    log.info("Testing trial %d's settings on %d fresh seeds", best.number, len(seeds))
    runs = sweep.runs
    jobs = [
        FullRun(chosen.changed({"seed": seed}), run.folder) for seed, run in zip(seeds, runs, strict=True)
    ]
    run_jobs(pool, jobs, "Training")
    followed = base.trainer.monitor.replace("loss", base.trainer.loss or pool.data.task.loss_name)
    plot_study(folder, trials, search.space, followed, maximise=search.maximises)
    means, spreads = summarise([run.metrics for run in runs])
    metrics = means | {f"{split}_sd": spread for split, spread in spreads.items()}
    write_json(folder / "metrics.json", metrics | save_ensemble(runs, pool.data.dataset, folder))
