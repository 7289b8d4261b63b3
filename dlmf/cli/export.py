"""`dlmf export`."""

from omegaconf import DictConfig

from dlmf.cli.launch import run_folder
from dlmf.cli.predict import CheckpointSettings
from dlmf.config.values import to_plain
from dlmf.console import results


class ExportSettings(CheckpointSettings):
    masks: bool


def run(config: DictConfig) -> None:
    settings = ExportSettings.read(to_plain(config))
    path = settings.open_model().export(run_folder() / "model.onnx", settings.masks)
    results.print(str(path), soft_wrap=True)
