"""How users describe couplings, and the checks that turn them into links."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import torch
from torch import Tensor

from dlmf.coupled.inputs import as_tensor
from dlmf.coupled.labels import Array
from dlmf.coupled.solver.links import Link, Side
from dlmf.errors import DlmfError, require_positive_integers

Components = int | Mapping[Any, Sequence[int]] | None


@dataclass(frozen=True)
class Coupling:
    """A Gaussian coupling, which adds ‖(H_1 C_1 − H_2 C_2 − offset) / sigma‖² to the objective.

    Unless the fit pins the scale, each column of H_k C_k is first brought to unit length and the better
    sign, so `sigma` is the spread of one entry of a unit vector.

    Attributes:
        modes: each dataset's coupled mode, both by number or by name. With more than two, the first is tied
            to each of the others.
        sigma: the standard deviation of the difference, one number or one per row. 0 is exact; inf is free.
        maps: by dataset, a matrix H_k of shape (common rows, size of the mode). The default is the identity.
        offset: the expected difference, (rows,) or (rows, shared components). It needs `pin_scale=True`.
        components: how many components are shared; they come first in the result. The default is the
            smallest rank. Or, by dataset, the positions that the shared components are to take.
        by_position: pair rows in their order. By default, rows that have labels are joined by them.
    """

    modes: Mapping[Any, int | str]
    sigma: float | Array = 0.0
    maps: Mapping[Any, Array] | None = None
    offset: Array | None = None
    components: Components = None
    by_position: bool = False


@dataclass(frozen=True)
class TweedieCoupling:
    """Draws C around C′, which adds Σ_ij (β/2) log C_ij + d_β(C_ij | C′_ij) / φ to the objective.

    Attributes:
        modes: each dataset's coupled mode. The last one is C′; each of the others is a C.
        dispersion: φ, so that the variance of C_ij is φ C′_ij^β.
        power: β, from 1 to 3. 1 is Poisson, 2 Gamma, 3 inverse Gaussian.
        components, by_position: as in `Coupling`.
    """

    modes: Mapping[Any, int | str]
    dispersion: float
    power: float = 2.0
    components: Components = None
    by_position: bool = False


class Dimensions(NamedTuple):
    """What a coupling must know of a dataset."""

    name: str
    shape: tuple[int, ...]
    rank: int


def check_power(power: Any, what: str) -> float:
    if not isinstance(power, Real) or not 1 <= float(power) <= 3:
        raise DlmfError(f"{what} must be from 1 to 3 (1 Poisson, 2 Gamma, 3 inverse Gaussian), not {power!r}")
    return float(power)


def check_positive(value: Any, what: str) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise DlmfError(f"{what} must be a positive number, not {value!r}")
    return float(value)


def listed(couplings: Any) -> list[Any]:
    return [couplings] if isinstance(couplings, Coupling | TweedieCoupling) else list(couplings or ())


def read_links(
    couplings: Any, kind: type, dimensions: Sequence[Dimensions], device: torch.device
) -> list[Link]:
    """Check the user's couplings, which must be of class `kind`, and split them into pairs."""
    links: list[Link] = []
    for number, coupling in enumerate(listed(couplings)):
        what = f"coupling {number}"
        if not isinstance(coupling, kind):
            raise DlmfError(f"{what} must be a {kind.__name__}, not a {type(coupling).__name__}")
        links += _pairs(coupling, what, dimensions, device)
    return links


def _pairs(coupling: Any, what: str, dimensions: Sequence[Dimensions], device: torch.device) -> list[Link]:
    sides, rows = _read_sides(coupling, what, dimensions, device)
    if isinstance(coupling, TweedieCoupling):
        dispersion = check_positive(coupling.dispersion, f"the dispersion of {what}")
        power = check_power(coupling.power, f"the power of {what}")
        variance = torch.tensor([dispersion], dtype=torch.float64, device=device)
        return [Link(side, sides[-1], rows, variance, power=power) for side in sides[:-1]]
    sigma = as_tensor(coupling.sigma, f"the sigma of {what}").to(device, torch.float64)
    if sigma.shape not in ((), (rows,)):
        raise DlmfError(f"the sigma of {what} has shape {tuple(sigma.shape)}; give one number, or {rows}")
    if not (sigma >= 0).all():
        raise DlmfError(f"the sigma of {what} must be zero or more")
    offset = None
    if coupling.offset is not None:
        offset = _finite(coupling.offset, f"the offset of {what}", device)
        shapes = (rows,), (rows, len(sides[0].components))
        if offset.shape not in shapes:
            raise DlmfError(
                f"the offset of {what} has shape {tuple(offset.shape)}, not {shapes[0]} or {shapes[1]}"
            )
        offset = offset.reshape(rows, -1).T
    variance = sigma.reshape(-1).clamp(max=1e100).square()
    return [Link(sides[0], side, rows, variance, offset) for side in sides[1:]]


