"""Builds a problem from a problem file and the data files that it names."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlmf.coupled.couplings import Coupling, TweedieCoupling
from dlmf.coupled.labels import Axis, mode_index
from dlmf.coupled.maps import dirichlet_map, overlap_maps
from dlmf.coupled.problems.problem import Measurement, Problem
from dlmf.coupled.problems.readers import read_array
from dlmf.coupled.problems.schema import (
    CouplingSpec,
    DatasetSpec,
    FileSpec,
    FitSettings,
    ModeSpec,
    Numbers,
    read_problem_file,
)
from dlmf.data.readers.tables import is_id_name
from dlmf.errors import DlmfError


def load_problem(path: Path, folder: Path | None = None) -> Problem:
    """Read a problem file. The files that it names are looked for beside it, or in `folder`."""
    spec, folder = read_problem_file(path), folder or path.parent
    datasets = {name: _load_dataset(name, dataset, folder) for name, dataset in spec.datasets.items()}
    couplings = [
        _load_coupling(f"coupling {number}", coupling, datasets, folder, spec.sigma)
        for number, coupling in enumerate(spec.couplings)
    ]
    return Problem(
        datasets, couplings, FitSettings(**{name: getattr(spec, name) for name in FitSettings.model_fields})
    )


def _numbers(spec: Numbers | float, folder: Path) -> NDArray[Any]:
    if isinstance(spec, str | FileSpec):
        return read_array(FileSpec(file=spec) if isinstance(spec, str) else spec, folder).values
    try:
        return np.array(spec, dtype=float)
    except ValueError as error:
        raise DlmfError("the rows of a matrix in the problem file differ in length") from error


def _load_dataset(name: str, spec: DatasetSpec, folder: Path) -> Measurement:
    array = read_array(spec, folder)
    values, labels = array.values, array.labels
    if spec.shape is not None:
        if math.prod(spec.shape) != values.size or min(spec.shape, default=0) < 1:
            raise DlmfError(
                f"dataset {name} has shape {values.shape}, which cannot be folded to {spec.shape}"
            )
        labels = {0: labels[0]} if 0 in labels and spec.shape[0] == len(values) else {}
        values = values.reshape(spec.shape)
    modes = spec.modes or [ModeSpec()] * values.ndim
    if len(modes) != values.ndim:
        raise DlmfError(f"dataset {name} has shape {values.shape}, but {len(modes)} modes are listed")

    axes = []
    for index, mode in enumerate(modes):
        axis, kept = _load_axis(name, index, mode, values.shape[index], labels.get(index), folder)
        ids_only = index == 0 and array.has_ids and mode.coordinates == "labels"
        axes.append(replace(axis, coordinates=None) if ids_only else axis)
        values = values if kept.all() else values.compress(kept, axis=index)
    if len({axis.name for axis in axes}) < len(axes):
        raise DlmfError(f"two modes of dataset {name} have the same name")
    if (band := spec.missing_where) is not None:
        own, other = (_spread(name, axes, mode_index(mode, axes, name)) for mode in (band.mode, band.at_most))
        values = np.where(own <= other + band.plus, np.nan, values)
    mode_index(spec.samples, axes, name)
    return Measurement(values, axes, settings=spec)


def _load_axis(
    dataset: str, index: int, spec: ModeSpec, size: int, labels: list[str] | None, folder: Path
) -> tuple[Axis, NDArray[np.bool_]]:
    """The axis of the rows that are kept, and which those are."""
    name = spec.name or f"mode {index}"
    where = f"mode {spec.name or index} of dataset {dataset}"
    coordinates = None
    if spec.coordinates == "labels":
        try:
            coordinates = np.array([float(label.replace(",", ".")) for label in labels or ()])
        except ValueError as error:
            raise DlmfError(f"the labels of {where} are not all numbers") from error
    elif spec.coordinates is not None:
        coordinates = _numbers(spec.coordinates, folder).ravel()
    elif spec.start is not None:
        coordinates = spec.start + spec.step * np.arange(size)
    elif spec.range is not None or "step" in spec.model_fields_set:
        raise DlmfError(f"{where} needs a start, or coordinates")
    if coordinates is not None and len(coordinates) != size:
        raise DlmfError(f"{where} has {size} rows but {len(coordinates)} coordinates")
    if any(not 0 <= row < size for row in spec.drop):
        raise DlmfError(f"{where} has rows 0 to {size - 1}, so it cannot drop {spec.drop}")

    kept = ~np.isin(np.arange(size), spec.drop)
    if spec.range is not None and coordinates is not None:
        slack = 1e-9 * np.ptp(coordinates)
        kept &= (coordinates >= min(spec.range) - slack) & (coordinates <= max(spec.range) + slack)
    if not kept.any():
        raise DlmfError(f"range and drop leave no row of {where}")
    axis = Axis(
        name,
        None if coordinates is None else coordinates[kept],
        None if labels is None else np.array(labels)[kept],
        None if kept.all() else np.flatnonzero(kept),
    )
    return axis, kept


def _coordinates(dataset: str, axis: Axis) -> NDArray[Any]:
    if axis.coordinates is None:
        raise DlmfError(f"{axis.name} of dataset {dataset} needs coordinates, or a start and a step")
    return axis.coordinates


def _spread(dataset: str, axes: list[Axis], mode: int) -> NDArray[Any]:
    """A mode's coordinates, shaped to broadcast against the dataset."""
    return _coordinates(dataset, axes[mode]).reshape(
        [-1 if other == mode else 1 for other in range(len(axes))]
    )


