"""The `trainer` settings, checked."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch

from dlmf.build import from_section
from dlmf.errors import DlmfError, require_positive_integers

# These decide where and how fast a run goes, not which run it is.
HARDWARE_SETTINGS = ("device", "threads", "capture")


@dataclass(frozen=True)
class TrainerSettings:
    """See conf/trainer/default.yaml."""

    max_epochs: int
    patience: int
    batch_size: int
    learning_rate: float
    weight_decay: float
    modality_dropout: float
    unstandardised: Sequence[str]
    device: str
    threads: int
    capture: bool

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return from_section(cls, "trainer", config)

    def __post_init__(self) -> None:
        counts = ("max_epochs", "patience", "batch_size", "threads")
        require_positive_integers(**{f"trainer.{name}": getattr(self, name) for name in counts})
        for name in ("learning_rate", "weight_decay"):
            value = getattr(self, name)
            if not isinstance(value, int | float) or not 0 <= value < math.inf:
                raise DlmfError(f"trainer.{name} must be a number of at least 0, not {value!r}")
        if not isinstance(self.modality_dropout, int | float) or not 0 <= self.modality_dropout < 1:
            raise DlmfError(
                f"trainer.modality_dropout must be at least 0 and below 1, not {self.modality_dropout!r}"
            )
        if not isinstance(self.unstandardised, list | tuple):
            raise DlmfError(
                f"trainer.unstandardised must be a list such as [text], not {self.unstandardised!r}"
            )
        if not isinstance(self.capture, bool):
            raise DlmfError(f"trainer.capture must be true or false, not {self.capture!r}")


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one, else the CPU."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    chosen = {"auto": gpus[0] if gpus else "cpu", "cuda": "cuda:0"}.get(name, name)
    if chosen not in ("cpu", *gpus):
        raise DlmfError(f"no device {name!r} here; choose from {', '.join(['auto', 'cpu', *gpus])}")
    return torch.device(chosen)


def check_seed(seed: object) -> None:
    if isinstance(seed, bool) or not isinstance(seed, int) or not 0 <= seed < 2**63:
        raise DlmfError(f"seed must be a whole number of at least 0, not {seed!r}")
