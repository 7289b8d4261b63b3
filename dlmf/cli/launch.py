"""Runs a subcommand under Hydra, and turns bad input into a one-line error."""

import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig
from omegaconf.errors import OmegaConfBaseException

from dlmf.config.composing import adopt_files, compose, describe_config_error, for_own_data
from dlmf.config.values import CONFIG_FOLDER, flatten
from dlmf.console import ConsoleHandler, logging_to
from dlmf.errors import DlmfError
from dlmf.passwords import SECRET


def run_folder() -> Path:
    """The folder that Hydra chose for this job: `hydra.run.dir`, or a folder of the multirun."""
    return Path(HydraConfig.get().runtime.output_dir)


def folder_is_named() -> bool:
    """Whether the user chose the run folder."""
    overrides = HydraConfig.get().overrides.hydra
    return any(override.startswith(("hydra.run.dir", "hydra.sweep.subdir")) for override in overrides)


class AfterMultirun(Callback):
    """Calls the command's `after_multirun(folder)`, if it has one."""

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        command = import_module(f"dlmf.cli.{config.hydra.job.config_name}")
        if hasattr(command, "after_multirun"):
            command.after_multirun(Path(config.hydra.sweep.dir))


def _hide_password(override: str) -> str:
    """Move a database password to the environment, since Hydra and its launchers save the command line."""
    if not override.lstrip("+").startswith("search.storage=") or not (secret := SECRET.search(override)):
        return override
    before = secret[1] or secret[2]
    os.environ["PGPASSWORD"] = unquote(secret[0].removeprefix(before).rstrip("'\""))
    quote = override[-1] if override[-1] in "'\"" and secret.end() == len(override) else ""
    return override[: secret.start()] + (secret[1] or "").removesuffix(":") + override[secret.end() :] + quote


def _quote_if_needed(override: str) -> str:
    """Hydra's grammar refuses accents, brackets and more in a bare value, but paths have them."""
    name, equals, value = override.partition("=")
    try:
        if equals and not name.startswith("-"):
            OverridesParser.create().parse_overrides([override])
    except HydraException:
        return f"{name}={QuotedString(value, Quote.single).with_quotes()}"
    return override


def _known_settings(command: str, overrides: list[str]) -> list[str]:
    groups = [folder.name for folder in CONFIG_FOLDER.iterdir() if folder.is_dir()]
    choices = [override.partition(",")[0] for override in overrides if override.partition("=")[0] in groups]
    try:
        return [*groups, *flatten(compose(command, choices))]
    except DlmfError:
        return groups


def _fail(error: Exception) -> NoReturn:
    if isinstance(error, BrokenPipeError):
        # The reader has left, as `head` does. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    sys.exit(f"error: {error}")


def launch(command: str, overrides: list[str]) -> None:
    def job(config: DictConfig) -> None:
        # As under `python train.py`, a model's file in the working folder can be imported.
        sys.path.append(str(Path.cwd()))
        try:
            with logging_to(ConsoleHandler()):
                import_module(f"dlmf.cli.{command}").run(config)
        except (DlmfError, OSError) as error:
            # A multirun goes on to its other jobs, and Hydra names the one that failed at the end.
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                raise
            _fail(error)

    # Without this variable Hydra prints its own report instead of raising.
    os.environ["HYDRA_FULL_ERROR"] = "1"
    try:
        adopted = adopt_files([_quote_if_needed(_hide_password(given)) for given in overrides])
        # `paper` tells its datasets by the names of their files.
        if command != "paper" and any(given.startswith("dataset.path=") for given in adopted):
            adopted = for_own_data(adopted)
        sys.argv = [f"dlmf {command}", *adopted]
        hydra.main(str(CONFIG_FOLDER), command, version_base="1.3")(job)()
    except (HydraException, OmegaConfBaseException) as error:
        sys.exit(f"error: {describe_config_error(error, lambda: _known_settings(command, overrides))}")
    except (DlmfError, OSError) as error:
        _fail(error)
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        sys.exit(130)
