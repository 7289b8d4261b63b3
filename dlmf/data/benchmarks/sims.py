"""CH-SIMS (Yu et al. 2020), as MMSA's pickles hold it. Each modality also has a label of its own."""

from dlmf.data.benchmarks.benchmark import Benchmark

BENCHMARK = Benchmark("sims", label_range=(-1, 1))
