"""Runs the baselines beside MMSA's, on one thread, and prints the tables of docs/baselines.md.

It needs a clone of github.com/thuiar/MMSA, einops, and MOSI with transcripts in the arrays layout.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmsa_peer import NAMES, Peer
from torch.nn.utils.rnn import pad_sequence

import dlmf
from dlmf.build import build_training_dataset
from dlmf.config.composing import compose
from dlmf.config.run import RunSettings
from dlmf.data.loading import load_dataset
from dlmf.lightning.data import TrainingData
from dlmf.training.lanes import make_lane
from dlmf.training.loop import open_loop

WIDTHS = {"text": 768, "audio": 5, "video": 20}
LAYOUTS = {"aligned": (50, 50, 50), "unaligned": (50, 375, 500)}
# MMSA's batch size for MOSI, how many batches to time, and how many passes over them.
RUNS = {
    "mfn": (128, 2, 3),
    "mult": (16, 3, 3),
    "misa": (16, 4, 6),
    "self_mm": (16, 6, 10),
    "mmim": (32, 3, 6),
    "almt": (64, 1, 3),
}
NEED_BERT = ("misa", "self_mm", "mmim", "almt")
# MMSA's sizes for MOSI. MFN's five small networks get one width, and Self-MM's three heads another.
OUR_SIZES: dict[str, dict[str, Any]] = {
    "mfn": {"hidden.text": 256, "hidden.audio": 32, "hidden.video": 256, "memory": 400, "inner": 128},
    "mult": {"width": 50, "heads": 10, "layers": 4, "kernel_size": 5},
    "misa": {"hidden.audio": 5, "hidden.video": 20, "width": 128, "inner": 2048},
    "self_mm": {},
    "mmim": {},
    "almt": {"width": 128, "head_width": 64},
}
THEIR_SIZES: dict[str, Any] = {"post_audio_dim": 32} | {
    f"{network}Config": {"drop": 0.2, "shapes": 128} for network in ("NN1", "NN2", "gamma1", "gamma2", "out")
}
BERT = {
    "text_encoder": "roberta",
    "text_encoder.model": "google-bert/bert-base-uncased",
    "text_encoder.layer": 12,
}


def time_our_epoch(arrays: dict[str, Any], name: str, batch_size: int, aligned: bool, passes: int) -> float:
    """The CPU seconds of the quickest epoch, in the loop that `dlmf train` runs."""
    sizes = OUR_SIZES[name] | ({"aligned": aligned} if name == "mfn" else {})
    typed = [
        f"model={name}",
        f"trainer.batch_size={batch_size}",
        *(f"model.{k}={v}" for k, v in sizes.items()),
    ]
    settings = RunSettings.read(compose("train", ["dataset=demo", *typed]))
    data = TrainingData.fit(load_dataset("custom", arrays), settings)
    seconds = []
    with open_loop(settings, data, make_lane(torch.device("cpu"))) as loop:
        for _ in range(passes):
            start = time.process_time()
            list(loop.epoch())
            seconds.append(time.process_time() - start)
    return min(seconds)


def time_both(clone: Path, name: str, layout: str, shares: np.ndarray) -> tuple[float, float]:
    """MMSA's CPU seconds for an epoch's training, and ours, scaled up from the quickest pass over a few.

    `shares` is how much of its padded length each sample of MOSI fills.
    """
    batch_size, batches, passes = RUNS[name]
    if (name, layout) == ("mult", "unaligned"):
        batch_size, batches, passes = 4, 2, 2  # At 16, MMSA's attention weights take about 8 GB.
    samples = batch_size * batches
    filled = torch.from_numpy(np.quantile(shares, (np.arange(samples) + 0.5) / samples)).unsqueeze(1)
    masks = [torch.arange(length) < filled * length for length in LAYOUTS[layout]]
    features = [
        torch.randn(*mask.shape, width) * mask.unsqueeze(2)
        for mask, width in zip(masks, WIDTHS.values(), strict=True)
    ]
    labels, rows = torch.randn(samples, 1), torch.arange(samples)
    sizes = THEIR_SIZES | {
        "batch_size": batch_size,
        "train_samples": samples,
        "update_epochs": 1,
        "early_stop": passes,
    }
    peer = Peer(clone, name, features, masks, labels, need_data_aligned=layout == "aligned", **sizes)
    if name == "misa":
        peer.read_whole_sequences()
    theirs = min(peer.fit(rows, rows[:2], passes))

    split = dict(zip(WIDTHS, (steps.numpy() for steps in features), strict=True)) | {"labels": labels.numpy()}
    few = {key: values[:2] for key, values in split.items()}
    ours = time_our_epoch(
        {"train": split, "valid": few, "test": few}, name, batch_size, layout == "aligned", passes
    )
    return theirs * len(shares) / samples, ours * len(shares) / samples


def speed(options: argparse.Namespace) -> None:
    transcripts = load_dataset("mosi", path=options.path).splits["train"].transcripts
    assert transcripts is not None
    shares = np.array([min(1, (len(text.split()) + 2) / 50) for text in transcripts])
    for name in options.models:
        pairs = [
            time_both(options.mmsa, name, layout, shares.clip(min=options.unpadded))
            for layout in options.layouts
        ]
        cells = (f"{theirs:.2f} | {ours:.2f} | {theirs / ours:.1f}×" for theirs, ours in pairs)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def peer_errors(options: argparse.Namespace, name: str) -> Iterator[list[float]]:
    """MMSA needs three modalities, so it gets a constant video beside the text and the standardised audio."""
    settings = BERT | {"dataset.path": options.path, "dataset.root": options.folder}
    dataset = build_training_dataset(compose("train", [f"{key}={value}" for key, value in settings.items()]))
    splits = [dataset.splits[key] for key in ("train", "valid", "test")]
    train, valid, test = torch.arange(sum(map(len, splits))).split([len(split) for split in splits])
    text, audio = (
        pad_sequence(
            [torch.tensor(s.features[key][row][:50]) for s in splits for row in range(len(s))],
            batch_first=True,
        )
        for key in ("text", "audio")
    )
    audio = (audio - audio[train].mean(0)) / audio[train].std(0).clamp(min=1e-6)
    # Its MISA reads as many steps of every modality as the text has.
    audio = audio.expand(-1, 50 if name == "misa" else 1, -1)
    # Its MMIM takes the log of zero on a constant modality, so that one gets the audio twice.
    features = [text, audio, audio if name == "mmim" else torch.ones(*audio.shape[:2], 2)]
    labels = torch.from_numpy(np.concatenate([np.asarray(split.labels) for split in splits])).float()
    for seed in options.seeds:
        torch.manual_seed(seed)
        masks = [steps.any(2) for steps in features]
        peer = Peer(
            options.mmsa, name, features, masks, labels, train_samples=len(train), max_epochs=options.epochs
        )
        peer.fit(train, valid, options.epochs)
        yield [peer.error(valid), peer.error(test)]


def our_errors(options: argparse.Namespace, name: str) -> Iterator[list[float]]:
    settings = (BERT | {"max_epochs": options.epochs}) if name in NEED_BERT else {}
    for seed in options.seeds:
        folder = options.folder / f"{name}-{seed}"
        run = dlmf.train(
            options.path,
            dataset="mosi",
            root=str(options.folder),
            model=name,
            seed=seed,
            folder=folder,
            **settings,
        )
        yield [run.metrics[split]["mae"] for split in ("valid", "test")]


def accuracy(options: argparse.Namespace) -> None:
    for name in options.models:
        # On BERT's features, MMSA's MFN and MulT would not be comparable with ours on GloVe.
        for side in (side for side in options.sides if side == "dlmf" or name in NEED_BERT):
            errors = np.array(list({"MMSA": peer_errors, "dlmf": our_errors}[side](options, name)))
            cells = (f"{column.mean():.3f} ± {column.std(ddof=1):.3f}" for column in errors.T)
            print(f"| {name} | {side} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["speed", "accuracy"])
    parser.add_argument("--mmsa", type=Path, required=True, help="the clone")
    parser.add_argument("--path", type=Path, required=True, help="the MOSI file")
    parser.add_argument("--models", nargs="+", choices=NAMES, default=list(NAMES))
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=list(LAYOUTS))
    parser.add_argument("--unpadded", action="store_true", help="time samples that fill every step")
    parser.add_argument("--sides", nargs="+", choices=["MMSA", "dlmf"], default=["MMSA", "dlmf"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument(
        "--folder", type=Path, default=Path("outputs/baselines"), help="keeps runs and features"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    {"speed": speed, "accuracy": accuracy}[arguments.table](arguments)
