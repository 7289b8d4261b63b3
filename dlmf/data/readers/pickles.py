"""The field's pickles: dicts of arrays (MMSA, MulT, LMF), lists of samples (MISA) or of dicts (MELD)."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from dlmf.data.dataset import SPLITS, USUAL_MODALITIES
from dlmf.data.matching import as_ids, is_pandas
from dlmf.data.naming import COLUMN_NAMES, as_text, modality_name, plain_name, split_name
from dlmf.data.readers.safe_pickle import load_pickle
from dlmf.errors import DlmfError


def pickle_content(path: Path, label_keys: Sequence[str] = ()) -> Mapping[Any, Any]:
    with path.open("rb") as file:
        return as_named_arrays(load_pickle(file, path), str(path), label_keys)


def as_named_arrays(content: Any, what: str, label_keys: Sequence[str] = ()) -> Mapping[Any, Any]:
    """`content` with its samples, at the top or under a split's name, turned into columns."""
    if is_pandas(content):
        return {"table": content}
    if not isinstance(content, Mapping) or _holds_samples(content):
        return _as_columns(content, what)
    if len(content) > 1 and all(map(_is_labelled_copy, content.values())):
        return _merge_copies(content, label_keys)
    return {
        key: _as_columns(value, what)
        if split_name(key) and (isinstance(value, list | tuple) or _holds_samples(value))
        else value
        for key, value in content.items()
    }


def _is_label(key: object) -> bool:
    return plain_name(key) in COLUMN_NAMES["labels"]


def _holds_samples(content: Any) -> bool:
    """Whether this is `{id: {"audio": ..., "label": ...}}`."""
    if not isinstance(content, Mapping) or not content or any(map(split_name, content)):
        return False
    if any(_is_label(key) or modality_name(key) in USUAL_MODALITIES for key in content):
        return False
    return len(content) > 2 and all(
        isinstance(sample, Mapping)
        and any(_is_label(key) or modality_name(key) in USUAL_MODALITIES for key in sample)
        for sample in content.values()
    )


def _is_labelled_copy(content: Any) -> bool:
    return (
        isinstance(content, Mapping)
        and bool(content)
        and all(
            split_name(key) and isinstance(table, Mapping) and any(map(_is_label, table))
            for key, table in content.items()
        )
    )


def _merge_copies(copies: Mapping[Any, Any], label_keys: Sequence[str]) -> dict[Any, Any]:
    """LMF's IEMOCAP has all the data again for each emotion. Keep one, with `happy_label` and so on."""
    named = {plain_name(name): copy for name, copy in copies.items()}
    asked = [name for name in named if any(plain_name(key).startswith(f"{name}_") for key in label_keys)]
    merged = {}
    for split, table in named[(asked or list(named))[0]].items():
        features = {key: values for key, values in table.items() if not _is_label(key)}
        merged[split] = dict(features)
        for name, copy in named.items():
            other = copy.get(split, {})
            # Another copy's labels count only if its samples are in the same order.
            if (
                all(
                    np.asarray(other.get(key)).tobytes() == np.asarray(x).tobytes()
                    for key, x in features.items()
                )
                or other is table
            ):
                merged[split] |= {f"{name}_{as_text(key)}": y for key, y in other.items() if _is_label(key)}
    return merged


def _as_columns(samples: Any, what: str) -> dict[Any, Any]:
    if isinstance(samples, Mapping):
        return {"ids": as_ids(samples), **_as_columns(list(samples.values()), what)}
    if isinstance(samples, list | tuple):
        dicts = list(takewhile(lambda part: isinstance(part, Mapping), samples))
        if len(dicts) == len(samples) == len(SPLITS) and all(as_text(key)[:1].isdigit() for key in dicts[0]):
            return dict(zip(SPLITS, dicts, strict=True))  # MELD's features, by dialogue and utterance.
        if len(dicts) in (6, 7) and len(samples) - len(dicts) in (2, 3):
            return _dialogue_columns(dicts, *samples[len(dicts) : len(dicts) + 2])
        if len(dicts) == len(samples):
            keys = dict.fromkeys(key for sample in samples for key in sample)
            return {key: [_plain(sample.get(key)) for sample in samples] for key in keys}
        if all(map(_is_misa_sample, samples)):
            return _misa_columns(samples)
    raise DlmfError(
        f"{what} holds a {type(samples).__name__} in no known layout; expected a dict of arrays, a list "
        "with a dict per sample, or MISA's list of ((word ids, visual, acoustic, words), label, id)"
    )


def _plain(value: Any) -> Any:
    """A single number or string as such, though HDF5 holds it as an array with no axes."""
    return value[()] if getattr(value, "shape", None) == () and hasattr(value, "asstr") else value


def _dialogue_columns(parts: Sequence[Mapping[Any, Any]], train: Any, test: Any) -> dict[str, Any]:
    """DialogueRNN's IEMOCAP and MELD: dicts by dialogue of ids, speakers, labels, features and sentences."""
    _, _, labels, *features, sentences = parts
    columns = {
        "labels": labels,
        **dict(zip(USUAL_MODALITIES, features, strict=False)),
        "transcripts": sentences,
    }
    tables = {}
    for split, dialogues in (("train", train), ("test", test)):
        try:
            turns = [(name, turn) for name in sorted(dialogues) for turn in range(len(labels[name]))]
            table = {key: [values[name][turn] for name, turn in turns] for key, values in columns.items()}
        except (LookupError, TypeError) as error:
            raise DlmfError(
                f"a dialogue of {split} lacks a label, features or a sentence: {error}"
            ) from error
        tables[split] = table | {"ids": [f"{as_text(name)}[{turn}]" for name, turn in turns]}
    return tables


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
    elif any(isinstance(word, str | bytes) for parts in inputs for word in parts[0][:1]):
        columns["transcripts"] = columns.pop("word_ids")
    return columns
