"""A Hugging Face model as a function from transcripts to token features."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError
from dlmf.pretrained.base import FrozenEncoder
from dlmf.pretrained.hub import ModelFiles, layer_stack
from dlmf.pretrained.settings import TextSettings

# Checkpoints hold the digest of these files, so the list cannot change.
TEXT_FILES = ["config.json", "*token*.json", "vocab.*", "merges.txt", "*.model"]
TOKENS_PER_BATCH = 1024


class TextEncoder(FrozenEncoder[list[int]]):
    """From token ids to the output of the last frozen layer, with a step per token."""

    def __init__(self, settings: TextSettings) -> None:
        self.files = ModelFiles(settings.model, "text encoder", "text", TEXT_FILES)
        self.settings = settings

    @property
    def identity(self) -> list[Any]:
        return [self.files.digest, self.settings.frozen_layers, self.settings.max_tokens]

    def describe(self) -> dict[str, Any]:
        """What a checkpoint keeps of the encoder, for `restore`."""
        settings = self.settings.model_dump() | {"model": self.files.pinned}
        return {"settings": settings, "digest": self.files.digest}

    @classmethod
    def restore(cls, description: dict[str, Any], model: str | None = None) -> Self:
        """`model` says where the same files are now."""
        settings = description["settings"] | ({"model": model} if model else {})
        encoder = cls(TextSettings.read(settings, "text_encoder"))
        encoder.files.require_digest(description["digest"], "text_model")
        return encoder

    @cached_property
    def tokenizer(self) -> Any:
        with self.files.loading() as transformers:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.files.folder)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise DlmfError(f"{self.files} has no vocabulary; save its tokenizer there too")
        return tokenizer

    @cached_property
    def _parts(self) -> tuple[Any, nn.ModuleList]:
        network = self.files.network()
        if network.config.is_encoder_decoder:
            network = network.get_encoder()
        if self.settings.layer > (depth := network.config.num_hidden_layers):
            raise DlmfError(f"the layer is {self.settings.layer}, but {self.files} has {depth}")
        stack = layer_stack(network)
        to_tune = nn.ModuleList(list(stack)[self.settings.frozen_layers : self.settings.layer])
        # Later layers only cost time. One stays, since some models normalise whichever layer is their last.
        del stack[self.settings.frozen_layers + 1 :]
        return network, to_tune

    @property
    def network(self) -> Any:
        return self._parts[0]

    @property
    def layers_to_tune(self) -> nn.ModuleList:
        return self._parts[1]

    def tokenise(self, transcripts: Sequence[str]) -> list[list[int]]:
        """Token ids, with the model's start and end tokens. A blank transcript has none."""
        ids = self._tokenised(transcripts)["input_ids"]
        return [row if text.strip() else [] for row, text in zip(ids, transcripts, strict=True)]

    def words(self, transcript: str) -> list[str]:
        """The part of the transcript that each token covers, or the name of a token that covers none."""
        if not transcript.strip():
            return []
        tokens = self._tokenised([transcript], return_offsets_mapping=True)
        names = self.tokenizer.convert_ids_to_tokens(tokens["input_ids"][0])
        text, spans = as_spoken(transcript), tokens["offset_mapping"][0]
        return [text[start:end].strip() or name for name, (start, end) in zip(names, spans, strict=True)]

    def word_numbers(self, transcript: str) -> np.ndarray:
        """Which of the words between spaces each token is part of, or -1 for a token that covers none."""
        if not transcript.strip():
            return np.zeros(0, int)
        spans = self._tokenised([transcript], return_offsets_mapping=True)["offset_mapping"][0]
        text = as_spoken(transcript)
        return np.array([text.count(" ", 0, end) if end > start else -1 for start, end in spans])

    @cached_property
    def token_limit(self) -> int:
        """`max_tokens`, or fewer if the model holds fewer."""
        positions = getattr(self.network.config, "max_position_embeddings", self.settings.max_tokens)
        # RoBERTa's positions start after its padding token's number.
        unused = getattr(getattr(self.network, "embeddings", None), "padding_idx", -1) + 1
        limit = min(self.settings.max_tokens, self.tokenizer.model_max_length, positions - unused)
        if limit <= self.tokenizer.num_special_tokens_to_add():
            raise DlmfError(f"text_encoder.max_tokens={limit} leaves no room beside the start and end tokens")
        return limit

    def _tokenised(self, transcripts: Sequence[str], **options: Any) -> Any:
        # A transcript that spells a special token, such as <pad>, is only text.
        return self.tokenizer(
            list(map(as_spoken, transcripts)),
            truncation=True,
            max_length=self.token_limit,
            split_special_tokens=True,
            **options,
        )

    def hidden_states(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
        """(batch, tokens, width) after the embeddings and after each frozen layer."""
        outputs = self.network(input_ids=ids, attention_mask=mask.long(), output_hidden_states=True)
        return outputs.hidden_states[: self.settings.frozen_layers + 1]

    def batch_size(self, longest: int, device: torch.device) -> int:
        return TOKENS_PER_BATCH // max(1, longest)

    def forward(self, inputs: list[list[int]], device: torch.device) -> list[Tensor]:
        if not inputs[0]:
            return [torch.zeros(0, self.network.config.hidden_size)] * len(inputs)
        ids = nn.utils.rnn.pad_sequence([torch.tensor(row) for row in inputs], batch_first=True)
        mask = torch.arange(ids.shape[1]) < torch.tensor([[len(row)] for row in inputs])
        self.network.to(device)
        states = self.hidden_states(ids.to(device), mask.to(device))[-1].cpu()
        return [steps[: len(row)] for steps, row in zip(states, inputs, strict=True)]


def as_spoken(transcript: str) -> str:
    """One line, and lower case if it was all capitals, as CMU's transcripts are and few models' text was."""
    text = " ".join(transcript.split())
    return text.lower() if text.isupper() else text
