"""Runs a subcommand under Hydra, and turns bad input into a one-line error."""

import os
import sys
from importlib import import_module
from pathlib import Path

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.errors import HydraException
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from dlmf.config import CONFIG_FOLDER, describe_config_error
from dlmf.console import ConsoleHandler, logging_to
from dlmf.errors import DlmfError


def run_folder() -> Path:
    """The folder that Hydra chose for this job: `hydra.run.dir`, or a folder of the multirun."""
    return Path(HydraConfig.get().runtime.output_dir)


def _run_job(command: str, config: DictConfig) -> None:
    with logging_to(ConsoleHandler()):
        import_module(f"dlmf.cli.{command}").run(config)


def launch(command: str, overrides: list[str]) -> None:
    def job(config: DictConfig) -> None:
        _run_job(command, config)

    # Hydra reads sys.argv, and without this variable it prints its own report instead of raising.
    sys.argv = [f"dlmf {command}", *overrides]
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        hydra.main(str(CONFIG_FOLDER), command, version_base="1.3")(job)()
    except (DlmfError, OSError) as error:
        sys.exit(f"error: {error}")
    except (HydraException, OmegaConfBaseException) as error:
        sys.exit(f"error: {describe_config_error(error)}")
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
