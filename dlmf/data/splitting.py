"""Makes the splits that data lacks, and finds samples and groups that sit in two splits."""

import hashlib
import logging
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlmf.data.dataset import SPLITS, MultimodalDataset, Split, concatenate
from dlmf.data.naming import UNSPLIT, some
from dlmf.data.options import ReadOptions
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

HELD_OUT_SHARE = 0.15
_MAX_CLASSES = 50
_MIN_DISTINCT_SAMPLES = 20
_SMALL_DATA = 1000


def divide(
    dataset: MultimodalDataset, seed: int, fold: int | None, folds: int, options: ReadOptions
) -> MultimodalDataset:
    """The three splits of a run, with a line in the log on how they were made."""
    if fold is not None:
        count = sum(map(len, dataset.splits.values()))
        remark = "" if UNSPLIT in dataset.splits else "; the data's own splits are set aside"
        log.info(
            "Dividing all %d samples into %d folds, and testing on fold %d%s", count, folds, fold, remark
        )
        return cross_validation_fold(dataset, fold, folds, seed, options)
    divided = hold_out(dataset, seed, options)
    if made := [name for name in SPLITS[1:] if name in divided.splits and name not in dataset.splits]:
        log.info(
            "The data has no %s split, so %s samples were held out, %s (dataset.split_seed=%d)",
            " or ".join(made),
            " and ".join(str(len(divided.splits[name])) for name in made),
            "at random" if divided.splits["train"].groups is None else "in whole groups",
            seed,
        )
    if "test" in made and sum(map(len, divided.splits.values())) < _SMALL_DATA:
        log.info("With so few samples, cross-validation is steadier: add -m dataset.fold=0,1,2,3,4")
    return divided


def hold_out(dataset: MultimodalDataset, seed: int, options: ReadOptions) -> MultimodalDataset:
    """Hold each missing split out of the training samples. Data with no training samples stays as it is."""
    splits = {"train" if name == UNSPLIT else name: split for name, split in dataset.splits.items()}
    missing = [name for name in SPLITS if name not in splits]
    if not missing or "train" in missing:
        return dataset
    pool = splits["train"]
    shares = [1 - HELD_OUT_SHARE * len(missing)] + [HELD_OUT_SHARE] * len(missing)
    parts = _partition(pool, _units(pool), np.arange(len(pool)), shares, seed, options.task)
    splits |= {name: pool.take(rows) for name, rows in zip(["train", *missing], parts, strict=True)}
    return replace(dataset, splits={name: splits[name] for name in SPLITS})


def cross_validation_fold(
    dataset: MultimodalDataset, fold: int, folds: int, seed: int, options: ReadOptions
) -> MultimodalDataset:
    """Pool all samples, test on part `fold` of `folds`, and hold validation samples out of the rest."""
    for column in ("labels", "groups"):
        if len({getattr(split, column) is None for split in dataset.splits.values()}) > 1:
            raise DlmfError(f"cross-validation pools the splits, but only some of them have {column}")
    pool = concatenate(list(dataset.splits.values()), options.store)
    if folds > len(pool):
        raise DlmfError(f"cannot divide {len(pool)} samples into {folds} folds")
    units = _units(pool)
    test = _partition(pool, units, np.arange(len(pool)), [1 / folds] * folds, seed, options.task)[fold]
    rest = np.setdiff1d(np.arange(len(pool)), test)
    train, valid = _partition(
        pool, units, rest, [1 - HELD_OUT_SHARE, HELD_OUT_SHARE], [seed, fold + 1], options.task
    )
    parts = zip(SPLITS, (train, valid, test), strict=True)
    return replace(dataset, splits={name: pool.take(rows) for name, rows in parts})


def _units(split: Split) -> NDArray[Any]:
    """A name per sample, shared by those that must stay together: a group or, without groups, copies."""
    if split.groups is not None:
        return split.groups
    names = split.ids.copy()
    first_row: dict[bytes, int] = {}
    for row, digest in _possible_copies({"": split})[""].items():
        names[row] = split.ids[first_row.setdefault(digest, row)]
    # Where so few samples differ, repeats are the nature of the data and not copies.
    return names if len(np.unique(names)) >= _MIN_DISTINCT_SAMPLES else split.ids


