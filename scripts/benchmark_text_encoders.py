"""Trains the models of docs/text-encoders.md on MOSI, and prints their table.

Finished runs are kept in --folder, so the command can be stopped and repeated, or repeated with more seeds.
"""

import argparse
import statistics
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import dlmf
from dlmf.build import build_training_dataset
from dlmf.config.composing import compose
from dlmf.config.values import with_settings
from dlmf.tasks import fit_task

MODELS: dict[str, dict[str, Any]] = {
    "Dual-LMF": {"model": "dual_lmf"},
    "Dual-LMF, text only": {"model": "dual_lmf", "modalities": ["text"]},
    "LMF": {"model": "lmf"},
    "Dual-LMF, 4 earlier": {"model": "dual_lmf", "context_before": 4},
    "Dual-LMF, 4 each side": {"model": "dual_lmf", "context_before": 4, "context_after": 4},
}
PENALTIES = (30, 100, 300, 1000, 3000)
COLUMNS = (("valid", "mae", 3), ("test", "mae", 3), ("test", "corr", 3), ("test", "acc2_nonzero", 1))

Metrics = dict[str, dict[str, Any]]


def ridge(path: str | None) -> Metrics:
    """Ridge regression on the mean of the frozen token features, its penalty chosen on validation."""
    config = compose("train", ["dataset=mosi", "text_encoder=roberta"])
    dataset = build_training_dataset(with_settings(config, {"dataset.path": path}))
    means, labels = {}, {}
    for name, split in dataset.splits.items():
        means[name] = (
            split.features["text"].padded()[0].sum(1) / split.features["text"].lengths.clip(1)[:, None]
        )
        labels[name] = np.asarray(split.labels)
    task, results = fit_task("mosi", dataset.label_names, labels["train"]), []
    for penalty in PENALTIES:
        fit = make_pipeline(StandardScaler(), Ridge(penalty)).fit(means["train"], labels["train"])
        results.append(
            {name: task.metrics(labels[name], fit.predict(x).reshape(-1, 1)) for name, x in means.items()}
        )
    return min(results, key=lambda metrics: metrics["valid"]["mae"])


def print_row(encoder: str, model: str, runs: list[Metrics]) -> None:
    cells = []
    for split, metric, digits in COLUMNS:
        values = [run[split][metric] for run in runs]
        spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
        cells.append(f"{statistics.fmean(values):.{digits}f}{spread}")
    print(f"| `{encoder}` | {model} | {len(runs)} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--path", help="your own copy of MOSI, with transcripts; by default it is downloaded")
    parser.add_argument("--encoders", nargs="+", default=["roberta"], help="none, roberta, roberta_tuned")
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=list(MODELS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--folder", type=Path, default=Path("outputs/text_encoders"))
    options = parser.parse_args()

    print("| Text encoder | Model | Seeds | Validation MAE | MAE | Corr | Acc-2, non-zero |")
    print("|---|---|---|---|---|---|---|")
    if "roberta" in options.encoders:
        print_row("roberta", "Ridge, text only", [ridge(options.path)])
    for encoder in options.encoders:
        for name in options.models:
            folder = options.folder / encoder / name.lower().replace(",", "").replace(" ", "_")
            settings = {"dataset": "mosi", "text_encoder": encoder, **MODELS[name]}
            runs = [
                dlmf.train(options.path, folder=folder / f"seed_{seed}", seed=seed, **settings)
                for seed in range(1, options.seeds + 1)
            ]
            print_row(encoder, name, [run.metrics for run in runs])


if __name__ == "__main__":
    main()
