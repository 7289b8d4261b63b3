"""Turns one array as a user holds it (features, a mask, labels, ids) into the form that `Split` keeps."""

import re
from collections.abc import Sequence
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from dlmf.data.naming import as_text, as_texts
from dlmf.errors import DlmfError

MAX_ARRAY_BYTES = 64 * 2**30
_MISSING_LABELS = ("", "nan", "none", "<na>", "n/a")
# MMSA writes video$_$11 and the SDK video[10].
SEGMENT_ID = re.compile(r"(.+?)(?:\$_\$(\d+)|\[(\d+)\])")


def require_room(shape: Sequence[int], what: str) -> None:
    size = 4 * np.prod(shape, dtype=float)
    if size > MAX_ARRAY_BYTES:
        raise DlmfError(
            f"{what} has shape {tuple(shape)} when padded, {size / 2**30:.0f} GiB; "
            f"the limit for one array is {MAX_ARRAY_BYTES // 2**30} GiB"
        )


def as_array(values: Any) -> NDArray[Any]:
    """A NumPy array; rows of unequal length give a vector of objects."""
    if hasattr(values, "detach"):  # A torch tensor, which may be on a GPU or of a type that NumPy lacks.
        values = values.detach().cpu()
        values = (values.float() if "bfloat" in str(values.dtype) else values).numpy()
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        values = np.where(values.mask, np.nan, values.data)
    if isinstance(values, list | tuple):
        values = [as_array(row) if hasattr(row, "detach") else row for row in values]
    try:
        return np.asarray(values)
    except DlmfError:
        raise
    except ValueError:
        return np.fromiter(values, dtype=object, count=len(values))


def as_features(values: Any, what: str) -> NDArray[np.float32]:
    """(samples, steps, features), from that shape, (samples, features), or a sequence per sample."""
    if isinstance(values, h5py.Dataset) and values.dtype.kind in "fiu":
        require_room(values.shape, what)
        values = values.astype(np.float32)[()]  # HDF5 converts as it reads, so no float64 copy is held.
    array = as_array(values)
    try:
        with np.errstate(over="ignore"):
            if array.dtype.kind == "O" and array.ndim == 1:
                array = _pad_sequences(array, what)
            if array.dtype.kind not in "fiubO":
                raise TypeError(f"its type is {array.dtype}")
            array = array.astype(np.float32, copy=False)
    except DlmfError:
        raise
    except (TypeError, ValueError) as error:
        raise DlmfError(f"{what} must hold real numbers: {error}") from error
    if not 1 <= array.ndim <= 3 or 0 in array.shape[2:] or array.shape[1:] == (0,):
        raise DlmfError(f"{what} has shape {array.shape}; expected (samples, steps, features)")
    if array.ndim < 3:
        array = array[:, None] if array.ndim == 2 else array[:, None, None]
    if array.shape[1] == 0:
        return np.zeros((len(array), 1, array.shape[2]), np.float32)
    return np.require(array, requirements=["C", "W"])


def _pad_sequences(samples: NDArray[Any], what: str) -> NDArray[np.float32]:
    rows = [np.empty(0) if sample is None else as_array(sample) for sample in samples]
    filled = {index: np.atleast_1d(row) for index, row in enumerate(rows) if row.size}
    if not filled:
        width = max((row.shape[1] for row in rows if row.ndim == 2), default=0)
        return np.zeros((len(rows), 1, width), np.float32)
    first, example = next(iter(filled.items()))
    for index, row in filled.items():
        if row.ndim > 2 or row.shape[1:] != example.shape[1:]:
            raise DlmfError(
                f"{what}: sample {index} has shape {row.shape} and sample {first} has {example.shape}; "
                "each must be (steps, features) with the same number of features"
            )
    lengths = {len(row) for row in filled.values()}
    if example.ndim == 1 and len(lengths) > 1:
        raise DlmfError(
            f"{what} holds vectors of {min(lengths)} to {max(lengths)} values; give each sample the same "
            "number of features, or the shape (steps, 1) if it is a signal over time"
        )
    shape = (len(rows), max(lengths) if example.ndim == 2 else 1, example.shape[-1])
    require_room(shape, what)
    padded = np.zeros(shape, np.float32)
    for index, row in filled.items():
        padded[index, : len(np.atleast_2d(row))] = row
    return padded


