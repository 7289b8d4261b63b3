"""Transcripts made by Whisper."""

import math
import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from dlmf.errors import DlmfError
from dlmf.pretrained.base import running
from dlmf.pretrained.hub import MODEL_FILES, ModelFiles
from dlmf.pretrained.speech import SAMPLE_RATE, WINDOW_SECONDS, unpadded_input, whisper_states, windows

# Whisper learnt from sound padded to 30 s, but a few seconds of silence serve it as well.
SILENCE_SECONDS = 4
# Sounds that are padded to the same multiple of this are decoded together.
ROUND_SECONDS = 5
SOUNDS_PER_BATCH = 16
TOKENS_PER_SECOND = 15
# Text that compresses by more than this is Whisper repeating itself (Radford et al. 2022, section 4.5).
REPETITIVE = 2.4


class Transcriber:
    """From sounds at 16 kHz to their words, by greedy decoding. A `language` of None is detected."""

    def __init__(self, model: str, language: str | None) -> None:
        self.files, self.language = ModelFiles(model, "transcriber", "media", MODEL_FILES), language

    @property
    def identity(self) -> list[Any]:
        return [self.files.digest, self.language]

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        network = self.files.network("AutoModelForSpeechSeq2Seq")
        if network.config.model_type != "whisper":
            raise DlmfError(f"{self.files} is not Whisper")
        with self.files.loading() as transformers:
            return network, transformers.AutoProcessor.from_pretrained(self.files.folder)

    def transcribe(self, sounds: Sequence[np.ndarray], device: torch.device) -> list[str]:
        """Each sound's transcript, which is blank for an empty sound."""
        parts = [windows(sound) for sound in sounds]
        flat = [window for sound in parts for window in sound]
        seconds = np.array([_padded_seconds(window) for window in flat])
        texts = np.empty(len(flat), object)
        for length in np.unique(seconds).tolist():
            alike = np.flatnonzero(seconds == length)
            for rows in np.split(alike, range(SOUNDS_PER_BATCH, len(alike), SOUNDS_PER_BATCH)):
                texts[rows] = self._decode([flat[row] for row in rows], length, device)
        for row, text in enumerate(texts):
            if seconds[row] < WINDOW_SECONDS and _is_repetitive(text):
                (texts[row],) = self._decode([flat[row]], WINDOW_SECONDS, device)
        said = iter(texts)
        return [" ".join(next(said) for _ in sound).strip() for sound in parts]

    @torch.no_grad()
    def _decode(self, sounds: list[np.ndarray], seconds: int, device: torch.device) -> list[str]:
        from transformers.modeling_outputs import BaseModelOutput

        network, processor = self._parts
        encoder, heard = network.to(device).model.encoder, []
        for sound in sounds:
            padded = np.pad(sound, (0, seconds * SAMPLE_RATE - len(sound)))
            bands = unpadded_input(processor.feature_extractor, padded).to(device)
            with running(encoder, device):
                heard.append(encoder.layer_norm(whisper_states(encoder, [bands])[0]))
        multilingual = getattr(network.generation_config, "is_multilingual", False)
        # The decoder stays in float32, so that the words do not depend on the rest of the batch.
        with self.files.loading():
            tokens = network.generate(
                encoder_outputs=BaseModelOutput(torch.stack(heard).float()),
                max_new_tokens=min(TOKENS_PER_SECOND * seconds, network.config.max_target_positions - 8),
                **{"language": self.language, "task": "transcribe"} if multilingual else {},
            )
            return [text.strip() for text in processor.batch_decode(tokens, skip_special_tokens=True)]


def _padded_seconds(sound: np.ndarray) -> int:
    rounds = math.ceil((len(sound) / SAMPLE_RATE + SILENCE_SECONDS) / ROUND_SECONDS)
    return min(WINDOW_SECONDS, max(2, rounds) * ROUND_SECONDS)


def _is_repetitive(text: str) -> bool:
    return len(text.encode()) > REPETITIVE * len(zlib.compress(text.encode()))
