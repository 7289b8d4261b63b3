"""Checks the arrays that users pass, and turns them into the solver's datasets."""

import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlmf.coupled.solver.dataset import Dataset, sum_of_squares
from dlmf.errors import DlmfError, require_positive_integers

Array = Any  # a NumPy array or a torch tensor
Datasets = Sequence[Array] | Mapping[str, Array] | Array


def as_tensor(array: Array, what: str) -> Tensor:
    """A contiguous float32 or float64 tensor, sharing the array's memory where it can."""
    if isinstance(array, Tensor):
        if array.is_complex():
            raise DlmfError(f"{what} must hold real numbers, not {array.dtype}")
        array = array.detach()
        return (array if array.dtype == torch.float32 else array.double()).contiguous()
    try:
        if np.ma.isMaskedArray(array):
            array = np.ma.filled(array.astype(float), np.nan)
        array = np.asarray(array)
    except ValueError as error:
        raise DlmfError(f"{what} is not a rectangular array of numbers") from error
    if array.dtype.kind not in "biuf":
        raise DlmfError(f"{what} must hold real numbers, not {array.dtype}")
    array = np.asarray(array, dtype=np.float32 if array.dtype == np.float32 else np.float64, order="C")
    if any(stride < 0 for stride in array.strides):
        array = array.copy()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def named_arrays(datasets: Datasets) -> dict[str, Array]:
    """Datasets by name. A list is named by position, and a lone array is one dataset."""
    if isinstance(datasets, Mapping):
        named = {str(name): array for name, array in datasets.items()}
    else:
        arrays = [datasets] if hasattr(datasets, "shape") else datasets
        named = {str(index): array for index, array in enumerate(arrays)}
    if not named:
        raise DlmfError("give at least one dataset")
    return named


def per_dataset(setting: Any, count: int, what: str) -> list[Any]:
    """One value for each dataset, from one value for all or a list."""
    if hasattr(setting, "tolist"):
        setting = setting.tolist()
    if isinstance(setting, Mapping):
        raise DlmfError(f"{what} must be one value, or a list in the order of the datasets")
    if isinstance(setting, str) or not isinstance(setting, Sequence):
        return [setting] * count
    if len(setting) != count:
        raise DlmfError(f"{what} has {len(setting)} values for {count} datasets")
    return list(setting)


def first_position(flags: Tensor, batched: bool) -> str:
    """Words for where the first true entry of (problems, n_1, n_2, ...) is."""
    problem, *indices = np.unravel_index(int(flags.flatten().byte().argmax()), flags.shape)
    position = ", ".join(f"index {index} of mode {mode}" for mode, index in enumerate(indices))
    return f"{position} (problem {problem})" if batched else position


def read_datasets(
    datasets: Datasets, rank: int | Sequence[int], batched: bool, device: str | torch.device | None
) -> list[Dataset]:
    named = named_arrays(datasets)
    tensors = {name: as_tensor(array, f"dataset {name}") for name, array in named.items()}
    device = _usable_device(device or next((t.device for t in tensors.values() if not t.is_cpu), "cpu"))
    result = [
        _read_dataset(name, tensor.to(device), its_rank, batched)
        for (name, tensor), its_rank in zip(
            tensors.items(), per_dataset(rank, len(named), "rank"), strict=True
        )
    ]
    for dataset in result[1:]:
        if len(dataset.values) != len(result[0].values):
            raise DlmfError(
                f"dataset {dataset.name} holds {len(dataset.values)} problems, "
                f"but dataset {result[0].name} holds {len(result[0].values)}"
            )
    return result


def _usable_device(name: str | torch.device) -> torch.device:
    if str(name).partition(":")[0] not in ("cpu", "cuda"):
        raise DlmfError(f"device must be cpu or cuda, not {name}")
    if str(name).startswith("cuda") and not torch.cuda.is_available():
        raise DlmfError("device is cuda, but torch finds no CUDA device")
    return torch.device(name)


def _read_dataset(name: str, tensor: Tensor, rank: int, batched: bool) -> Dataset:
    require_positive_integers(**{f"the rank of dataset {name}": rank})
    values = tensor if batched else tensor[None]
    if values.ndim < 3 or values.numel() == 0:
        after = " after the batch axis" if batched else ""
        raise DlmfError(
            f"dataset {name} has shape {tuple(tensor.shape)}; it needs two or more modes{after}, none empty"
        )
    mask, energy = None, sum_of_squares(values)
    count = torch.full_like(energy, values[0].numel())
    if not energy.isfinite().all():
        if (infinite := values.isinf()).any():
            raise DlmfError(
                f"dataset {name} is infinite at {first_position(infinite, batched)}; "
                "use NaN for missing values"
            )
        observed = values.isnan().logical_not_()
        values, mask = values.nan_to_num(0.0), observed.to(values.dtype)
        energy, count = sum_of_squares(values), sum_of_squares(mask).round()
    if (energy == 0).any():
        which = f" in problem {int(energy.argmin())}" if batched else ""
        raise DlmfError(f"dataset {name} holds nothing but zeros and missing values{which}")
    limit = math.sqrt(torch.finfo(values.dtype).max) * 1e-4 if values.dtype == torch.float32 else 1e50
    if not ((energy < limit**2) & (energy > limit**-2)).all():
        raise DlmfError(
            f"dataset {name} needs a norm between {1 / limit:.0e} and {limit:.0e}; change its unit"
        )
    return Dataset(name, int(rank), values, mask, energy, count, torch.ones_like(energy))
