"""Values that come with their samples' ids, and how one source's ids are found among another's."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlmf.data.naming import COLUMN_NAMES, as_text, as_texts, plain_name, some
from dlmf.data.steps import NO_SAMPLE, Indices, Steps
from dlmf.errors import DlmfError

Ids = NDArray[np.str_]

_EXTENSION = re.compile(r"\.(wav|flac|mp3|m4a|ogg|mp4|avi|mov|mkv|webm|flv|np[yz]|csv|mat|pth?|txt)$", re.I)
_MAX_ENDING_WORDS = 4


@dataclass(eq=False)
class ById:
    """A list, pandas object or `Steps` with an id for each of its samples.

    Attributes:
        is_index: the ids are a pandas index of whole numbers, which may be no more than row numbers.
        used: the samples that have been asked for.
    """

    ids: Ids
    values: Any
    is_index: bool = False
    used: NDArray[np.bool_] = field(init=False)

    def __post_init__(self) -> None:
        self.used = np.zeros(len(self.ids), bool)

    @classmethod
    def from_mapping(cls, content: Mapping[Any, Any]) -> "ById":
        return cls(as_ids(content), list(content.values()))

    def take(self, rows: Indices) -> Any:
        """The values at `rows`. `NO_SAMPLE` gives one that is missing."""
        self.used[rows[rows != NO_SAMPLE]] = True
        if isinstance(self.values, Steps):
            return self.values.take(rows)
        if is_pandas(self.values):
            return self.values.reset_index(drop=True).reindex(rows)
        return [None if row == NO_SAMPLE else self.values[row] for row in rows.tolist()]


def is_pandas(values: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(values, pandas.Series | pandas.DataFrame)


def as_ids(keys: Iterable[Any]) -> Ids:
    """Text. The parts of a key such as (video, clip) are joined by underscores."""
    return as_texts("_".join(map(as_text, key)) if isinstance(key, tuple) else key for key in keys)


def indexed(values: Any) -> Any:
    """A pandas object as `ById`, by its column of ids or its index. Anything else stays as it is."""
    if not is_pandas(values) or "path" in values.attrs:  # The index of a CSV file holds its line numbers.
        return values
    for column in getattr(values, "columns", ()):
        if plain_name(column) in COLUMN_NAMES["ids"] and values.shape[1] > 1:
            return ById(as_ids(values[column]), values.drop(columns=column))
    return ById(as_ids(values.index), values, is_index=values.index.dtype.kind in "iu")


def repeated(ids: Ids) -> list[str]:
    return [name for name, count in Counter(ids.tolist()).items() if count > 1]


def require_distinct(ids: Ids, what: str) -> None:
    if twice := repeated(ids):
        raise DlmfError(f"{what} has {len(twice):,} id(s) more than once: {some(map(repr, twice))}")


def find_rows(wanted: Ids, available: Ids) -> Indices:
    """Where each wanted id is among the available ones, or `NO_SAMPLE`.

    If the ids do not match as they are, they are compared in a looser spelling, provided that it keeps
    them all distinct.
    """
    best = np.full(len(wanted), NO_SAMPLE)
    for ours, theirs in _spellings(wanted.tolist(), available.tolist()):
        rows = {name: row for row, name in enumerate(theirs)}
        if len(rows) == len(theirs) and len(set(ours)) == len(ours):
            found = np.array([rows.get(name, NO_SAMPLE) for name in ours], np.intp)
            best = max(best, found, key=lambda candidate: np.count_nonzero(candidate != NO_SAMPLE))
        if np.count_nonzero(best != NO_SAMPLE) == min(len(wanted), len(available)):
            break
    return best


def _spellings(wanted: list[str], available: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    yield wanted, available
    spell: Callable[[str], str]
    for spell in (_loose, lambda name: _loose(re.split(r"[/\\]", name)[-1])):
        ours, theirs = list(map(spell, wanted)), list(map(spell, available))
        yield ours, theirs
        for _ in range(_MAX_ENDING_WORDS):  # Files such as clip7_openface.csv share an ending.
            theirs, _, endings = map(list, zip(*(name.rpartition("_") for name in theirs), strict=True))
            if len(set(endings)) > 1:
                break
            yield ours, theirs


def _loose(name: str) -> str:
    """`Video$_$03`, `video[3]`, `video/3.wav` and `video_3` are one id. So are `dia6_utt1` and `6_1`."""
    name = _EXTENSION.sub("", name.strip(" '\"")).lower().removesuffix("]").removesuffix(".0")
    words = re.split(r"\$_\$|[_/\\\[.]", name)
    return "_".join(re.sub(r"^(?:dia|utt)?0*(?=\d+$)", "", word) for word in words)


def natural_order(ids: Ids) -> Indices:
    """Sorts clip2 before clip10."""
    keys = [re.sub(r"\d+", lambda number: number[0].zfill(20), name) for name in ids.tolist()]
    return np.lexsort((ids, np.array(keys)))
