"""Rebuilds POM's text features, whose training split was never published beside its audio and video."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dlmf.data.blocks import present_steps
from dlmf.data.readers.formats import require_data_file
from dlmf.data.readers.numpy_files import read_npy
from dlmf.errors import DlmfError

VECTORS = "pom/glove.pom.npy"
VOCABULARY = "pom/glove_mappings.pom.json"
TOKENS = "pom/pom_{split}_ids.npy"

_SENTENCE_ENDS = (".", "?", "!")
# Transcripts in the right order give 0.99, and shuffled ones about 0.
_MIN_CORRELATION = 0.9


def rebuild_text(
    vectors_file: Path,
    vocabulary_file: Path,
    token_files: Mapping[str, Path],
    audio: Mapping[str, NDArray[np.float32]],
) -> dict[str, NDArray[np.float32]]:
    """Per split, (videos, steps, 300): the mean GloVe vector of each of the last sentences, left-padded.

    A step of `audio` is a sentence too, which lets us check that the transcripts are in its row order.
    """
    vectors = read_npy(vectors_file)
    is_word, is_end = _classify_tokens(vocabulary_file, len(vectors))
    text = {}
    for split, path in token_files.items():
        tokens = read_npy(path)
        if tokens.ndim != 2 or len(tokens) != len(audio[split]):
            raise DlmfError(f"{path} has shape {tokens.shape}, but {split} has {len(audio[split])} videos")
        if tokens.dtype.kind not in "iu" or tokens.min() < 0 or tokens.max() >= len(vectors):
            raise DlmfError(f"{path} must hold row numbers of {vectors_file.name}")
        text[split] = np.zeros((*audio[split].shape[:2], vectors.shape[1]), np.float32)
        counts = []
        for steps, transcript in zip(text[split], tokens, strict=True):
            words = is_word[transcript]
            sentence_of_word = np.cumsum(is_end[transcript])[words]
            _, starts, sizes = np.unique(sentence_of_word, return_index=True, return_counts=True)
            means = (np.add.reduceat(vectors[transcript[words]], starts) / sizes[:, None])[-len(steps) :]
            steps[len(steps) - len(means) :] = means
            counts.append(len(means))
        _require_same_order(np.array(counts), present_steps(audio[split]).sum(axis=1), path)
    return text


def _classify_tokens(vocabulary_file: Path, size: int) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """By token id: whether it is a word, and whether it ends a sentence."""
    require_data_file(vocabulary_file)
    is_word, is_end = np.zeros((2, size), bool)
    try:
        for token, index in json.loads(vocabulary_file.read_bytes()).items():
            if index:  # Id 0 is both padding and every unknown token.
                is_word[index] = any(character.isalnum() for character in token)
                is_end[index] = token in _SENTENCE_ENDS
    except (AttributeError, IndexError, ValueError) as error:
        raise DlmfError(f"{vocabulary_file} must map tokens to the rows of {size} word vectors") from error
    return is_word, is_end


def _require_same_order(sentences: NDArray[np.int64], audio_steps: NDArray[np.int64], path: Path) -> None:
    if np.array_equal(sentences, audio_steps):
        return
    correlation = np.corrcoef(sentences, audio_steps)[0, 1] if sentences.std() and audio_steps.std() else 0.0
    if correlation < _MIN_CORRELATION:
        raise DlmfError(
            f"the transcripts in {path.name} are not in the audio's row order: their sentence counts "
            f"correlate {correlation:.2f} with its step counts. Use dataset.modalities=[audio,video]"
        )