def _finite(array: Array, what: str, device: torch.device) -> Tensor:
    tensor = as_tensor(array, what).to(device, torch.float64)
    if not tensor.isfinite().all():
        raise DlmfError(f"{what} holds values that are not finite")
    return tensor


def by_index(setting: Any, what: str, names: Sequence[str]) -> dict[int, Any]:
    if not isinstance(setting, Mapping):
        raise DlmfError(f"{what} must be a dict with an entry per dataset, not {type(setting).__name__}")
    known = {key: index for index, name in enumerate(names) for key in (name, index)}
    for dataset in setting:
        if dataset not in known:
            raise DlmfError(f"{what} name dataset {dataset}, but the datasets are {', '.join(names)}")
    return {known[dataset]: value for dataset, value in setting.items()}


def _read_sides(
    coupling: Any, what: str, dimensions: Sequence[Dimensions], device: torch.device
) -> tuple[list[Side], int]:
    names = [its.name for its in dimensions]
    modes = by_index(coupling.modes, f"the modes of {what}", names)
    maps = by_index(getattr(coupling, "maps", None) or {}, f"the maps of {what}", names)
    if len(modes) < 2:
        raise DlmfError(f"{what} must name a mode in each of two or more datasets")
    if stray := maps.keys() - modes.keys():
        raise DlmfError(
            f"{what} has a map for dataset {dimensions[min(stray)].name}, which is not in its modes"
        )
    components = _read_components(coupling.components, list(modes), what, dimensions)
    sides, rows = [], {}
    for index, mode in modes.items():
        name, shape, _ = dimensions[index]
        if not isinstance(mode, Integral) or not -len(shape) <= int(mode) < len(shape):
            raise DlmfError(
                f"{what} names mode {mode!r} of dataset {name}, which has modes 0 to {len(shape) - 1}"
            )
        mode = int(mode) % len(shape)
        where, matrix = f"mode {mode} of dataset {name}", None
        if maps.get(index) is not None:
            matrix = _finite(maps[index], f"the map for {where}", device)
            if matrix.ndim != 2 or matrix.shape[1] != shape[mode] or not matrix.any():
                raise DlmfError(
                    f"{what}: the map for {where} has shape {tuple(matrix.shape)}; "
                    f"it must be a nonzero matrix with {shape[mode]} columns"
                )
            where += ", through its map,"
        rows[where] = shape[mode] if matrix is None else len(matrix)
        sides.append(Side((index, mode), components[index], torch.arange(shape[mode], device=device), matrix))
    if len(set(rows.values())) > 1:
        sizes = " but ".join(f"{where} has {size} rows" for where, size in rows.items())
        raise DlmfError(f"{what}: {sizes}")
    return sides, next(iter(rows.values()))


def _read_components(
    components: Components, datasets: list[int], what: str, dimensions: Sequence[Dimensions]
) -> dict[int, list[int]]:
    if isinstance(components, Mapping):
        given = by_index(components, f"the components of {what}", [its.name for its in dimensions])
        chosen = {index: list(given.get(index, ())) for index in datasets}
    else:
        count = min(dimensions[index].rank for index in datasets) if components is None else components
        require_positive_integers(**{f"the number of components of {what}": count})
        chosen = {index: list(range(count)) for index in datasets}
    for index, positions in chosen.items():
        name, _, rank = dimensions[index]
        if not positions or len(positions) != len(chosen[datasets[0]]):
            raise DlmfError(f"{what} must list equally many components for each dataset; see dataset {name}")
        if len(set(positions) & set(range(rank))) != len(positions):
            raise DlmfError(f"{what} asks for components {positions} of dataset {name}, whose rank is {rank}")
    return chosen
