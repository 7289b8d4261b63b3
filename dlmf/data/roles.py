"""Says which of a split's columns or arrays are its labels, ids, groups and modalities."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from dlmf.data.dataset import USUAL_MODALITIES
from dlmf.data.matching import ById, is_pandas
from dlmf.data.naming import COLUMN_NAMES, as_text, modality_name, plain_name, some, split_name
from dlmf.data.options import ReadOptions
from dlmf.data.readers.columns import as_array
from dlmf.data.steps import Steps
from dlmf.errors import DlmfError

# The columns or arrays of one split, under plain names.
Table = dict[str, Any]

RESERVED = {alias for aliases in COLUMN_NAMES.values() for alias in aliases}
# Numbers that describe samples. Taking a second set of labels for a modality would leak the answer.
NOT_A_MODALITY = re.compile(
    r"(.*_)?(labels?|targets?|annotations?|masks?|lengths?|lens?|ids|intervals|timestamps)(_.*)?"
    r"|text_bert|y_.*|emotions?|sentiments?"
)
_LABELS = re.compile(r"(.*_)?(labels?|targets?|annotations?)(_.*)?")
_ABOUT_A_FILE = re.compile(r".*_(id|name|path|file|filename|url|duration|start|end|fps|score|rating)")
# A group's id and a place in that group, which together name a sample.
_ID_PAIRS = (("video_id", "clip_id"), ("video_id", "segment_id"), ("dialogue_id", "utterance_id"))
_TABLE_IDS = (
    "clip_id",
    "clip",
    "utterance_id",
    "file",
    "filename",
    "file_name",
    "name",
    "path",
    "",
    "unnamed:_0",
)
_OR_EMBEDDINGS = {
    key
    for key in RESERVED
    if re.fullmatch("(sentence|utterance|user|person|patient|dialog.?.?|session)s?", key)
}
_MODALITY_LABELS = re.compile(r"(?:regression_)?labels?_(.+)")
_INITIALS = {name[0]: name for name in USUAL_MODALITIES}


def find_roles(table: Table, options: ReadOptions) -> dict[str, list[str]]:
    """The keys for each role of `COLUMN_NAMES` that the table has, and for each modality that was named."""
    roles = {}
    for role, patterns in options.usual_columns.items():
        if all(found := [_matching(pattern, table) for pattern in patterns]):
            roles[role] = [key for keys in found for key in keys]
    for role, patterns in options.columns.items():
        roles[role] = [key for pattern in patterns for key in _matching(pattern, table)]
        if unknown := [pattern for pattern in patterns if not _matching(pattern, table)]:
            setting = "label_key" if role == "labels" else f"columns.{role}"
            raise DlmfError(f"dataset.{setting} is {unknown[0]!r}, but the data has {some(table, 20)}")
    columns = [key for key, values in table.items() if is_pandas(values) and values.ndim == 1]
    if not roles.keys() & {"ids"} and not table.keys() & {"ids", "id"}:
        for pair in (pair for pair in _ID_PAIRS if set(pair) <= set(columns)):
            if not table[pair[1]].is_unique or _are_whole(table[pair[1]]):
                roles["ids"] = list(pair)
                if _are_whole(table[pair[1]]) and not table.keys() & set(COLUMN_NAMES["positions"]):
                    roles.setdefault("positions", [pair[1]])
                break
    # A pattern such as "*" must never make features of the labels, nor of the ids or groups.
    spelled_out = {*map(plain_name, options.named)} - {"label", "labels"}
    taken = {key for role, keys in roles.items() for key in keys if role != "ids" and key in spelled_out}
    guesses = {
        **COLUMN_NAMES,
        "ids": [
            *COLUMN_NAMES["ids"],
            *(key for key in _TABLE_IDS if key in columns and table[key].is_unique),
        ],
        "split": [*COLUMN_NAMES["split"], *(key for key in table if _names_splits(table[key]))],
        "transcripts": [*COLUMN_NAMES["transcripts"], *(key for key in ["text"] if _is_text(table.get(key)))],
    }
    taken |= _embeddings(table)
    for role, aliases in guesses.items():
        if role not in roles and (keys := [key for key in aliases if key in table and key not in taken]):
            roles[role] = keys[:1]
    for modality, keys in roles.items():
        if modality not in COLUMN_NAMES:
            described = {key for role in COLUMN_NAMES for key in roles.get(role, ())}
            described |= {key for key in keys if key not in spelled_out and _LABELS.fullmatch(key)}
            roles[modality] = [key for key in dict.fromkeys(keys) if key not in described]
            if not roles[modality]:
                raise DlmfError(f"dataset.columns.{modality} names only {some(keys)}, which is no feature")
    return {role: keys for role, keys in roles.items() if keys}  # An empty list says that there is none.


def _embeddings(table: Table) -> set[str]:
    """The keys, such as `sentence` or `user`, that usually describe a sample but here hold its features."""
    return {
        key
        for key in table.keys() & _OR_EMBEDDINGS
        if _holds_features(key, table[key]) and getattr(table[key], "shape", ())[1:] != (1,)
    }


def find_modalities(table: Table, roles: dict[str, list[str]], options: ReadOptions) -> dict[str, list[str]]:
    """The keys of each modality that could be read: one array, or some columns."""
    found = {role: keys for role, keys in roles.items() if role not in COLUMN_NAMES}
    taken = {key for keys in roles.values() for key in keys}
    asked_for = {plain_name(name) for name in options.modalities or ()}
    reserved = RESERVED - _embeddings(table)
    free = [key for key in table if key not in taken and key not in reserved]
    keys = [
        key
        for key in free
        if key in asked_for or (not NOT_A_MODALITY.fullmatch(key) and _holds_features(key, table[key]))
    ]
    names = [modality_name(key) for key in keys]
    for key, name in zip(keys, names, strict=True):
        # Keys that would share a name keep their own.
        found.setdefault(name if names.count(name) == 1 else key, [key])
    for name in (name for name in USUAL_MODALITIES if name not in found):
        prefixed = [
            key
            for key in free
            if key.startswith(f"{name}_") and _is_numeric_column(table[key])
            if not NOT_A_MODALITY.fullmatch(key) and not _ABOUT_A_FILE.fullmatch(key)
        ]
        if len(prefixed) > 1:
            found[name] = prefixed
    return found


def find_modality_labels(table: Table) -> dict[str, str]:
    """The key of each modality's own labels: `labels_audio`, or MMSA's `regression_labels_A`."""
    endings = {key: match[1] for key in table if (match := _MODALITY_LABELS.fullmatch(key))}
    names = {key: _INITIALS.get(ending, modality_name(ending)) for key, ending in endings.items()}
    return {name: key for key, name in names.items() if name in USUAL_MODALITIES}


def _matching(pattern: str, table: Table) -> list[str]:
    name = plain_name(pattern)
    if name in table:
        return [name]
    first, colon, last = name.partition(":")
    if colon and first in table and last in table:
        keys = list(table)
        return keys[keys.index(first) : keys.index(last) + 1]
    return [key for key in table if fnmatchcase(key, name)] if "*" in name or "?" in name else []


def _leading(values: Any) -> Sequence[Any]:
    """The first of a source's samples that are not empty."""
    values = values.values if isinstance(values, ById) else values
    if values is None or isinstance(values, Steps | str | bytes) or not hasattr(values, "__len__"):
        return []
    if not isinstance(values, list | tuple):
        if len(getattr(values, "shape", ())) != 1 or getattr(values.dtype, "kind", "f") not in "OSUT":
            return []
        values = as_array(values)
    filled = (
        row for row in values if row is not None and not (isinstance(row, list | tuple | str) and not row)
    )
    return [row for row, _ in zip(filled, range(50), strict=False)]


