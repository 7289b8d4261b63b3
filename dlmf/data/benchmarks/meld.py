"""MELD (Poria et al. 2019): a table of utterances for each split, and any features beside them."""

from dataclasses import replace

import numpy as np

from dlmf.data.benchmarks.benchmark import Benchmark
from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.data.naming import UNSPLIT

# The six friends are in every split, so the group is the dialogue and not the speaker.
_COLUMNS = {"labels": ["Emotion"], "groups": ["Dialogue_ID"]}


class _Meld(Benchmark):
    def conform(self, dataset: MultimodalDataset, task: str | None) -> MultimodalDataset:
        """Each split numbers its dialogues from 0, so they get its name too."""
        return replace(dataset, splits={name: _named(split, name) for name, split in dataset.splits.items()})


def _named(split: Split, name: str) -> Split:
    if name == UNSPLIT or split.groups is None or not np.char.isdigit(split.groups).all():
        return split
    return replace(
        split, ids=np.char.add(f"{name}_", split.ids), groups=np.char.add(f"{name}_", split.groups)
    )


BENCHMARK = _Meld("meld", columns=_COLUMNS)
