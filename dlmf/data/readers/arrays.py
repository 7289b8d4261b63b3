"""Builds a dataset from named arrays. HDF5, .npz, pickles and Python dicts all come through here."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from dlmf.data.blocks import present_steps
from dlmf.data.dataset import SPLITS, USUAL_MODALITIES, MultimodalDataset, Split
from dlmf.data.naming import (
    COLUMN_NAMES,
    UNSPLIT,
    as_texts,
    choose_modalities,
    default_label_names,
    modality_name,
    name_modalities,
    plain_name,
    some,
    split_name,
)
from dlmf.data.readers import columns
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

# The arrays of one split, under plain names.
Table = dict[str, Any]

_MAX_NESTING = 6
_CONTAINERS = ("features", "modalities", "inputs", "data", "splits", "x", UNSPLIT)
# Numbers that describe samples. Taking a second set of labels for a modality would leak the answer.
_NOT_A_MODALITY = re.compile(
    r"(.*_)?(labels?|targets?|annotations?|masks?|lengths?|lens?|ids|intervals|timestamps)(_.*)?"
    r"|text_bert|y_.*|emotions?|sentiments?"
)


def gather_tables(content: Mapping[Any, Any]) -> dict[str, Table]:
    """Sort `{split: {name: array}}`, `{name: array}`, or flat keys such as `y_test`, by split.

    Arrays that belong to no split go under `UNSPLIT`.
    """
    entries = list(_flatten(content))
    # Beside one array of labels for everything, a key like test_scores is a name and not a split.
    is_unsplit = any(len(path) == 1 and path[0] in COLUMN_NAMES["labels"] for path, _ in entries)
    tables: dict[str, Table] = defaultdict(dict)
    for path, values in entries:
        split, key = _split_and_key(path, split_in_names=not is_unsplit)
        if key in tables[split]:
            raise DlmfError(f"two entries both mean {_describe(split, key)}; one is {'/'.join(path)}")
        tables[split][key] = values
    return dict(tables)


def _flatten(content: Mapping[Any, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    if len(path) > _MAX_NESTING:
        raise DlmfError(f"{'/'.join(path)} is nested too deeply; expected split/modality")
    for key, values in content.items():
        inner = (*path, *plain_name(key).strip("/").split("/"))
        if isinstance(values, Mapping):
            yield from _flatten(values, inner)
        elif values is not None:
            yield inner, values


def _split_and_key(path: tuple[str, ...], split_in_names: bool) -> tuple[str, str]:
    parts = [part for part in path[:-1] if part not in _CONTAINERS] + [path[-1]]
    for index, part in enumerate(parts):
        if split := split_name(part):
            if len(path) == 1:
                raise DlmfError(f"{part} must be a dict of arrays, such as audio, video and labels")
            return split, "_".join(parts[:index] + parts[index + 1 :]) or path[0]
    words = "_".join(parts).split("_")
    for index in (0, -1) if split_in_names else ():
        if split := split_name(words[index]):
            del words[index]
            return split, "_".join(words)
    return UNSPLIT, "_".join(words)


def _describe(split: str, key: str) -> str:
    return key if split == UNSPLIT else f"{split}/{key}"


def dataset_from_tables(
    tables: dict[str, Table], modalities: Sequence[str] | None = None, label_key: str | None = None
) -> MultimodalDataset:
    """Empties `tables` as it goes, so that an array that had to be converted is freed at once."""
    names = None
    for table in tables.values():
        names = table.pop("label_names", getattr(table.get(_labels_key(table, label_key)), "columns", names))
    if label_key and not any(_labels_key(table, label_key) for table in tables.values()):
        keys = sorted({key for table in tables.values() for key in table})
        raise DlmfError(f"dataset.label_key is {label_key!r}, but the data has {some(keys, 20)}")
    order = [split for split in SPLITS if split in tables] or list(tables)
    if not order:
        raise DlmfError("the data holds no arrays")
    unused = set() if order == [UNSPLIT] else set(tables.get(UNSPLIT, ()))
    splits = {}
    for name in order:
        split = _build_split(name, tables[name], modalities, label_key)
        splits.update(_divide_by_column(split, tables[name]) if name == UNSPLIT else {name: split})
        unused |= set(tables[name]) - set(COLUMN_NAMES["split"])
    if unused and modalities is None:
        log.info("Not used from the data: %s", some(sorted(unused), 12))
    return assemble_dataset(splits, None if names is None else as_texts(np.ravel(names)).tolist())


def assemble_dataset(splits: Mapping[str, Split], label_names: Sequence[str] | None) -> MultimodalDataset:
    """Check that the splits agree with each other, and leave out the empty ones."""
    splits = {name: split for name, split in splits.items() if len(split)}
    if not splits:
        raise DlmfError("the data holds no samples")
    dims = {name: {key: x.shape[2] for key, x in split.features.items()} for name, split in splits.items()}
    _require_same(dims, "modalities or their feature counts")
    labels = {name: split.labels for name, split in splits.items() if split.labels is not None}
    _require_same({name: values.shape[1] for name, values in labels.items()}, "numbers of targets")
    if len({values.dtype.kind for values in labels.values()}) > 1:
        # Class names that happen to look like numbers throughout one split.
        for name, values in labels.items():
            if values.dtype.kind == "f":
                texts = np.where(np.isnan(values), "", np.char.mod("%.15g", values))
                splits[name] = replace(splits[name], labels=texts)
    count = next((values.shape[1] for values in labels.values()), None)
    if count and label_names and not len(set(label_names)) == len(label_names) == count:
        raise DlmfError(f"the labels need {count} distinct names, but label_names is {some(label_names, 20)}")
    return MultimodalDataset(splits, tuple(label_names or default_label_names(count or 0)))


def _require_same(values: Mapping[str, object], what: str) -> None:
    if len({str(value) for value in values.values()}) > 1:
        found = "; ".join(f"{split} has {value}" for split, value in values.items())
        raise DlmfError(f"the splits differ in their {what}: {found}")


def _divide_by_column(split: Split, table: Table) -> dict[str, Split]:
    key = _first_key(table, COLUMN_NAMES["split"])
    if not key:
        return {UNSPLIT: split}
    given = as_texts(columns.as_vector(table[key], key))
    if len(given) != len(split):
        raise DlmfError(f"sample counts differ: {key} has {len(given)} and the features {len(split)}")
    meaning = {name: split_name(name) for name in np.unique(given)}
    if unknown := [name for name in meaning if meaning[name] is None]:
        raise DlmfError(f"{key} holds {some(unknown)}; expected train, valid or test")
    names = np.array([meaning[name] for name in given])
    return {name: split.take(np.flatnonzero(names == name)) for name in SPLITS}


def _first_key(table: Table, keys: Sequence[str]) -> str:
    return next((key for key in keys if key in table), "")


def _labels_key(table: Table, label_key: str | None) -> str:
    return _first_key(table, [plain_name(label_key)] if label_key else COLUMN_NAMES["labels"])


def _holds_features(key: str, table: Table) -> bool:
    if not isinstance(table[key], h5py.Dataset):
        table[key] = columns.as_array(table[key])
    values = table[key]
    if not values.shape or values.dtype.kind in "SUT":
        return False
    if values.dtype.kind == "O":
        rows = (columns.as_array(row) for row in values if row is not None)
        example = next((row for row in rows if row.size), np.zeros((0, 0)))
        return example.ndim > 0 and not isinstance(example.flat[0] if example.size else 0, str | bytes)
    return values.ndim > 1 or modality_name(key) in USUAL_MODALITIES


def _build_split(name: str, table: Table, modalities: Sequence[str] | None, label_key: str | None) -> Split:
    found = list(table)
    keys = {
        column: _first_key(table, aliases) for column, aliases in COLUMN_NAMES.items() if column != "split"
    }
    keys["labels"] = _labels_key(table, label_key)
    given = {column: table.pop(key) for column, key in keys.items() if key}
    reserved = {alias for aliases in COLUMN_NAMES.values() for alias in aliases}
    asked_for = {plain_name(modality) for modality in modalities or ()}
    candidates = [
        key
        for key in table
        if key not in reserved and (key in asked_for or not _NOT_A_MODALITY.fullmatch(key))
    ]
    if modalities is None:
        candidates = [key for key in candidates if _holds_features(key, table)]
    if not candidates:
        raise DlmfError(
            f"found no features among {some((_describe(name, key) for key in found), 12)}; a modality is "
            "an array of numbers, (samples, steps, features) or (samples, features)"
        )
    available = name_modalities(candidates)
    features, masks = {}, {}
    for modality in choose_modalities(available, modalities):
        key = available[modality]
        features[modality] = columns.as_features(table.pop(key), _describe(name, key))
        masks[modality] = _find_mask(name, {modality, key}, features[modality], table)
    for key in [key for key in table if re.fullmatch("lengths?|masks?", key)]:
        if len({values.shape[1] for values in features.values()} - {1}) > 1:
            raise DlmfError(
                f"the modalities differ in their step counts, so {_describe(name, key)} cannot serve them "
                f"all; name each by its modality, as in {next(iter(features))}_{key}"
            )
        del table[key]
    described = _describe_samples(name, given)
    counts = {key: len(values) for key, values in {**features, **described}.items()}
    if len(set(counts.values())) > 1:
        sizes = ", ".join(f"{_describe(name, key)} has {count}" for key, count in counts.items())
        raise DlmfError(f"sample counts differ: {sizes}")
    prefix = "" if name == UNSPLIT else f"{name}_"
    described.setdefault("ids", as_texts(f"{prefix}{row}" for row in range(max(counts.values()))))
    return Split(features, masks, described.pop("labels", None), **described)


def _find_mask(split: str, names: set[str], features: NDArray[np.float32], table: Table) -> NDArray[np.bool_]:
    def pop(*patterns: str) -> tuple[Any, str]:
        for key in list(table):
            for pattern in patterns:
                match = re.fullmatch(pattern, key)
                if match and (match[1] in names or modality_name(match[1]) in names):
                    return table.pop(key), _describe(split, key)
        return None, ""

    shape = features.shape[:2]
    mask, what = pop(r"masks?_(.+)", r"(.+?)(?:_attention)?_masks?")
    if mask is None and "text" in names and "attention_mask" in table:
        mask, what = table.pop("attention_mask"), _describe(split, "attention_mask")
    if mask is None and shape[1] > 1 and (key := _first_key(table, ("mask", "masks"))):
        mask, what = table[key], _describe(split, key)
    if mask is not None:
        return columns.as_mask(mask, shape, what)
    present = present_steps(features)
    tokens, what = pop(r"(.+)_bert")
    if tokens is not None and (tokens := columns.as_array(tokens)).shape == (shape[0], 3, shape[1]):
        # MMSA's rows are token ids, mask and segment. BERT's output at padding is not zero.
        return present & columns.as_mask(tokens[:, 1], shape, what)
    lengths, what = pop(r"lengths?_(.+)", r"(.+)_(?:lengths?|lens?)")
    if lengths is None and (key := _first_key(table, ("lengths", "length"))):
        lengths, what = table[key], _describe(split, key)
    return present if lengths is None else columns.within_lengths(present, lengths, what)


def _describe_samples(split: str, given: Table) -> dict[str, NDArray[Any]]:
    """Labels, ids, groups, positions and transcripts, as far as they are given or follow from the ids."""
    described: dict[str, Any] = {}
    if "labels" in given:
        described["labels"] = columns.as_labels(given["labels"], _describe(split, "labels"))
    if "ids" in given:
        ids = columns.as_array(given["ids"])
        if ids.ndim == 2 and ids.shape[1] > 1:  # MulT's ids are video, start and end.
            described["ids"] = as_texts("_".join(as_texts(row)) for row in ids)
            described["groups"] = as_texts(ids[:, 0])
        else:
            described["ids"] = as_texts(columns.as_vector(ids, _describe(split, "ids")))
            if "groups" not in given:
                described["groups"], described["positions"] = columns.parse_segment_ids(described["ids"])
    if "groups" in given:
        described["groups"] = columns.as_groups(given["groups"], _describe(split, "groups"))
    if "positions" in given:
        described["positions"] = columns.as_integers(given["positions"], _describe(split, "positions"))
    if "transcripts" in given:
        described["transcripts"] = columns.as_transcripts(given["transcripts"])
    return {column: values for column, values in described.items() if values is not None}
