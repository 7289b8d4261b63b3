"""The losses of each epoch, and the one rule for which epoch is best and when to stop."""

import math
from dataclasses import dataclass, field
from typing import Self

from dlmf.config.run import TrainerSettings
from dlmf.errors import DivergedError
from dlmf.tasks import higher_is_better

# The share of its best epoch's training loss below which a stalled model is only memorising.
OVERFITTED = 0.8


@dataclass
class History:
    """Training stops after `max_epochs`, or when `monitor` has not improved for `patience` epochs.

    Attributes:
        rows: per epoch, `train_loss`, any further `train_NAME`, `valid_loss`, and `valid_` plus `monitor`.
        stopped: something else has ended training, such as a callback.
    """

    max_epochs: int
    patience: int
    monitor: str = "loss"
    rows: list[dict[str, float]] = field(default_factory=list)
    stopped: bool = False

    @classmethod
    def of(cls, settings: TrainerSettings) -> Self:
        return cls(settings.max_epochs, settings.patience, settings.monitor)

    def record(self, row: dict[str, float]) -> None:
        if not all(map(math.isfinite, row.values())):
            losses = ", ".join(f"{name} {value:.4g}" for name, value in row.items())
            raise DivergedError(
                f"training diverged in epoch {self.epochs + 1} ({losses}); try a lower trainer.learning_rate"
            )
        self.rows.append(row)

    @property
    def epochs(self) -> int:
        return len(self.rows)

    @property
    def sign(self) -> int:
        """Times this, the monitored value is better the lower it is."""
        return -1 if higher_is_better(self.monitor) else 1

    @property
    def best_epoch(self) -> int:
        """Counted from 1. A tie goes to the lower loss, and then to the earlier epoch."""
        sign, key = self.sign, f"valid_{self.monitor}"
        ranks = [(sign * row[key], row["valid_loss"]) for row in self.rows]
        return ranks.index(min(ranks)) + 1

    @property
    def best(self) -> float:
        return self.rows[self.best_epoch - 1][f"valid_{self.monitor}"]

    @property
    def last_epoch(self) -> int:
        """The epoch at which training stops, unless it improves first."""
        return min(self.max_epochs, self.best_epoch + self.patience)

    def overfits(self, patience: int) -> bool:
        """The best epoch is in the first half and `patience` ago, and the training loss has since fallen far.

        A model that has yet to learn anything stalls on the training split too, and so does not count.
        """
        best, now = self.rows[self.best_epoch - 1], self.rows[-1]
        has_stalled = self.epochs - self.best_epoch >= max(patience, self.best_epoch)
        return has_stalled and now["train_loss"] < OVERFITTED * best["train_loss"]

    @property
    def finished(self) -> bool:
        return self.stopped or (self.epochs > 0 and self.epochs >= self.last_epoch)
