"""`dlmf inspect`: prints a summary of a dataset, and draws which of its steps are real."""

from omegaconf import DictConfig

from dlmf.build import build_dataset
from dlmf.cli.launch import run_folder
from dlmf.console import results
from dlmf.data.summary import plot_steps, summary_tables


def run(config: DictConfig) -> None:
    dataset = build_dataset(config.dataset, needs_features=False)
    for table in summary_tables(dataset):
        results.print(table, "")
    if not dataset.dims:
        return
    picture = run_folder() / "steps.png"
    plot_steps(dataset, picture)
    results.print(f"A picture of each sample's steps: {picture}", soft_wrap=True)
