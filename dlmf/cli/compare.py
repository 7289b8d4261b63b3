"""`dlmf compare`."""

from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig

from dlmf.cli.launch import folder_is_named, run_folder
from dlmf.cli.report import print_report
from dlmf.comparison.plan import TAKES_A_LIST, Lineup
from dlmf.comparison.result import run_comparison
from dlmf.config.composing import Given, adopt_files, compose, given_settings
from dlmf.config.values import to_plain
from dlmf.errors import DlmfError


def run(config: DictConfig) -> None:
    typed = list(HydraConfig.get().overrides.task)
    if "model" in given_settings(typed).typed:
        raise DlmfError(TAKES_A_LIST)

    def compose_for(model: object) -> tuple[dict[str, Any], Given]:
        overrides = [*typed, *adopt_files([f"model={model}"])]
        return compose("compare", overrides), given_settings(overrides)

    lineup = Lineup.read(to_plain(config)["models"], compose_for)
    result = run_comparison(lineup, run_folder() if folder_is_named() else run_folder() / lineup.data_name)
    if result.sections:
        print_report(result.sections, result.folder)
    result.omissions.require_no_failure()
