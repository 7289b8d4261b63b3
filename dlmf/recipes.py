"""The recipes: what `paper` and `auto` make of the settings that the user left alone.

conf/_recipes.yaml holds their values. A run stores the result, so its config.yaml repeats it exactly.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from dlmf.config.composing import GROUPS, Given
from dlmf.config.values import CONFIG_FOLDER, flatten, with_settings
from dlmf.errors import DlmfError
from dlmf.runs.folders import owner
from dlmf.runs.results import Run
from dlmf.tasks import TASKS

Config = dict[str, Any]

PAPERS_DATASETS = ("mosi", "pom", "mmmo", "youtube", "demo")
FOR_OTHER_DATA = "auto"
NETWORK = "dlmf.models.FusionNetwork"
# The option of each group that stands where nobody has chosen one.
UNCHOSEN = {"optimizer": "adam", "scheduler": "none"}
# Only a saved config.yaml or best.yaml has all of these.
SAVED = {"seed", "trainer.threads", "trainer.capture"}


@cache
def _conf(name: str) -> Config:
    content = yaml.safe_load((CONFIG_FOLDER / f"{name}.yaml").read_bytes())
    return {key: value for key, value in content.items() if key != "defaults"}


def _overlaps(name: str, others: Iterable[str]) -> bool:
    return any(f"{name}.".startswith(f"{other}.") or other.startswith(f"{name}.") for other in others)


def _default_recipe(config: Config, given: Given) -> str:
    saved_before_recipes = given.in_files.keys() >= SAVED
    return "paper" if saved_before_recipes or config["dataset"]["name"] in PAPERS_DATASETS else FOR_OTHER_DATA


def _chose_group(group: str, config: Config, given: Given) -> bool:
    lists = [value for name, value in given.in_files.items() if name.endswith("defaults")]
    return (
        group in given.typed or f"/{group}" in str(lists) or config[group].get("name") != UNCHOSEN.get(group)
    )


def _with_groups(config: Config, given: Given, options: Mapping[str, str], own: list[str]) -> Config:
    """Swap in the recipe's option of each group, and keep what the user set inside that group."""
    for group, option in options.items():
        if group in config and not _chose_group(group, config, given):
            old, new = (flatten({group: section}) for section in (config[group], _conf(f"{group}/{option}")))
            values = {name: value for name, value in new.items() if not _overlaps(name, own)}
            values |= {name: value for name, value in old.items() if _overlaps(name, own)}
            # The rest of the section stays, but two search spaces are not mixed.
            config = with_settings(config, {"search.space": {}} if group == "search" else {})
            config = with_settings(config, values)
    return config


def _values(recipe: Config, config: Config) -> Config:
    """The recipe's settings for this model and task, by dotted name."""
    model, task = config["model"], TASKS.get(config["dataset"]["task"])
    sections = ["training", *["classes"] * bool(task and task.predicts_classes)]
    if model.get("_target_") == NETWORK:
        sections += ["network", flatten(model).get("fusion._target_", "")]
    values = {name: value for section in sections for name, value in flatten(recipe.get(section, {})).items()}
    if "training" not in recipe:
        # A text encoder's trainer has the decay that suits its wide features.
        return values if config["text_encoder"].get("name") == "none" else {}
    # For regression the loss is the metric, and whoever weighs classes cares for the weighted loss.
    if task and task.main_metric not in task.loss_names and not config["trainer"].get("class_weights"):
        values["trainer.monitor"] = task.main_metric
    if config["optimizer"].get("_target_") != "torch.optim.AdamW":
        # Other optimizers add the decay to the gradient, where this much would stop them learning.
        values["trainer.weight_decay"] = 0.0
    return values


def network_settings(recipe: str) -> Config:
    """What a recipe changes for encoders with a fusion, by dotted name."""
    return flatten(_conf("_recipes")[recipe]["network"])


def before_recipes(config: Mapping[str, Any]) -> Config:
    """What the first release made of the same command."""
    return {**config, "recipe": "paper"}


def apply_recipe(config: Mapping[str, Any], given: Given, folder: Path | None = None) -> Config:
    """A composed config with its recipe named and applied.

    A run that `folder` holds keeps the recipe that it began with, unless another is asked for.
    """
    config, name = dict(config), config["recipe"]
    if name is not None and str(name) not in _conf("_recipes"):
        raise DlmfError(f"no recipe {name!r}; choose from {', '.join(_conf('_recipes'))}")
    if name != "auto" and folder and owner(folder) == "dlmf train":
        stored = Run(folder).config
        name = name or stored.get("recipe", "paper")
        if name == "paper" and stored["trainer"]["weight_decay"] == config["trainer"]["weight_decay"]:
            return before_recipes(config)
    config["recipe"] = name = name or _default_recipe(config, given)
    recipe = _conf("_recipes")[name]

    own = [name for name in given.typed | given.in_files if name not in GROUPS]
    config = _with_groups(config, given, recipe.get("groups", {}), own)
    # Another file of conf/, such as a text encoder's trainer, may have chosen a value too.
    defaults = flatten({"model": _conf("model/_fusion_network"), "trainer": _conf("trainer/default")})
    own += [name for name, value in flatten(config).items() if defaults.get(name, value) != value]
    # Whoever names the network's class gets that class, to which another's settings would mean nothing.
    own += ["model"] * ("model._target_" in own)
    values = _values(recipe, config)
    return with_settings(config, {name: value for name, value in values.items() if not _overlaps(name, own)})
