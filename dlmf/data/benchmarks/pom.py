"""POM (Park et al. 2014). Its text is rebuilt, since the training split's was never published."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dlmf.data.benchmarks.benchmark import Benchmark, Labels
from dlmf.data.benchmarks.published import PublishedArrays
from dlmf.data.benchmarks.sources import MFN, SDK, SDK_DATASETS, Locate, pin
from dlmf.data.blocks import present_steps
from dlmf.data.dataset import MultimodalDataset
from dlmf.data.naming import default_label_names, some
from dlmf.data.readers.formats import require_data_file
from dlmf.data.readers.numpy_files import read_npy
from dlmf.data.roles import Table
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

POM_TRAITS = (
    "confident", "passionate", "voice_pleasant", "dominant", "credible", "vivid", "expertise", "entertaining",
    "reserved", "trusting", "relaxed", "outgoing", "thorough", "nervous", "persuasive", "humorous",
)  # fmt: skip
# Where the traits are in the published arrays (17 columns) and in the SDK's label file (18).
_TRAIT_COLUMNS = {17: [*range(14), 15, 16], 18: [*range(1, 11), *range(12, 16), 17, 16]}

VECTORS = "pom/glove.pom.npy"
VOCABULARY = "pom/glove_mappings.pom.json"
TOKENS = "pom/pom_{split}_ids.npy"
_FOLDS = f"{SDK_DATASETS}/POM/pom_std_folds.py"
_SOURCES = pin(
    *MFN,
    {
        "new_data/pom/audio_test.h5": "d42383a50001adba3fa9e9e1eb274680df37b7af",
        "new_data/pom/audio_train.h5": "c8f1258e329179f6c9f2850052f688eac189ebcc",
        "new_data/pom/audio_valid.h5": "75bd708dd888724aac2ac01c82012de1920a255c",
        "new_data/pom/video_test.h5": "f8b8895043de3efd32793811fd80dd8f39ef88f7",
        "new_data/pom/video_train.h5": "98feefc3455a8aa8a5f0db51088394e1016f5385",
        "new_data/pom/video_valid.h5": "632296802b4ae09bbd9d46fa1e28d95c15af6b12",
        "new_data/pom/y_test.h5": "ffde5d237956ff7836e85aaf212498fc33fe9989",
        "new_data/pom/y_train.h5": "03d26f379d3084d5bf55a3fafa8b9ee08c1e9e35",
        "new_data/pom/y_valid.h5": "0342c9c9fce6595249c6bb8640b7c168ae9454b3",
    },
)
_SOURCES |= pin(
    "yaochie/multimodal-baselines",
    "c9a5774a4f4f800ed6e659a3d58acd9c74cd7bf8",
    {
        "pom/glove.pom.npy": "35d4dfd1fe7610da4ea1d50ca71a0f4ddaca30a9",
        "pom/glove_mappings.pom.json": "6699495ffb39082fec388d85e1855097d7addb66",
        "pom/pom_test_ids.npy": "8186e3ee98b1b85bf73c9232a573362ba229ecd4",
        "pom/pom_train_ids.npy": "00eb624ce767502aff7719ee7e9fd7555c75e9e1",
        "pom/pom_valid_ids.npy": "ad2f703e500566d2da7c86ddb3d0e7b486493279",
    },
)
_SOURCES |= pin(*SDK, {_FOLDS: "0e1ab1d5932b33f8a8e43f8dcfe12a2949c06024"})

_SENTENCE_ENDS = (".", "?", "!")
# Transcripts in the right order give 0.99, and shuffled ones about 0.
_MIN_CORRELATION = 0.9


@dataclass(frozen=True)
class _PomArrays(PublishedArrays):
    """Text comes from transcripts, unless a user's folder has its arrays for every split."""

    always_rebuild: bool = False

    def download(self, modalities: Sequence[str] | None, fetch: Locate) -> MultimodalDataset:
        return PublishedArrays.download(replace(self, always_rebuild=True), modalities, fetch)

    def _rebuilds(self, splits: Sequence[str], locate: Locate) -> bool:
        return self.always_rebuild or not all(locate(self.path("text", split)).exists() for split in splits)

    def needs(self, content: str, splits: Sequence[str], locate: Locate) -> list[str]:
        if content != "text" or not self._rebuilds(splits, locate):
            return super().needs(content, splits, locate)
        tokens = [TOKENS.format(split=split) for split in splits]
        return [VECTORS, VOCABULARY, *tokens, *super().needs("audio", splits, locate)]

    def tables(self, modalities: Sequence[str], splits: Sequence[str], locate: Locate) -> dict[str, Table]:
        if "text" not in modalities or not self._rebuilds(splits, locate):
            return super().tables(modalities, splits, locate)
        tables = super().tables([name for name in modalities if name != "text"], splits, locate)
        tokens = {split: locate(TOKENS.format(split=split)) for split in splits}
        audio = {split: self.features("audio", split, locate) for split in splits}
        text = rebuild_text(locate(VECTORS), locate(VOCABULARY), tokens, audio)
        log.info("POM's text is rebuilt from transcripts, as the mean GloVe vector of each sentence")
        return {split: table | {"text": text[split]} for split, table in tables.items()}


class _Pom(Benchmark):
    def targets(self, labels: Labels, names: list[str]) -> Labels:
        width = labels.shape[1]
        if set(POM_TRAITS) <= set(names):
            return labels[:, [names.index(trait) for trait in POM_TRAITS]]
        if width in _TRAIT_COLUMNS:
            return labels[:, _TRAIT_COLUMNS[width]]
        if tuple(names) != default_label_names(width):
            missing = [trait for trait in POM_TRAITS if trait not in names]
            raise DlmfError(
                f"the labels lack POM's traits {some(missing, 16)}; use dataset=custom for others"
            )
        if width == len(POM_TRAITS):
            raise DlmfError(
                "these POM labels have 16 unnamed columns, and 16-column files exist with different traits, "
                "so the traits cannot be known. Add label_names to the data, or score the columns as they "
                "are with dataset=custom dataset.task=pom"
            )
        raise DlmfError(f"POM's labels have 17 or 18 columns, or 16 named ones, but these have {width}")


BENCHMARK = _Pom("pom", _SOURCES, _PomArrays("pom"), _FOLDS, POM_TRAITS)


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
