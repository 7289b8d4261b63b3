"""The `text_encoder` settings, checked."""

import math
from dataclasses import dataclass

from dlmf.errors import DlmfError, require_positive_integers

TEXT = "text"


@dataclass(frozen=True)
class TextSettings:
    """See conf/text_encoder/roberta.yaml."""

    model: str
    layer: int
    max_tokens: int
    tuned_layers: int = 0
    learning_rate: float = 0.0

    def __post_init__(self) -> None:
        require_positive_integers(**{"text_encoder.max_tokens": self.max_tokens})
        for name in ("layer", "tuned_layers"):
            value = getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, int) or value < 0:
                raise DlmfError(f"text_encoder.{name} must be a whole number of at least 0, not {value!r}")
        if self.tuned_layers > self.layer:
            raise DlmfError(
                f"text_encoder.tuned_layers is {self.tuned_layers}, but only the {self.layer} layers up to "
                "text_encoder.layer are used"
            )
        if not isinstance(self.learning_rate, int | float) or not 0 <= self.learning_rate < math.inf:
            raise DlmfError(
                f"text_encoder.learning_rate must be a number of at least 0, not {self.learning_rate!r}"
            )

    @property
    def frozen_layers(self) -> int:
        return self.layer - self.tuned_layers
