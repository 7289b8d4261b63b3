"""Schedules for the learning rate that torch lacks."""

import math
from typing import Any

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler


class WarmupCosine(LRScheduler):
    """The rate rises in a line over the first `warmup` of `total_steps`, then falls as (1 + cos πx) / 2."""

    def __init__(self, optimizer: Optimizer, total_steps: int, warmup: float = 0.1) -> None:
        if not 0 <= warmup < 1:
            raise ValueError(f"warmup must be at least 0 and below 1, not {warmup!r}")
        self.total_steps, self.warmup_steps = total_steps, int(warmup * total_steps)
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        step, warmup = self.last_epoch, self.warmup_steps
        decayed = min(1, (step - warmup) / (self.total_steps - warmup))
        share = (step + 1) / (warmup + 1) if step < warmup else (1 + math.cos(math.pi * decayed)) / 2
        return [share * rate for rate in self.base_lrs]
