"""Turns one column as a user holds it (labels, ids, groups, transcripts) into the form that `Split` keeps."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from dlmf.data.matching import ById, as_ids, find_rows, indexed, is_pandas
from dlmf.data.naming import COLUMN_NAMES, as_text, as_texts, describe, plain_name, some
from dlmf.errors import DlmfError

ROLES = tuple(COLUMN_NAMES)
_MISSING_LABELS = ("", "nan", "none", "<na>", "n/a")
_WHOLE_NUMBER = re.compile(r"(-?[1-9]\d{0,14}|0)([.,]0+)?")
# MMSA writes video$_$11 and the SDK video[10].
SEGMENT_ID = re.compile(r"(.+?)(?:\$_\$(\d+)|\[(\d+)\])")


def as_array(values: Any) -> NDArray[Any]:
    """A NumPy array; rows of unequal length give a vector of objects."""
    if hasattr(values, "detach"):  # A torch tensor, which may be on a GPU or of a type that NumPy lacks.
        values = values.detach().cpu()
        values = (values.float() if "bfloat" in str(values.dtype) else values).numpy()
    if isinstance(values, np.ma.MaskedArray) and values.mask.any():
        values = np.where(values.mask, np.nan, values.data)
    if isinstance(values, list | tuple):
        values = [as_array(row) if hasattr(row, "detach") else row for row in values]
        values = [row[()] if isinstance(row, h5py.Dataset) else row for row in values]
    try:
        return np.asarray(values)
    except DlmfError:
        raise
    except ValueError:
        return np.fromiter(values, dtype=object, count=len(values))


def stack(table: Mapping[str, Any], keys: Sequence[str]) -> Any:
    """The entry of one key, or those of several side by side as the columns of a DataFrame."""
    if len(keys) == 1:
        return table[keys[0]]
    import pandas as pd

    parts = [table[key] for key in keys]
    if all(is_pandas(part) and part.ndim == 1 for part in parts):
        frame = pd.concat(
            [part.rename(part.name or key) for key, part in zip(keys, parts, strict=True)], axis=1
        )
        frame.attrs = parts[0].attrs
        return frame
    first = indexed(parts[0])
    if isinstance(first, ById) and all(isinstance(part, ById) for part in parts):
        parts = [part.take(find_rows(first.ids, part.ids)) for part in parts]
    vectors = [
        as_vector(_second_of_pairs(as_array(part)), key) for key, part in zip(keys, parts, strict=True)
    ]
    if len(set(map(len, vectors))) > 1:
        raise DlmfError(f"sample counts differ among {some(keys, 8)}")
    frame = pd.DataFrame(dict(zip(keys, vectors, strict=True)))
    return ById(first.ids, frame) if isinstance(first, ById) else frame


def _second_of_pairs(labels: NDArray[Any]) -> NDArray[Any]:
    """MulT and LMF give each of IEMOCAP's emotions as a one-hot pair: absent, present."""
    are_pairs = labels.shape[-1:] == (2,) and labels.ndim > 1 and labels.dtype.kind in "fiub"
    return (
        labels[..., 1]
        if are_pairs and np.isin(labels, (0, 1)).all() and (labels.sum(-1) == 1).all()
        else labels
    )


def names_of(values: Any, stated: Any = None) -> list[str] | None:
    """The names of the columns: a DataFrame's own, unless they only count them, or else those stated."""
    values = values.values if isinstance(values, ById) else values
    if stated is not None:
        return as_texts(np.ravel(stated)).tolist()
    if is_pandas(values) and values.ndim == 2 and list(values.columns) != list(range(values.shape[1])):
        return as_ids(values.columns).tolist()
    return [values.name] if is_pandas(values) and "path" in values.attrs else None


def find_names(wanted: Sequence[str], names: Sequence[str]) -> list[int] | None:
    """Where each wanted name is, in any letter case. None unless all are there."""
    places = {plain_name(name): place for place, name in enumerate(names)}
    places |= {name: place for place, name in enumerate(names)}
    found = [places.get(name, places.get(plain_name(name), -1)) for name in wanted]
    return None if -1 in found else found


def column_order(names: Sequence[str], wanted: Sequence[str], what: str) -> list[int]:
    if (order := find_names(wanted, names)) is None:
        lacking = [name for name in wanted if find_names([name], names) is None]
        raise DlmfError(f"{what} lacks the column(s) {some(lacking, 5)}; it has {some(names, 5)}")
    return order


def as_numbers(table: Any, what: str) -> NDArray[Any]:
    """(rows, columns) from a pandas object, which may hold the text of a CSV file."""
    frame = table.to_frame() if table.ndim == 1 else table
    if "path" in table.attrs:
        from dlmf.data.readers.tables import to_numbers

        return np.asarray(to_numbers(frame, table.attrs["path"]))
    try:
        is_single = all(kind == np.float32 for kind in frame.dtypes)
        return np.ascontiguousarray(frame.to_numpy(np.float32 if is_single else float, na_value=np.nan))
    except (TypeError, ValueError) as error:
        texts = [name for name, kind in frame.dtypes.items() if kind.kind not in "fiub"]
        raise DlmfError(f"{what} must hold real numbers, and its column {some(texts, 1)} does not") from error


