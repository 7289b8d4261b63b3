"""The commands as Python functions, for notebooks and scripts."""

from collections.abc import Sequence
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dlmf.build import build_training_dataset
from dlmf.config.composing import Given
from dlmf.config.keywords import compose_keywords, plain_value
from dlmf.config.run import RunSettings
from dlmf.config.values import flatten
from dlmf.console import ConsoleHandler, logging_to
from dlmf.errors import DlmfError
from dlmf.recipes import apply_recipe
from dlmf.runs.results import Run, Sweep

if TYPE_CHECKING:
    from dlmf.comparison.result import ComparisonResult


def train(data: Any = None, *, folder: str | PathLike[str] | None = None, **settings: Any) -> Run:
    """Train one model and test its best epoch, as `dlmf train` does.

        run = dlmf.train("demo", model="lmf", seed=1, rank=8, max_epochs=50)
        run.metrics["test"]["mae"], run.predictions, run.checkpoint

    Args:
        data: a dataset's name, a path, or data in memory such as {"text": t, "audio": a, "labels": y}.
        folder: where the results go; by default a new one under outputs/. An interrupted run there resumes.
        settings: those of the command. A group such as `model`, `optimizer` or `experiment` takes a name or a
            YAML file, and `model` also a subclass of `Fusion` or `Model`. Any other setting goes by the end
            of its name where that is unique (`rank=8`), or nested (`hidden={"text": 128}`).
    """
    with logging_to(ConsoleHandler()):
        config, given, data = compose_keywords("train", data, settings)
        path = _absolute(folder or f"outputs/train/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}")
        checked = RunSettings.read(apply_recipe(config, given, path))
        dataset = build_training_dataset(config, data)
        # Lightning takes seconds to import, which bad input should not wait for.
        from dlmf.training.run import train_run

        return train_run(checked, dataset, path)


def sweep(data: Any = None, *, folder: str | PathLike[str] | None = None, **settings: Any) -> Sweep:
    """Search settings on the validation split and test the best, as `dlmf sweep` does.

        result = dlmf.sweep("demo", model="dual_lmf", trials=50, batch_size=32)
        result.best, result.metrics["test"], result.trials, result.runs

    The arguments are those of `train`. A setting that is given is not searched, and `space` replaces the
    search space: `space={"model.fusion.rank": [1, 4]}`. The same call resumes an interrupted sweep.
    """
    from dlmf.search.settings import read_sweep
    from dlmf.search.sweep import run_sweep

    with logging_to(ConsoleHandler()):
        config, given, data = _compose_search("sweep", data, settings)
        base, search = read_sweep(config, given)
        chosen = None if folder is None else _absolute(folder)
        return run_sweep(
            base, search, build_training_dataset(config, data), chosen, _absolute("outputs/sweep")
        )


def compare(
    data: Any = None,
    *,
    models: Sequence[Any],
    folder: str | PathLike[str] | None = None,
    **settings: Any,
) -> "ComparisonResult":
    """Train several models alike and write a report on them, as `dlmf compare` does.

        result = dlmf.compare("mine.npz", models=[MyFusion, "dual_lmf"], task="classification", folds=5)
        result.tables["scores"], result.tables["differences"], result.folder

    Each of `models` is what `train` takes as `model`, and the first is compared with the others. The settings
    are `trials`, `seeds`, `folds` and `ablate`, and any of `sweep`'s, which apply to every model. The same
    call runs only what its folder lacks.
    """
    from dlmf.comparison.plan import TAKES_A_LIST, Lineup
    from dlmf.comparison.result import run_comparison

    if "model" in settings:
        raise DlmfError(TAKES_A_LIST)
    with logging_to(ConsoleHandler()):
        in_memory = None if isinstance(data, str | PathLike) else data
        lineup = Lineup.read(
            models, lambda model: _compose_search("compare", data, settings | {"model": model})[:2], in_memory
        )
        result = run_comparison(lineup, _absolute(folder or f"outputs/compare/{lineup.data_name}"))
    result.omissions.require_no_failure()
    return result


def _compose_search(command: str, data: Any, settings: dict[str, Any]) -> tuple[dict[str, Any], Given, Any]:
    """As `compose_keywords`, where `space` replaces the search space."""
    space = settings.pop("space", None)
    config, given, data = compose_keywords(command, data, settings)
    if space is not None:
        config["search"]["space"] = plain_value(space)
        given.typed.update(flatten({"search.space": space}) | {"search.space": space})
    return config, given, data


def _absolute(folder: str | PathLike[str]) -> Path:
    return Path(folder).expanduser().absolute()
