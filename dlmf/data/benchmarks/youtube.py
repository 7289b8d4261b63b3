"""YouTube (Morency et al. 2011)."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dlmf.data.benchmarks.benchmark import Benchmark, Labels
from dlmf.data.benchmarks.published import PublishedArrays
from dlmf.data.benchmarks.sources import MFN, pin
from dlmf.data.naming import some
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

_SOURCES = pin(
    *MFN,
    {
        "new_data/youtube/audio_test.h5": "f73e0f29616ad0f35ec631617708abea82e5c051",
        "new_data/youtube/audio_train.h5": "bde59768a8db0631b3f7c9d2ba6700724977f218",
        "new_data/youtube/audio_valid.h5": "bb52e78b0c834e1ecbae314d4ceafdf0a729903f",
        "new_data/youtube/text_test_emb.h5": "bebbe78bae084979bda084c0ed25eec3602f7551",
        "new_data/youtube/text_train_emb.h5": "cd22fdf427e97af0de5c8356feedd84aba9a81e1",
        "new_data/youtube/text_valid_emb.h5": "979109ee715d72603d0a5121b3eaaddb65a48e6c",
        "new_data/youtube/video_test.h5": "4db8037d639ae864468354e959cce04336d79f4c",
        "new_data/youtube/video_train.h5": "3b5905e3365a43c90b4778ea6a64f167926c4d8b",
        "new_data/youtube/video_valid.h5": "e1a49a2b078f3b2bd3af190a250f1a557faeabdc",
        "new_data/youtube/y_test.h5": "b7599aca28cf1d0121f9ae98653c61f6330af03d",
        "new_data/youtube/y_train.h5": "a55e0fa28c69c8f44d043bfa4336d3675af0f720",
        "new_data/youtube/y_valid.h5": "b6c4b35a0cc94ece7524fa2bbf17ed806a9cb738",
    },
)


class _YouTube(Benchmark):
    def targets(self, labels: Labels, names: list[str]) -> Labels:
        known: NDArray[Any] = labels[~np.isnan(labels).any(axis=1)]
        if labels.shape[1] == 3 and np.isin(known, (0, 1)).all() and (known.sum(axis=1) == 1).all():
            return labels[:, 2:] - labels[:, :1] + 0 * labels[:, 1:2]  # The last term passes NaN on.
        if labels.shape[1] == 1 and np.isin(known, (-1, 0, 1)).all():
            return labels
        if labels.shape[1] == 1 and np.isin(known, (0, 1, 2)).all():
            log.info("Reading the classes 0, 1 and 2 as -1, 0 and 1")
            return labels - 1
        raise DlmfError(
            "YouTube's labels are -1, 0 and 1, in one column or one-hot in three, but these have "
            f"{labels.shape[1]} column(s) with values such as {some(np.unique(known), 5)}"
        )


BENCHMARK = _YouTube("youtube", _SOURCES, PublishedArrays("youtube"))
