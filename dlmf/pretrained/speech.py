"""Speech as features: log-mel bands, or a layer of Whisper's encoder or of wav2vec 2.0."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError
from dlmf.pretrained.base import FrozenEncoder, in_bfloat16, running
from dlmf.pretrained.hub import MODEL_FILES, ModelFiles

SAMPLE_RATE = 16_000
# What Whisper can hear at once.
WINDOW_SECONDS = 30
SECONDS_PER_BATCH = 240
# One window of the Fourier transform, and of wav2vec 2.0's convolutions.
FEWEST_SAMPLES = 400
WAV2VEC_FAMILIES = ("wav2vec2", "hubert", "wavlm")


def windows(sound: np.ndarray) -> list[np.ndarray]:
    """Parts of up to 30 s, cut at the quietest tenth of a second near their ends. An empty sound has none."""
    parts, tenth = [], SAMPLE_RATE // 10
    while len(sound) > WINDOW_SECONDS * SAMPLE_RATE:
        last_seconds = sound[(WINDOW_SECONDS - 5) * SAMPLE_RATE : WINDOW_SECONDS * SAMPLE_RATE]
        quietest = np.square(last_seconds).reshape(-1, tenth).sum(1).argmin()
        part, sound = np.split(sound, [(WINDOW_SECONDS - 5) * SAMPLE_RATE + quietest * tenth + tenth // 2])
        parts.append(part)
    return [*parts, np.pad(sound, (0, max(0, FEWEST_SAMPLES - len(sound))))] if len(sound) else []


def unpadded_input(extractor: Any, sound: np.ndarray) -> Tensor:
    """What a model's feature extractor makes of one sound at its own length, as a batch of one."""
    made = extractor(sound, sampling_rate=SAMPLE_RATE, padding="longest", return_tensors="pt")
    return made[extractor.model_input_names[0]]


class LogMel(FrozenEncoder[np.ndarray]):
    """Whisper's input: 80 log-mel bands every 10 ms. It has no weights."""

    @property
    def identity(self) -> list[Any]:
        return ["log_mel"]

    @cached_property
    def extractor(self) -> Any:
        from transformers import WhisperFeatureExtractor

        return WhisperFeatureExtractor()

    def batch_size(self, longest: int, device: torch.device) -> int:
        return 1

    def forward(self, inputs: list[np.ndarray], device: torch.device) -> list[Tensor]:
        return [unpadded_input(self.extractor, sound)[0].T for sound in inputs]


class SpeechEncoder(FrozenEncoder[np.ndarray]):
    """From up to 30 s of sound to a layer's output, with a step every 20 ms.

    Only the layers up to that one run, and only on the sound's own length: Whisper's is not padded to 30 s.
    """

    def __init__(self, model: str, layer: int) -> None:
        self.files, self.layer = ModelFiles(model, "speech encoder", "media", MODEL_FILES), layer

    @property
    def identity(self) -> list[Any]:
        return [self.files.digest, self.layer]

    @cached_property
    def extractor(self) -> Any:
        with self.files.loading() as transformers:
            return transformers.AutoFeatureExtractor.from_pretrained(self.files.folder)

    @cached_property
    def network(self) -> Any:
        network = self.files.network()
        config, encoder = network.config, getattr(network, "encoder", None)
        if encoder is None or config.model_type not in ("whisper", *WAV2VEC_FAMILIES):
            raise DlmfError(f"{self.files} is not Whisper, wav2vec 2.0, HuBERT or WavLM")
        if self.layer > len(encoder.layers):
            raise DlmfError(f"the layer is {self.layer}, but {self.files} has {len(encoder.layers)}")
        del encoder.layers[self.layer :]
        if getattr(config, "do_stable_layer_norm", False):
            encoder.layer_norm = nn.Identity()  # It belongs after the last layer only.
        return encoder if config.model_type == "whisper" else network

    def batch_size(self, longest: int, device: torch.device) -> int:
        return 1 if in_bfloat16(device) else SECONDS_PER_BATCH * SAMPLE_RATE // longest

    def forward(self, inputs: list[np.ndarray], device: torch.device) -> Sequence[Tensor]:
        given = [unpadded_input(self.extractor, sound).to(device) for sound in inputs]
        run = whisper_states if self.network.config.model_type == "whisper" else wav2vec_states
        with running(self.network, device):
            return run(self.network, given)


def _padded(steps: list[Tensor]) -> tuple[Tensor, Tensor]:
    """A batch and its mask. Convolutions come before this, since they would read the padding."""
    batch = nn.utils.rnn.pad_sequence(steps, batch_first=True)
    mask = torch.arange(batch.shape[1]) < torch.tensor([[len(part)] for part in steps])
    return batch, mask.to(batch.device)


def whisper_states(encoder: Any, bands: list[Tensor]) -> list[Tensor]:
    """The output of the encoder's layers for each (1, bands, frames). Its own forward takes only 30 s."""
    gelu = nn.functional.gelu
    steps = [gelu(encoder.conv2(gelu(encoder.conv1(part))))[0].T for part in bands]
    states, mask = _padded(steps)
    states = states + encoder.embed_positions.weight[: states.shape[1]]
    visible = None if len(steps) == 1 else mask[:, None, None]
    for layer in encoder.layers:
        states = layer(states, visible)
    return [row[: len(part)] for row, part in zip(states, steps, strict=True)]


def wav2vec_states(network: Any, sounds: list[Tensor]) -> list[Tensor]:
    """The output of the network's layers for each (1, samples)."""
    steps = [network.feature_extractor(sound)[0].T for sound in sounds]
    states, mask = _padded(steps)
    projected = network.feature_projection(states)
    states = projected[0] if isinstance(projected, tuple) else projected
    states = network.encoder(states.float(), attention_mask=mask).last_hidden_state
    return [row[: len(part)] for row, part in zip(states, steps, strict=True)]
