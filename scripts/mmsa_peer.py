"""Runs MMSA's own models and trainers on batches in memory, for benchmark_baselines.py.

Its BERT gives way to a table of features, so that both sides read the same text and neither pays for it.
"""

import io
import json
import sys
import time
from collections.abc import Iterator
from contextlib import redirect_stderr
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any
from unittest.mock import MagicMock

import torch
from torch import Tensor, nn

NAMES = {"mfn": "MFN", "mult": "MULT", "misa": "MISA", "self_mm": "SELF_MM", "mmim": "MMIM", "almt": "ALMT"}


class Arguments(dict[str, Any]):
    """Settings that are read and written both as keys and as attributes."""

    def __getattr__(self, name: str) -> Any:
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


class Lookup(nn.Module):
    """Takes MMSA's (batch, 3, steps) ids, masks and segments, with the sample's number as each id."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = table

    def forward(self, text: Tensor) -> Tensor:
        return self.table[text[:, 0, 0].long()]


class Loader:
    """Shuffled batches. It adds up the CPU time of its passes, and so of the steps that they feed."""

    def __init__(self, peer: "Peer", rows: Tensor) -> None:
        self.peer, self.rows, self.seconds = peer, rows, 0.0

    def __len__(self) -> int:
        return -(-len(self.rows) // self.peer.args.batch_size)

    def __iter__(self) -> Iterator[Any]:
        start = time.process_time()
        yield from map(
            self.peer.batch, self.rows[torch.randperm(len(self.rows))].split(self.peer.args.batch_size)
        )
        self.seconds += time.process_time() - start


class Peer(nn.Module):
    """One of MMSA's models, with its settings for MOSI, for (samples, steps, dim) text, audio and video."""

    def __init__(
        self,
        clone: Path,
        name: str,
        features: list[Tensor],
        masks: list[Tensor],
        labels: Tensor,
        **settings: Any,
    ) -> None:
        super().__init__()
        root, folder = clone / "src/MMSA", "multiTask" if name == "self_mm" else "singleTask"
        # Empty packages keep MMSA from importing all its other models, and what they need.
        for package in ("", "models", f"models.{folder}", "trains", f"trains.{folder}"):
            module = sys.modules[f"MMSA.{package}".rstrip(".")] = ModuleType(package)
            module.__path__ = [str(root.joinpath(*package.split(".")))]
        sys.modules["pynvml"] = MagicMock()
        models: Any = import_module(f"MMSA.models.{folder}.{NAMES[name]}")
        trains: Any = import_module(f"MMSA.trains.{folder}.{NAMES[name]}")
        models.BertTextEncoder = lambda **_: Lookup(features[0])
        trains.BertTokenizer = MagicMock()
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau
        trains.ReduceLROnPlateau = lambda optimizer, verbose, **others: plateau(optimizer, **others)

        config = json.loads((root / "config/config_regression.json").read_text())[name]
        self.args = Arguments(config["commonParams"] | config["datasetParams"]["mosi"])
        self.args.update(
            feature_dims=[steps.shape[2] for steps in features],
            feature_length=[steps.shape[1] for steps in features],
            model_name=name,
            dataset_name="mosi",
            train_mode="regression",
            KeyEval="Loss",
            device="cpu",
            cur_seed=0,
            **settings,
        )
        self.features, self.masks, self.labels = features, masks, labels
        self.align = None
        if self.args.need_model_aligned:
            self.args.seq_lens = self.args.feature_length
            self.align = import_module("MMSA.models.subNets").AlignSubNet(self.args, "avg_pool")
        self.Model = getattr(models, NAMES[name])(self.args)
        self.trainer = getattr(trains, NAMES[name])(self.args)

    def read_whole_sequences(self) -> None:
        """Its MISA stops each modality at the text's length, which on unaligned data skips most steps."""
        extract = self.Model.extract_features
        self.Model.extract_features = lambda steps, _, *layers: extract(steps, steps.any(2).sum(1), *layers)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        return self.Model(*(self.align(*inputs) if self.align else inputs), **named)

    def fit(self, train: Tensor, valid: Tensor, epochs: int) -> list[float]:
        """Train for at most `epochs`, and keep the best. Returns each one's CPU seconds of training."""
        loader, totals, validate = Loader(self, train), [0.0], self.trainer.do_test

        def do_test(*arguments: Any, **named: Any) -> Any:
            totals.append(loader.seconds)
            if len(totals) > epochs:
                self.args.early_stop = 0
            return validate(*arguments, **named)

        self.trainer.do_test = do_test
        with TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
            self.args.model_save_path = Path(folder, "best.pt")
            self.trainer.do_train(self, {"train": loader, "valid": Loader(self, valid)})
            self.load_state_dict(torch.load(self.args.model_save_path))
        self.trainer.do_test = validate
        return [end - start for start, end in pairwise(totals)]

    def error(self, rows: Tensor) -> float:
        with redirect_stderr(io.StringIO()):
            return float(self.trainer.do_test(self, Loader(self, rows))["MAE"])

    def batch(self, rows: Tensor) -> dict[str, Any]:
        """As MMSA's loader gives it."""
        mask = self.masks[0][rows].float()
        ids = torch.stack([rows.unsqueeze(1).expand_as(mask), mask, 0 * mask], 1)
        return {
            "text": ids if self.args.get("use_bert") else self.features[0][rows],
            "audio": self.features[1][rows],
            "vision": self.features[2][rows],
            "audio_lengths": self.masks[1][rows].sum(1),
            "vision_lengths": self.masks[2][rows].sum(1),
            "labels": {"M": self.labels[rows]},
            "index": rows,
            "id": rows.tolist(),
        }
