"""Lines up the rows of coupled modes by their labels, so that no sample is paired with another."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dlmf.coupled.couplings import Coupling, TweedieCoupling, by_index, listed
from dlmf.coupled.labels import Axis, Labelled, mode_index
from dlmf.coupled.solver.algebra import Key
from dlmf.coupled.solver.links import connected
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)


def join(datasets: dict[str, Labelled], couplings: Any) -> tuple[dict[str, Labelled], list[Any]]:
    """The datasets on the union of their coupled rows, and the couplings with their modes as numbers."""
    names, joined = list(datasets), list(datasets.values())
    numbered, by_label, by_position = [], [], set()
    for number, coupling in enumerate(listed(couplings)):
        if isinstance(coupling, Coupling | TweedieCoupling):
            given = by_index(coupling.modes, f"the modes of coupling {number}", names)
            modes = {k: mode_index(mode, joined[k].axes, names[k]) for k, mode in given.items()}
            coupling = replace(coupling, modes=modes)
            if coupling.by_position or getattr(coupling, "maps", None):
                by_position |= set(modes.items())
            else:
                by_label.append(set(modes.items()))
        numbered.append(coupling)
    for keys in connected(by_label):
        axes = _axes(keys, joined)
        kinds = [
            kind for kind in ("coordinates", "labels") if sum(kind in a.known_by for a in axes.values()) > 1
        ]
        if not kinds:
            continue
        kind = max(kinds, key=lambda kind: sum(kind in axis.known_by for axis in axes.values()))
        ids = {key: getattr(axis, kind) for key, axis in axes.items() if kind in axis.known_by}
        if (union := _union({names[k]: its for (k, _), its in ids.items()})) is None:
            continue
        for k, mode in keys:
            if (k, mode) not in ids or (k, mode) in by_position:
                trouble = "is also coupled by position or a map" if (k, mode) in ids else "has no ids"
                raise DlmfError(
                    f"mode {mode} of dataset {names[k]} {trouble}, but the datasets that it is coupled to "
                    "list different rows; give them all the same rows, in one order"
                )
            rows = rows_of(union, ids[k, mode], f"dataset {names[k]}")
            joined[k] = joined[k].with_rows(mode, rows, Axis(axes[k, mode].name, **{kind: union}))
    return dict(zip(names, joined, strict=True)), numbered


def _axes(keys: Sequence[Key], datasets: Sequence[Labelled]) -> dict[Key, Axis]:
    """The row numbers of a DataFrame without labels are its ids if the others kept some of them as theirs."""
    axes = {(k, mode): datasets[k].axes[mode] for k, mode in keys}
    others = [axis.labels for axis in axes.values() if axis.labels is not None]
    for (k, mode), axis in axes.items():
        if others and datasets[k].library and not axis.known_by:
            numbers = np.arange(datasets[k].values.shape[mode - len(datasets[k].axes)])
            if all(its.dtype.kind in "iu" and np.isin(its, numbers).all() for its in others):
                axes[k, mode] = replace(axis, labels=numbers)
    return axes


def _comparable(*keys: NDArray[Any]) -> list[pd.Index]:
    """Ids as text if any are, since a file's 7 is a DataFrame's 7."""
    if all(its.dtype.kind not in "OUT" for its in keys):
        return [pd.Index(its.round(9) if its.dtype.kind == "f" else its) for its in keys]
    return [pd.Index([str(key) for key in its.tolist()], dtype=object) for its in keys]


def rows_of(wanted: NDArray[Any], present: NDArray[Any], what: str) -> NDArray[np.intp]:
    """Where each of `wanted` is in `present`, or −1."""
    these, those = _comparable(wanted, present)
    if these.equals(those):
        return np.arange(len(these))
    if those.has_duplicates:
        raise DlmfError(
            f"{what} has {those[those.duplicated()][0]} twice, so its rows cannot be matched by id"
        )
    return those.get_indexer(these)


def _union(ids: dict[str, NDArray[Any]]) -> NDArray[Any] | None:
    """All ids, in the order in which they first appear. None if every dataset lists the same."""
    indexes = dict(zip(ids, _comparable(*ids.values()), strict=True))
    first, *others = indexes.values()
    if all(first.equals(other) for other in others):
        return None
    everything = first.append(others)
    union = everything.unique()
    spellings = union.astype(str).str.strip().str.casefold().str.replace(r"^0+(?=\d)|\.0+$", "", regex=True)
    for name, own in indexes.items():
        if own.hasnans or own.isin(["", "nan", "None"]).any():
            raise DlmfError(f"a row of dataset {name} has no id")
        lacking = ~union.isin(own)
        rest = ~own.isin(everything[everything.duplicated()])
        if rest.all():
            raise DlmfError(
                f"dataset {name} shares no id with the datasets that it is coupled to "
                f"(its first is {own[0]}); if their rows do correspond, set by_position in the coupling"
            )
        if (alike := lacking & spellings.isin(spellings[union.isin(own[rest])])).any():
            raise DlmfError(f"dataset {name} spells the id {union[alike][0]!r} differently; use one spelling")
        if lacking.any():
            log.warning(
                f"Dataset {name} lacks {lacking.sum()} of the {len(union)} coupled rows, such as "
                f"{union[lacking][0]}. They are fitted as missing."
            )
    kinds = {its.dtype.kind for its in ids.values()}
    mixed = len(kinds) > 1 and kinds & set("OUT")
    return np.concatenate([its.astype(object) if mixed else its for its in ids.values()])[
        ~everything.duplicated()
    ]


def in_order_of(data: Labelled, mode: int, axis: Axis, what: str) -> Labelled:
    """`data` with the rows of `axis` in one mode, if both are labelled. Rows that it lacks are missing."""
    own = data.axes[mode]
    for kind in (kind for kind in axis.known_by if kind in own.known_by):
        rows = rows_of(getattr(axis, kind), getattr(own, kind), what)
        if (rows < 0).all():
            raise DlmfError(
                f"{axis.name} of {what} has none of the fit's {kind}, such as {getattr(axis, kind)[0]}"
            )
        if (rows < 0).any():
            log.warning(f"{axis.name} of {what} lacks {(rows < 0).sum()} of the fit's {len(rows)} {kind}.")
        return data.with_rows(mode, rows, axis)
    return data
