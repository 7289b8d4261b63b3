"""When each word of a transcript is said: forced alignment with a CTC model such as wav2vec 2.0."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlmf.errors import DlmfError
from dlmf.pretrained.base import running
from dlmf.pretrained.speech import (
    SAMPLE_RATE,
    WAV2VEC_FAMILIES,
    SpeechEncoder,
    unpadded_input,
    wav2vec_states,
    windows,
)


def best_path(scores: np.ndarray, letters: list[int], blank: int) -> np.ndarray | None:
    """The likeliest way for (frames, alphabet) log-probabilities to spell `letters`, by Viterbi's method.

    Returns each frame's state: 2 i + 1 on letter i, and even on the blanks between. None if it cannot.
    """
    states = np.full(2 * len(letters) + 1, blank)
    states[1::2] = letters
    # A blank may be skipped, except between a letter and its double.
    skip = np.where(states[2:] != states[:-2], 0, -np.inf)
    best = np.where(np.arange(len(states)) == 0, 0, -np.inf)
    options = np.full((3, len(states)), -np.inf)
    moves = np.empty((len(scores), len(states)), np.int8)
    for frame, row in enumerate(scores):
        options[0], options[1, 1:], options[2, 2:] = best, best[:-1], best[:-2] + skip
        moves[frame], best = options.argmax(0), options.max(0) + row[states]
    state = len(states) - 2 + int(best[-2:].argmax())
    if best[state] == -np.inf:
        return None
    path = np.empty(len(scores), int)
    for frame in reversed(range(len(scores))):
        path[frame] = state
        state -= int(moves[frame, state])
    return path


def evenly(count: int, seconds: float) -> np.ndarray:
    """(count, 2) spans that share out `seconds`."""
    edges = np.linspace(0, seconds, count + 1)
    return np.c_[edges[:-1], edges[1:]]


class WordAligner(SpeechEncoder):
    """Its features are the log-probabilities of letters."""

    def __init__(self, model: str) -> None:
        super().__init__(model, layer=0)

    @cached_property
    def network(self) -> Any:
        network = self.files.network("AutoModelForCTC")
        if network.config.model_type not in WAV2VEC_FAMILIES:
            raise DlmfError(f"{self.files} is not wav2vec 2.0, HuBERT or WavLM")
        return network

    @cached_property
    def alphabet(self) -> dict[str, int]:
        with self.files.loading() as transformers:
            vocabulary = transformers.AutoTokenizer.from_pretrained(self.files.folder).get_vocab()
        return {letter.lower(): number for letter, number in vocabulary.items() if len(letter) == 1}

    def forward(self, inputs: list[np.ndarray], device: torch.device) -> list[Tensor]:
        given = [unpadded_input(self.extractor, sound).to(device) for sound in inputs]
        with running(self.network, device):
            states = wav2vec_states(self.network.base_model, given)
            return [self.network.lm_head(steps).float().log_softmax(1) for steps in states]

    def word_spans(self, sound: np.ndarray, words: list[str], device: torch.device) -> np.ndarray:
        """(words, 2): each word's start and end in seconds. They are even if the sound is too short."""
        scores, blank = np.concatenate(self.encode(windows(sound), device)), self.network.config.pad_token_id
        gap = [self.alphabet["|"]] if "|" in self.alphabet else []
        # A word without known letters, such as a number, matches any letter.
        wild, scores = scores.shape[1], np.c_[scores, np.delete(scores, [blank, *gap], 1).max(1)]
        letters: list[int] = []
        ends = []
        for word in words:
            spelt = [self.alphabet[letter] for letter in word.lower() if letter in self.alphabet] or [wild]
            letters += gap if letters else []
            ends.append((len(letters), len(letters) + len(spelt) - 1))
            letters += spelt
        path, seconds = best_path(scores, letters, blank), len(sound) / SAMPLE_RATE
        if path is None:
            return evenly(len(words), seconds)
        first, last = 2 * np.array(ends).T + 1
        return np.c_[path.searchsorted(first), path.searchsorted(last, "right")] * seconds / len(path)


def average_over(spans: np.ndarray, steps: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For each span, the mean of the steps whose `places` lie in it, or else the nearest step."""
    if not len(steps):
        return steps
    means = np.empty((len(spans), steps.shape[1]), np.float32)
    for row, (span, (first, last)) in enumerate(zip(spans, places.searchsorted(spans), strict=True)):
        means[row] = steps[first:last].mean(0) if last > first else steps[abs(places - span.mean()).argmin()]
    return means
