"""`dlmf export`."""

from omegaconf import DictConfig

from dlmf.cli.launch import run_folder
from dlmf.cli.predict import open_model
from dlmf.console import results


def run(config: DictConfig) -> None:
    results.print(str(open_model(config).export(run_folder() / "model.onnx", config.masks)), soft_wrap=True)
