"""Turns one modality as a user holds it into `Steps`, and settles which of its steps are real."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from dlmf.data.blocks import VALUES_PER_BLOCK, present_steps, sample_blocks
from dlmf.data.matching import is_pandas
from dlmf.data.naming import modality_name
from dlmf.data.options import ReadOptions
from dlmf.data.readers.clips import ClipFile, read_clips
from dlmf.data.readers.columns import as_array, as_integers, as_numbers, names_of
from dlmf.data.readers.numpy_files import StoredArray
from dlmf.data.steps import Mask, Steps
from dlmf.errors import DlmfError

MAX_ARRAY_BYTES = 2**40
# In order of preference. A group in a pattern is a modality's name.
_EXTENTS = (
    r"masks?_(.+)", r"(.+?)(?:_attention)?_masks?", r"attention_mask", r"masks?", r"(.+)_bert",
    r"lengths?_(.+)", r"(.+)_(?:lengths?|lens?)", r"lengths?",
)  # fmt: skip


def find_extent(table: Mapping[str, Any], modality: str, key: str) -> str | None:
    """The key of the mask or lengths that say which of a modality's steps are real."""
    for pattern in _EXTENTS:
        for other in table:
            if (match := re.fullmatch(pattern, other)) and other != key:
                owner = match[1] if match.lastindex else "text" if other == "attention_mask" else modality
                is_tokens = not other.endswith("_bert") or getattr(table[other], "shape", ())[1:2] == (3,)
                # In a table of samples, a plain `length` is a measurement.
                is_column = is_pandas(table[other]) and not match.lastindex and other == "length"
                if {owner, modality_name(owner)} & {modality, key} and is_tokens and not is_column:
                    return other
    return None


def as_one_clip(features: dict[str, Any], sequence_widths: Mapping[str, int]) -> dict[str, Any]:
    """As a list of one, if these are a single sample's (steps, features) for a model trained on sequences."""
    shapes = {name: getattr(values, "shape", ()) for name, values in features.items()}
    sequences = [
        shape[1:] == (sequence_widths[name],) for name, shape in shapes.items() if name in sequence_widths
    ]
    others = [
        len(shape) == 1 or shape[:1] == (1,) for name, shape in shapes.items() if name not in sequence_widths
    ]
    return (
        {name: [values] for name, values in features.items()}
        if sequences and all(sequences + others)
        else features
    )


def as_steps(
    values: Any, modality: str, what: str, extent_key: str | None, extent: Any, options: ReadOptions
) -> tuple[Steps, int]:
    """The modality, and how many steps were dropped for being all zeros.

    A mask, lengths or a list says which steps are real. So does having one step. Only a bare padded array
    leaves it to the zeros. Without a mask, a step with no finite value is absent.

    Args:
        values: (samples, steps, features), (samples, features), or a list with an array or file per sample.
        extent_key, extent: what `find_extent` found, and its values.
    """
    names = None
    if is_pandas(values) and (values.ndim == 2 or "path" in values.attrs):
        names, values = names_of(values), as_numbers(values, what)
    if not isinstance(values, Steps | list | tuple | h5py.Dataset | StoredArray):
        values = as_array(values)
    if not isinstance(values, Steps | list | tuple) and values.dtype.kind == "O" and len(values.shape) == 1:
        values = list(as_array(values))
    if isinstance(values, list | tuple):
        values = options.store.pack(_from_clips(values, modality, what, options))
        if extent_key is not None and values.length > 1:
            names, values = values.names, values.padded()[0]
    if isinstance(values, Steps):
        return values, 0
    steps, zeros = _from_padded(values, modality, what, extent_key, extent, options)
    return replace(steps, names=tuple(names) if names else None), zeros


def _as_real_numbers(values: Any, what: str) -> NDArray[Any]:
    array = as_array(values)
    try:
        if array.dtype.kind not in "fiubO":
            raise TypeError(f"its type is {array.dtype}")
        return array.astype(float) if array.dtype.kind == "O" else array
    except (TypeError, ValueError) as error:
        raise DlmfError(f"{what} must hold real numbers: {error}") from error


def _from_clips(samples: Sequence[Any], modality: str, what: str, options: ReadOptions) -> Iterator[Steps]:
    """Runs of samples, so that files are read, and freed, a few at a time."""
    are_files = any(isinstance(sample, ClipFile) for sample in samples)
    clips = read_clips(samples, modality, options) if are_files else _named_clips(samples, what)
    example: tuple[str, tuple[int, ...]] | None = None
    run: list[NDArray[Any]] = []
    lengths: list[int] = []
    size, width, names = 0, 0, None

    def finish() -> Steps:
        values = np.concatenate(run) if run else np.empty((0, width), np.float32)
        real = present_steps(values, zero_is_value=not options.zeros_are_absent)
        return replace(Steps.from_lengths(values, lengths).only(real), names=names)

    for name, clip, clip_names in clips:
        if clip is not None and clip.ndim == 2 and example is None:
            width = clip.shape[1]
        if clip is None or not clip.size:
            lengths.append(0)
            continue
        example = example or (name, clip.shape)
        if clip.ndim == len(example[1]) == 1 and clip.shape != example[1]:
            raise DlmfError(
                f"{what}: {name} has {len(clip)} values and {example[0]} has {example[1][0]}; give each "
                "sample the same number of features, or the shape (steps, 1) if it is a signal over time"
            )
        if clip.ndim > 2 or clip.shape[-1] != example[1][-1]:
            raise DlmfError(
                f"{what}: {name} has shape {clip.shape} and {example[0]} has {example[1]}; "
                "each must be (steps, features) with the same number of features"
            )
        width, names = clip.shape[-1], clip_names or names
        run.append(clip.reshape(-1, width))
        lengths.append(len(run[-1]))
        if (size := size + clip.size) >= VALUES_PER_BLOCK:
            yield finish()
            run, lengths, size = [], [], 0
    yield finish()


