"""A user's own data."""

from dlmf.data.benchmarks.benchmark import Benchmark
from dlmf.data.dataset import MultimodalDataset


class Custom(Benchmark):
    def conform(self, dataset: MultimodalDataset, task: str | None) -> MultimodalDataset:
        """Its labels and ids follow no convention."""
        return dataset


BENCHMARK = Custom("custom")
