"""Settings as plain nested dicts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from dlmf.files import write_text
from dlmf.passwords import without_secrets

# A wheel holds conf/ inside the package; a checkout holds it beside.
_PACKAGE = Path(__file__).parents[1]
CONFIG_FOLDER = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} becomes {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        name = f"{prefix}{key}"
        flat |= flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def to_plain(config: Mapping[Any, Any]) -> dict[str, Any]:
    """A config as plain dicts and lists, with interpolations resolved."""
    plain: Any = OmegaConf.to_container(config, resolve=True) if isinstance(config, DictConfig) else config
    return dict(plain)


def with_settings(config: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `config` with values set by dotted name."""
    config = dict(config)
    for name, value in settings.items():
        key, _, rest = name.partition(".")
        config[key] = with_settings(config.get(key) or {}, {rest: value}) if rest else value
    return config


def write_config(path: Path, config: dict[str, Any]) -> None:
    """Save settings in the form that `experiment=PATH` reads."""
    write_text(path, OmegaConf.to_yaml(without_secrets(config)))
