"""IEMOCAP (Busso et al. 2008): four emotions, each present or absent, or one class per utterance."""

import re
from dataclasses import replace

from dlmf.data.benchmarks.benchmark import Benchmark
from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.data.naming import as_texts, default_label_names
from dlmf.errors import DlmfError

# In the order of MulT's pickles. LMF's has a copy of the data for each.
EMOTIONS = ("neutral", "happy", "sad", "angry")
_LMF_LABELS = tuple(f"{emotion}_label" for emotion in EMOTIONS)
_SESSION = re.compile(r"Ses\d\d")


class _Iemocap(Benchmark):
    def conform(self, dataset: MultimodalDataset, task: str | None) -> MultimodalDataset:
        names = dataset.label_names
        if names in (_LMF_LABELS, default_label_names(len(EMOTIONS))):
            names = EMOTIONS
        if len(names) == 1 and task == "multilabel":
            raise DlmfError(
                "these IEMOCAP labels are one class per utterance; add dataset.task=classification"
            )
        return replace(dataset.changed(_with_sessions), label_names=names)


def _with_sessions(split: Split) -> Split:
    """A session's two actors are in no other, and its name starts each utterance's id."""
    sessions = [_SESSION.match(name) for name in split.ids]
    if split.groups is not None or not all(sessions):
        return split
    return replace(split, groups=as_texts(session[0] for session in sessions if session))


BENCHMARK = _Iemocap("iemocap", columns={"labels": _LMF_LABELS})