def as_mask(values: Any, shape: tuple[int, ...], what: str) -> NDArray[np.bool_]:
    """A mask of `shape`, (samples, steps), from ones and zeros, padded or ragged."""
    mask = as_array(values)
    if mask.dtype.kind == "O" and mask.ndim == 1:
        mask = as_features([as_array(row).reshape(-1, 1) for row in mask], what)
    if mask.shape not in (shape, (*shape, 1)) and (*mask.shape, 1) != shape:
        raise DlmfError(f"{what} has shape {mask.shape}; expected {shape}, which is (samples, steps)")
    if not np.isin(mask, (0, 1)).all():
        raise DlmfError(f"{what} must hold 1 at real steps and 0 elsewhere")
    return mask.reshape(shape).astype(bool)


def within_lengths(present: NDArray[np.bool_], values: Any, what: str) -> NDArray[np.bool_]:
    """`present` without each sample's padding, which is on the right unless the zeros show otherwise."""
    lengths = as_integers(values, what)
    if len(lengths) != len(present) or (lengths < 0).any():
        raise DlmfError(f"{what} must hold a length of 0 or more for each of the {len(present)} samples")
    first = np.arange(present.shape[1]) < lengths[:, None]
    return present & first if (present & ~first[:, ::-1]).any() else present


def as_vector(values: Any, what: str) -> NDArray[Any]:
    array = as_array(values)
    if array.ndim == 0 or array.size != len(array):
        raise DlmfError(f"{what} has shape {array.shape}; expected one value per sample")
    return array.reshape(-1)


def as_integers(values: Any, what: str) -> NDArray[np.int64]:
    vector = as_vector(values, what)
    try:
        numbers = vector.astype(np.float64)
        if np.isfinite(numbers).all() and (numbers == numbers.round()).all():
            return vector.astype(np.int64)
    except (TypeError, ValueError):
        pass
    raise DlmfError(f"{what} must hold whole numbers")


def as_groups(values: Any, what: str) -> NDArray[np.str_]:
    groups = np.char.strip(as_texts(as_vector(values, what)))
    if missing := np.isin(groups, ("", "nan", "None", "<NA>")).sum():
        raise DlmfError(f"{what} is missing for {missing} sample(s), which could then leak between splits")
    return groups


def as_labels(values: Any, what: str) -> NDArray[Any]:
    """(samples, targets): float64 with NaN where missing, or class names with "" where missing."""
    labels = as_array(values)
    if labels.ndim == 0 or sum(size != 1 for size in labels.shape[1:]) > 1 or 0 in labels.shape[1:]:
        raise DlmfError(f"{what} has shape {labels.shape}; expected (samples,) or (samples, targets)")
    if labels.dtype.kind == "O" and any(np.ndim(label) for label in labels.flat):
        rows = [as_array(label).reshape(-1) for label in labels.flat]
        if len({len(row) for row in rows}) > 1:
            raise DlmfError(f"{what} must hold the same number of targets for each sample")
        labels = np.stack(rows)
    labels = labels.reshape(len(labels), int(np.prod(labels.shape[1:])))
    if labels.dtype.kind in "OSUT":
        texts = np.char.strip(as_texts(labels.flat)).reshape(labels.shape)
        try:
            numbers = np.where(np.isin(np.char.lower(texts), _MISSING_LABELS), "nan", texts).astype(float)
        except ValueError:
            # "None" may name a class, but None and NaN do not.
            missing = [label is None or as_text(label) in ("nan", "<NA>") for label in labels.flat]
            return np.where(np.reshape(missing, labels.shape), "", texts)
    elif labels.dtype.kind not in "fiub":
        raise DlmfError(f"{what} must hold numbers or class names, not {labels.dtype}")
    else:
        # Through text, a float32 0.4 becomes 0.4 and not 0.4000000059604645.
        numbers = (labels.astype(str) if labels.dtype == np.float32 else labels).astype(np.float64)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def as_transcripts(values: Any) -> NDArray[Any]:
    """One string per sample, from strings or from lists of words."""
    rows = as_array(values)
    texts = [" ".join(filter(None, map(as_text, row))) if np.ndim(row) else as_text(row) for row in rows]
    return np.array(texts, dtype=object)


def parse_segment_ids(
    ids: NDArray[Any], pattern: re.Pattern[str] = SEGMENT_ID
) -> tuple[NDArray[np.str_], NDArray[np.int64]] | tuple[None, None]:
    """Each segment's video and number, if every id matches `pattern`."""
    videos, numbers = [], []
    for text in ids:
        match = pattern.fullmatch(text)
        if match is None:
            return None, None
        videos.append(match[1])
        numbers.append(int(match[match.lastindex or 0]))
    return as_texts(videos), np.array(numbers, np.int64)