def _named_clips(samples: Iterable[Any], what: str) -> Iterator[tuple[str, NDArray[Any] | None, Any]]:
    names = None
    for row, sample in enumerate(samples):
        if is_pandas(sample) and sample.ndim == 2 and (own := names_of(sample)):
            names = names or own
            if lacking := [name for name in names if name not in own]:
                raise DlmfError(f"{what}: sample {row} lacks the column {lacking[0]!r}")
            sample = sample.set_axis(own, axis=1)[names]
        is_missing = sample is None or (isinstance(sample, float) and math.isnan(sample))
        clip = None if is_missing else np.atleast_1d(_as_real_numbers(sample, what))
        yield f"sample {row}", clip, tuple(names) if names else None


def _from_padded(
    values: Any, modality: str, what: str, extent_key: str | None, extent: Any, options: ReadOptions
) -> tuple[Steps, int]:
    given = tuple(values.shape)
    if not 1 <= len(given) <= 3 or 0 in given[2:] or given[1:] == (0,):
        raise DlmfError(f"{what} has shape {given}; expected (samples, steps, features)")
    if (size := 4 * math.prod(given)) > MAX_ARRAY_BYTES:
        raise DlmfError(
            f"{what} has shape {given}, {size / 2**30:,.0f} GiB; the limit for one array is 1 TiB"
        )
    count, length, width = given[0], *(1, 1, *given[1:])[-2:]
    if not count or not length:
        return Steps.absent(count, width), 0

    def blocks() -> Iterator[tuple[slice, NDArray[Any]]]:
        slices = sample_blocks(given, (getattr(values, "chunks", None) or (1,))[0])
        parts = (
            values.blocks(slices) if isinstance(values, StoredArray) else (values[rows] for rows in slices)
        )
        for rows, part in zip(slices, parts, strict=True):
            yield rows, _as_real_numbers(part, what).reshape(-1, length, width)

    stated, is_mask = _stated_steps(extent_key, extent, (count, length), what, blocks)
    is_one_step = length == 1 and modality not in options.sequence_widths
    zero_is_value = (stated is not None or is_one_step) and not options.zeros_are_absent
    zeros = 0

    def real_steps(rows: slice, block: NDArray[Any]) -> Mask:
        nonlocal zeros
        if is_mask and stated:
            return stated(rows)
        real = present_steps(block, zero_is_value)
        zeros += 0 if zero_is_value or stated else real.size - int(np.count_nonzero(real))
        return real & stated(rows) if stated else real

    if isinstance(values, np.ndarray) and values.dtype == np.float32 and values.flags.c_contiguous:
        # It is in memory already, so a copy without the padding would only add to that.
        mask = np.concatenate([real_steps(*pair) for pair in blocks()])
        return Steps.from_padded(np.asarray(values).reshape(count, length, width), mask), zeros
    steps = options.store.pack(Steps.from_padded(block, real_steps(rows, block)) for rows, block in blocks())
    return steps, zeros


def _stated_steps(
    key: str | None,
    extent: Any,
    shape: tuple[int, int],
    what: str,
    blocks: Callable[[], Iterator[tuple[slice, NDArray[Any]]]],
) -> tuple[Callable[[slice], Mask] | None, bool]:
    """The stated mask of any rows, if there is one, and whether it was stated as a mask."""
    if key is None or (shape[1] == 1 and re.fullmatch("masks?|lengths?", key)):
        return None, False
    what = what.rpartition("/")[0] + "/" * ("/" in what) + key
    if key.endswith("_bert"):  # MMSA's rows are token ids, mask and segment.
        tokens = as_array(extent)
        if tokens.shape != (shape[0], 3, shape[1]):
            return None, False
        return _as_mask(tokens[:, 1], shape, what).__getitem__, False
    if "mask" in key:
        return _as_mask(extent, shape, what).__getitem__, True
    lengths = as_integers(extent, what)
    if len(lengths) != shape[0] or (lengths < 0).any():
        raise DlmfError(f"{what} must hold a length of 0 or more for each of the {shape[0]} samples")

    def first(rows: slice) -> Mask:
        return np.arange(shape[1]) < lengths[rows, None]

    # The padding is on the right, unless only the other side fits the zeros.
    is_left = False
    for rows, block in blocks():
        present = present_steps(block)
        if (present & ~first(rows)[:, ::-1]).any():
            return first, False
        is_left = is_left or bool((present & ~first(rows)).any())
    return (lambda rows: first(rows)[:, ::-1]) if is_left else first, False


def _as_mask(values: Any, shape: tuple[int, int], what: str) -> Mask:
    """A mask of `shape`, (samples, steps), from ones and zeros, padded or ragged."""
    mask = as_array(values)
    if mask.dtype.kind == "O" and mask.ndim == 1:
        rows = [np.empty(0) if row is None else _as_real_numbers(row, what).ravel() for row in mask]
        mask = Steps.from_lengths(np.concatenate(rows)[:, None], list(map(len, rows))).padded()[0]
    if mask.shape not in (shape, (*shape, 1)) and (*mask.shape, 1) != shape:
        raise DlmfError(f"{what} has shape {mask.shape}; expected {shape}, which is (samples, steps)")
    if mask.dtype != bool and not ((mask == 0) | (mask == 1)).all():
        raise DlmfError(f"{what} must hold 1 at real steps and 0 elsewhere")
    return mask.reshape(shape).astype(bool)
