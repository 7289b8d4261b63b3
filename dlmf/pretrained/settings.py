"""The `text_encoder` settings."""

from typing import Self

from pydantic import model_validator

from dlmf.config.settings import Amount, Count, Index, Settings

TEXT = "text"


class TextSettings(Settings):
    """See conf/text_encoder/roberta.yaml."""

    model: str
    layer: Index
    max_tokens: Count
    tuned_layers: Index = 0
    learning_rate: Amount = 0.0

    @model_validator(mode="after")
    def _tunes_only_used_layers(self) -> Self:
        if self.tuned_layers > self.layer:
            raise ValueError(
                f"text_encoder.tuned_layers is {self.tuned_layers}, but only the {self.layer} layers up to "
                "text_encoder.layer are used"
            )
        return self

    @property
    def frozen_layers(self) -> int:
        return self.layer - self.tuned_layers
