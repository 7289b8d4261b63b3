"""A dataset's clips, each with its transcript, as steps along its own time axis."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from dlmf.data.naming import some
from dlmf.data.steps import Steps
from dlmf.data.storage import Store
from dlmf.media.catalogue import Catalogue
from dlmf.media.decoding import Clip
from dlmf.media.extraction import NO_STEPS, Extractor, Timed
from dlmf.media.finding import Sample
from dlmf.media.settings import ExtractionRecord
from dlmf.media.timeline import Timeline, token_spans
from dlmf.media.words import average_over
from dlmf.pretrained.text import TextEncoder, as_spoken

log = logging.getLogger(__name__)

# Only so many clips' features are in memory at once, beyond what the store allows.
CLIPS_PER_PART = 4096
FRAMES_SHOWN = 10


class RecordedSamples:
    """Refuses at once any clip that cannot be opened or is too long. The rest is done when asked for."""

    def __init__(self, samples: Sequence[Sample], extractor: Extractor, modalities: Collection[str]) -> None:
        self.modalities = modalities
        self.samples, self.extractor, self.settings = samples, extractor, extractor.settings
        limit, count = self.settings.max_seconds, len(samples)
        clips = [Clip(s.recording[track], s.start, s.end, limit) for track in (0, 1) for s in samples]
        catalogue = Catalogue.of(clips, extractor.cache)
        self.heard, self.seen = catalogue[:count], catalogue[count:]

    @cached_property
    def model_made(self) -> dict[int, str]:
        """By row, the transcripts that Whisper made."""
        when = self.settings.transcribe
        wanted = [
            row for row, sample in enumerate(self.samples) if when == "all" or not sample.transcript.strip()
        ]
        made = {} if when == "never" else self.extractor.transcripts(self.heard, wanted)
        if made:
            source = self.extractor.transcriber.files.source
            log.info("%d of %d transcripts are model-made, by %s", len(made), len(self.samples), source)
        return made

    @cached_property
    def transcripts(self) -> list[str]:
        return [self.model_made.get(row, sample.transcript) for row, sample in enumerate(self.samples)]

    def describe(self, modalities: Collection[str]) -> dict[str, Any]:
        """The `ExtractionRecord` of these modalities, as plain values."""
        model_made, used = len(self.model_made) if "text" in modalities else 0, self.extractor.used
        return ExtractionRecord(
            settings=self.settings.model_copy(update={name: files.pinned for name, files in used.items()}),
            digests={name: files.digest for name, files in used.items()},
            modalities=sorted(modalities),
            model_made=model_made,
        ).model_dump()

    @property
    def token_encoder(self) -> TextEncoder | None:
        """The encoder whose tokens are the text's steps, if they are."""
        return (
            self.extractor.text_encoder if "text" in self.modalities and not self.settings.by_word else None
        )

    def word_spans(self, rows: slice) -> list[np.ndarray]:
        return self.extractor.word_spans(self.heard[rows], self.transcripts[rows])

    def timed(self, modality: str, rows: slice) -> list[Timed]:
        """The unaligned steps of the audio or the video."""
        clips = (self.heard if modality == "audio" else self.seen)[rows]
        found = self.extractor.audio(clips) if modality == "audio" else self.extractor.video(clips)
        return [found.get(row, Timed(NO_STEPS, np.zeros(0))) for row in range(len(clips.clips))]

    def timeline(self, name: str, encoder: TextEncoder | None) -> Timeline | None:
        """For the sample with this id. `encoder` is the one that made its text, if that was not the usual."""
        modalities, rows_by_id = self.modalities, {sample.id: row for row, sample in enumerate(self.samples)}
        if (row := rows_by_id.get(name)) is None:
            return None
        rows, clip, spans, frames = slice(row, row + 1), self.seen.clips[row], {}, {}
        transcript, word_spans = "", np.zeros((0, 2))
        if "text" in modalities or self.settings.by_word:
            transcript, (word_spans,) = self.transcripts[row], self.word_spans(rows)
        if "audio" in modalities:
            rate = self.settings.audio_rate
            spans["audio"] = (np.floor(self.timed("audio", rows)[0].times * rate)[:, None] + [0, 1]) / rate
        if "video" in modalities:
            times = self.timed("video", rows)[0].times
            spans["video"] = times[:, None] + [0, 1 / self.settings.frame_rate]
            shown = times[:: max(1, -(-len(times) // FRAMES_SHOWN))]
            frames = {time: pixels for time, pixels in self.extractor.frames(clip) if time in shown}
        if self.settings.by_word:
            spans = dict.fromkeys(modalities, word_spans)
        if "text" in modalities and (encoder := encoder or self.token_encoder):
            spans["text"] = token_spans(encoder.word_numbers(transcript), word_spans)
        words = as_spoken(transcript).split()
        ends = [np.nanmax(own, initial=0) for own in spans.values()]
        seconds = max(self.heard.seconds[row], self.seen.seconds[row]) or max(ends)
        return Timeline(
            seconds, spans, words, word_spans[: len(words)], bool(words) and row in self.model_made, frames
        )

    def steps(self, modality: str, store: Store) -> Steps:
        """Every sample's steps. Their width is 0 if no sample has any."""
        starts = range(0, len(self.samples), CLIPS_PER_PART)
        steps = store.pack(self._part(modality, slice(start, start + CLIPS_PER_PART)) for start in starts)
        self._count_missing(modality, np.flatnonzero(steps.lengths == 0).tolist())
        if self.settings.by_word and steps.width:  # The clip with the most words may lack this modality.
            return replace(steps, length=max(1, *(len(text.split()) for text in self.transcripts)))
        return steps

    def _part(self, modality: str, rows: slice) -> Steps:
        if modality == "text":
            clips = self.extractor.text(self.transcripts[rows])
        elif self.settings.by_word:
            pairs = zip(self.word_spans(rows), self.timed(modality, rows), strict=True)
            clips = [average_over(spans, *timed) for spans, timed in pairs]
        else:
            clips = [timed.steps for timed in self.timed(modality, rows)]
        filled = [clip for clip in clips if len(clip)] or [NO_STEPS]
        return Steps.from_lengths(np.concatenate(filled), [len(clip) for clip in clips])

    def _count_missing(self, modality: str, rows: list[int]) -> None:
        lacking: dict[str, list[str]] = {}
        for row in rows:
            faceless = self.seen.headers[row].has_picture and self.settings.crop == "face"
            what = {"text": "words", "audio": "sound", "video": "face" if faceless else "picture"}[modality]
            lacking.setdefault(what, []).append(self.samples[row].id)
        for what, ids in lacking.items():
            if len(ids) < len(self.samples):
                log.warning(
                    "%d clip(s) have no %s, so their %s is missing: %s", len(ids), what, modality, some(ids)
                )
            elif what == "face":
                log.warning(
                    "No clip has a face, so there is no video; dataset.media.crop=none takes whole frames"
                )
            else:
                log.info("No clip has any %s, so there is no %s", what, modality)
