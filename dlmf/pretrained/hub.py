"""The files of a Hugging Face model, found by name or folder. None of its own code is ever run."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import nn

from dlmf.errors import DlmfError, require_extra
from dlmf.pretrained.cache import file_hash, file_stamp

MODEL_FILES = ["*config.json", "*token*.json", "vocab.*", "merges.txt"]
WEIGHT_FILES = (["model*.safetensors*"], ["pytorch_model*.bin*"])
# Weights that a model's files may lack, since no feature depends on them.
UNUSED_WEIGHTS = re.compile("pooler|masked_spec_embed")


def _matching(folder: Path, patterns: Sequence[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in folder.glob(pattern) if path.is_file()})


def _weights_in(folder: Path) -> list[Path]:
    return next(filter(None, (_matching(folder, patterns) for patterns in WEIGHT_FILES)), [])


def layer_stack(network: Any) -> nn.ModuleList:
    """A transformer's layers. Empty if it has no list of them, as when all share their weights."""
    depth = network.config.num_hidden_layers
    stacks = (part for part in network.modules() if isinstance(part, nn.ModuleList) and len(part) == depth)
    return next(stacks, nn.ModuleList())


class ModelFiles:
    """A model's folder, downloaded if need be.

    Args:
        model: a folder, or a name such as `FacebookAI/roberta-base`, which `@revision` may follow.
        role: what messages call the model, such as "text encoder".
        extra: the extra that installs what the model needs.
        patterns: the files that describe it, beside its weights. None may match code.

    Attributes:
        source: the name, or the folder as an absolute path.
        pinned: `source`, with the commit that a name stood for. It finds the same files again.
        digest: SHA-256 of the files.
    """

    def __init__(self, model: str, role: str, extra: str, patterns: Sequence[str]) -> None:
        self.role, self.extra = role, extra
        local = Path(model).expanduser()
        if local.is_dir():
            self.folder = local.absolute()
            self.source = self.pinned = str(self.folder)
        elif local.is_absolute() or model.startswith("."):
            raise DlmfError(f"no {role} at {local}")
        else:
            self.source, _, revision = model.partition("@")
            self.folder = self._download(revision or None, patterns)
            self.pinned = f"{self.source}@{self.folder.name}"
        weights = _weights_in(self.folder)
        if not weights or not (self.folder / "config.json").exists():
            raise DlmfError(f"{self} needs a config.json and a model.safetensors")
        digest = hashlib.sha256()
        for path in _matching(self.folder, patterns) + weights:
            if path.name.endswith("config.json"):
                self._refuse_code(path)
            digest.update(bytes.fromhex(file_hash(*file_stamp(path))))
        self.digest = digest.hexdigest()

    def __str__(self) -> str:
        return f"the {self.role} {self.source}"

    def require_digest(self, digest: str, setting: str) -> None:
        if self.digest != digest:
            raise DlmfError(
                f"the files of {self.source} are not those of the {self.role} that this model was "
                f"trained with; give a folder that holds them as {setting}"
            )

    @contextmanager
    def loading(self) -> Iterator[Any]:
        """Yield the transformers package, without its reports on unused heads and with one-line errors."""
        require_extra(self.extra, "transformers")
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
            raise DlmfError(f"cannot load {self}: {str(error).strip().splitlines()[0]}") from None
        finally:
            log.set_verbosity(verbosity)
            if bars:
                log.enable_progress_bar()

    def network(self, auto_class: str = "AutoModel") -> Any:
        """A new, frozen copy of the model in float32, as that class of transformers loads it."""
        with self.loading() as transformers:
            network, report = getattr(transformers, auto_class).from_pretrained(
                self.folder, dtype=torch.float32, output_loading_info=True
            )
        if lacking := sorted(key for key in report["missing_keys"] if not UNUSED_WEIGHTS.search(key)):
            raise DlmfError(f"the files of {self} lack weights, such as {lacking[0]}")
        return network.eval().requires_grad_(False)

    def _download(self, revision: str | None, patterns: Sequence[str]) -> Path:
        require_extra(self.extra, "huggingface_hub")
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils.tqdm import tqdm

        class LateBar(tqdm):
            """Stays hidden where the files are already there."""

            def __init__(self, *arguments: Any, **options: Any) -> None:
                super().__init__(*arguments, **options | {"delay": 1})

        for weights in WEIGHT_FILES:
            wanted = [*patterns, *weights]
            try:
                folder = Path(
                    snapshot_download(
                        self.source, revision=revision, allow_patterns=wanted, tqdm_class=LateBar
                    )
                )
            except (OSError, ValueError) as error:
                raise DlmfError(
                    f"{self} is no folder here, and could not be downloaded: "
                    f"{str(error).strip().splitlines()[0]}"
                ) from None
            if _matching(folder, weights):
                break
        return folder

    def _refuse_code(self, path: Path) -> None:
        try:
            has_code = "auto_map" in json.loads(path.read_bytes())
        except ValueError as error:
            raise DlmfError(f"{path} is damaged: {error}") from None
        if has_code:
            raise DlmfError(f"{self} brings its own code, which dlmf never runs")
