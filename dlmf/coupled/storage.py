"""factors.npz: a decomposition as plain arrays. docs/coupled-command.md lists its keys."""

import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dlmf.coupled.decomposition import CPTensor, Decomposition, Treatment
from dlmf.coupled.labels import Axis
from dlmf.coupled.scaling import Scaling
from dlmf.coupled.solver.constraints import Constraint
from dlmf.errors import DlmfError
from dlmf.files import atomic_path

# Version 1 lacks the modes' names and the treatments.
FORMAT_VERSION = 2


def write_factors(path: Path, fit: Decomposition, **extras: Any) -> None:
    arrays: dict[str, Any] = {"version": FORMAT_VERSION, **extras}
    for name, (weights, factors), axes, its in zip(
        fit.names, fit.cp_tensors, fit.axes, fit.treatments, strict=True
    ):
        constraints = [its.constraints.get(mode, Constraint()) for mode in range(len(axes))]
        own = {
            "weights": weights,
            "modes": [axis.name for axis in axes],
            "nonnegative": [constraint.nonnegative for constraint in constraints],
            "smooth": [float(constraint.smooth) for constraint in constraints],
            "power": its.power,
            "shrink_missing": its.shrink,
        }
        own |= {part: array[0] for part, array in its.scaling._asdict().items() if array is not None}
        for mode, (axis, factor) in enumerate(zip(axes, factors, strict=True)):
            own |= {
                f"factor_{mode}": factor,
                f"coordinates_{mode}": axis.coordinates,
                f"labels_{mode}": axis.labels,
            }
        arrays |= {f"{name}/{part}": _plain(array) for part, array in own.items() if array is not None}
    with atomic_path(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def _plain(array: Any) -> Any:
    """Labels of any other type become text, so that nothing is pickled."""
    array = np.asarray(array.cpu() if isinstance(array, torch.Tensor) else array)
    return np.array([str(item) for item in array.tolist()]) if array.dtype.kind in "OT" else array


def load_fit(path: str | Path) -> Decomposition:
    """Read what `fit.save` wrote, or the folder that `dlmf decompose` left. The file can run no code."""
    path = Path(path).expanduser()
    path = path / "factors.npz" if path.is_dir() else path
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = dict(file)
        version = int(arrays["version"])
        if version <= FORMAT_VERSION:
            names = [key.removesuffix("/weights") for key in arrays if key.endswith("/weights")]
            return Decomposition(
                names, *map(list, zip(*(_read_dataset(arrays, name) for name in names), strict=True))
            )
    except OSError as error:
        raise DlmfError(f"cannot read {path}: {error.strerror or error}") from error
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise DlmfError(f"{path} is damaged, or is not the factors.npz of a fit") from error
    raise DlmfError(f"{path} has format version {version}, which needs a newer dlmf")


def _read_dataset(arrays: Mapping[str, Any], name: str) -> tuple[CPTensor, list[Axis], Treatment]:
    own = {key.rpartition("/")[2]: array for key, array in arrays.items() if key.rpartition("/")[0] == name}
    modes = range(sum(key.startswith("factor_") for key in own))
    factors = [own[f"factor_{mode}"] for mode in modes]
    if len(factors) < 2 or any(factor.shape[1:] != own["weights"].shape for factor in factors):
        raise ValueError("the factors and weights differ in rank")
    names = own.get("modes", [f"mode {mode}" for mode in modes])
    axes = [Axis(str(names[m]), own.get(f"coordinates_{m}"), own.get(f"labels_{m}")) for m in modes]
    asked = zip(own.get("nonnegative", ()), own.get("smooth", ()), strict=True)
    treatment = Treatment(
        Scaling(*(torch.from_numpy(own[part])[None] if part in own else None for part in Scaling._fields)),
        {mode: Constraint(bool(sign), smooth=float(weight)) for mode, (sign, weight) in enumerate(asked)},
        float(own.get("power", 0)),
        torch.from_numpy(own["shrink_missing"]) if "shrink_missing" in own else None,
    )
    return CPTensor(own["weights"], factors), axes, treatment
