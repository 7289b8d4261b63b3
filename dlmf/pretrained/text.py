"""A Hugging Face model, found by name or folder, as a function from transcripts to token features."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError, require_extra
from dlmf.pretrained.settings import TextSettings

# No pattern matches code, so none is downloaded.
DESCRIPTION_FILES = ["config.json", "*token*.json", "vocab.*", "merges.txt", "*.model"]
WEIGHT_FILES = (["model*.safetensors*"], ["pytorch_model*.bin*"])
TOKENS_PER_BATCH = 1024


def _matching(folder: Path, patterns: list[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def _download(name: str) -> Path:
    require_extra("text", "huggingface_hub")
    from huggingface_hub import snapshot_download

    for weights in WEIGHT_FILES:
        try:
            folder = Path(snapshot_download(name, allow_patterns=DESCRIPTION_FILES + weights))
        except (OSError, ValueError) as error:
            raise DlmfError(
                f"the text encoder {name!r} is no folder here, and could not be downloaded: "
                f"{str(error).strip().splitlines()[0]}"
            ) from None
        if _matching(folder, weights):
            break
    return folder


@contextmanager
def _quietly(name: str) -> Iterator[Any]:
    """Yield the transformers package, without its reports on unused heads and with one-line errors."""
    require_extra("text", "transformers")
    import transformers
    from safetensors import SafetensorError

    log = transformers.utils.logging
    verbosity, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):
            yield transformers
    except (OSError, ValueError, SafetensorError) as error:
        raise DlmfError(f"cannot load the text encoder {name}: {str(error).splitlines()[0]}") from None
    finally:
        log.set_verbosity(verbosity)
        if bars:
            log.enable_progress_bar()


class PretrainedEncoder:
    """The files of a model. Its tokenizer and weights are loaded when first used.

    Attributes:
        source: the model's name, or its folder as an absolute path.
        digest: SHA-256 of its configuration, vocabulary and weights.
    """

    def __init__(self, settings: TextSettings) -> None:
        self.settings = settings
        local = Path(str(settings.model)).expanduser()
        self.source = str(local.absolute()) if local.is_dir() else str(settings.model)
        if not local.is_dir() and (local.is_absolute() or self.source.startswith(".")):
            raise DlmfError(f"no text encoder at {local}")
        self.folder = local if local.is_dir() else _download(self.source)
        weights = next(filter(None, (_matching(self.folder, patterns) for patterns in WEIGHT_FILES)), [])
        if not weights or not (self.folder / "config.json").exists():
            raise DlmfError(f"the text encoder {self.source} needs a config.json and a model.safetensors")
        digest = hashlib.sha256()
        for path in _matching(self.folder, DESCRIPTION_FILES) + weights:
            if path.name.endswith("config.json"):
                self._refuse_code(path)
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        self.digest = digest.hexdigest()

    def __getstate__(self) -> dict[str, Any]:
        """A worker process gets the files' address, and loads them if it needs to."""
        return {name: vars(self)[name] for name in ("settings", "source", "folder", "digest")}

    def describe(self) -> dict[str, Any]:
        """What a checkpoint keeps of the encoder, for `restore`."""
        return {"settings": asdict(self.settings) | {"model": self.source}, "digest": self.digest}

    @classmethod
    def restore(cls, description: dict[str, Any], model: str | None = None) -> Self:
        """`model` says where the same files are now."""
        encoder = cls(TextSettings(**description["settings"] | ({"model": model} if model else {})))
        if encoder.digest != description["digest"]:
            raise DlmfError(
                f"the files of {encoder.source} are not those of the text encoder that this model was "
                "trained with; give a folder that holds them as text_model"
            )
        return encoder

    def _refuse_code(self, path: Path) -> None:
        try:
            has_code = "auto_map" in json.loads(path.read_bytes())
        except ValueError as error:
            raise DlmfError(f"{path} is damaged: {error}") from None
        if has_code:
            raise DlmfError(f"the text encoder {self.source} brings its own code, which dlmf never runs")

    @cached_property
    def tokenizer(self) -> Any:
        with _quietly(self.source) as transformers:
            tokenizer = transformers.AutoTokenizer.from_pretrained(self.folder)
        if len(tokenizer) <= len(tokenizer.all_special_ids):
            raise DlmfError(f"the text encoder {self.source} has no vocabulary; save its tokenizer there too")
        return tokenizer

    @cached_property
    def network(self) -> Any:
        with _quietly(self.source) as transformers:
            network, report = transformers.AutoModel.from_pretrained(
                self.folder, dtype=torch.float32, output_loading_info=True
            )
        if lacking := sorted(key for key in report["missing_keys"] if "pooler" not in key):
            raise DlmfError(f"the files of the text encoder {self.source} lack weights, such as {lacking[0]}")
        if network.config.is_encoder_decoder:
            network = network.get_encoder()
        if self.settings.layer > (depth := network.config.num_hidden_layers):
            raise DlmfError(f"text_encoder.layer is {self.settings.layer}, but {self.source} has {depth}")
        # Later layers only cost time. One stays, since some models normalise whichever layer is their last.
        stacks = (
            part for part in network.modules() if isinstance(part, nn.ModuleList) and len(part) == depth
        )
        stack = next(stacks, nn.ModuleList())
        self._layers = list(stack)[: self.settings.layer]
        del stack[self.settings.frozen_layers + 1 :]
        return network.eval().requires_grad_(False)

    @property
    def layers_to_tune(self) -> list[nn.Module]:
        """On the CPU, wherever the network last ran."""
        self.network.cpu()
        return self._layers[self.settings.frozen_layers :]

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

    @torch.no_grad()
    def batches(
        self, tokens: list[list[int]], device: torch.device
    ) -> Iterator[tuple[np.ndarray, Tensor, tuple[Tensor, ...]]]:
        """The rows, mask and hidden states of samples of like length, so that little padding is computed."""
        self.network.to(device)
        lengths = np.array([len(row) for row in tokens])
        waiting = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
        while len(waiting):
            longest = lengths[waiting[0]]
            alike = np.count_nonzero(lengths[waiting] >= 0.8 * longest)
            rows, waiting = np.split(waiting, [min(alike, max(1, TOKENS_PER_BATCH // longest))])
            ids = nn.utils.rnn.pad_sequence([torch.tensor(tokens[row]) for row in rows], batch_first=True)
            mask = torch.from_numpy(np.arange(longest) < lengths[rows, None])
            yield rows, mask, self.hidden_states(ids.to(device), mask.to(device))


def as_spoken(transcript: str) -> str:
    """One line, and lower case if it was all capitals, as CMU's transcripts are and few models' text was."""
    text = " ".join(transcript.split())
    return text.lower() if text.isupper() else text
