"""Finds the recordings in a folder, and the clip that each row of a table means. Needs no extra."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from dlmf.data.matching import Ids, as_ids, find_rows, is_pandas
from dlmf.data.naming import UNSPLIT, as_texts, some
from dlmf.data.options import ReadOptions
from dlmf.data.readers.columns import as_sample_ids, describe_samples, stack
from dlmf.data.roles import Table, find_roles
from dlmf.data.steps import NO_SAMPLE
from dlmf.errors import DlmfError

SOUND_SUFFIXES = (".wav", ".flac", ".mp3", ".m4a", ".ogg")
VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi", ".webm")
# A folder of this name is read even where features lie beside it.
CLIPS = "clips"
TIME_COLUMNS = (("start", "end"), ("start_time", "end_time"))
# A column with such a number is not worth searching for names.
FRACTION = re.compile(r"\s*-?\d*[.,]\d*[1-9]\d*([eE].*)?")


class Recording(NamedTuple):
    """The files that a sample's sound and picture come from. They are one, unless the sound has its own."""

    heard: Path
    seen: Path


class Sample(NamedTuple):
    """A part of a recording, in seconds. `transcript` is blank if none is given."""

    id: str
    recording: Recording
    start: float
    end: float | None
    transcript: str

    @classmethod
    def whole(cls, name: str, recording: Recording) -> Self:
        """With the transcript in the .txt file of the same name, if there is one."""
        text = recording.seen.with_suffix(".txt")
        try:
            return cls(name, recording, 0.0, None, text.read_text("utf-8-sig") if text.is_file() else "")
        except UnicodeDecodeError:
            raise DlmfError(f"{text} is not UTF-8 text; save it as that") from None


def is_recording(path: Path) -> bool:
    return path.suffix.lower() in (*SOUND_SUFFIXES, *VIDEO_SUFFIXES) and not path.name.startswith(".")


def recording_files(folder: Path) -> list[Path]:
    """Those in `folder` or up to two folders below it, or only those under its `clips` if it has that."""
    top = folder / CLIPS if (folder / CLIPS).is_dir() else folder
    found = (path for depth in (1, 2, 3) for path in top.glob("/".join(["[!.]*"] * depth)))
    return sorted(path for path in found if is_recording(path) and not path.is_dir())


def _parts(path: str) -> list[str]:
    """macOS may spell an accent in a file's name as two characters, where a table has one."""
    return unicodedata.normalize("NFC", path).replace("\\", "/").split("/")


def name_in(folder: Path, path: Path, whole: bool = False) -> str:
    """A recording's path in `folder`, less its suffix and, unless `whole`, its first folder."""
    parts = _parts(str(path.relative_to(folder).with_suffix("")))
    return "/".join(parts if whole else parts[1:] or parts)


def name_recordings(folder: Path, paths: Sequence[Path]) -> dict[str, Recording]:
    """Each recording by its `name_in` the folder, which is whole if the short ones are not distinct.

    So `audio/clip7.wav` and `video/clip7.mp4` are the sound and the picture of `clip7`.
    """
    is_video = [path.suffix.lower() in VIDEO_SUFFIXES for path in paths]
    for whole in (False, True):
        names = [name_in(folder, path, whole) for path in paths]
        files = dict(zip(zip(names, is_video, strict=True), paths, strict=True))
        if len(files) == len(paths):
            return {
                name: Recording(files.get((name, False), path), files.get((name, True), path))
                for name, path in zip(names, paths, strict=True)
            }
    twice = sorted(set(paths) - set(files.values()))
    raise DlmfError(f"two recordings differ only in their suffix; keep one of each: {some(map(str, twice))}")


