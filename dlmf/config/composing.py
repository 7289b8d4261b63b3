"""Settings from conf/, the user's files and the command line."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dlmf.config.values import CONFIG_FOLDER, to_plain
from dlmf.errors import DlmfError, no_such_setting
from dlmf.passwords import without_secrets

GROUPS_FROM_FILES = ("model", "dataset", "text_encoder", "trainer", "logger", "search", "experiment")


def _read_settings_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content: Any = OmegaConf.to_container(OmegaConf.load(file))
    except (OSError, yaml.YAMLError) as error:
        raise DlmfError(f"cannot read {path}: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict) or all(value is None for value in content.values()):
        raise DlmfError(f"{path} must hold settings, as lines of `name: value`")
    return content


def _choices_in_experiment(content: dict[str, Any], path: str) -> dict[str, str]:
    """Take out of an experiment what picks an option of a group: `model: lmf`, or a whole, named section."""
    known = [*GROUPS_FROM_FILES, "seed", "defaults", "hydra"]
    if unknown := [name for name in content if name not in known]:
        raise DlmfError(f"{path} has {unknown[0]!r} at its top, where only these go: {', '.join(known)}")
    choices = {}
    for group in GROUPS_FROM_FILES:
        if isinstance(content.get(group), str):
            choices[group] = content.pop(group)
        elif isinstance(content.get(group), dict) and "name" in content[group]:
            ConfigStore.instance().store(name="_saved", node=content.pop(group), group=group)
            choices[group] = "_saved"
    return choices


def adopt_files(overrides: list[str]) -> list[str]:
    """Let `model=my/file.yaml`, `experiment=DIR/best.yaml` and the like name files outside conf/."""
    chosen = {override.partition("=")[0] for override in overrides}
    adopted = []
    for override in overrides:
        group, _, path = override.partition("=")
        path = path.strip("'\"")
        if group not in GROUPS_FROM_FILES or not path.lower().endswith((".yaml", ".yml")):
            adopted.append(override)
            continue
        content, package = _read_settings_file(Path(path).expanduser()), None
        if group == "experiment":
            choices, package = _choices_in_experiment(content, path), "_global_"
            adopted += [f"{name}={option}" for name, option in choices.items() if name not in chosen]
        elif group in ("search", "trainer"):
            # Such a file need hold only what it changes.
            content.setdefault("defaults", ["_search" if group == "search" else "default", "_self_"])
        ConfigStore.instance().store(name="_file", node=content, group=group, package=package)
        adopted.append(f"{group}=_file")
    return adopted


def compose(command: str, overrides: list[str]) -> dict[str, Any]:
    """The settings of `dlmf COMMAND OVERRIDES`. It also works inside another Hydra program."""
    outer = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(CONFIG_FOLDER), version_base="1.3"):
            return to_plain(hydra.compose(command, adopt_files(overrides)))
    except (HydraException, OmegaConfBaseException) as error:
        raise DlmfError(describe_config_error(error)) from None
    finally:
        GlobalHydra.instance().hydra = outer


def describe_config_error(error: Exception, known: Callable[[], Iterable[str]] = tuple) -> str:
    """One line for an error of Hydra's. `known` lists the settings that a mistyped one may have meant."""
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        options = ", ".join(name for name in error.options if not name.startswith("_"))
        return f"no {group} {option!r}; choose from {options}"
    if listed := re.match(r"Ambiguous value for argument '(.+)'", str(error)):
        return f"{listed[1]} is a list of values; add -m to run once for each, or quote it as text"
    if mistyped := re.match(r"Could not override '([^']+)'", str(error)):
        return no_such_setting(mistyped[1], known())
    return without_secrets(str(error).strip().splitlines()[0])
