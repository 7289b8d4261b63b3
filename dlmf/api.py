"""The commands as Python functions, for notebooks and scripts."""

from collections.abc import Mapping
from datetime import datetime
from inspect import signature
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dlmf.build import build_training_dataset
from dlmf.config.composing import GROUPS_FROM_FILES, compose
from dlmf.config.values import flatten, with_settings
from dlmf.console import ConsoleHandler, logging_to
from dlmf.data.dataset import MultimodalDataset
from dlmf.data.loading import DATASETS
from dlmf.errors import DlmfError, no_such_setting
from dlmf.fusion import Fusion
from dlmf.runs.folders import Run
from dlmf.training.run import train_run

if TYPE_CHECKING:
    from dlmf.search import Sweep


def train(data: Any = None, *, folder: str | PathLike[str] | None = None, **settings: Any) -> Run:
    """Train one model and test its best epoch, as `dlmf train` does.

        run = dlmf.train("demo", model="lmf", seed=1, rank=8, max_epochs=50)
        run.metrics["test"]["mae"], run.predictions, run.checkpoint

    Args:
        data: a dataset's name, a path, or data in memory such as {"text": t, "audio": a, "labels": y}.
        folder: where the results go; by default a new one under outputs/. An interrupted run there resumes.
        settings: those of the command. `model`, `dataset`, `logger` and `experiment` take a name or a YAML
            file, and `model` also a subclass of `Fusion` or `Model`. Any other setting goes by the end of its
            name where that is unique (`rank=8`), or nested (`hidden={"text": 128}`).
    """
    with logging_to(ConsoleHandler()):
        config, dataset, _ = _prepare("train", data, settings)
        folder = folder or f"outputs/train/{datetime.now():%Y-%m-%d_%H-%M-%S_%f}"
        return train_run(config, dataset, _absolute(folder))


def sweep(data: Any = None, *, folder: str | PathLike[str] | None = None, **settings: Any) -> "Sweep":
    """Search settings on the validation split and test the best, as `dlmf sweep` does.

        result = dlmf.sweep("demo", model="dual_lmf", trials=50, batch_size=32)
        result.best, result.metrics["test"], result.trials, result.runs

    The arguments are those of `train`. A setting that is given is not searched, and `space` replaces the
    search space: `space={"model.fusion.rank": [1, 4]}`. The same call resumes an interrupted sweep.
    """
    from dlmf.search import run_sweep

    with logging_to(ConsoleHandler()):
        space = settings.pop("space", None)
        config, dataset, given = _prepare("sweep", data, settings)
        if space is not None:
            config = with_settings(config, {"search.space": _plain(space)})
        chosen = None if folder is None else _absolute(folder)
        return run_sweep(config, dataset, chosen, _absolute("outputs/sweep"), fixed=given)


def _absolute(folder: str | PathLike[str]) -> Path:
    return Path(folder).expanduser().absolute()


def _prepare(
    command: str, data: Any, settings: dict[str, Any]
) -> tuple[dict[str, Any], MultimodalDataset, list[str]]:
    """The config, its dataset, and the full names of the settings that were given."""
    choices = {
        group: settings.pop(group)
        for group in GROUPS_FROM_FILES
        if group in settings and not isinstance(settings[group], Mapping)
    }
    if isinstance(data, str) and data in DATASETS:
        choices["dataset"], data = data, None
    elif data is not None and "experiment" not in choices:
        choices.setdefault("dataset", "custom")
    if isinstance(data, str | PathLike):
        settings["dataset.path"], data = data, None

    own_class = choices.pop("model") if isinstance(choices.get("model"), type) else None
    config = compose(command, [f"{group}={choice}" for group, choice in choices.items()])
    if own_class is not None:
        config["model"] = _model_section(own_class, config["model"])
    # A search space repeats the names of the settings that it varies.
    known = [
        name for name in flatten(config) if not name.startswith(("search.space.", "model.search_space."))
    ]
    given = {_full_name(name, known): _plain(value) for name, value in flatten(settings).items()}
    config = with_settings(config, given)
    return config, build_training_dataset(config, data), list(given)


def _model_section(own_class: type, default: dict[str, Any]) -> dict[str, Any]:
    """The settings for a user's class: the plain defaults of its constructor."""
    defaults = {
        name: parameter.default
        for name, parameter in signature(own_class).parameters.items()
        if isinstance(parameter.default, int | float | str | None)
    }
    section = {"_target_": f"{own_class.__module__}.{own_class.__qualname__}", **defaults}
    model = default | {"fusion": section} if issubclass(own_class, Fusion) else section
    return model | {"name": own_class.__name__}


def _full_name(name: str, known: list[str]) -> str:
    matches = [name] if name in known else [key for key in known if key.endswith(f".{name}")]
    if not matches:
        # A whole section, such as dropout=0.1 for every modality, or a new entry of one.
        parent, _, leaf = name.rpartition(".")
        sections = {key.rpartition(".")[0] for key in known if key.startswith("model.")}
        matches = [key for key in sections - {"model"} if f".{key}".endswith(f".{name}")]
        matches += [
            key.removesuffix("other") + leaf for key in known if f".{key}".endswith(f".{parent}.other")
        ]
    if len(matches) != 1:
        raise DlmfError(no_such_setting(name, matches or known))
    return matches[0]


def _plain(value: Any) -> Any:
    """What YAML and checkpoints can hold."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return fspath(value) if isinstance(value, PathLike) else value
