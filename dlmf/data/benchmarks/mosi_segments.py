"""Names the rows of the published MOSI arrays, which come without ids."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from dlmf.data.readers.arrays import Table
from dlmf.data.readers.formats import require_data_file
from dlmf.data.sdk.folds import mosi_folds
from dlmf.errors import DlmfError

_UNSIGNED_64 = 2**64 - 1


def describe_mosi_rows(transcripts: Path) -> dict[str, Table]:
    """Per split, the ids, groups, positions and transcripts of the published rows.

    The rows run through the videos in sorted order. Within a video they follow the Python 2 dict, keyed by
    segment number as a string, from which they were written.
    """
    require_data_file(transcripts)
    videos: dict[str, dict[int, str]] = defaultdict(dict)
    try:
        with transcripts.open(encoding="utf-8-sig", newline="") as file:
            for segment, words, *_ in csv.reader(filter(str.strip, file)):
                video, number = segment.strip().rsplit("_", 1)
                videos[video][int(number)] = " ".join(words.lower().split())
    except (ValueError, csv.Error) as error:
        raise DlmfError(
            f"{transcripts} must be the published file, with rows of video_number,text"
        ) from error
    folds = mosi_folds(videos)
    tables: dict[str, Table] = defaultdict(lambda: defaultdict(list))
    for video in sorted(videos):
        table = tables[folds[video]]
        for number in python2_dict_order(map(str, sorted(videos[video]))):
            table["ids"].append(f"{video}_{number}")
            table["groups"].append(video)
            table["positions"].append(int(number))
            table["transcripts"].append(videos[video][int(number)])
    return dict(tables)


def python2_dict_order(keys: Iterable[str]) -> list[str]:
    """The order in which 64-bit CPython 2.7 lists distinct string keys that were inserted in this order."""
    slots: list[str | None] = [None] * 8
    for count, key in enumerate(keys, start=1):
        _insert(slots, key)
        if 3 * count >= 2 * len(slots):
            old, slots = slots, [None] * 2 ** (4 * count).bit_length()
            for moved in filter(None, old):
                _insert(slots, moved)
    return list(filter(None, slots))


def _insert(slots: list[str | None], key: str) -> None:
    hashed = ord(key[0]) << 7
    for character in key:
        hashed = (hashed * 1000003 ^ ord(character)) & _UNSIGNED_64
    index = perturbation = hashed ^ len(key)
    while slots[index % len(slots)] is not None:
        index = 5 * index + perturbation + 1
        perturbation >>= 5
    slots[index % len(slots)] = key