def _is_text(values: Any) -> bool:
    rows = _leading(values)
    words = (row[0] if isinstance(row, list | tuple) else row for row in rows)
    return any(isinstance(word, str | bytes) for word in words)


def _names_splits(values: Any) -> bool:
    rows = _leading(values)
    return sum(isinstance(row, str | bytes) and bool(split_name(row)) for row in rows) > len(rows) / 2


def _are_whole(column: Any) -> bool:
    return all(as_text(cell).isdigit() for cell in column)


def _is_numeric_column(values: Any) -> bool:
    if not is_pandas(values) or values.ndim != 1:
        return False
    from dlmf.data.readers.tables import is_text

    return not any(isinstance(cell, str) and is_text(cell) for cell in values.iloc[:50])


def _holds_features(key: str, values: Any) -> bool:
    values = values.values if isinstance(values, ById) else values
    if isinstance(values, Steps) or len(getattr(values, "shape", ())) > 1:
        return getattr(getattr(values, "dtype", None), "kind", "f") not in "SUT"
    if not hasattr(values, "__len__") or isinstance(values, str | bytes) or getattr(values, "shape", 1) == ():
        return False
    if is_pandas(values) and "path" in values.attrs:
        return modality_name(key) in USUAL_MODALITIES and _is_numeric_column(values)
    for row in _leading(values):
        if hasattr(row, "read_clip"):
            return True
        if (example := as_array(row)).size and not (example.ndim == 0 and row != row):
            numeric = example.dtype.kind in "fiubc" or isinstance(
                example.flat[0], float | int | list | np.ndarray
            )
            return numeric and (example.ndim > 0 or modality_name(key) in USUAL_MODALITIES)
    return modality_name(key) in USUAL_MODALITIES or (isinstance(values, list) and not _leading(values))