def is_vector(values: Any) -> bool:
    array = as_array(values)
    return array.size == len(array) and not any(np.ndim(value) for value in array.flat[:1])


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
            return numbers.astype(np.int64) if vector.dtype.kind in "OSU" else vector.astype(np.int64)
    except (TypeError, ValueError):
        pass
    raise DlmfError(f"{what} must hold whole numbers")


def as_sample_ids(values: Any, what: str) -> NDArray[np.str_]:
    """One string per sample. Several columns, such as MulT's video, start and end, are joined."""
    ids = as_array(values)
    if ids.ndim == 2 and ids.shape[1] > 1:
        return as_ids(map(tuple, ids))
    return as_texts(as_vector(ids, what))


def as_groups(values: Any, what: str) -> NDArray[np.str_]:
    groups = np.char.strip(
        as_sample_ids(values, what) if is_pandas(values) else as_texts(as_vector(values, what))
    )
    if (missing := np.flatnonzero(np.isin(groups, ("", "nan", "None", "<NA>")))).size:
        first = (
            f"line {values.index[missing[0]]}"
            if is_pandas(values) and "path" in values.attrs
            else f"row {missing[0]}"
        )
        raise DlmfError(
            f"{what} is missing for {len(missing)} sample(s), first in {first}, which could then leak "
            "between splits"
        )
    return groups


def as_labels(values: Any, what: str, task: str | None = None) -> NDArray[Any]:
    """(samples, targets): float64 with NaN where missing, or class names with "" where missing.

    Text becomes numbers where all of it can, except for classes whose names that would change, such as 007.
    """
    labels = as_array(values)
    if is_pandas(values) and "path" in values.attrs:
        from dlmf.data.readers.tables import is_text

        cells = set(labels.flat)
        is_numeric = not any(map(is_text, cells))
        # Unless they may be classes, a few words among numbers are mistakes, which `as_numbers` names.
        has_slips = task == "regression" and sum(map(is_text, cells)) < len(cells) / 2
        if has_slips or (is_numeric and not _are_class_names(cells, task)):
            labels = as_numbers(values, what)
    if labels.ndim == 3 and labels.shape[1] > 1:
        labels = _second_of_pairs(labels)
    if labels.ndim == 0 or sum(size != 1 for size in labels.shape[1:]) > 1 or 0 in labels.shape[1:]:
        raise DlmfError(f"{what} has shape {labels.shape}; expected (samples,) or (samples, targets)")
    if labels.dtype.kind == "O" and any(np.ndim(label) for label in labels.flat):
        width = max(np.size(label) for label in labels.flat)
        rows = [np.full(width, np.nan) if row is None else as_array(row).reshape(-1) for row in labels.flat]
        if len({len(row) for row in rows}) > 1:
            raise DlmfError(f"{what} must hold the same number of targets for each sample")
        labels = np.stack(rows)
    labels = labels.reshape(len(labels), int(np.prod(labels.shape[1:])))
    if labels.dtype.kind in "OSUT":
        texts = np.char.strip(as_texts(labels.flat)).reshape(labels.shape)
        try:
            if _are_class_names({text for text in labels.flat if isinstance(text, str | bytes)}, task):
                raise ValueError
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


def _are_class_names(cells: set[Any], task: str | None) -> bool:
    texts = (as_text(cell).strip() for cell in cells)
    return task == "classification" and not all(
        _WHOLE_NUMBER.fullmatch(text) or text.lower() in (*_MISSING_LABELS, "na") for text in texts
    )


def as_transcripts(values: Any) -> NDArray[Any]:
    """One string per sample, from strings or from lists of words."""

    def text(row: Any) -> str:
        if np.ndim(row):
            return " ".join(filter(None, map(as_text, row)))
        return "" if row is None or str(row) == "<NA>" or row != row else as_text(row)

    return np.array([text(row) for row in as_array(values)], dtype=object)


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


def describe_samples(split: str, given: Mapping[str, Any], task: str | None) -> dict[str, NDArray[Any]]:
    """Labels, ids, groups, positions and transcripts, as far as they are given or follow from the ids."""
    described: dict[str, Any] = {
        key: as_labels(values, describe(split, key), task)
        for key, values in given.items()
        if key == "labels" or key.endswith(" labels")
    }
    if "ids" in given:
        described["ids"] = as_sample_ids(given["ids"], describe(split, "ids"))
        if (parts := as_array(given["ids"])).ndim == 2 and parts.shape[1] > 1:
            # MulT's first part is the video. A table's columns say what they are by their names.
            described["groups"] = None if is_pandas(given["ids"]) else as_texts(parts[:, 0])
        elif "groups" not in given:
            described["groups"], described["positions"] = parse_segment_ids(described["ids"])
    if "groups" in given:
        described["groups"] = as_groups(given["groups"], describe(split, "groups"))
    if "positions" in given:
        described["positions"] = as_integers(given["positions"], describe(split, "positions"))
    if "transcripts" in given:
        described["transcripts"] = as_transcripts(given["transcripts"])
    return {column: values for column, values in described.items() if values is not None}
