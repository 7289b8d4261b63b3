"""Puts a frozen encoder's token features in the place of a dataset's text, and caches them."""

import hashlib
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import torch

from dlmf.console import progress_bar
from dlmf.data.dataset import MultimodalDataset, Split, in_modality_order
from dlmf.data.naming import modality_name
from dlmf.data.readers.columns import require_room
from dlmf.data.settings import as_names
from dlmf.errors import DlmfError
from dlmf.files import atomic_path, save_cache
from dlmf.pretrained.settings import TEXT
from dlmf.pretrained.text import PretrainedEncoder

log = logging.getLogger(__name__)

# Part of each cache file's key.
CACHE_VERSION = 1


@dataclass(frozen=True)
class EncodedDataset(MultimodalDataset):
    """A dataset whose text comes from `encoder`."""

    encoder: PretrainedEncoder

    @property
    def fingerprint(self) -> str:
        """Text counts by the transcripts and the encoder, since its last digits differ between machines."""
        parts = [
            (name, without_text(split).fingerprint, cache_key(split, self.encoder))
            for name, split in self.splits.items()
        ]
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def load_for_encoder(load: Callable[..., MultimodalDataset], modalities: Any) -> MultimodalDataset:
    """Call `load(modalities=...)` for the modalities other than text, which the data need not hold."""
    names = as_names(modalities)
    others = [name for name in names or () if modality_name(name) != TEXT]
    dataset = load(modalities=others or None)
    if names and not others:
        splits = {name: replace(split, features={}, masks={}) for name, split in dataset.splits.items()}
        return replace(dataset, splits=splits)
    return dataset


def transcripts_of(split: Split) -> list[str]:
    if split.transcripts is None:
        raise DlmfError("a text encoder needs transcripts, a string per sample, and this data has none")
    return split.transcripts.tolist()


def cache_key(split: Split, encoder: PretrainedEncoder) -> str:
    settings = encoder.settings
    parts = [
        CACHE_VERSION,
        encoder.digest,
        settings.frozen_layers,
        settings.max_tokens,
        transcripts_of(split),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def without_text(split: Split) -> Split:
    others = [name for name in split.features if name != TEXT]
    features = {name: split.features[name] for name in others}
    return replace(split, features=features, masks={name: split.masks[name] for name in others})


def with_text(split: Split, values: np.ndarray, lengths: np.ndarray) -> Split:
    mask = np.arange(max(1, lengths.max())) < lengths[:, None]
    steps = np.zeros((*mask.shape, values.shape[1]), np.float32)
    steps[mask] = values
    features, masks = {**split.features, TEXT: steps}, {**split.masks, TEXT: mask}
    order = in_modality_order(features)
    return replace(
        split, features={name: features[name] for name in order}, masks={name: masks[name] for name in order}
    )


def token_features(
    split: Split, encoder: PretrainedEncoder, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """The features of all real tokens, (tokens, width), and how many each sample has."""
    tokens = encoder.tokenise(transcripts_of(split))
    lengths = np.array([len(row) for row in tokens])
    starts, width = lengths.cumsum() - lengths, encoder.network.config.hidden_size
    require_room((len(lengths), int(lengths.max()), width), "the encoded text (see text_encoder.max_tokens)")
    values = np.empty((lengths.sum(), width), np.float32)
    with progress_bar() as progress:
        bar = progress.add_task("Encoding text", total=len(values))
        for rows, mask, states in encoder.batches(tokens, device):
            places = (starts[rows, None] + np.arange(mask.shape[1]))[mask.numpy()]
            values[places] = states[-1].cpu()[mask].numpy()
            progress.advance(bar, len(places))
    return values, lengths


def _cached_features(
    split: Split, encoder: PretrainedEncoder, cache: Path, device: torch.device
) -> tuple[np.ndarray, np.ndarray, int]:
    path = cache / f"text-{cache_key(split, encoder)[:32]}.npz"
    try:
        with np.load(path) as stored:
            return stored["values"], stored["lengths"], int(stored["limit"])
    except (OSError, ValueError, EOFError, KeyError, BadZipFile):
        log.info("Encoding %d transcripts with %s", len(split), encoder.source)
    values, lengths = token_features(split, encoder, device)

    def write(target: Path) -> None:
        with atomic_path(target) as partial:
            np.savez(partial, values=values, lengths=lengths, limit=encoder.token_limit)

    save_cache(path, write)
    return values, lengths, encoder.token_limit


def encode_dataset(
    dataset: MultimodalDataset, encoder: PretrainedEncoder, cache: Path, device: torch.device
) -> EncodedDataset:
    """`dataset` with a step of text per token. Features are read from the folder `cache`, or saved there."""
    splits = {}
    for name, split in dataset.splits.items():
        values, lengths, limit = _cached_features(split, encoder, cache, device)
        if full := np.count_nonzero(lengths >= limit):
            log.warning("%s: %d transcripts reach the limit of %d tokens, and end there", name, full, limit)
        splits[name] = with_text(split, values, lengths)
    return EncodedDataset(splits, dataset.label_names, encoder)
