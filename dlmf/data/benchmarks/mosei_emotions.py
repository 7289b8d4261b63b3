"""CMU-MOSEI's six emotions. One is present if its rating, from 0 to 3, is above 0."""

import numpy as np

from dlmf.data.benchmarks import mosei
from dlmf.data.benchmarks.benchmark import Benchmark, Labels
from dlmf.errors import DlmfError

# In the order of the SDK's labels, where sentiment comes before them.
EMOTIONS = ("happy", "sad", "anger", "surprise", "disgust", "fear")


class _Emotions(Benchmark):
    def targets(self, labels: Labels, names: list[str]) -> Labels:
        if set(EMOTIONS) <= set(names):
            ratings = labels[:, [names.index(emotion) for emotion in EMOTIONS]]
        elif labels.shape[1] - len(EMOTIONS) in (0, 1):
            ratings = labels[:, -len(EMOTIONS) :]
        else:
            raise DlmfError(
                f"the labels have {labels.shape[1]} column(s), and MOSEI's emotions need 6, or 7 with "
                "sentiment first. MMSA's pickles hold only sentiment; the SDK's label file has all"
            )
        return np.where(np.isnan(ratings), np.nan, ratings > 0)


BENCHMARK = _Emotions(
    "mosei_emotions", fold_file=mosei.BENCHMARK.fold_file, label_names=EMOTIONS, numbered_ids=True
)
