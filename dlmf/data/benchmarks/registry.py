"""Finds the named datasets: the modules of this folder that set `BENCHMARK`."""

from importlib import import_module
from pkgutil import iter_modules

from dlmf.data import benchmarks
from dlmf.data.benchmarks.benchmark import Benchmark

_MODULES = [
    import_module(module.name) for module in iter_modules(benchmarks.__path__, f"{benchmarks.__name__}.")
]

BENCHMARKS: dict[str, Benchmark] = {
    module.BENCHMARK.name: module.BENCHMARK for module in _MODULES if hasattr(module, "BENCHMARK")
}
SOURCES = {path: source for benchmark in BENCHMARKS.values() for path, source in benchmark.sources.items()}
PUBLISHED_DATASETS = tuple(name for name, benchmark in BENCHMARKS.items() if benchmark.published)
