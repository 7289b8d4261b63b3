"""Settings files from outside conf/. They are data: none can call anything or import untrusted code."""

import re
import sys
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf

from dlmf.config.values import flatten
from dlmf.errors import DlmfError

HYDRA_SETTINGS = ("hydra.run.dir", "hydra.sweep.dir", "hydra.sweep.subdir")
# ${a.b} copies a value, and these three read one. OmegaConf's other resolvers can build settings from text.
UNSAFE_INTERPOLATION = re.compile(r"\$\{(?![\w.]+\}|(oc\.env|now|hydra):)")
# A name in conf/, perhaps with a package. A path could lead to any file, and Hydra's own groups call code.
OPTION = re.compile(r"(?!.*(hydra|_file_))((override|optional) )?[\w/-]+(@[\w.]+)?", re.ASCII)
KNOWN_MODULES = re.compile(
    r"(dlmf\.(models|fusion|modules)|torch\.(nn|optim)|(pytorch_lightning|lightning\.pytorch)\.callbacks)(\.\w+)*"
)


def is_trusted(target: object, trust: Collection[str]) -> bool:
    """Whether a class such as "my_fusion.Gated" can be had without importing unknown code."""
    module = str(target).rpartition(".")[0]
    return module in trust or module in sys.modules or bool(KNOWN_MODULES.fullmatch(module))


def modules_to_trust(config: Mapping[str, Any]) -> list[str]:
    """What `trust` must list for another process to read these settings from a file."""
    modules = {str(value).rpartition(".")[0] for key, value in _leaves(config) if key == "_target_"}
    return sorted(module for module in modules if not KNOWN_MODULES.fullmatch(module))


def _leaves(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every plain value at any depth, with the key that it stands under."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _leaves(item, str(name))
    elif isinstance(value, list):
        for item in value:
            yield from _leaves(item, key)
    else:
        yield key, value


def read_settings_file(path: Path, trust: Collection[str] | None) -> dict[str, Any]:
    """`trust` lists the modules whose classes the file may name. None is any."""
    try:
        with path.open("rb") as file:
            content: Any = OmegaConf.to_container(OmegaConf.load(file))
    except (OSError, yaml.YAMLError) as error:
        raise DlmfError(f"cannot read {path}: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict) or all(value is None for value in content.values()):
        raise DlmfError(f"{path} must hold settings, as lines of `name: value`")
    for name in flatten({"hydra": content.get("hydra", {})}):
        if name not in HYDRA_SETTINGS:
            raise DlmfError(f"{path} sets {name}, which could run code; give it on the command line")
    for group, option in _leaves(content.get("defaults", [])):
        require_option(path, *filter(None, (group, option)))
    for key, value in _leaves(content):
        if UNSAFE_INTERPOLATION.search(str(value)):
            raise DlmfError(f"{path} has {value!r}, but may only use ${{a.b}}, oc.env, now and hydra")
        if key.endswith("_target_") and trust is not None and not is_trusted(value, trust):
            module = str(value).rpartition(".")[0]
            raise DlmfError(f"{path} needs the module {module!r}; import it first, or set trust=[{module}]")
    return content


def require_option(path: Path, *names: object) -> None:
    for name in names:
        if not OPTION.fullmatch(str(name)):
            raise DlmfError(f"{path} may choose only among dlmf's own configs, and {name!r} is not one")
