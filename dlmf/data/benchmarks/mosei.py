"""CMU-MOSEI (Zadeh et al. 2018). Only its folds can be downloaded."""

from dlmf.data.benchmarks.benchmark import Benchmark
from dlmf.data.benchmarks.sources import SDK, SDK_DATASETS, pin

_FOLDS = f"{SDK_DATASETS}/CMU_MOSEI/cmu_mosei_std_folds.py"
_SOURCES = pin(*SDK, {_FOLDS: "dfbb98db530175536654d344a9b580250ed326c0"})

BENCHMARK = Benchmark("mosei", _SOURCES, fold_file=_FOLDS, label_range=(-3, 3), numbered_ids=True)
