"""`dlmf train`."""

from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dlmf.build import build_training_dataset
from dlmf.cli.launch import run_folder
from dlmf.cli.summary import print_comparison, print_run
from dlmf.config.composing import given_settings
from dlmf.config.run import RunSettings
from dlmf.config.values import to_plain
from dlmf.recipes import apply_recipe


def run(config: DictConfig) -> None:
    given = given_settings(HydraConfig.get().overrides.task)
    settings = RunSettings.read(apply_recipe(to_plain(config), given, run_folder()))
    dataset = build_training_dataset(config)
    # Lightning takes seconds to import, which bad input should not wait for.
    from dlmf.training.run import train_run

    print_run(train_run(settings, dataset, run_folder()))


def after_multirun(folder: Path) -> None:
    print_comparison(folder)
