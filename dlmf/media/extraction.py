"""From clips to the steps of each modality, with every stage cached by the clip's content."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch

from dlmf.media.catalogue import Catalogue
from dlmf.media.decoding import Clip, read_frames, read_sound
from dlmf.media.faces import face_crops
from dlmf.media.settings import LOG_MEL, MediaSettings
from dlmf.media.transcribing import Transcriber
from dlmf.media.words import WordAligner, average_over, evenly
from dlmf.pretrained.cache import Entry, FeatureCache
from dlmf.pretrained.hub import ModelFiles
from dlmf.pretrained.images import IMAGES_PER_BATCH, ImageEncoder
from dlmf.pretrained.settings import TextSettings
from dlmf.pretrained.speech import SAMPLE_RATE, LogMel, SpeechEncoder, windows
from dlmf.pretrained.text import TextEncoder, as_spoken
from dlmf.pretrained.text_features import encode_transcripts

Pretrained = TypeVar("Pretrained", SpeechEncoder, ImageEncoder, TextEncoder, Transcriber, WordAligner)
NO_STEPS = np.zeros((0, 0), np.float32)


class Timed(NamedTuple):
    """A clip's (steps, width) features, and the time of each step in seconds."""

    steps: np.ndarray
    times: np.ndarray


class Extractor:
    """The stages of extraction. Each model is fetched only when a stage needs it.

    Args:
        cache: the folder that keeps finished work. None keeps nothing.
        digests: by setting, the hashes that the models' files must have.

    Attributes:
        used: by setting, the files of the models that have been needed so far.
    """

    def __init__(
        self,
        settings: MediaSettings,
        cache: Path | None,
        device: torch.device,
        digests: Mapping[str, str] | None = None,
    ) -> None:
        self.settings, self.cache, self.device = settings, cache, device
        self._digests = digests or {}
        self.used: dict[str, ModelFiles] = {}

    def _checked(self, setting: str, model: Pretrained) -> Pretrained:
        if setting in self._digests:
            model.files.require_digest(self._digests[setting], f"dataset.media.{setting}")
        self.used[setting] = model.files
        return model

    @cached_property
    def speech_encoder(self) -> SpeechEncoder | LogMel:
        if self.settings.audio_model == LOG_MEL:
            return LogMel()
        return self._checked(
            "audio_model", SpeechEncoder(self.settings.audio_model, self.settings.audio_layer)
        )

    @cached_property
    def image_encoder(self) -> ImageEncoder:
        return self._checked("video_model", ImageEncoder(self.settings.video_model))

    @cached_property
    def text_encoder(self) -> TextEncoder:
        given = self.settings
        text = TextSettings(model=given.text_model, layer=given.text_layer, max_tokens=given.text_tokens)
        return self._checked("text_model", TextEncoder(text))

    @cached_property
    def transcriber(self) -> Transcriber:
        return self._checked("transcriber", Transcriber(self.settings.transcriber, self.settings.language))

    @cached_property
    def aligner(self) -> WordAligner:
        return self._checked("aligner", WordAligner(self.settings.aligner))

    def _cached(
        self,
        kind: str,
        identity: list[Any],
        catalogue: Catalogue,
        items: Mapping[int, Any],
        make: Callable[[list[int]], list[Entry]],
    ) -> dict[int, Entry]:
        """An entry for each place of `items`, which holds what decides the entry beside the clip."""
        places = list(items)
        rows = {place: row for row, place in enumerate(places)}

        def batches(missing: list[int]) -> Iterator[dict[int, Entry]]:
            for batch in catalogue.in_batches([places[row] for row in missing]):
                yield {rows[place]: entry for place, entry in zip(batch, make(batch), strict=True)}

        keys = [[*catalogue.content(place), item] for place, item in items.items()]
        return dict(zip(places, FeatureCache(self.cache, kind, identity).entries(keys, batches), strict=True))

    def audio(self, catalogue: Catalogue) -> dict[int, Timed]:
        """By place, for each clip with a sound track: the encoder's steps, averaged to `audio_rate`."""
        rate = float(self.settings.audio_rate)

        def make(places: list[int]) -> list[Entry]:
            sounds = [read_sound(catalogue.clips[place]) for place in places]
            parts = [windows(sound) for sound in sounds]
            encoded = iter(
                self.speech_encoder.encode([part for sound in parts for part in sound], self.device)
            )
            return [
                _at_rate([next(encoded) for _ in own], len(sound) / SAMPLE_RATE, rate)._asdict()
                for sound, own in zip(sounds, parts, strict=True)
            ]

        if not (items := {place: None for place, header in enumerate(catalogue.headers) if header.has_sound}):
            return {}
        entries = self._cached("audio", [*self.speech_encoder.identity, rate], catalogue, items, make)
        return {place: Timed(**entry) for place, entry in entries.items()}

    def frames(self, clip: Clip) -> Iterator[tuple[float, np.ndarray]]:
        """The pictures that the image encoder is given, with their times."""
        frames = read_frames(clip, self.settings.frame_rate)
        for time, image in face_crops(frames) if self.settings.crop == "face" else frames:
            yield time, np.asarray(image)

    def video(self, catalogue: Catalogue) -> dict[int, Timed]:
        """By place, for each clip with a picture: a step for each of its `frames`."""

        def make(places: list[int]) -> list[Entry]:
            steps: dict[int, list[np.ndarray]] = {place: [] for place in places}
            times: dict[int, list[float]] = {place: [] for place in places}
            waiting = ((place, *frame) for place in places for frame in self.frames(catalogue.clips[place]))
            while frames := list(islice(waiting, IMAGES_PER_BATCH)):
                encoded = self.image_encoder.encode([pixels for _, _, pixels in frames], self.device)
                for (place, time, _), step in zip(frames, encoded, strict=True):
                    steps[place].append(step)
                    times[place].append(time)
            return [
                Timed(np.concatenate(steps[p] or [NO_STEPS]), np.array(times[p]))._asdict() for p in places
            ]

        if not (
            items := {place: None for place, header in enumerate(catalogue.headers) if header.has_picture}
        ):
            return {}
        identity = [*self.image_encoder.identity, float(self.settings.frame_rate), self.settings.crop]
        entries = self._cached("video", identity, catalogue, items, make)
        return {place: Timed(**entry) for place, entry in entries.items()}

    def transcripts(self, catalogue: Catalogue, wanted: Collection[int]) -> dict[int, str]:
        """Whisper's transcript of each wanted clip that has a sound track."""

        def make(places: list[int]) -> list[Entry]:
            sounds = [read_sound(catalogue.clips[place]) for place in places]
            return [{"text": np.array([text])} for text in self.transcriber.transcribe(sounds, self.device)]

        if not (items := {place: None for place in wanted if catalogue.headers[place].has_sound}):
            return {}
        entries = self._cached("transcripts", self.transcriber.identity, catalogue, items, make)
        return {place: str(entry["text"][0]) for place, entry in entries.items()}

    def word_spans(self, catalogue: Catalogue, transcripts: Sequence[str]) -> list[np.ndarray]:
        """Each word's start and end, (words, 2). A clip without words is one span."""
        words = [as_spoken(transcript).split() for transcript in transcripts]
        spans = [
            evenly(max(1, len(own)), length) for own, length in zip(words, catalogue.seconds, strict=True)
        ]

        def make(places: list[int]) -> list[Entry]:
            sounds = {place: read_sound(catalogue.clips[place]) for place in places}
            return [
                {
                    "spans": self.aligner.word_spans(sound, words[place], self.device)
                    if len(sound)
                    else spans[place]
                }
                for place, sound in sounds.items()
            ]

        if items := {
            place: own for place, own in enumerate(words) if own and catalogue.headers[place].has_sound
        }:
            for place, entry in self._cached("words", self.aligner.identity, catalogue, items, make).items():
                spans[place] = entry["spans"]
        return spans

    def text(self, transcripts: Sequence[str]) -> list[np.ndarray]:
        """A step per token or, with `by_word`, the mean of each word's tokens."""
        if not any(transcript.strip() for transcript in transcripts):
            return [NO_STEPS] * len(transcripts)
        features = encode_transcripts(transcripts, self.text_encoder, self.cache, self.device)
        if not self.settings.by_word:
            return features
        words = map(self.text_encoder.word_numbers, transcripts)
        return [
            average_over(evenly(len(text.split()), len(text.split())), steps[own >= 0], own[own >= 0])
            for text, steps, own in zip(transcripts, features, words, strict=True)
        ]


def _at_rate(parts: list[np.ndarray], seconds: float, rate: float) -> Timed:
    """The means over each 1 / rate seconds of the steps in `parts`, which together last `seconds`."""
    if not parts:
        return Timed(NO_STEPS, np.zeros(0))
    steps = np.concatenate(parts)
    times = evenly(len(steps), seconds).mean(1)
    _, firsts, counts = np.unique((times * rate).astype(int), return_index=True, return_counts=True)
    means = np.add.reduceat(steps, firsts) / counts[:, None].astype(np.float32)
    return Timed(means, np.add.reduceat(times, firsts) / counts)
