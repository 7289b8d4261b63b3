"""One dataset as the solver sees it, and the checks on what users pass."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlmf.coupled.algebra import SLAB_ENTRIES, balanced_split, khatri_rao, slabs
from dlmf.errors import DlmfError, require_positive_integers

Array = Any  # a NumPy array or a torch tensor
Datasets = Sequence[Array] | Mapping[str, Array] | Array


@dataclass(frozen=True)
class Dataset:
    """A tensor and what is asked of its factors. The first axis runs over problems, or over lanes.

    Attributes:
        values: (problems, n_1, n_2, ...), zero where missing. It may be the user's memory: never write to it.
        mask: like `values`, 1 where observed and (next to) 0 elsewhere; None when nothing is missing.
        energy: (problems,), the sum of squares.
        count: (problems,), the number of observed entries.
        weight: (problems,), 1 / σ² or 1 / φ.
        power: the Tweedie variance power; 0 is least squares.
        nonnegative: the modes held at or above zero.
        pinned: the modes whose scale is held.
    """

    name: str
    rank: int
    values: Tensor
    mask: Tensor | None
    energy: Tensor
    count: Tensor
    weight: Tensor
    power: float = 0.0
    nonnegative: frozenset[int] = frozenset()
    pinned: frozenset[int] = frozenset()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.values.shape[1:])

    @property
    def modes(self) -> range:
        return range(self.values.ndim - 1)

    @property
    def precision(self) -> float:
        return torch.finfo(self.values.dtype).eps

    @property
    def spare_entries(self) -> Tensor:
        """Observed entries minus free parameters, (problems,): the residual's degrees of freedom."""
        rank = min(self.rank, *self.shape) if len(self.shape) == 2 else self.rank
        ambiguities = rank if len(self.shape) == 2 else len(self.shape) - 1
        return self.count - rank * (sum(self.shape) - ambiguities)

    def take(self, lanes: Tensor) -> "Dataset":
        """One entry per lane. Lanes of a single problem share its tensor."""
        rows: Tensor | slice = lanes
        if len(self.values) == 1:
            rows = slice(None)
        elif bool((lanes == lanes[0]).all()):
            rows = slice(int(lanes[0]), int(lanes[0]) + 1)
        return replace(
            self,
            values=self.values[rows],
            mask=None if self.mask is None else self.mask[rows],
            energy=self.energy[lanes],
            count=self.count[lanes],
            weight=self.weight[lanes],
        )

    def with_values(self, values: Tensor) -> "Dataset":
        """The same request, on another complete tensor."""
        count = torch.full_like(self.count, values[0].numel())
        return replace(self, values=values, mask=None, energy=sum_of_squares(values), count=count)

    def squared_error(self, factors: Sequence[Tensor]) -> Tensor:
        """‖Y − [[A, B, C]]‖² over the observed entries, (lanes,), without building the whole model."""
        split = balanced_split(self.shape)
        factors = [factor.to(self.values.dtype) for factor in factors]
        left, right = khatri_rao(factors[:split]).mT, khatri_rao(factors[split:])
        matrix = self.values.view(len(self.values), left.shape[1], -1)
        total = self.energy.new_zeros(len(left))
        for rows in slabs(matrix, len(left)):
            residual = torch.bmm(left[:, rows], right).sub_(matrix[:, rows])
            if self.mask is not None:
                residual.mul_(self.mask.view_as(matrix)[:, rows].sqrt())
            total += torch.linalg.vector_norm(residual.double(), dim=(1, 2)).square()
        return total


def sum_of_squares(values: Tensor) -> Tensor:
    pieces = values.flatten(1).split(max(1, SLAB_ENTRIES // len(values)), dim=1)
    return torch.stack([torch.linalg.vector_norm(piece.double(), dim=1) for piece in pieces]).square().sum(0)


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
