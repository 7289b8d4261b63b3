"""Which settings a sweep varies, and over what."""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import yaml
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from dlmf.config.run import HARDWARE_SETTINGS, RunSettings
from dlmf.config.values import CONFIG_FOLDER, flatten
from dlmf.data.dataset import USUAL_MODALITIES
from dlmf.errors import DlmfError, no_such_setting

Space = dict[str, BaseDistribution]

# Trials share their device, their prepared data, and the score by which they are compared.
SHARED_BY_TRIALS = {
    f"trainer.{name}" for name in (*HARDWARE_SETTINGS, "unstandardised", "devices", "monitor", "loss")
}


def _entries(section: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(section, Mapping):
        raise DlmfError(f"a search space maps settings to their choices, and cannot be {section!r}")
    for key, value in section.items():
        if isinstance(value, Mapping) and not {"low", "high"} & value.keys():
            yield from _entries(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _distribution(name: str, values: Any) -> BaseDistribution:
    if isinstance(values, list) and values and all(isinstance(value, int | float | str) for value in values):
        return CategoricalDistribution(list(dict.fromkeys(values)))
    if not isinstance(values, Mapping):
        raise DlmfError(f"to search {name}, give a list of choices or {{low: …, high: …}}, not {values!r}")
    whole = isinstance(values.get("low"), int) and isinstance(values.get("high"), int)
    try:
        return (IntDistribution if whole else FloatDistribution)(**values)
    except (TypeError, ValueError) as error:
        raise DlmfError(f"bad range for {name}: {error}") from None


def _extremes(values: Any) -> list[Any]:
    return list(values.choices) if isinstance(values, CategoricalDistribution) else [values.low, values.high]


def _is_for_absent_modality(name: str, modalities: Collection[str]) -> bool:
    modality = name.rpartition(".")[2]
    if modality == "other":
        return set(modalities) <= set(USUAL_MODALITIES)
    return modality in USUAL_MODALITIES and modality not in modalities


def search_space(
    base: RunSettings, wanted: Any, modalities: Collection[str], fixed: Collection[str]
) -> Space:
    """The `wanted` space, amended by the model's `search_space`, less what is `fixed` or does not apply.

    A recipe's space serves every model, so its entries may name settings that this model lacks. Any other
    unknown name is a slip.
    """
    shipped = (yaml.safe_load(path.read_bytes())["space"] for path in CONFIG_FOLDER.glob("search/*.yaml"))
    optional = {name for space in shipped for name, _ in _entries(space)}
    entries = dict(_entries(wanted)) | dict(_entries(base.model.get("search_space", {})))
    known = flatten(base.model_dump(include={"model", "trainer", "optimizer", "scheduler"}))
    space = {}
    for name, values in entries.items():
        is_fixed = any(f"{name}.".startswith(f"{setting}.") for setting in fixed)
        if values is None or is_fixed or _is_for_absent_modality(name, modalities):
            continue
        if name in SHARED_BY_TRIALS:
            raise DlmfError(f"{name} cannot vary within a sweep; run one sweep for each value, with -m")
        if name in known:
            space[name] = _distribution(name, values)
            for value in _extremes(space[name]):
                if needed := base.changed({name: value}).needs_trainer:
                    raise DlmfError(f"a sweep cannot use {needed}")
        elif name not in optional:
            raise DlmfError(f"in the search space: {no_such_setting(name, known)}")
    return dict(sorted(space.items()))


def describe_space(space: Space) -> dict[str, Any]:
    """As plain values, in the form that a YAML file gives."""
    return {
        name: list(values.choices) if isinstance(values, CategoricalDistribution) else dict(vars(values))
        for name, values in space.items()
    }


def grid_size(space: Space) -> float:
    """Infinite where the space has a range."""
    return math.prod(
        len(values.choices) if isinstance(values, CategoricalDistribution) else math.inf
        for values in space.values()
    )


def grid_point(space: Space, number: int, seed: int) -> dict[str, Any]:
    """Every point once, in an order whose first few are spread over the grid. The grid is never listed."""
    size = int(grid_size(space))
    stride = next(step for step in range(round(0.618 * size), 2 * size) if math.gcd(step, size) == 1)
    index = (int(np.random.default_rng(seed).integers(2**62)) + number * stride) % size
    point = {}
    for name, choices in describe_space(space).items():
        index, place = divmod(index, len(choices))
        point[name] = choices[place]
    return point
