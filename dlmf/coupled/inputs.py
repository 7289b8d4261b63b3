"""Checks the arrays that users pass, and turns them into the solver's datasets."""

import math
import warnings
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlmf.coupled.labels import Array, Labelled, as_array, labelled
from dlmf.coupled.solver.dataset import Dataset
from dlmf.errors import DlmfError, require_positive_integers

Datasets = Sequence[Array] | Mapping[str, Array] | Array


def as_tensor(array: Array, what: str) -> Tensor:
    """A contiguous float32 or float64 tensor, sharing the array's memory where it can."""
    if isinstance(array, Tensor):
        if array.is_complex():
            raise DlmfError(f"{what} must hold real numbers, not {array.dtype}")
        array = array.detach()
        return (array if array.dtype == torch.float32 else array.double()).contiguous()
    array = as_array(array, what)
    array = np.asarray(array, dtype=np.float32 if array.dtype == np.float32 else np.float64, order="C")
    if any(stride < 0 for stride in array.strides):
        array = array.copy()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array)


def named_arrays(datasets: Datasets, batched: bool = False) -> dict[str, Labelled]:
    """Datasets by name. A list is named by position, and a lone array is one dataset."""
    if not isinstance(datasets, Mapping):
        datasets = dict(enumerate([datasets] if hasattr(datasets, "shape") else datasets))
    if not datasets:
        raise DlmfError("give at least one dataset")
    return {str(name): labelled(array, f"dataset {name}", batched) for name, array in datasets.items()}


def seeded_generator(seed: int | None) -> torch.Generator:
    generator = torch.Generator()
    if seed is None:
        generator.seed()
        return generator
    if not isinstance(seed, Integral) or not 0 <= int(seed) < 2**63:
        raise DlmfError(f"seed must be a whole number of at least 0, not {seed!r}")
    return generator.manual_seed(int(seed))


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
    named = named_arrays(datasets, batched)
    tensors = {name: as_tensor(array.values, f"dataset {name}") for name, array in named.items()}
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
    dataset = observed_part(name, values, int(rank), batched)
    energy = dataset.energy
    if (energy == 0).any():
        which = f" in problem {int(energy.argmin())}" if batched else ""
        raise DlmfError(f"dataset {name} holds nothing but zeros and missing values{which}")
    limit = math.sqrt(torch.finfo(values.dtype).max) * 1e-4 if values.dtype == torch.float32 else 1e50
    if not ((energy < limit**2) & (energy > limit**-2)).all():
        raise DlmfError(
            f"dataset {name} needs a norm between {1 / limit:.0e} and {limit:.0e}; change its unit"
        )
    return dataset


def observed_part(name: str, values: Tensor, rank: int, batched: bool) -> Dataset:
    """A dataset from (problems, n_1, n_2, ...) with NaN where a value is missing."""
    ones = values.new_ones(len(values), dtype=torch.float64)
    dataset = Dataset(name, rank, values, None, ones, ones, ones).with_values(values)
    if dataset.energy.isfinite().all():
        return dataset
    if (infinite := values.isinf()).any():
        raise DlmfError(
            f"dataset {name} is infinite at {first_position(infinite, batched)}; use NaN for missing values"
        )
    return dataset.with_values(values.nan_to_num(0.0), values.isnan().logical_not_().to(values.dtype))


def check_tweedie_support(dataset: Dataset, batched: bool) -> None:
    if (negative := dataset.values < 0).any():
        raise DlmfError(
            f"dataset {dataset.name} is negative at {first_position(negative, batched)}; "
            "a Tweedie loss needs nonnegative data"
        )
    if dataset.power >= 2 and (zero := (dataset.values == 0) & (dataset.observed > 0)).any():
        raise DlmfError(
            f"dataset {dataset.name} is zero at {first_position(zero, batched)}, which a power of 2 or more "
            "cannot produce; use a lower power, or NaN for missing values"
        )
