"""The one stopping rule."""

import math
from dataclasses import dataclass, field

from dlmf.errors import DivergedError


@dataclass
class StoppingRule:
    """Stop after `max_epochs`, or when the validation loss has not improved for `patience` epochs."""

    max_epochs: int
    patience: int
    train_losses: list[float] = field(default_factory=list)
    valid_losses: list[float] = field(default_factory=list)

    def record(self, train_loss: float, valid_loss: float) -> None:
        if not (math.isfinite(train_loss) and math.isfinite(valid_loss)):
            raise DivergedError(
                f"training diverged in epoch {self.epochs + 1} (training loss {train_loss:.4g}, validation "
                f"loss {valid_loss:.4g}); try a lower trainer.learning_rate"
            )
        self.train_losses.append(train_loss)
        self.valid_losses.append(valid_loss)

    @property
    def epochs(self) -> int:
        return len(self.valid_losses)

    @property
    def best_loss(self) -> float:
        return min(self.valid_losses)

    @property
    def best_epoch(self) -> int:
        """Counted from 1. A tie goes to the earlier epoch."""
        return self.valid_losses.index(self.best_loss) + 1

    @property
    def last_epoch(self) -> int:
        """The epoch at which training stops unless the loss improves first."""
        return min(self.max_epochs, self.best_epoch + self.patience)

    @property
    def finished(self) -> bool:
        return self.epochs > 0 and self.epochs >= self.last_epoch
