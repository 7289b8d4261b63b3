"""The `dataset.media` settings."""

from typing import Annotated, Literal

from pydantic import Field

from dlmf.config.settings import Count, Index, Settings

Positive = Annotated[float | int, Field(gt=0)]
LOG_MEL = "log_mel"


class MediaSettings(Settings):
    """How recordings become features. docs/recordings.md describes each."""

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
