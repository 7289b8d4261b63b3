"""Low-rank multimodal fusion and coupled tensor decompositions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dlmf.api import compare, sweep, train
    from dlmf.inference.trained import load

__all__ = ["compare", "load", "sweep", "train"]


def __getattr__(name: str) -> Any:
    # Lazy, so that `import dlmf.fusion` loads neither Lightning nor Hydra.
    if name in __all__:
        return getattr(import_module("dlmf.inference.trained" if name == "load" else "dlmf.api"), name)
    raise AttributeError(f"module 'dlmf' has no attribute {name!r}")
