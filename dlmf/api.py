"""The commands as Python functions, for notebooks and scripts."""

from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import Any

from dlmf.build import build_training_dataset
from dlmf.config.keywords import compose_keywords, plain_value
from dlmf.config.run import RunSettings
from dlmf.config.values import flatten
from dlmf.console import ConsoleHandler, logging_to
from dlmf.runs.results import Run, Sweep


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
        config, _, data = compose_keywords("train", data, settings)
        checked = RunSettings.read(config)
        dataset = build_training_dataset(config, data)
        # Lightning takes seconds to import, which bad input should not wait for.
        from dlmf.training.run import train_run

        folder = folder or f"outputs/train/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
        return train_run(checked, dataset, _absolute(folder))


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
        space = settings.pop("space", None)
        config, given, data = compose_keywords("sweep", data, settings)
        if space is not None:
            config["search"]["space"] = plain_value(space)
            given.typed.update(flatten({"search.space": space}))
        base, search = read_sweep(config, given)
        chosen = None if folder is None else _absolute(folder)
        return run_sweep(
            base, search, build_training_dataset(config, data), chosen, _absolute("outputs/sweep")
        )


def _absolute(folder: str | PathLike[str]) -> Path:
    return Path(folder).expanduser().absolute()
