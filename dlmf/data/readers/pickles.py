"""The field's pickles. MMSA, MulT, MultiBench and LMF hold dicts of arrays; MISA holds lists of samples."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dlmf.data.naming import split_name
from dlmf.data.readers.safe_pickle import load_pickle
from dlmf.errors import DlmfError


def pickle_content(path: Path) -> Mapping[Any, Any]:
    with path.open("rb") as file:
        return as_named_arrays(load_pickle(file, path), str(path))


def as_named_arrays(content: Any, what: str) -> Mapping[Any, Any]:
    """`content` with each list of samples, at the top or under a split's name, turned into columns."""
    if isinstance(content, Mapping):
        return {
            key: _as_columns(value, what) if split_name(key) and isinstance(value, list | tuple) else value
            for key, value in content.items()
        }
    return _as_columns(content, what)


def _as_columns(samples: Any, what: str) -> dict[Any, Any]:
    if isinstance(samples, list | tuple):
        if all(isinstance(sample, Mapping) for sample in samples):
            keys = dict.fromkeys(key for sample in samples for key in sample)
            return {key: [sample.get(key) for sample in samples] for key in keys}
        if all(map(_is_misa_sample, samples)):
            return _misa_columns(samples)
    raise DlmfError(
        f"{what} holds a {type(samples).__name__} in no known layout; expected a dict of arrays, a list "
        "with a dict per sample, or MISA's list of ((word ids, visual, acoustic, words), label, id)"
    )


def _is_misa_sample(sample: object) -> bool:
    match sample:
        case ((_, _, _) | (_, _, _, _), _, str() | bytes()):
            return True
    return False


def _misa_columns(samples: Sequence[Any]) -> dict[str, Any]:
    inputs, labels, ids = zip(*samples, strict=True)
    columns = {
        # The word ids index a vocabulary that is not in the file, so they make no modality.
        "word_ids": [parts[0] for parts in inputs],
        "video": [parts[1] for parts in inputs],
        "audio": [parts[2] for parts in inputs],
        "labels": labels,
        "ids": ids,
    }
    if all(len(parts) == 4 for parts in inputs):
        columns["transcripts"] = [parts[3] for parts in inputs]
    return columns
