"""One sweep from start to finish: search on validation, then test the best setting on fresh seeds."""

import hashlib
import json
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
import torch
from optuna.trial import FrozenTrial

from dlmf.config import from_section, with_settings, without_secrets, write_config
from dlmf.data.dataset import MultimodalDataset
from dlmf.errors import DlmfError
from dlmf.files import write_json
from dlmf.inference.ensemble import save_ensemble
from dlmf.models import DirectModel
from dlmf.search.jobs import Workshop
from dlmf.search.outputs import plot_study, trial_row, write_trials
from dlmf.search.planner import Planner
from dlmf.search.pool import Pool
from dlmf.search.results import Sweep
from dlmf.search.runs import make_pool, train_on
from dlmf.search.scheduler import best_trial, describe_progress, run_trials, trial_config
from dlmf.search.settings import SearchSettings
from dlmf.search.space import Space, describe_space, grid_size, search_space
from dlmf.search.study import Study, journal_storage, shared_study
from dlmf.training.folder import (
    RUN_FOLDER_VERSION,
    logging_in,
    require_same,
    summarise,
    writing_to,
)
from dlmf.training.lanes import Lane
from dlmf.training.learner import reproducible_torch
from dlmf.training.loggers import wandb_run
from dlmf.training.provenance import provenance
from dlmf.training.run import run_identity
from dlmf.training.settings import check_seed

log = logging.getLogger(__name__)


def _fit_search_to_model(
    config: dict[str, Any], workshop: Workshop, fixed: Collection[str]
) -> tuple[SearchSettings, Space]:
    """Build the model once, so that bad settings fail at once and forked workers find the data prepared."""
    settings = from_section(SearchSettings, "search", config["search"])
    check_seed(config["seed"])
    with reproducible_torch(threads=1):
        learner = workshop.learner(config, Lane(torch.device("cpu")))
    is_direct = isinstance(learner.model, DirectModel)
    space = search_space(config, workshop.dataset.dims, [*fixed, "trainer"] if is_direct else fixed)
    size = grid_size(space)
    if settings.sampler == "grid" and size == float("inf"):
        raise DlmfError("the grid sampler needs a list of choices for every setting, not a range")
    # A direct fit has no randomness, so a point is worth trying only once.
    if settings.sampler == "grid" or not space or (is_direct and size <= settings.trials):
        settings = replace(settings, sampler="grid", trials=int(min(settings.trials, size)))
    return settings, space


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


@contextmanager
def _trial_logger(config: dict[str, Any], folder: Path) -> Iterator[Callable[[FrozenTrial], None]]:
    """With W&B, each trial is a step of one run. A run apiece would take longer to start than to train."""
    if config["logger"]["name"] != "wandb":
        yield lambda trial: None
        return
    with wandb_run(config["logger"], folder, name="trials", config=without_secrets(config)) as run:
        run.define_metric("*", step_metric="number")
        yield lambda trial: run.log(trial_row(trial))


@_quiet_optuna()
def run_sweep(
    config: dict[str, Any],
    dataset: MultimodalDataset,
    folder: Path | None,
    parent: Path,
    fixed: Collection[str],
) -> Sweep:
    """Run or resume what conf/sweep.yaml describes.

    Args:
        folder: None is a folder in `parent` that is named after the settings and the data.
        fixed: the settings that the user gave, which are not searched.
    """
    workshop = Workshop(dataset)
    settings, space = _fit_search_to_model(config, workshop, fixed)
    identity = run_identity(config, dataset.fingerprint)
    identity["search"] = settings.decisive() | {"sampler": config["search"]["sampler"]}
    identity = json.loads(json.dumps(with_settings(identity, {"search.space": describe_space(space)})))
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]
    name = str(settings.study or f"{config['model']['name']}-{config['dataset']['name']}-{digest}")
    sweep = Sweep(folder or parent / name)
    if config["logger"]["name"] == "wandb":
        config = with_settings(config, {"logger.group": config["logger"]["group"] or name})

    with ExitStack() as stack:
        pool = stack.enter_context(make_pool([config], workshop, settings.concurrency))
        if settings.storage is None:
            stack.enter_context(writing_to(sweep.folder))
        _claim_folder(sweep, name, identity, config)
        stack.enter_context(logging_in(sweep.folder))
        description = sweep.record["study"] if settings.storage is None else name, identity, pool.capacity
        if settings.storage is None:
            study = Study(journal_storage(sweep.folder / "study.log"), *description)
        else:
            study = stack.enter_context(shared_study(settings.storage, *description))

        if sum(trial.state.is_finished() for trial in study.trials) < max(settings.trials, len(study.trials)):
            next(iter(workshop.prepared.values())).log_summary()
            log.info(
                "Searching %d settings, %d trials at once, in %s", len(space), pool.capacity, sweep.folder
            )
            planner = Planner(space, settings, config["seed"], study.concurrency)
            with _trial_logger(config, sweep.folder) as log_trial:
                run_trials(config, settings.trials, study, planner, pool, log_trial)
            log.info("%s", describe_progress(study.trials, settings.trials))
        if settings.storage is not None:
            # Of the workers that share this folder, the first concludes, and the rest find that done.
            stack.enter_context(writing_to(sweep.folder, shared=True))
        _conclude(sweep, config, settings, space, study.trials, pool)
    return sweep


def _claim_folder(sweep: Sweep, name: str, identity: dict[str, Any], config: dict[str, Any]) -> None:
    if (sweep.folder / "sweep.json").exists():
        require_same(
            sweep.record["identity"], identity, f"the sweep in {sweep.folder}", "choose another folder"
        )
    elif sweep.finished or (sweep.folder / "last.ckpt").exists():
        raise DlmfError(f"{sweep.folder} holds results that are not a sweep's; choose another folder")
    else:
        write_config(sweep.folder / "config.yaml", config)
        record = {"version": RUN_FOLDER_VERSION, "study": name, "identity": identity, **provenance()}
        write_json(sweep.folder / "sweep.json", record)


def _conclude(
    sweep: Sweep,
    config: dict[str, Any],
    settings: SearchSettings,
    space: Space,
    trials: list[FrozenTrial],
    pool: Pool,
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
    plot_study(folder, trials, space, next(iter(pool.workshop.prepared.values())).task.loss_name)
    means, spreads = summarise([run.metrics for run in runs])
    metrics = means | {f"{split}_sd": spread for split, spread in spreads.items()}
    write_json(folder / "metrics.json", metrics | save_ensemble(runs, pool.workshop.dataset, folder))
