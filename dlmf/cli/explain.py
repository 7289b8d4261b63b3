"""`dlmf explain`."""

from omegaconf import DictConfig

from dlmf.cli.launch import run_folder
from dlmf.cli.predict import PredictSettings
from dlmf.config.settings import Count, Index
from dlmf.config.values import to_plain
from dlmf.console import results
from dlmf.data.settings import Name
from dlmf.inference.explanation_files import write_explanations


class ExplainSettings(PredictSettings):
    samples: Count | str | list[Name]
    plots: Index
    target: Name | None


def run(config: DictConfig) -> None:
    settings = ExplainSettings.read(to_plain(config))
    model = settings.open_model()
    explanations = model.explain_splits(settings.open_data(model), settings.samples)
    write_explanations(run_folder(), explanations, settings.plots, settings.target)
    results.print(f"Plots and tables for {len(explanations):,} samples: {run_folder()}", soft_wrap=True)
