"""CMU-MOSI (Zadeh et al. 2016)."""

import csv
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from dlmf.data.benchmarks.benchmark import Benchmark
from dlmf.data.benchmarks.published import PublishedArrays
from dlmf.data.benchmarks.sources import MFN, Locate, pin
from dlmf.data.dataset import SPLITS
from dlmf.data.naming import some
from dlmf.data.readers.formats import require_data_file
from dlmf.data.roles import Table
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

TRANSCRIPTS = "data/transcripts.csv"
_SOURCES = pin(
    *MFN,
    {
        "data/X_test.h5": "accb7e77162a38b9e80d795f0145b1bf310dc17c",
        "data/X_train.h5": "174f63f5ceea7af785519d94506b28b1ffcbad74",
        "data/X_valid.h5": "b81c5cd24776541a3706d4805bd30e306c5e24d7",
        "data/y_test.h5": "45c2e02dd0a8dd80f6e8e6538049a3c83043d5cf",
        "data/y_train.h5": "2908208fec855004610658b6ad7b7f686a82e222",
        "data/y_valid.h5": "126769487590e1d1116e6ae7b3cadd27a0d16171",
    },
) | pin(
    "soujanyaporia/multimodal-sentiment-analysis",
    "699dcc55e2fdbc9d821af99b0f7311d974fdde4b",
    {TRANSCRIPTS: "2cba61298a49ebb6d7f0bce42d37bef4a20d51c5"},
)
_COLUMNS = {"text": slice(0, 300), "audio": slice(300, 305), "video": slice(305, 325)}
_WIDTH = 325
_SPLIT_SIZES = (52, 10, 31)
_FIRST_VALID, _FIRST_TEST = "WKA5OygbEKI", "c7UH_rxdZv4"
_YOUTUBE_ID = re.compile(r"[\w-]{11}")
_UNSIGNED_64 = 2**64 - 1


class _JoinedArrays(PublishedArrays):
    """One file holds a split's three modalities side by side, and no ids."""

    def path(self, content: str, split: str) -> str:
        return f"data/{'X' if content in _COLUMNS else content}_{split}.h5"

    def owns(self, folder: Path) -> bool:
        return any((folder / f"X_{split}.h5").exists() for split in SPLITS)

    def tables(self, modalities: Sequence[str], splits: Sequence[str], locate: Locate) -> dict[str, Table]:
        tables = super().tables([], splits, locate)
        for split, table in tables.items():
            joined = self.features("text", split, locate)
            if joined.shape[2] != _WIDTH:
                raise DlmfError(f"X_{split}.h5 has {joined.shape[2]} features a step; MOSI's has {_WIDTH}")
            table |= {key: joined[:, :, _COLUMNS[key]].copy() for key in modalities}
        if (transcripts := locate(TRANSCRIPTS)).exists():
            _name_rows(tables, transcripts)
        else:
            log.info("With no %s, the segments have no video ids or transcripts", transcripts)
        return tables


class _Mosi(Benchmark):
    def standard_folds(self, videos: Collection[str], folder: Path | None, fetch: Locate) -> dict[str, str]:
        return _folds(videos)


BENCHMARK = _Mosi("mosi", _SOURCES, _JoinedArrays("mosi"), label_range=(-3, 3), numbered_ids=True)


def _folds(videos: Collection[str]) -> dict[str, str]:
    """Each video's split. MOSI's 93 sorted ids are cut 52/10/31; a subset is cut at the same ids."""
    if len(videos) == sum(_SPLIT_SIZES):
        splits = [split for split, size in zip(SPLITS, _SPLIT_SIZES, strict=True) for _ in range(size)]
        return dict(zip(sorted(videos), splits, strict=True))
    if strangers := [video for video in videos if not _YOUTUBE_ID.fullmatch(video)]:
        raise DlmfError(
            f"{some(strangers)} are not MOSI's videos, so its standard folds do not apply; "
            "use dataset=custom dataset.task=mosi"
        )
    return {video: SPLITS[(video >= _FIRST_VALID) + (video >= _FIRST_TEST)] for video in videos}


def _name_rows(tables: dict[str, Table], transcripts: Path) -> None:
    described = describe_rows(transcripts)
    for split, table in tables.items():
        count = len(described[split]["ids"]) if split in described else 0
        if count != len(table["labels"]):
            raise DlmfError(
                f"sample counts differ: {transcripts} has {count} {split} segments "
                f"and y_{split}.h5 has {len(table['labels'])}"
            )
        table |= described[split]


def describe_rows(transcripts: Path) -> dict[str, Table]:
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
    folds = _folds(videos)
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
