"""Puts a frozen encoder's token features in the place of a dataset's text, and caches them."""

import hashlib
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.data.naming import modality_name
from dlmf.data.settings import as_names
from dlmf.data.steps import Steps
from dlmf.errors import DlmfError
from dlmf.pretrained.cache import Entry, FeatureCache, hash_of
from dlmf.pretrained.context import in_context, neighbours
from dlmf.pretrained.settings import TEXT
from dlmf.pretrained.text import TextEncoder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EncodedDataset(MultimodalDataset):
    """A dataset whose text comes from `encoder`."""

    encoder: TextEncoder

    @property
    def fingerprint(self) -> str:
        """Text counts by the transcripts and the encoder, since its last digits differ between machines."""
        parts = [
            (
                name,
                without_text(split).fingerprint,
                hash_of([1, *self.encoder.identity, transcripts_of(split)]),
            )
            for name, split in self.splits.items()
        ]
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def load_for_encoder(load: Callable[..., MultimodalDataset], modalities: Any) -> MultimodalDataset:
    """Call `load(modalities=...)` for the modalities other than text, which the data need not hold."""
    names = as_names(modalities)
    others = [name for name in names or () if modality_name(name) != TEXT]
    dataset = load(modalities=others or None, needs_features=False)
    return dataset.changed(lambda split: split.with_features({})) if names and not others else dataset


def transcripts_of(split: Split) -> list[str]:
    if split.transcripts is None:
        raise DlmfError("a text encoder needs transcripts, a string per sample, and this data has none")
    return split.transcripts.tolist()


def without_text(split: Split) -> Split:
    return split.with_features({name: steps for name, steps in split.features.items() if name != TEXT})


def encode_transcripts(
    transcripts: Sequence[str], encoder: TextEncoder, cache: Path | None, device: torch.device
) -> list[np.ndarray]:
    """Each transcript's features, (tokens, width). They are read from the folder `cache`, or saved there."""

    def make(places: list[int]) -> Iterator[dict[int, Entry]]:
        tokens = encoder.tokenise([transcripts[place] for place in places])
        for batch in encoder.batches(tokens, device):
            yield {
                places[row]: {"steps": steps, "cut": np.array([len(steps) >= encoder.token_limit])}
                for row, steps in batch.items()
            }

    entries = FeatureCache(cache, TEXT, encoder.identity).entries(transcripts, make)
    if cut := [len(entry["steps"]) for entry in entries if entry["cut"][0]]:
        log.warning("%d transcripts reach the limit of %d tokens, and end there", len(cut), cut[0])
    return [entry["steps"] for entry in entries]


def with_text(
    split: Split,
    rows: np.ndarray,
    encoder: TextEncoder,
    device: torch.device,
    cache: Path | None = None,
) -> Split:
    """The samples at `rows`, with a step of text per token. Their context may come from the other rows."""
    before, after, weight = encoder.settings.context or (0, 0, 0)
    near, transcripts = neighbours(split, rows, before, after), transcripts_of(split)
    needed = np.unique(np.concatenate([rows, *near])).tolist()
    encoded = encode_transcripts([transcripts[row] for row in needed], encoder, cache, device)
    tokens = dict(zip(needed, encoded, strict=True))
    means = {row: steps.mean(0) for row, steps in tokens.items() if weight and len(steps)}
    text = [
        in_context(tokens[row], [means[other] for other in others if other in means], weight)
        for row, others in zip(rows, near, strict=True)
    ]
    chosen = split.take(rows)
    steps = Steps.from_lengths(np.concatenate(text), [len(own) for own in text])
    return chosen.with_features({**chosen.features, TEXT: steps})


def encode_dataset(
    dataset: MultimodalDataset, encoder: TextEncoder, cache: Path, device: torch.device
) -> EncodedDataset:
    """`dataset` with a step of text per token. Features are read from the folder `cache`, or saved there."""
    unordered = any(split.groups is None or split.positions is None for split in dataset.splits.values())
    if encoder.settings.context and unordered:
        raise DlmfError("context needs each sample's group and its position there, and this data lacks them")
    splits = {
        name: with_text(split, np.arange(len(split)), encoder, device, cache)
        for name, split in dataset.splits.items()
    }
    return EncodedDataset(splits, dataset.label_names, encoder, reading=dataset.reading)
