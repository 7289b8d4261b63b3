"""Records which split each sample of a run was in, and recognises those samples in data that comes later."""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from dlmf.data.dataset import SPLITS, MultimodalDataset, Split
from dlmf.data.steps import Steps

# Per split, and per modality, "ids" and "transcripts": each sample's 64-bit hash, in base64.
# Checkpoints store these, so the hashes below must never change.
SplitRecord = dict[str, dict[str, str]]
Hashes = dict[str, NDArray[np.uint64]]

UNSEEN = len(SPLITS)
# Where fewer samples than this share differ, equal features are the nature of the data and not copies.
_MIN_DISTINCT_SHARE = 0.9


def record_splits(dataset: MultimodalDataset) -> SplitRecord:
    """What `recognise` needs, as plain values: 11 bytes per sample and modality."""
    return {
        name: {key: b64encode(values.astype("<u8").data).decode() for key, values in _hashes(split).items()}
        for name, split in dataset.splits.items()
    }


def recognise(dataset: MultimodalDataset, records: Sequence[SplitRecord]) -> NDArray[np.intp]:
    """Per sample, split after split: the index in `SPLITS` of the first split that held it, or `UNSEEN`."""
    given = _joined([_hashes(split) for split in dataset.splits.values()])
    return np.min([_recognise(given, record) for record in records], axis=0)


def _recognise(given: Hashes, record: SplitRecord) -> NDArray[np.intp]:
    parts = [{key: np.frombuffer(b64decode(text), "<u8") for key, text in record[s].items()} for s in SPLITS]
    known, homes = _joined(parts), np.repeat(range(len(SPLITS)), [len(part["ids"]) for part in parts])
    # Transcripts count only where they stand for the text, as with a text encoder.
    keys = (given.keys() & known.keys()) - {"ids", "transcripts" if "text" in given else ""}
    ours, theirs = (sum((side[key] for key in keys), np.zeros_like(side["ids"])) for side in (given, known))

    def look_up(wanted: NDArray[np.uint64], among: NDArray[np.uint64]) -> NDArray[np.intp]:
        return np.select(
            [np.isin(wanted, among[homes == home]) for home in range(UNSEEN)], range(UNSEEN), UNSEEN
        )

    found = look_up(ours + given["ids"], theirs + known["ids"])
    if (found != UNSEEN).all():
        return found
    # Not the run's own file. Ids may be row numbers, so they prove nothing, and only features count.
    filled = theirs[theirs != 0]
    distinctive = len(np.unique(filled)) >= _MIN_DISTINCT_SHARE * len(filled)
    return np.where(distinctive & (ours != 0), look_up(ours, theirs), UNSEEN)


def _joined(parts: Sequence[Mapping[str, NDArray[np.uint64]]]) -> Hashes:
    keys = [key for key in parts[0] if all(key in part for part in parts)]
    return {key: np.concatenate([part[key] for part in parts]) for key in keys}


def _hashes(split: Split) -> Hashes:
    hashes = {name: _hash_steps(name, steps) for name, steps in split.features.items()}
    for name, texts in (("ids", split.ids), ("transcripts", split.transcripts)):
        if texts is not None:
            hashes[name] = np.fromiter((_hash_text(f"{name} {text}") for text in texts.tolist()), np.uint64)
    return hashes


def _hash_text(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())


def _hash_steps(name: str, steps: Steps) -> NDArray[np.uint64]:
    """Σ_t Σ_f a_t b_f bits(x_tf) mod 2⁶⁴, with fixed random a and b. Padding and zero steps add nothing."""
    weights = np.random.PCG64(_hash_text(name)).random_raw(steps.width + steps.length + 1) | np.uint64(1)
    of_feature, of_step = np.split(weights, [steps.width])
    hashes = np.zeros(len(steps), np.uint64)
    for block in steps.blocks():
        sample, _, stored = steps.locate(block)
        sums = np.einsum(
            "tf,f->t", steps.read(stored).astype(np.float32, copy=False).view(np.uint32), of_feature
        )
        sample, sums = sample[sums != 0], sums[sums != 0]
        rank = np.arange(1, len(sample) + 1) - np.searchsorted(sample, sample)
        np.add.at(hashes[block], sample, sums * of_step[rank])
    return hashes
