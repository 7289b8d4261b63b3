"""Settings as plain nested dicts."""

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from dlmf.files import write_text
from dlmf.passwords import without_secrets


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


def no_such_setting(name: str, known: Iterable[str]) -> str:
    known = list(known)
    close = [key for key in known if key.rpartition(".")[2] == name.rpartition(".")[2]]
    close = close or difflib.get_close_matches(name, known, n=1)
    return f"no setting {name!r}" + (f"; did you mean {' or '.join(close)}?" if close else "")
