"""Settles which samples a split has, and puts every source that has ids in their order."""

import logging
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlmf.data.matching import ById, Ids, find_rows, indexed, is_pandas, repeated, require_distinct
from dlmf.data.naming import UNSPLIT, as_texts, describe, some
from dlmf.data.readers.columns import as_array, as_sample_ids
from dlmf.data.roles import Table
from dlmf.data.steps import NO_SAMPLE
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)


class Roster:
    """What was and was not matched, over all splits, so that each finding is told once."""

    def __init__(self) -> None:
        self.sources: dict[ById, str] = {}
        self.lacking: dict[str, list[str]] = defaultdict(list)
        self.without_features: list[str] = []
        self.grouped_by: list[str] = []

    def shared_sources(self, table: Table, unused: set[str]) -> Table:
        """Of what belongs to no split, the sources in which each split can look up its own ids."""
        sources = {key: indexed(values) for key, values in table.items()}
        shared = {key: values for key, values in sources.items() if isinstance(values, ById)}
        unused |= table.keys() - shared.keys()
        return shared

    def look_up(self, ids: Ids, source: ById, key: str, split: str) -> tuple[Any, NDArray[np.bool_]]:
        """The source's values for `ids`, and which of them it has."""
        if source not in self.sources:
            require_distinct(source.ids, describe(split, key))
            self.sources[source] = key
        rows = find_rows(ids, source.ids) if len(source.ids) else np.full(len(ids), NO_SAMPLE)
        found = rows != NO_SAMPLE
        if (again := ids[found][source.used[rows[found]]]).size:
            raise DlmfError(
                f"{some(again)} are ids in {split} and in another split, so {key} cannot be joined to them; "
                f"make the ids distinct, or give {key} for each split"
            )
        self.lacking[key] += ids[~found].tolist()
        return source.take(rows), found

    def report(self) -> None:
        extra: dict[str, list[str]] = defaultdict(list)
        for source, key in self.sources.items():
            extra[key] += source.ids[~source.used].tolist()
        for key, ids in extra.items():
            if not any(source.used.any() for source, name in self.sources.items() if name == key):
                raise DlmfError(
                    f"no id of {key} ({some(ids)}) is among the samples' ids ({some(self.lacking[key])}); "
                    "dataset.columns.ids names the column or columns that hold them"
                )
        dropped = set(self.without_features)
        if dropped:
            log.warning(
                "Left out %d sample(s) with no features: %s", len(dropped), some(self.without_features)
            )
        for key, ids in extra.items():
            if ids:
                log.warning(
                    "Left out %d id(s) of %s that are not among the samples: %s", len(ids), key, some(ids)
                )
            if lacking := [name for name in self.lacking[key] if name not in dropped]:
                log.warning("Kept %d sample(s) that have no %s: %s", len(lacking), key, some(lacking))
        if self.grouped_by:
            log.info("Samples with the same %s form a group", " and ".join(self.grouped_by))


class LinedUp(NamedTuple):
    """Whether the samples came from a table or were joined by id, and which of them have any features."""

    by_id: bool
    found: NDArray[np.bool_]


def line_up(roster: Roster, split: str, given: Table, features: Table, others: Table) -> LinedUp:
    """Put the sources in `given` and `features` in one order, in place. Any ids go in `given`.

    Args:
        others: columns with no role, one of which may turn out to hold the ids.
    """
    parts = (given, features)
    is_table = any(is_pandas(values) for part in parts for values in part.values())
    for part in parts:
        part.update({key: indexed(values) for key, values in part.items()})
    _resolve_indexes(split, given, features)
    keyed = [(part, key) for part in parts for key, values in part.items() if isinstance(values, ById)]
    if not keyed:
        ids = as_sample_ids(given["ids"], describe(split, "ids")) if "ids" in given else None
        if ids is not None and (twice := repeated(ids)):
            log.warning("%s has %d id(s) more than once: %s", describe(split, "ids"), len(twice), some(twice))
        return LinedUp(is_table and ids is not None, np.ones(0 if ids is None else len(ids), bool))

    positional = [key for part in parts for key in part if not isinstance(part[key], ById)]
    if "ids" not in given:
        given["ids"] = _choose_ids({key: part[key] for part, key in keyed}, positional, others)
    ids = as_sample_ids(given["ids"], describe(split, "ids"))
    require_distinct(ids, "the data" if split == UNSPLIT else split)
    found = np.full(len(ids), any(key in features for key in positional) or not features)
    for part, key in keyed:
        part[key], has = roster.look_up(ids, part[key], key, split)
        found |= has & (part is features)
    return LinedUp(True, found)


def _resolve_indexes(split: str, given: Table, features: Table) -> None:
    """Unwrap the pandas objects whose index only lines them up with each other."""
    sources = [(part, key, part[key]) for part in (given, features) for key in part]
    sources = [(part, key, source) for part, key, source in sources if isinstance(source, ById)]
    if isinstance(column := given.get("ids"), ById):
        # A column of ids translates its index, which the other columns of its table share.
        given["ids"] = column.values
        ids = as_sample_ids(column.values, describe(split, "ids"))
        for part, key, source in sources:
            if np.array_equal(source.ids, column.ids):
                part[key] = source.values
            elif is_pandas(source.values) and np.isin(source.ids, column.ids).all():
                require_distinct(column.ids, f"the index of {describe(split, 'ids')}")
                part[key] = ById(ids[find_rows(source.ids, column.ids)], source.values)
        return
    numbered = [(part, key, source) for part, key, source in sources if source.is_index]
    if not numbered or not all(np.array_equal(source.ids, numbered[0][2].ids) for *_, source in numbered):
        return
    index = numbered[0][2].ids
    counts_rows = np.array_equal(index, np.arange(len(index)).astype(str))
    named = [source.ids for *_, source in sources if not source.is_index]
    if "ids" in given:
        named = [as_sample_ids(given["ids"], describe(split, "ids"))]
    if not counts_rows and not repeated(index) and any(np.isin(index, ids).mean() > 0.5 for ids in named):
        return
    if not named and not counts_rows and not repeated(index) and split == UNSPLIT:
        given["ids"] = index
    for part, key, source in numbered:
        part[key] = source.values


def _choose_ids(sources: dict[str, ById], positional: list[str], others: Table) -> Ids:
    """The samples of data with no column of ids: those that have labels, or else all."""
    first_key, first = next(iter(sources.items()))
    if positional:
        for values in others.values():
            if is_pandas(values) and values.ndim == 1 and values.is_unique:
                ids = as_texts(as_array(values))
                if (
                    np.count_nonzero(find_rows(ids, first.ids) != NO_SAMPLE)
                    > min(len(ids), len(first.ids)) / 2
                ):
                    return ids
        in_one_order = all(np.array_equal(source.ids, first.ids) for source in sources.values())
        if not in_one_order or not all(is_pandas(source.values) for source in sources.values()):
            raise DlmfError(
                f"{first_key} is keyed by id ({some(first.ids)}), but nothing says which id each row of "
                f"{positional[0]} has; add ids, or name their column with dataset.columns.ids"
            )
    if "labels" in sources or positional:
        return sources.get("labels", first).ids
    ids = first.ids
    for key, source in sources.items():
        require_distinct(source.ids, key)
        rows = find_rows(ids, source.ids)
        if (rows != NO_SAMPLE).any():  # Otherwise the report names it.
            ids = np.concatenate([ids, np.delete(source.ids, rows[rows != NO_SAMPLE])])
    return ids