def _load_coupling(
    what: str, spec: CouplingSpec, datasets: dict[str, Measurement], folder: Path, sigma: float | None
) -> Coupling | TweedieCoupling:
    for name in spec.modes:
        if name not in datasets:
            raise DlmfError(f"{what} names dataset {name}, but the datasets are {', '.join(datasets)}")
    modes = {name: mode_index(mode, datasets[name].axes, name) for name, mode in spec.modes.items()}
    axes = {name: datasets[name].axes[mode] for name, mode in modes.items()}
    grids = {tuple(axis.coordinates) for axis in axes.values() if axis.coordinates is not None}
    has_ids = any(
        is_id_name(axis.name) or (axis.labels is not None and axis.coordinates is None)
        for axis in axes.values()
    )
    if has_ids and spec.maps == "interpolate":
        raise DlmfError(
            f"{what} cannot interpolate between ids; leave out maps or, if the modes measure something, "
            "give them coordinates and names that say so"
        )

    maps: dict[str, Any] | None = None
    if isinstance(spec.maps, dict):
        maps = {name: _numbers(matrix, folder) for name, matrix in spec.maps.items()}
    elif spec.maps == "dirichlet":
        sizes = {name: datasets[name].values.shape[mode] for name, mode in modes.items()}
        maps = {name: dirichlet_map(size, max(sizes.values())) for name, size in sizes.items()}
    elif spec.maps == "interpolate" or (len(grids) > 1 and not has_ids and not spec.by_position):
        maps = overlap_maps({name: _coordinates(name, axis) for name, axis in axes.items()})

    if spec.power is None and spec.dispersion is None:
        spread = _numbers((sigma or 0.0) if spec.sigma is None else spec.sigma, folder).squeeze()
        offset = None if spec.offset is None else _numbers(spec.offset, folder).squeeze()
        return Coupling(modes, spread, maps, offset, spec.components, spec.by_position)
    if spec.dispersion is None or maps or spec.offset is not None or spec.sigma is not None:
        raise DlmfError(
            f"{what} is a Tweedie coupling: it needs a dispersion and one grid, and no sigma or offset"
        )
    coupling = TweedieCoupling(
        modes, spec.dispersion, components=spec.components, by_position=spec.by_position
    )
    return coupling if spec.power is None else replace(coupling, power=spec.power)
