"""What is known of clips before any is decoded: their lengths, tracks and content's hash."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dlmf.errors import DlmfError
from dlmf.media.decoding import Clip, Header, read_header
from dlmf.pretrained.cache import Entry, FeatureCache

FILES_PER_BATCH = 256
ERRORS_SHOWN = 5
# The work in hand, which is all that a kill can lose.
SECONDS_PER_BATCH = 120


class Catalogue:
    """Refuses clips that cannot be opened or are too long, before any time is spent on the others.

    A file is read again only if its size or one of its times has changed.

    Attributes:
        contents: what stands for each clip in a cache: its file's SHA-256, its start and its end.
        seconds: each clip's length, or 0 where its file does not say.
    """

    def __init__(self, clips: Sequence[Clip], cache: Path | None) -> None:
        self.clips = clips
        paths = [clip.path for clip in clips]
        entries = FeatureCache(cache, "hashes", None).entries(list(map(_stamp, paths)), self._read)
        self.headers = [Header(*entry["header"].tolist()) for entry in entries]
        self.seconds = [
            clip.seconds(header.seconds) for clip, header in zip(clips, self.headers, strict=True)
        ]
        self.contents = [
            [str(entry["hash"][0]), clip.start, clip.end] for clip, entry in zip(clips, entries, strict=True)
        ]

    def _read(self, places: list[int]) -> Iterator[dict[int, Entry]]:
        headers, errors = {}, []
        for place in places:
            try:
                headers[place] = read_header(self.clips[place].path)
                self.clips[place].seconds(headers[place].seconds)
            except DlmfError as error:
                errors.append(str(error))
        if errors:
            more = [f"and {len(errors) - ERRORS_SHOWN} more"] * (len(errors) > ERRORS_SHOWN)
            raise DlmfError("\n".join(errors[:ERRORS_SHOWN] + more))
        for start in range(0, len(places), FILES_PER_BATCH):
            yield {
                place: {
                    "header": np.array(headers[place], float),
                    "hash": np.array([_hash(self.clips[place].path)]),
                }
                for place in places[start : start + FILES_PER_BATCH]
            }

    def in_batches(self, places: list[int]) -> Iterator[list[int]]:
        """The places, with clips of like length together."""
        batch, total = [], 0.0
        for place in sorted(places, key=self.seconds.__getitem__):
            batch.append(place)
            total += self.seconds[place] or SECONDS_PER_BATCH
            if total >= SECONDS_PER_BATCH:
                yield batch
                batch, total = [], 0.0
        if batch:
            yield batch


def _stamp(path: Path) -> list[Any]:
    if not path.is_file():
        raise DlmfError(f"no recording at {path}")
    status = path.stat()
    return [str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
