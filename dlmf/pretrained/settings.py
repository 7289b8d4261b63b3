"""The `text_encoder` settings."""

from typing import Self

from pydantic import model_validator

from dlmf.config.settings import Amount, Chance, Count, Index, Settings

TEXT = "text"
CONTEXT_WEIGHT = 0.3


class TextSettings(Settings):
    """See conf/text_encoder/roberta.yaml."""

    model: str
    layer: Index
    max_tokens: Count
    tuned_layers: Index = 0
    learning_rate: Amount = 0.0
    context_before: Index | None = None
    context_after: Index | None = None
    context_weight: Chance | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.tuned_layers > self.layer:
            raise ValueError(
                f"text_encoder.tuned_layers is {self.tuned_layers}, but only the {self.layer} layers up to "
                "text_encoder.layer are used"
            )
        if self.context_weight is not None and not self.context:
            raise ValueError("text_encoder.context_weight needs context_before or context_after")
        return self

    @property
    def context(self) -> tuple[int, int, float] | None:
        """The numbers of segments before and after, and their weight, if any are used."""
        weight = CONTEXT_WEIGHT if self.context_weight is None else self.context_weight
        counts = self.context_before or 0, self.context_after or 0
        return (*counts, weight) if any(counts) else None

    @property
    def frozen_layers(self) -> int:
        return self.layer - self.tuned_layers