def _partition(
    split: Split,
    units: NDArray[Any],
    rows: NDArray[np.intp],
    shares: Sequence[float],
    seed: int | list[int],
    task: str | None,
) -> list[NDArray[np.intp]]:
    """Divide `rows` in about these shares. Units stay whole, and classes are spread evenly."""
    names = units[rows]
    _, first_rows, group_of_row, sizes = np.unique(
        names, return_index=True, return_inverse=True, return_counts=True
    )
    count = len(sizes)
    if count < len(shares):
        unit = "distinct samples" if split.groups is None else "groups"
        remedy = "; dataset.columns.groups names another column, or [] for none" * (split.groups is not None)
        raise DlmfError(
            f"cannot divide {count} {unit} ({some(np.unique(names))}) into {len(shares)} parts{remedy}"
        )
    classes = _classes(split.labels, rows, task)[first_rows]
    # The generator's raw stream, unlike its shuffles, is the same in every NumPy release.
    draws = np.random.PCG64(seed).random_raw(count)
    place = np.empty(count)
    for label in np.unique(classes):
        members = np.flatnonzero(classes == label)
        place[members[np.argsort(draws[members])]] = (np.arange(len(members)) + 0.5) / len(members)
    order = np.lexsort((draws, place))
    middles = (np.cumsum(sizes[order]) - sizes[order] / 2) / len(rows)
    part_of_group, start = np.empty(count, int), 0
    for part, end_share in enumerate(np.cumsum(shares)):
        # Each part gets a group, however uneven their sizes.
        end = int(np.clip(np.searchsorted(middles, end_share), start + 1, count - (len(shares) - 1 - part)))
        part_of_group[order[start:end]] = part
        start = end
    return [rows[part_of_group[group_of_row] == part] for part in range(len(shares))]


def _classes(labels: NDArray[Any] | None, rows: NDArray[np.intp], task: str | None) -> NDArray[np.intp]:
    """A class number per row, or all zeros where the labels are too varied to be classes."""
    if labels is not None:
        values = np.nan_to_num(labels[rows], nan=np.inf) if labels.dtype.kind == "f" else labels[rows]
        distinct, classes = np.unique(values, axis=0, return_inverse=True)
        if len(distinct) <= len(rows) // 3 and (len(distinct) <= _MAX_CLASSES or task == "classification"):
            return classes.reshape(-1)
    return np.zeros(len(rows), np.intp)


def find_overlaps(dataset: MultimodalDataset) -> list[str]:
    """A sentence for each pair of splits that shares ids, groups, or the content of samples."""
    contents = _possible_copies(dataset.splits) if len(dataset.splits) > 1 else {}
    findings = []
    for (first, one), (second, other) in combinations(dataset.splits.items(), 2):
        shared: dict[str, Any] = {"sample id(s)": np.intersect1d(one.ids, other.ids)}
        if one.groups is not None and other.groups is not None:
            shared["group(s)"] = np.intersect1d(one.groups, other.groups)
        seen = set(contents[first].values())
        copies = [row for row, digest in contents[second].items() if digest in seen]
        shared["sample(s) with equal features and labels"] = other.ids[copies]
        findings += [
            f"{first} and {second} share {len(names)} {what}: {some(names)}"
            for what, names in shared.items()
            if len(names)
        ]
    return findings


def _possible_copies(splits: Mapping[str, Split]) -> dict[str, dict[int, bytes]]:
    """Per split, a digest of each sample that may have a copy. One step rules most samples out cheaply."""
    glimpses = {name: _glimpses(split) for name, split in splits.items()}
    counts = Counter(glimpse for rows in glimpses.values() for glimpse in rows.values())
    return {
        name: {row: _digest(splits[name], row) for row, glimpse in rows.items() if counts[glimpse] > 1}
        for name, rows in glimpses.items()
    }


def _glimpses(split: Split) -> dict[int, Hashable]:
    rows = np.flatnonzero(np.any([steps.lengths > 0 for steps in split.features.values()], axis=0))
    parts: list[Iterable[bytes]] = []
    for steps in split.features.values():
        filled = steps.lengths[rows] > 0
        first_steps = np.zeros((len(rows), min(16, steps.width)), np.float32)
        first_steps[filled] = steps.values[steps.first_real()[rows[filled]], :16]
        parts.append(map(np.ndarray.tobytes, first_steps))
    return dict(zip(rows.tolist(), map(hash, zip(*parts, strict=True)), strict=True))


def _digest(split: Split, row: int) -> bytes:
    digest = hashlib.sha256(repr(None if split.labels is None else split.labels[row].tolist()).encode())
    for steps in split.features.values():
        digest.update(steps[row].tobytes() + b"|")
    return digest.digest()
