"""Settings as Python callers give them: `dlmf.train("demo", model="lmf", rank=8)`."""

from collections.abc import Iterator, Mapping
from inspect import signature
from os import PathLike, fspath
from typing import Any

import numpy as np

from dlmf.config.composing import (
    GROUPS,
    RECIPE_SETTINGS,
    Given,
    adopt_files,
    compose,
    for_own_data,
    given_settings,
)
from dlmf.config.values import CONFIG_FOLDER, flatten, with_settings
from dlmf.errors import DlmfError, no_such_setting

# Their keys are the names of the data's own modalities.
_OPEN_DATASET_SECTIONS = ("dataset.columns", "dataset.time_axis")


def compose_keywords(
    command: str, data: Any, keywords: Mapping[str, Any]
) -> tuple[dict[str, Any], Given, Any]:
    """The config, the settings that were given by their full names, and `data` if it is in memory."""
    values = dict(keywords)
    choices = {
        group: values.pop(group)
        for group in GROUPS
        if isinstance(values.get(group), str | PathLike) or _is_list_of_names(values.get(group))
    }
    if isinstance(data, str) and data in {path.stem for path in CONFIG_FOLDER.glob("dataset/*.yaml")}:
        choices["dataset"], data = data, None
    overrides = adopt_files(
        [f"trust={_text(values.pop('trust', []))}", *(f"{g}={_text(c)}" for g, c in choices.items())]
    )
    if data is not None:
        overrides = for_own_data(overrides)
    if isinstance(data, str | PathLike):
        values["dataset.path"], data = data, None

    config = compose(command, overrides)
    for group in [group for group in GROUPS if isinstance(values.get(group), type)]:
        config[group] = _own_section(values.pop(group), config.get(group, {}))
    if "callbacks" in values:
        config["callbacks"] = plain_value(values.pop("callbacks"))
    # A search space repeats the names of the settings that it varies.
    known = [name for name in flatten(config) if ".search_space." not in name and ".space." not in name]
    typed = {_full_name(name, known): plain_value(value) for name, value in _dotted(values)}
    given = given_settings(overrides)
    given.typed.update(typed)
    return with_settings(config, typed), given, data


def _is_list_of_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)


def _text(choice: Any) -> str:
    return f"[{','.join(choice)}]" if _is_list_of_names(choice) else str(choice)


def _dotted(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Like `flatten`, but a section that builds a class, or that weighs classes, is one value."""
    for key, value in values.items():
        if isinstance(value, Mapping) and "_target_" not in value and not str(key).endswith("class_weights"):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _section(own_class: type) -> dict[str, Any]:
    """The settings for a user's class: the plain defaults of its constructor."""
    defaults = {
        name: parameter.default
        for name, parameter in signature(own_class).parameters.items()
        if isinstance(parameter.default, int | float | str | None)
    }
    return {"_target_": f"{own_class.__module__}.{own_class.__qualname__}", **defaults}


def _own_section(own_class: type, default: dict[str, Any]) -> dict[str, Any]:
    section, bases = _section(own_class), {base.__name__ for base in own_class.__mro__}
    if "Optimizer" in bases:
        section = {"_target_": section["_target_"]}
    return (default | {"fusion": section} if "Fusion" in bases else section) | {"name": own_class.__name__}


def _full_name(name: str, known: list[str]) -> str:
    matches = [name] if name in known or name in GROUPS else [k for k in known if k.endswith(f".{name}")]
    if not matches:
        # A whole section, such as dropout=0.1 for every modality, or a new entry of one.
        parent, _, leaf = name.rpartition(".")
        sections = {key.rpartition(".")[0] for key in known if key.startswith("model.")}
        matches = [key for key in sections - {"model"} if f".{key}".endswith(f".{name}")]
        matches += [
            key.removesuffix("other") + leaf for key in known if f".{key}".endswith(f".{parent}.other")
        ]
        matches += [name] * (parent in ("optimizer", "scheduler"))
        if (section := f"dataset.{parent.removeprefix('dataset.')}") in _OPEN_DATASET_SECTIONS:
            matches = [f"{section}.{leaf}"]
    # `patience` is the trainer's even beside a scheduler that has one.
    matches = [
        key for key in matches if not key.startswith(("optimizer", "scheduler", "callbacks"))
    ] or matches
    matches = matches or [key for key in RECIPE_SETTINGS if f".{key}".endswith(f".{name}")]
    if len(matches) != 1:
        raise DlmfError(no_such_setting(name, matches or known))
    return matches[0]


def plain_value(value: Any) -> Any:
    """What YAML and checkpoints can hold."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return {plain_value(key): plain_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain_value(item) for item in value]
    if isinstance(value, type):
        return {"_target_": _section(value)["_target_"]}
    if not isinstance(value, str | int | float | PathLike | None):
        raise DlmfError(
            f"settings are saved with the run, which a {type(value).__name__} object cannot be; give its "
            "class, or {'_target_': its class's full name, ...its arguments}"
        )
    return fspath(value) if isinstance(value, PathLike) else value
