"""What is known of clips before any is decoded: their lengths, tracks and content's hash."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from dlmf.errors import DlmfError
from dlmf.media.decoding import Clip, Header, read_header
from dlmf.pretrained.cache import Entry, FeatureCache, file_hash, file_stamp

FILES_PER_BATCH = 256
ERRORS_SHOWN = 5
# The work in hand, which is all that a kill can lose.
SECONDS_PER_BATCH = 120


@dataclass(frozen=True)
class Catalogue:
    """Clips that can be opened and are not too long.

    Attributes:
        hashes: the SHA-256 of each clip's file.
        seconds: each clip's length, or 0 where its file does not say.
    """

    clips: Sequence[Clip]
    headers: list[Header]
    hashes: list[str]
    seconds: list[float]

    @classmethod
    def of(cls, clips: Sequence[Clip], cache: Path | None) -> Self:
        """A file is read again only if its size or one of its times has changed."""
        if absent := next((clip.path for clip in clips if not clip.path.is_file()), None):
            raise DlmfError(f"no recording at {absent}")
        stamps = [file_stamp(clip.path) for clip in clips]
        entries = FeatureCache(cache, "hashes", None).entries(stamps, partial(_read, clips))
        headers = [Header(*entry["header"].tolist()) for entry in entries]
        seconds = [clip.seconds(header.seconds) for clip, header in zip(clips, headers, strict=True)]
        return cls(clips, headers, [str(entry["hash"][0]) for entry in entries], seconds)

    def __getitem__(self, rows: slice) -> "Catalogue":
        return Catalogue(self.clips[rows], self.headers[rows], self.hashes[rows], self.seconds[rows])

    def content(self, place: int) -> list[Any]:
        """What stands for a clip in a cache."""
        return [self.hashes[place], self.clips[place].start, self.clips[place].end]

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


def _read(clips: Sequence[Clip], places: list[int]) -> Iterator[dict[int, Entry]]:
    """All headers come first, so that bad files are named together, and before any time is spent."""
    headers, errors = {}, []
    for place in places:
        try:
            headers[place] = read_header(clips[place].path)
            clips[place].seconds(headers[place].seconds)
        except DlmfError as error:
            errors.append(str(error))
    if errors:
        more = [f"and {len(errors) - ERRORS_SHOWN} more"] * (len(errors) > ERRORS_SHOWN)
        raise DlmfError("\n".join(errors[:ERRORS_SHOWN] + more))
    for start in range(0, len(places), FILES_PER_BATCH):
        yield {
            place: {
                "header": np.array(headers[place], float),
                "hash": np.array([file_hash(*file_stamp(clips[place].path))]),
            }
            for place in places[start : start + FILES_PER_BATCH]
        }
