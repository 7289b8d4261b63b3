"""Large matrix products in bfloat16, on the CPUs that have it. There they are two to four times as fast."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

from dlmf.runtime import has_fast_bfloat16

# With fewer multiplications, converting takes longer than it saves.
LEAST_WORK = 4_000_000

_allowed = ContextVar("bfloat16_products", default=False)


@contextmanager
def bfloat16_products(allowed: bool) -> Iterator[None]:
    """A training step runs inside this. A CPU without the instructions keeps float32."""
    token = _allowed.set(allowed and has_fast_bfloat16(torch.device("cpu")))
    try:
        yield
    finally:
        _allowed.reset(token)


def product_type(multiplications: int) -> torch.dtype:
    return torch.bfloat16 if _allowed.get() and multiplications >= LEAST_WORK else torch.float32


def rounded_up(rows: int) -> int:
    """By at most an eighth, to one of a few sizes. Each new size takes milliseconds to compile for."""
    return rows + -rows % (1 << max(0, rows.bit_length() - 4))
