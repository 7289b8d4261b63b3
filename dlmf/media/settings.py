"""The `dataset.media` settings, and the record of them that a checkpoint keeps."""

import json
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from dlmf.config.settings import Count, Index, Settings
from dlmf.errors import DlmfError

Positive = Annotated[float | int, Field(gt=0)]
LOG_MEL = "log_mel"
# The record's name in a dataset's `reading`, and as an attribute of features.h5.
MEDIA = "media"
# A trained model's features depend on these. Its encoders may move, since their files' hashes are checked.
FIXED = ("audio_layer", "audio_rate", "frame_rate", "crop", "text_layer", "text_tokens", "by_word")


class MediaSettings(Settings):
    """How recordings become features. conf/_dataset.yaml describes these, and has the same defaults."""

    audio_model: str = "openai/whisper-small"
    audio_layer: Index = 7
    audio_rate: Positive = 10
    video_model: str = "facebook/dinov2-small"
    frame_rate: Annotated[Positive, Field(le=120)] = 3
    crop: Literal["face", "none"] = "face"
    text_model: str = "FacebookAI/roberta-base"
    text_layer: Index = 8
    text_tokens: Count = 256
    transcribe: Literal["missing", "all", "never"] = "missing"
    transcriber: str = "openai/whisper-small"
    language: str | None = "en"
    by_word: bool = False
    aligner: str = "facebook/wav2vec2-base-960h"
    max_seconds: Positive = 300

    @property
    def changes(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)

    def with_changes(self, changes: dict[str, Any]) -> Self:
        """A trained model's settings, with those that were given for new recordings."""
        for name, value in changes.items():
            own = getattr(self, name)
            if value != own and (name in FIXED or LOG_MEL in (value, own)):
                raise DlmfError(f"this model was trained with dataset.media.{name}={own}, not {value}")
        return self.model_copy(update=changes)


class ExtractionRecord(Settings):
    """How features were made.

    Attributes:
        settings: with each model that was used pinned to its revision.
        digests: the hash of each such model's files, by its setting.
        modalities: those that came from the recordings.
        model_made: how many of the transcripts the transcriber made.
    """

    version: Literal[1] = 1
    settings: MediaSettings
    digests: dict[str, str]
    modalities: list[str]
    model_made: Index

    def require_same_features(self, other: Self, source: object) -> None:
        """Refuse features that were made otherwise than a trained model's."""
        models = [f"{modality}_model" for modality in self.modalities if modality in other.modalities]
        differing = [name for name in models if self.digests.get(name) != other.digests.get(name)]
        differing += [name for name in FIXED if getattr(self.settings, name) != getattr(other.settings, name)]
        if differing:
            own = getattr(self.settings, differing[0])
            raise DlmfError(f"{source} was not made with this model's dataset.media.{differing[0]}={own}")

    @classmethod
    def from_json(cls, text: Any, source: object) -> Self:
        try:
            return cls.read(json.loads(text), MEDIA)
        except (TypeError, ValueError) as error:
            raise DlmfError(f"{source} is damaged, or from a later dlmf: {error}") from None
