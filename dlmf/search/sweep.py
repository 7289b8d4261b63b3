"""One sweep from start to finish: search on validation, then test the best setting on fresh seeds."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial

from dlmf.config.run import RunSettings
from dlmf.config.values import write_config
from dlmf.data.dataset import MultimodalDataset
from dlmf.files import write_json
from dlmf.lightning.data import TrainingData
from dlmf.passwords import without_secrets
from dlmf.runs.folders import holds_results_of, logging_in, writing_to
from dlmf.runs.identity import require_same
from dlmf.runs.provenance import provenance
from dlmf.runs.results import RUN_FOLDER_VERSION, Sweep
from dlmf.search.conclusion import conclude
from dlmf.search.definition import Search, define_search
from dlmf.search.outputs import trial_row
from dlmf.search.planner import Planner
from dlmf.search.pool import Pool
from dlmf.search.scheduler import is_done, run_search
from dlmf.search.settings import SearchSettings
from dlmf.search.study import Study, journal_storage, shared_study
from dlmf.training.loggers import wandb_run

log = logging.getLogger(__name__)

# The sampler learns only from trials that have ended, so few may run at once in a short search.
MIN_AUTOMATIC_CONCURRENCY, TRIALS_PER_LANE = 10, 5


@contextmanager
def _quiet_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)


@contextmanager
def _trial_logger(search: Search) -> Iterator[Callable[[FrozenTrial], None]]:
    """With W&B, each trial is a step of one run. A run apiece would take longer to start than to train."""
    if search.base.logger.name != "wandb":
        yield lambda trial: None
        return
    config = without_secrets(search.config)
    with wandb_run(search.base.logger, search.folder, name="trials", config=config) as run:
        run.define_metric("*", step_metric="number")
        yield lambda trial: run.log(trial_row(trial))


@_quiet_optuna()
def run_sweep(
    base: RunSettings, settings: SearchSettings, dataset: MultimodalDataset, folder: Path | None, parent: Path
) -> Sweep:
    """Run or resume what conf/sweep.yaml describes.

    With no `folder`, it goes to one in `parent` that is named after the settings, the data and the code.
    """
    data = TrainingData.fit(dataset, base)
    most = max(MIN_AUTOMATIC_CONCURRENCY, (settings.trials or 0) // TRIALS_PER_LANE)
    pool = Pool(data, [base], settings.concurrency, most)
    search = define_search(base, settings, dataset, pool.fits_directly, folder, parent)
    with pool, _open_study(search, pool.capacity) as study:
        if not is_done(search, study.trials):
            data.log_summary()
            count = len(search.space)
            log.info("Searching in %s. Settings: %d; trials at once: %d", search.folder, count, pool.capacity)
            with _trial_logger(search) as log_trial:
                run_search(search, study, Planner(search, study.concurrency), pool, log_trial)
        # Of the workers that share a study and a folder, the first concludes, and the rest find that done.
        with writing_to(search.folder, shared=True) if settings.storage else nullcontext():
            conclude(search, study.trials, pool)
    return Sweep(search.folder)


@contextmanager
def _open_study(search: Search, concurrency: int) -> Iterator[Study]:
    """Claim the sweep's folder and log to it. With the study in a file, no other process may write there."""
    folder, url = search.folder, search.settings.storage
    with nullcontext() if url else writing_to(folder):
        _claim_folder(search)
        with logging_in(folder):
            if url:
                with shared_study(url, search.name, search, concurrency) as study:
                    yield study
            else:
                yield Study(
                    journal_storage(folder / "study.log"), Sweep(folder).record["study"], search, concurrency
                )


def _claim_folder(search: Search) -> None:
    if holds_results_of("sweep", search.folder):
        record = Sweep(search.folder).record
        require_same(record["identity"], search.identity, f"the sweep in {search.folder}", record["version"])
    else:
        record = {"version": RUN_FOLDER_VERSION, "study": search.name, **provenance()}
        write_config(search.folder / "config.yaml", search.config)
    if record.get("identity") != search.identity:
        write_json(search.folder / "sweep.json", record | {"identity": search.identity})
