"""The end of a sweep: the best setting is tested on fresh seeds, and the folder filled."""

import logging
from typing import Any

from optuna.trial import FrozenTrial

from dlmf.config.values import write_config
from dlmf.errors import DlmfError
from dlmf.files import write_json
from dlmf.inference.ensemble import save_ensemble
from dlmf.runs.folders import summarise
from dlmf.search.outputs import plot_study, write_trials
from dlmf.search.pool import Pool
from dlmf.search.results import Sweep
from dlmf.search.runs import train_on
from dlmf.search.scheduler import best_trial, trial_config
from dlmf.search.settings import SearchSettings
from dlmf.search.space import Space

log = logging.getLogger(__name__)


def conclude(
    sweep: Sweep,
    config: dict[str, Any],
    settings: SearchSettings,
    space: Space,
    trials: list[FrozenTrial],
    pool: Pool,
    loss_name: str,
) -> None:
    folder, record = sweep.folder, sweep.record
    seeds = list(range(config["seed"], config["seed"] + settings.final_seeds))
    if sweep.finished and (record.get("trials"), record.get("final_seeds")) == (len(trials), seeds):
        log.info("%s already holds this sweep, finished.", folder)
        return
    write_trials(folder / "trials.csv", trials, space)
    if (best := best_trial(trials)) is None:
        raise DlmfError(f"every trial failed; the last: {trials[-1].user_attrs['error']}")

    (folder / "metrics.json").unlink(missing_ok=True)
    earlier = record.get("best", {}).get("number", best.number)
    if earlier != best.number and (folder / "final").exists():
        (folder / "final").rename(folder / f"superseded_trial_{earlier}")
    best_config = trial_config(config, best)
    write_config(folder / "config.yaml", config)
    write_config(folder / "best.yaml", {key: value for key, value in best_config.items() if key != "logger"})
    outcome = {
        "trials": len(trials),
        "search": record["identity"]["search"],
        "data_hash": record["identity"]["data_hash"],
        "best": {"number": best.number, "value": best.value, "parameters": best.params},
        "final_seeds": seeds,
    }
    write_json(folder / "sweep.json", record | outcome)

    log.info("Testing trial %d's settings on %d fresh seeds", best.number, len(seeds))
    runs = train_on(
        pool, [(best_config | {"seed": s}, run.folder) for s, run in zip(seeds, sweep.runs, strict=True)]
    )
    plot_study(folder, trials, space, loss_name)
    means, spreads = summarise([run.metrics for run in runs])
    metrics = means | {f"{split}_sd": spread for split, spread in spreads.items()}
    write_json(folder / "metrics.json", metrics | save_ensemble(runs, pool.workshop.dataset, folder))
