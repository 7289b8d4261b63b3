"""One sweep from start to finish: search on validation, then test the best setting on fresh seeds."""

import hashlib
import json
import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import optuna
import torch
from optuna.trial import FrozenTrial

from dlmf.build import from_section
from dlmf.config.values import with_settings, write_config
from dlmf.data.dataset import MultimodalDataset
from dlmf.errors import DlmfError
from dlmf.files import write_json
from dlmf.models import DirectModel
from dlmf.passwords import without_secrets
from dlmf.runs.folders import RUN_FOLDER_VERSION, logging_in, require_same, writing_to
from dlmf.runs.provenance import provenance
from dlmf.search.conclusion import conclude
from dlmf.search.outputs import trial_row
from dlmf.search.planner import Planner
from dlmf.search.results import Sweep
from dlmf.search.runs import make_pool
from dlmf.search.scheduler import describe_progress, run_trials
from dlmf.search.settings import SearchSettings
from dlmf.search.space import Space, describe_space, grid_size, search_space
from dlmf.search.study import Study, journal_storage, shared_study
from dlmf.training.lanes import Lane
from dlmf.training.learner import Learner, reproducible_torch
from dlmf.training.loggers import wandb_run
from dlmf.training.run import run_identity
from dlmf.training.settings import check_seed
from dlmf.training.workshop import Workshop

log = logging.getLogger(__name__)


def _fit_search_to_model(
    config: dict[str, Any], settings: SearchSettings, learner: Learner, fixed: Collection[str]
) -> tuple[SearchSettings, Space]:
    is_direct = isinstance(learner.model, DirectModel)
    space = search_space(config, learner.data.dataset.dims, [*fixed, "trainer"] if is_direct else fixed)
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
    settings = from_section(SearchSettings, "search", config["search"])
    check_seed(config["seed"])
    # One model is built here, so that bad settings fail at once and forked workers find the data prepared.
    with reproducible_torch(threads=1):
        learner = workshop.learner(config, Lane(torch.device("cpu")))
    settings, space = _fit_search_to_model(config, settings, learner, fixed)
    data, model = learner.data, learner.model
    extra_bytes = model.bytes_to_fit(len(learner.train_set)) if isinstance(model, DirectModel) else 0
    identity = run_identity(config, dataset.fingerprint)
    identity["search"] = settings.decisive() | {"sampler": config["search"]["sampler"]}
    identity = json.loads(json.dumps(with_settings(identity, {"search.space": describe_space(space)})))
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:8]
    name = str(settings.study or f"{config['model']['name']}-{config['dataset']['name']}-{digest}")
    sweep = Sweep(folder or parent / name)
    if config["logger"]["name"] == "wandb":
        config = with_settings(config, {"logger.group": config["logger"]["group"] or name})

    with (
        make_pool([config], workshop, settings.concurrency, extra_bytes) as pool,
        _open_study(sweep, settings, name, identity, config, pool.capacity) as study,
    ):
        if sum(trial.state.is_finished() for trial in study.trials) < max(settings.trials, len(study.trials)):
            data.log_summary()
            log.info(
                "Searching in %s. Settings: %d; trials at once: %d", sweep.folder, len(space), pool.capacity
            )
            planner = Planner(space, settings, config["seed"], study.concurrency)
            with _trial_logger(config, sweep.folder) as log_trial:
                run_trials(config, settings.trials, study, planner, pool, log_trial)
            log.info("%s", describe_progress(study.trials, settings.trials))
        # Of the workers that share a study and a folder, the first concludes, and the rest find that done.
        with writing_to(sweep.folder, shared=True) if settings.storage else nullcontext():
            conclude(sweep, config, settings, space, study.trials, pool, data.task.loss_name)
    return sweep


@contextmanager
def _open_study(
    sweep: Sweep,
    settings: SearchSettings,
    name: str,
    identity: dict[str, Any],
    config: dict[str, Any],
    concurrency: int,
) -> Iterator[Study]:
    """Claim the sweep's folder and log to it. With the study in a file, no other process may write there."""
    with nullcontext() if settings.storage else writing_to(sweep.folder):
        _claim_folder(sweep, name, identity, config)
        with logging_in(sweep.folder):
            if settings.storage:
                with shared_study(settings.storage, name, identity, concurrency) as study:
                    yield study
            else:
                storage = journal_storage(sweep.folder / "study.log")
                yield Study(storage, sweep.record["study"], identity, concurrency)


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
