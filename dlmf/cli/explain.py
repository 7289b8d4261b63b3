"""`dlmf explain`."""

from omegaconf import DictConfig

from dlmf.cli.launch import run_folder
from dlmf.cli.predict import open_data, open_model
from dlmf.config.values import to_plain
from dlmf.console import results
from dlmf.errors import DlmfError
from dlmf.inference.explanation_files import write_explanations


def run(config: DictConfig) -> None:
    if not isinstance(config.plots, int) or config.plots < 0:
        raise DlmfError(f"plots must be a whole number of at least 0, not {config.plots!r}")
    model = open_model(config)
    explanations = model.explain_splits(open_data(model, config), to_plain(config)["samples"])
    write_explanations(run_folder(), explanations, config.plots, config.target)
    results.print(f"Plots and tables for {len(explanations):,} samples: {run_folder()}", soft_wrap=True)
