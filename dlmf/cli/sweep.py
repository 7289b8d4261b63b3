"""`dlmf sweep`."""

import shlex

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dlmf.build import build_training_dataset
from dlmf.cli.launch import folder_is_named, run_folder
from dlmf.cli.summary import print_metrics
from dlmf.config.composing import given_settings
from dlmf.config.user_files import modules_to_trust
from dlmf.config.values import to_plain
from dlmf.console import results
from dlmf.search.settings import read_sweep


def run(config: DictConfig) -> None:
    overrides = HydraConfig.get().overrides
    base, search = read_sweep(to_plain(config), given_settings(overrides.task))
    dataset = build_training_dataset(config)
    # Lightning takes seconds to import, which bad input should not wait for.
    from dlmf.search.sweep import run_sweep

    sweep = run_sweep(base, search, dataset, run_folder() if folder_is_named() else None, parent=run_folder())
    best, metrics = sweep.record["best"], sweep.metrics
    results.print(f"Best of {sweep.record['trials']} trials: number {best['number']}, {best['value']:.4f}")
    for name, value in best["parameters"].items():
        results.print(f"  {name}={value}")
    if (choice := sweep.record.get("choice")) and choice["luck"] is not None:
        leader = choice["finalists"][0]
        results.print(
            f"It was chosen by its mean on further seeds. Trial {leader['number']} had the best score, "
            f"{leader['value']:.4f}, and got {leader['on_further_seeds']:.4f} on those seeds: "
            f"{max(0, choice['luck']):.4f} of it was luck.",
            soft_wrap=True,
        )
    print_metrics(
        f"Mean ± sd of {len(sweep.runs)} fresh seeds",
        {
            "valid": metrics["valid"],
            "test": metrics["test"],
            "test, their ensemble": metrics["test_ensemble"],
            "test, constant": sweep.runs[0].record["floor"]["test"],
        },
        {"valid": metrics["valid_sd"], "test": metrics["test_sd"]},
    )
    command = ["dlmf", "train", f"experiment={sweep.folder / 'best.yaml'}"]
    command += [f"trust=[{','.join(own)}]"] if (own := modules_to_trust(base.plain())) else []
    results.print(f"To train it: {shlex.join(command)}", soft_wrap=True)
