"""`dlmf train`."""

from pathlib import Path

from omegaconf import DictConfig

from dlmf.build import build_training_dataset
from dlmf.cli.launch import run_folder
from dlmf.cli.summary import print_comparison, print_run
from dlmf.config.values import to_plain
from dlmf.training.run import train_run


def run(config: DictConfig) -> None:
    print_run(train_run(to_plain(config), build_training_dataset(config), run_folder()))


def after_multirun(folder: Path) -> None:
    print_comparison(folder)
