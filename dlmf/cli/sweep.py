"""`dlmf sweep`."""

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dlmf.build import build_training_dataset
from dlmf.cli.launch import run_folder
from dlmf.cli.summary import print_metrics
from dlmf.config.values import to_plain
from dlmf.console import results
from dlmf.search import run_sweep


def run(config: DictConfig) -> None:
    overrides = HydraConfig.get().overrides
    is_named = any(
        override.startswith(("hydra.run.dir", "hydra.sweep.subdir")) for override in overrides.hydra
    )
    given = [override.lstrip("+").partition("=")[0] for override in overrides.task]
    sweep = run_sweep(
        to_plain(config),
        build_training_dataset(config),
        folder=run_folder() if is_named else None,
        parent=run_folder(),
        fixed=[name for name in given if "." in name],
    )
    best, metrics = sweep.record["best"], sweep.metrics
    results.print(f"Best of {sweep.record['trials']} trials: number {best['number']}, {best['value']:.4f}")
    for name, value in best["parameters"].items():
        results.print(f"  {name}={value}")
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
    results.print(f"To train it: dlmf train experiment={sweep.folder / 'best.yaml'}", soft_wrap=True)
