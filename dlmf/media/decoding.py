"""Reads the sound and the frames of a local recording, or of a part of one, with PyAV."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from PIL import Image

from dlmf.errors import DlmfError
from dlmf.pretrained.speech import SAMPLE_RATE

# Only these hold their own data. FFmpeg also reads playlists, which name other files and addresses.
OPEN_OPTIONS = {"format_whitelist": "mov,matroska,avi,wav,flac,mp3,ogg", "protocol_whitelist": "file"}
# FFmpeg would take 10 ms to make sure that a WAV file does not hide another format.
OPEN_OPTIONS["max_probe_packets"] = "1"
# Larger frames are scaled down as they are decoded.
MAX_SIDE = 1280
# Compressed sound is right only some way after the point of a seek.
WARM_UP_SECONDS = 0.5
# How far a recording may fall short of the length that its header, or a table, gives it.
SLACK_SECONDS = 1.0


@dataclass(frozen=True)
class Clip:
    """A recording from `start` to `end`, in seconds. One that lasts over `max_seconds` is refused."""

    path: Path
    start: float = 0.0
    end: float | None = None
    max_seconds: float = math.inf

    def __str__(self) -> str:
        until = "its end" if self.end is None else f"{self.end:g} s"
        return f"{self.path} from {self.start:g} s to {until}" if self.start or self.end else str(self.path)

    def require_short(self, seconds: float) -> None:
        if seconds > self.max_seconds:
            raise DlmfError(
                f"{self} lasts over {self.max_seconds:g} s; give the start and end of shorter clips in a "
                "table, or raise dataset.media.max_seconds"
            )

    def seconds(self, recording: float) -> float:
        """The clip's length, checked against that of its recording. 0 if neither says."""
        end = recording if self.end is None else self.end
        if self.start < 0 or (self.end is not None and self.end <= self.start):
            raise DlmfError(f"{self} is empty; a start is at least 0, and comes before the end")
        if recording and (self.start >= recording or end > recording + SLACK_SECONDS):
            raise DlmfError(
                f"{self} runs past the recording's {recording:.1f} s. A table's start and end are seconds "
                "within the file; rename those columns if the files are already cut"
            )
        self.require_short(end - self.start)
        return max(0.0, end - self.start)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with av.open(f"file:{path.absolute()}", container_options=OPEN_OPTIONS) as container:
            yield container
    except DlmfError:
        raise
    except OSError as error:
        raise DlmfError(f"cannot read {path}: {error.strerror}") from None
    except (av.FFmpegError, ValueError):
        raise DlmfError(f"{path} is damaged, or is not a recording (a playlist is never opened)") from None


class Header(NamedTuple):
    """What a file says of itself. `seconds` is 0 if it does not give its length."""

    seconds: float
    has_sound: bool
    has_picture: bool


def read_header(path: Path) -> Header:
    with _opened(path) as container:
        seconds = (container.duration or 0) / av.time_base
        return Header(seconds, bool(container.streams.audio), _picture(container) is not None)


def _picture(container: Any) -> Any:
    cover = av.stream.Disposition.attached_pic
    return next((video for video in container.streams.video if not video.disposition & cover), None)


def _decode(container: Any, stream: Any, clip: Clip) -> Iterator[tuple[float, Any]]:
    """Frames with their times from the clip's start. They begin before it, and the last lies past its end."""
    origin = (container.start_time or 0) / av.time_base
    if clip.start > WARM_UP_SECONDS:
        container.seek(int((origin + clip.start - WARM_UP_SECONDS) * av.time_base))
    reached = 0.0
    for packet in container.demux():
        if packet.pts is not None:
            reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base) - origin)
        for frame in packet.decode() if packet.stream.index == stream.index else ():
            if frame.time is None:
                continue
            time = frame.time - origin - clip.start
            yield time, frame
            if clip.end is not None and time > clip.end - clip.start:
                return
            clip.require_short(time)
    # The length of an MP3 file may be only a guess from its size.
    stated = 0 if container.format.name == "mp3" else (container.duration or 0) / av.time_base
    if reached < stated - origin - SLACK_SECONDS:
        raise DlmfError(f"{clip.path} is damaged: it ends after {reached:.1f} of its {stated:.1f} s")


def read_sound(clip: Clip) -> np.ndarray:
    """The mean of the channels at 16 kHz. It is empty if the clip has no sound track, or a silent one."""
    parts, first = [np.zeros(0, np.float32)], None
    with _opened(clip.path) as container:
        if stream := container.streams.best("audio"):
            # FFmpeg's own mix to mono would make stereo 3 dB louder.
            resampler = av.AudioResampler("fltp", rate=SAMPLE_RATE)
            for time, frame in _decode(container, stream, clip):
                first = time if first is None else first
                parts += [part.to_ndarray().mean(0) for part in resampler.resample(frame)]
            parts += [part.to_ndarray().mean(0) for part in resampler.resample(None)]
    delay = round((first or 0) * SAMPLE_RATE)
    sound = np.pad(np.concatenate(parts)[max(0, -delay) :], (max(0, delay), 0))
    if clip.end is not None:
        sound = sound[: round((clip.end - clip.start) * SAMPLE_RATE)]
    sound = np.nan_to_num(sound, posinf=0, neginf=0)
    return sound if sound.any() else sound[:0]


def read_frames(clip: Clip, rate: float) -> Iterator[tuple[float, Image.Image]]:
    """What is on screen at 0, 1 / rate, 2 / rate, … seconds into the clip, upright, with those times."""
    length = math.inf if clip.end is None else clip.end - clip.start
    with _opened(clip.path) as container:
        if (stream := _picture(container)) is None:
            return
        aspect, count = float(stream.sample_aspect_ratio or 1), 0
        for since, until, frame in _on_screen(_decode(container, stream, clip)):
            # The picture may start a little after the sound. Some files round times to a millisecond.
            count = max(count, math.floor(since * rate))
            while count / rate < min(until, length) - 1e-3:
                yield count / rate, _as_shown(frame, aspect)
                count += 1


def _on_screen(frames: Iterator[tuple[float, Any]]) -> Iterator[tuple[float, float, Any]]:
    """Each frame, with the times from which and until which it shows."""
    since, shown = 0.0, None
    for time, frame in frames:
        if shown is not None:
            yield since, time, shown
        since, shown = time, frame
    if shown is not None:
        yield since, since + max(0.01, float((shown.duration or 0) * shown.time_base)), shown


def _as_shown(frame: Any, aspect: float) -> Image.Image:
    """With square pixels, and turned or mirrored as the file says."""
    scale = min(1, MAX_SIDE / max(frame.width * aspect, frame.height))
    width, height = (max(1, round(side * scale)) for side in (frame.width * aspect, frame.height))
    pixels = frame.to_ndarray(format="rgb24", width=width, height=height, interpolation="AREA")
    if frame.rotation:
        # The pixel at (x, y) belongs at (a x + c y, b x + d y).
        a, b, _, c, d = np.sign(np.frombuffer(frame.side_data["DISPLAYMATRIX"], np.int32)[:5])
        pixels = pixels[:: d or 1, ::a] if a else pixels.swapaxes(0, 1)[:: b or 1, :: c or 1]
    return Image.fromarray(pixels)
