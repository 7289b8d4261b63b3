"""Composes settings, and builds objects from them. Outside cli/, only this package knows Hydra."""

from dlmf.config.building import build_dataset, build_training_dataset, from_section, model_factory
from dlmf.config.composing import (
    CONFIG_FOLDER,
    GROUPS_FROM_FILES,
    adopt_files,
    compose,
    describe_config_error,
)
from dlmf.config.values import flatten, no_such_setting, to_plain, with_settings, write_config

__all__ = [
    "CONFIG_FOLDER",
    "GROUPS_FROM_FILES",
    "adopt_files",
    "build_dataset",
    "build_training_dataset",
    "compose",
    "describe_config_error",
    "flatten",
    "from_section",
    "model_factory",
    "no_such_setting",
    "to_plain",
    "with_settings",
    "write_config",
]