def samples_of(table: Table, recordings: Mapping[str, Recording], options: ReadOptions) -> list[Sample]:
    """A sample for each row that names a recording.

    A table without ids is given them. Parts of one recording become a group, so that no split divides it.
    """
    roles, names = find_roles(table, options.for_part()), as_texts(recordings)
    places = _match_rows(table, roles, names)
    if places is None:
        return []
    times, found = _clip_times(table, len(places)), places != NO_SAMPLE
    own = np.where(found, names[places], np.char.mod("row %d", np.arange(1, len(places) + 1)))
    is_cut = len(set(own)) < len(own)
    if "ids" not in roles:
        parts = (f"{name}_{start:.10g}" for name, (start, _) in zip(own, times, strict=True))
        table["ids"], roles["ids"] = as_texts(parts) if is_cut else own, ["ids"]
    if is_cut and "groups" not in roles:
        table["groups"] = own
    if is_cut and "positions" not in roles:
        table["positions"] = np.lexsort((np.array([start for start, _ in times]), own)).argsort()
    given: Table = {role: stack(table, roles[role]) for role in ("ids", "transcripts") if role in roles}
    ids = as_sample_ids(given["ids"], "ids").tolist()
    texts = describe_samples(UNSPLIT, given, None).get("transcripts", [""] * len(ids))
    return [
        Sample(name, recordings[file], *time, text)
        if text.strip() or time != (0, None)
        else Sample.whole(name, recordings[file])
        for name, file, time, text, has in zip(ids, own, times, texts, found, strict=True)
        if has
    ]


def _match_rows(table: Table, roles: Mapping[str, list[str]], names: Ids) -> np.ndarray | None:
    """For each row, the place in `names` of its recording, or `NO_SAMPLE`. None if no row has one.

    A row names its recording by its id, or in whichever column names the most.
    """
    others = {key for keys in (roles.get("labels", ()), *TIME_COLUMNS) for key in keys}
    columns = [
        (key,)
        for key, values in table.items()
        if key not in others and is_pandas(values) and values.ndim == 1
        if not any(FRACTION.fullmatch(str(cell)) for cell in values.iloc[:20])
    ]
    matches = {}
    for keys in filter(None, dict.fromkeys([tuple(roles.get("ids", ())), *columns])):
        cells, rows = np.unique(as_ids(zip(*(table[key] for key in keys), strict=True)), return_inverse=True)
        # A path in a table may begin with folders that the names leave out.
        parts = list(map(_parts, cells))
        depths = range(max(map(len, parts), default=1))
        tails = (as_texts("/".join(own[-1 - depth :]) for own in parts) for depth in reversed(depths))
        found = max((find_rows(tail, names)[rows] for tail in tails), key=_reach)
        matches[keys] = found, (*_reach(found), any(is_recording(Path(cell)) for cell in cells[-1:]))
    ranked = sorted(matches, key=lambda keys: matches[keys][1], reverse=True)
    if not ranked or not matches[ranked[0]][1][0]:
        return None
    best, score = matches[ranked[0]]
    for keys in ranked[1:]:
        if matches[keys][1] == score and (matches[keys][0] != best).any():
            raise DlmfError(
                f"the columns {ranked[0][0]} and {keys[0]} both name the recordings, but differently; "
                "add the files' suffix to the cells of the right one"
            )
    return best


def _reach(found: np.ndarray) -> tuple[int, int]:
    """How many recordings are named, and by how many rows."""
    named = found[found != NO_SAMPLE]
    return len(np.unique(named)), len(named)


def _clip_times(table: Table, count: int) -> list[tuple[float, float | None]]:
    """Takes each row's start and end, in seconds, out of the table. An empty cell is the recording's."""
    keys = next((pair for pair in TIME_COLUMNS if table.keys() & set(pair)), TIME_COLUMNS[0])
    starts, ends = ([_seconds(cell, key) for cell in table.pop(key, [""] * count)] for key in keys)
    return [(start or 0.0, end) for start, end in zip(starts, ends, strict=True)]


def _seconds(cell: Any, column: str) -> float | None:
    if cell is None or cell != cell or not str(cell).strip():
        return None
    try:
        parts = reversed(str(cell).replace(",", ".").split(":"))
        if math.isfinite(seconds := sum(float(part) * 60**place for place, part in enumerate(parts))):
            return seconds
    except ValueError:
        pass
    raise DlmfError(
        f"the column {column} holds {cell!r}; give seconds, such as 75.5, or a time, such as 1:15.5"
    )
