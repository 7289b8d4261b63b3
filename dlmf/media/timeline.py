"""Where along a clip's time axis each step of its features lies."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Timeline:
    """Times are seconds from the clip's start.

    Attributes:
        spans: for each modality that came from the recording, (steps, 2): each step's start and end. They are
            NaN for a token that is part of no word.
        words, word_spans: the transcript's words, and (words, 2) for when each is said.
        model_made: whether the transcriber made the transcript.
        frames: a few of the pictures that the image encoder was given, by their times.
    """

    seconds: float
    spans: dict[str, np.ndarray]
    words: list[str]
    word_spans: np.ndarray
    model_made: bool
    frames: dict[float, np.ndarray]


def token_spans(numbers: np.ndarray, word_spans: np.ndarray) -> np.ndarray:
    """Share out each word's span among its tokens. `numbers` gives each token's word, or -1."""
    spans = np.full((len(numbers), 2), np.nan)
    for word, (start, end) in enumerate(word_spans):
        edges = np.linspace(start, end, np.count_nonzero(numbers == word) + 1)
        spans[numbers == word] = np.c_[edges[:-1], edges[1:]]
    return spans
