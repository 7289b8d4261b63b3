"""Checks the options that are given mode by mode: constraints, starting factors, centring and scaling."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from torch import Tensor

from dlmf.coupled.decomposition import Decomposition
from dlmf.coupled.inputs import as_tensor, per_dataset
from dlmf.coupled.joining import rows_of
from dlmf.coupled.labels import Labelled, mode_index
from dlmf.coupled.solver.constraints import FREE, Constraint
from dlmf.coupled.solver.dataset import Dataset
from dlmf.errors import DlmfError

# For all datasets, or as a list for each: a flag, a mode's name, a list of modes, or a value by mode.
ByMode = Any
BELOW = {"sparse": 1.0, "smooth": math.inf}
TRUE_MEANS = {"centre": [0], "scale": [-1]}


def by_mode(setting: ByMode, what: str, datasets: Mapping[str, Labelled]) -> list[dict[int, Any]]:
    """For each dataset, the modes that the setting names, with their values."""
    flat = isinstance(setting, list | tuple) and all(type(item) in (int, str) for item in setting)
    if isinstance(setting, Mapping) or (flat and len(datasets) == 1):
        setting = [setting] * len(datasets)
    result = []
    for (name, dataset), own in zip(datasets.items(), per_dataset(setting, len(datasets), what), strict=True):
        if own is None or isinstance(own, bool):
            own = TRUE_MEANS.get(what, range(len(dataset.axes))) if own else ()
        if not isinstance(own, Sequence | Mapping):
            form = (
                "a number by mode, as in {1: 0.5}" if what in BELOW else "true, false or a list of its modes"
            )
            raise DlmfError(f"{what} for dataset {name} must be {form}, not {own!r}")
        values = (
            own if isinstance(own, Mapping) else dict.fromkeys([own] if isinstance(own, str) else own, True)
        )
        try:
            result.append({mode_index(mode, dataset.axes, name): its for mode, its in values.items() if its})
        except DlmfError as error:
            raise DlmfError(f"{what} for dataset {name}: {error}") from None
    return result


def with_constraints(
    data: list[Dataset], datasets: Mapping[str, Labelled], **settings: ByMode
) -> list[Dataset]:
    """`settings` has a `ByMode` for each field of `Constraint`."""
    read = {what: by_mode(setting, what, datasets) for what, setting in settings.items()}
    result = []
    for k, dataset in enumerate(data):
        constraints = {
            mode: _constraint(
                {what: its[k][mode] for what, its in read.items() if mode in its[k]}, dataset, mode
            )
            for mode in dataset.modes
        }
        result.append(replace(dataset, constraints={m: its for m, its in constraints.items() if its != FREE}))
    return result


def _constraint(asked: dict[str, Any], dataset: Dataset, mode: int) -> Constraint:
    where = f"mode {mode} of dataset {dataset.name}"
    for what in asked.keys() & BELOW.keys():
        if (
            isinstance(value := asked[what], bool)
            or not isinstance(value, Real)
            or not 0 < float(value) < BELOW[what]
        ):
            form = "a share of zeros, below 1" if what == "sparse" else "a positive weight"
            raise DlmfError(f"{what} for {where} needs {form}, as in {{{mode}: 0.5}}, not {value!r}")
    if {"unimodal", "sparse"} <= asked.keys():
        raise DlmfError(f"{where} can be unimodal or sparse, but not both")
    if "smooth" in asked and dataset.shape[mode] < 3:
        raise DlmfError(f"{where} needs three or more rows to be smooth")
    return Constraint(**asked | {"nonnegative": bool(asked.keys() & {"nonnegative", "unimodal"})})


def with_given(data: list[Dataset], datasets: Mapping[str, Labelled], init: Any) -> list[Dataset]:
    """The datasets with the factors to start from, which `init` has as in `coupled_cp`."""
    if isinstance(init, Decomposition):
        init = [_factors_for(init, name, dataset) for name, dataset in datasets.items()]
        if not any(init):
            raise DlmfError(f"init has none of the datasets {', '.join(datasets)}")
    elif len(data) == 1 and init is not None and len(init) > 1:
        init = [init]
    result = []
    for dataset, own in zip(data, per_dataset(init, len(data), "init"), strict=True):
        given = {} if own is None else _read_factors(own, dataset)
        if lacking := dataset.fixed - given.keys():
            raise DlmfError(
                f"mode {min(lacking)} of dataset {dataset.name} is fixed, but init lacks its rows"
            )
        result.append(replace(dataset, given=given))
    return result


def _factors_for(earlier: Decomposition, name: str, dataset: Labelled) -> tuple[Any, list[Any]] | None:
    """An earlier fit's factors in the order of this dataset's rows. Modes with other rows get None."""
    if name not in earlier.names:
        return None
    k = earlier.names.index(name)
    weights, factors = earlier.cp_tensors[k]
    if len(factors) != len(dataset.axes):
        raise DlmfError(f"dataset {name} has {len(dataset.axes)} modes, but {len(factors)} in init")
    matching = []
    sizes = dataset.values.shape[-len(factors) :]
    for factor, old, new, size in zip(factors, earlier.axes[k], dataset.axes, sizes, strict=True):
        rows = np.arange(size) if factor.shape[-2] == size else np.array([-1])
        if kind := next((kind for kind in old.known_by if kind in new.known_by), None):
            rows = rows_of(getattr(new, kind), getattr(old, kind), f"dataset {name} of init")
        matching.append(None if (rows < 0).any() else factor[..., rows, :])
    return weights, matching


def _read_factors(own: Any, dataset: Dataset) -> dict[int, Tensor]:
    what = f"init for dataset {dataset.name}"
    is_pair = len(own) == 2 and isinstance(own[1], list | tuple)
    weights, factors = own if is_pair else (None, own)
    if len(factors) != len(dataset.shape):
        raise DlmfError(
            f"{what} has {len(factors)} factors for {len(dataset.shape)} modes; use None for the rest"
        )
    given = {}
    for mode, factor in enumerate(factors):
        if factor is not None:
            factor, shape = as_tensor(factor, what).to(dataset.energy), (dataset.shape[mode], dataset.rank)
            if factor.shape not in (shape, (len(dataset.values), *shape)) or not factor.isfinite().all():
                raise DlmfError(
                    f"{what}: factor {mode} must be finite and {shape}; it is {tuple(factor.shape)}"
                )
            given[mode] = factor.mT.expand(len(dataset.values), -1, -1).contiguous()
    if weights is not None and given:
        carrier = min(given.keys() - dataset.fixed or given)
        given[carrier] = given[carrier] * as_tensor(weights, what).to(dataset.energy).unsqueeze(-1)
    return given
