"""The names of modes and rows, on their way in from pandas and xarray and out again."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from dlmf.data.readers.tables import is_id_name
from dlmf.errors import DlmfError

Array = Any  # a NumPy array or a torch tensor; from users, also a DataFrame, a DataArray or a sparse array

MOST_SPARSE_ENTRIES = 2**27


@dataclass(frozen=True)
class Axis:
    """A mode's name and, where known, its rows' coordinates or labels.

    `numbers` are the rows' places in their file, if some were left out. They are shown, but never joined on.
    """

    name: str
    coordinates: NDArray[Any] | None = None
    labels: NDArray[Any] | None = None
    numbers: NDArray[np.intp] | None = None

    @property
    def known_by(self) -> list[str]:
        return [kind for kind in ("coordinates", "labels") if getattr(self, kind) is not None]

    def index(self, size: int) -> pd.Index:
        keys = next((its for its in (self.labels, self.coordinates, self.numbers) if its is not None), None)
        if keys is None:
            return pd.RangeIndex(size, name=self.name)
        return pd.Index(keys, name=self.name, tupleize_cols=False)


@dataclass(frozen=True)
class Labelled:
    """A plain array, its axes (without a batch's first), and the library that results go back to."""

    values: Array
    axes: list[Axis]
    library: Literal["pandas", "xarray"] | None = None

    def with_rows(self, mode: int, rows: NDArray[np.intp], axis: Axis) -> "Labelled":
        """These rows of one mode, in this order. Row −1 is all missing."""
        values, where = self.values, mode - len(self.axes)
        if not np.array_equal(rows, np.arange(values.shape[where])):
            absent = (rows < 0).reshape(-1, *[1] * (-1 - where))
            if isinstance(values, torch.Tensor):
                taken, gaps = (
                    torch.as_tensor(its, device=values.device) for its in (rows.clip(min=0), absent)
                )
                values = torch.where(gaps, torch.nan, values.index_select(where, taken))
            else:
                values = np.where(absent, np.nan, values.take(rows, where))
        return replace(self, values=values, axes=[*self.axes[:mode], axis, *self.axes[mode + 1 :]])

    def restored(self) -> Array:
        """The values as an object of their library."""
        if self.library is None or self.values.ndim > len(self.axes):
            return self.values
        indexes = [axis.index(size) for axis, size in zip(self.axes, self.values.shape, strict=True)]
        if self.library == "pandas":
            return pd.DataFrame(self.values, *indexes)
        import xarray

        known = {axis.name: its for axis, its in zip(self.axes, indexes, strict=True) if axis.known_by}
        return xarray.DataArray(self.values, known, [axis.name for axis in self.axes])


def labelled(array: Array, what: str, batched: bool = False) -> Labelled:
    """Split anything that users pass as a dataset into its numbers and its axes."""
    if isinstance(array, Labelled):
        return array
    if isinstance(array, pd.Series):
        return Labelled(_numbers(array.to_frame(), what)[:, 0], [_axis(array.index, "mode 1")], "pandas")
    if isinstance(array, pd.DataFrame):
        array = _with_ids_as_index(array, what)
        axes = [_axis(index, f"mode {mode}") for mode, index in enumerate(array.axes)]
        return Labelled(_numbers(array, what), axes, "pandas")
    if hasattr(array, "dims") and hasattr(array, "indexes"):
        axes = [_axis(array.get_index(dim), str(dim)) for dim in array.dims[batched:]]
        return Labelled(dense(array.data, what), axes, "xarray")
    values = dense(array, what)
    return Labelled(values, [Axis(f"mode {mode}") for mode in range(values.ndim - batched)])


def _axis(index: pd.Index, name: str) -> Axis:
    name = name if index.name is None else str(index.name)
    if isinstance(index, pd.RangeIndex) and (index.start, index.step) == (0, 1):
        return Axis(name)  # what pandas counts off when it has no labels
    return Axis(name, labels=index.to_numpy())


def _could_be_ids(column: pd.Series) -> bool:
    """Text or whole numbers, which a column named like `NO` or `glycemic index` seldom holds."""
    return not pd.api.types.is_numeric_dtype(column) or bool((column.dropna() % 1 == 0).all())


def _with_ids_as_index(frame: pd.DataFrame, what: str) -> pd.DataFrame:
    for place, name in enumerate(frame.columns):
        if isinstance(name, str) and name and is_id_name(name) and _could_be_ids(frame.iloc[:, place]):
            if place > 0 or _axis(frame.index, "").known_by:
                raise DlmfError(
                    f"column {name!r} of {what} looks like ids; make it the index or drop it or, "
                    "if it is data, rename it"
                )
            return _with_ids_as_index(frame.set_index(name), what)
    return frame


def _numbers(frame: pd.DataFrame, what: str) -> NDArray[Any]:
    frame = frame.infer_objects()
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise DlmfError(
                f"column {name!r} of {what} holds {dtype}, not numbers; drop it, or make it the index"
            )
    return frame.to_numpy(np.float32 if (frame.dtypes == np.float32).all() else np.float64, na_value=np.nan)


def dense(array: Array, what: str) -> Array:
    """A NumPy array or a torch tensor. The entries that a sparse array leaves out are zeros, not missing."""
    is_tensor = isinstance(array, torch.Tensor)
    if (is_tensor and array.layout != torch.strided) or hasattr(array, "todense"):
        if math.prod(array.shape) > MOST_SPARSE_ENTRIES:
            raise DlmfError(
                f"{what} is sparse, and is fitted as a dense array of at most {MOST_SPARSE_ENTRIES:,} "
                f"entries, not {math.prod(array.shape):,}; drop its emptiest rows and columns"
            )
        array = array.to_dense() if is_tensor else array.todense()
    return array if is_tensor else as_array(array, what)


def as_array(array: Any, what: str) -> NDArray[Any]:
    try:
        array = np.ma.filled(array.astype(float), np.nan) if np.ma.isMaskedArray(array) else np.asarray(array)
    except ValueError as error:
        raise DlmfError(f"{what} is not a rectangular array of numbers") from error
    if array.dtype.kind not in "biuf":
        raise DlmfError(f"{what} must hold real numbers, not {array.dtype}")
    return array


def mode_index(mode: Any, axes: Sequence[Axis], dataset: str) -> int:
    """A mode's number, from its name or number."""
    names = [axis.name for axis in axes]
    if isinstance(mode, str) and mode in names:
        return names.index(mode)
    if isinstance(mode, Integral) and not isinstance(mode, bool) and -len(axes) <= int(mode) < len(axes):
        return int(mode) % len(axes)
    raise DlmfError(f"there is no mode {mode} of dataset {dataset}; its modes are {', '.join(names)}")
