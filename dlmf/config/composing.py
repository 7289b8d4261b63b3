"""Settings from conf/, the user's files and the command line."""

import hashlib
import re
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import hydra
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dlmf.config.user_files import read_settings_file, require_option
from dlmf.config.values import CONFIG_FOLDER, flatten, to_plain
from dlmf.errors import DlmfError, no_such_setting
from dlmf.passwords import without_secrets

# Naming a file for one of these is asking for the classes in it, so its modules need no `trust`.
GROUPS_OF_CLASSES = ("model", "optimizer", "scheduler", "callbacks")
GROUPS = (*GROUPS_OF_CLASSES, "dataset", "text_encoder", "trainer", "logger", "search", "experiment")

# Only recipe=auto brings these, after composing.
RECIPE_SETTINGS = ("model.steps", "model.time_crop", "model.fused_width", "scheduler.warmup")

# What users of lightning-hydra-template type: either what it means here, or a line that says what to type.
SYNONYMS = {
    "trainer=gpu": "trainer.device=cuda",
    "trainer=cpu": "trainer.device=cpu",
    "trainer.accelerator=gpu": "trainer.device=cuda",
    "trainer.accelerator=cpu": "trainer.device=cpu",
    "callbacks=default": "callbacks=none",
}
ADVICE = {
    "hparams_search": "search with `dlmf sweep`, which takes the same settings and search=SPACE.yaml",
    "ckpt_path": "resume with hydra.run.dir=ITS_FOLDER, or test with `dlmf predict checkpoint=PATH`",
    "trainer=ddp": "use trainer.strategy=ddp trainer.devices=N",
    "trainer=ddp_sim": "use trainer.strategy=ddp trainer.devices=2 trainer.device=cpu",
    "trainer.accelerator": "use trainer.device",
    "data.batch_size": "use trainer.batch_size",
    **dict.fromkeys(("lr", "optimizer.lr", "model.optimizer.lr"), "use trainer.learning_rate"),
    **dict.fromkeys(("optimizer.weight_decay", "model.optimizer.weight_decay"), "use trainer.weight_decay"),
}


def _store(group: str, content: dict[str, Any]) -> str:
    """Make `content` an option of the group, and return its name."""
    name = f"_file_{hashlib.sha256(repr(content).encode()).hexdigest()[:12]}"
    package = "_global_" if group == "experiment" else None
    ConfigStore.instance().store(name=name, node=content, group=group, package=package)
    return name


def _choices_in_experiment(content: dict[str, Any], path: Path) -> dict[str, str]:
    """Take out of an experiment what picks an option of a group: `model: lmf`, or a whole, named section."""
    known = [*GROUPS, "seed", "recipe", "defaults", "hydra"]
    if unknown := [name for name in content if name not in known]:
        raise DlmfError(f"{path} has {unknown[0]!r} at its top, where only these go: {', '.join(known)}")
    choices = {}
    for group in GROUPS:
        if isinstance(content.get(group), str):
            require_option(path, content[group])
            choices[group] = content.pop(group)
        elif isinstance(content.get(group), dict) and "name" in content[group]:
            if "defaults" in content[group]:
                raise DlmfError(f"{path} may have `defaults` only at its top")
            choices[group] = _store(group, content.pop(group))
    return choices


def _adopt(group: str, path: Path, trust: Collection[str]) -> dict[str, str]:
    """The options, by group, that a user's file stands for."""
    content, choices = read_settings_file(path, None if group in GROUPS_OF_CLASSES else trust), {}
    if group == "experiment":
        choices = _choices_in_experiment(content, path)
    elif group in ("search", "trainer"):
        # Such a file need hold only what it changes.
        content.setdefault("defaults", ["_search" if group == "search" else "default", "_self_"])
    return choices | {group: _store(group, content)}


def _is_file(option: str) -> bool:
    return option.lower().endswith((".yaml", ".yml"))


def _translated(override: str) -> str:
    if (typed := override.lstrip("+")) in SYNONYMS:
        return SYNONYMS[typed]
    for name in (typed, typed.partition("=")[0]):
        if name in ADVICE and "=" in typed:
            raise DlmfError(f"no setting {name!r}; {ADVICE[name]}")
    return f"++{override}" if override.partition("=")[0] in RECIPE_SETTINGS else override


def adopt_files(overrides: list[str]) -> list[str]:
    """Let `model=my/file.yaml,lmf`, `experiment=DIR/best.yaml` and the like name files outside conf/."""
    overrides = [_translated(override) for override in overrides]
    typed = {name: value.strip("'\"") for name, _, value in (given.partition("=") for given in overrides)}
    trust, adopted = re.findall(r"[\w.]+", typed.get("trust", "")), []
    for override in overrides:
        value = typed[group := override.partition("=")[0]]
        is_one_file = group in GROUPS and Path(value).expanduser().is_file()
        options = [value] if is_one_file else value.split(",")
        if group not in GROUPS or not any(map(_is_file, options)):
            adopted.append(override)
            continue
        each = [_adopt(group, Path(o).expanduser(), trust) if _is_file(o) else {group: o} for o in options]
        # Experiments in a list must agree on what they choose, since Hydra would try every combination.
        others = [{name: o for name, o in choices.items() if name not in typed} for choices in each]
        if differing := [name for choices in others for name, _ in choices.items() ^ others[0].items()]:
            raise DlmfError(f"these experiments choose different {differing[0]} settings; run them in turn")
        adopted += [f"{name}={option}" for name, option in others[0].items()]
        adopted.append(f"{group}={','.join(choices[group] for choices in each)}")
    return adopted


def _content_of(group: str, option: str) -> dict[str, Any]:
    """What a user's file or any experiment sets. dlmf's other options only hold defaults."""
    if option.startswith("_file_"):
        content: Any = OmegaConf.to_container(ConfigStore.instance().load(f"{group}/{option}.yaml").node)
        return content if group == "experiment" else {group: content}
    path = CONFIG_FOLDER / group / f"{option}.yaml"
    return read_settings_file(path, None) if group == "experiment" and path.exists() else {}


class Given(NamedTuple):
    """What the user set, by dotted name: directly, and in files."""

    typed: dict[str, Any]
    in_files: dict[str, Any]


def given_settings(adopted: Iterable[str]) -> Given:
    """The overrides come from `adopt_files`."""
    given = Given({}, {})
    for override in adopted:
        name, _, value = override.lstrip("+").partition("=")
        given.typed[name] = value
        for option in value.split(",") if name in GROUPS else ():
            given.in_files.update(flatten(_content_of(name, option)))
    return given


def for_own_data(adopted: list[str]) -> list[str]:
    """Data that the user brings is `custom`, and no benchmark, unless they or their experiment name one."""
    given = given_settings(adopted)
    is_named = "dataset" in given.typed or "/dataset'" in str(given.in_files.get("defaults"))
    # Hydra wants all settings together, on one side of a flag such as -m.
    first = next((place for place, text in enumerate(adopted) if "=" in text and text[0] != "-"), 0)
    return adopted if is_named else [*adopted[:first], "dataset=custom", *adopted[first:]]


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
