"""What the encoders of text, speech and images have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.runtime import has_fast_bfloat16

Input = TypeVar("Input")

# A batch's shortest input is at least this share of its longest, so that little padding is computed.
LIKENESS = 0.8


def in_bfloat16(device: torch.device) -> bool:
    """Whether speech and images are encoded in bfloat16, which more than doubles a CPU's speed.

    Its rounding follows the shape of the batch, so each input is then encoded alone. A GPU keeps float32.
    """
    return device.type == "cpu" and has_fast_bfloat16(device)


def running(network: nn.Module, device: torch.device) -> AbstractContextManager[Any]:
    """Put `network` on `device`, and give the context to call it in. Sums and norms stay in float32."""
    dtype = torch.bfloat16 if in_bfloat16(device) else torch.float32
    if getattr(network, "prepared_for", None) != (device, dtype):
        for part in network.to(device).modules():
            if isinstance(part, nn.Linear | nn.Conv1d | nn.Conv2d):
                part.to(dtype)
        vars(network)["prepared_for"] = device, dtype
    return torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16(device))


class FrozenEncoder(ABC, Generic[Input]):
    """A pretrained model as a function from an input to its features, (steps, width).

    The weights are loaded when first needed, so features that are all cached cost no loading.
    """

    def __getstate__(self) -> dict[str, Any]:
        """A worker process gets the files' address, and loads them if it needs to."""
        kind = type(self)
        return {
            k: v for k, v in vars(self).items() if not isinstance(getattr(kind, k, None), cached_property)
        }

    @property
    @abstractmethod
    def identity(self) -> list[Any]:
        """All that decides the features, beside the input."""

    @abstractmethod
    def batch_size(self, longest: int, device: torch.device) -> int:
        """How many inputs of this length to encode at once."""

    @abstractmethod
    def forward(self, inputs: list[Input], device: torch.device) -> Sequence[Tensor]:
        """The features of each input of one batch, without padding."""

    def batches(self, inputs: Sequence[Any], device: torch.device) -> Iterator[dict[int, np.ndarray]]:
        """The features of inputs of like length, by their places in `inputs`, a batch at a time."""
        lengths = np.array([len(item) for item in inputs])
        waiting = np.argsort(-lengths, kind="stable")
        while len(waiting):
            longest = lengths[waiting[0]]
            alike = int(np.count_nonzero(lengths[waiting] >= LIKENESS * longest))
            rows, waiting = np.split(waiting, [min(alike, max(1, self.batch_size(longest, device)))])
            with torch.no_grad():
                features = self.forward([inputs[row] for row in rows], device)
            yield {int(row): steps.float().cpu().numpy() for row, steps in zip(rows, features, strict=True)}

    def encode(self, inputs: Sequence[Input], device: torch.device) -> list[np.ndarray]:
        """Each input's features."""
        found = {row: steps for batch in self.batches(inputs, device) for row, steps in batch.items()}
        return [found[row] for row in range(len(inputs))]
