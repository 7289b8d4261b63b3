"""Composes settings from conf/, and builds objects from them. Outside cli/, only this module knows Hydra."""

import difflib
import inspect
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException, MissingConfigException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from dlmf.errors import DlmfError
from dlmf.files import write_text

if TYPE_CHECKING:
    from dlmf.data.dataset import MultimodalDataset

T = TypeVar("T")

# A wheel holds conf/ inside the package; a checkout holds it beside.
_PACKAGE = Path(__file__).parent
CONFIG_FOLDER = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"
GROUPS_FROM_FILES = ("model", "dataset", "text_encoder", "trainer", "logger", "search", "experiment")
SECRET = re.compile(r"(?<=://)([^/@\s:]*:)[^/\s]+(?=@)|(\bpassword=)[^&\s]+")


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} becomes {"a.b": 1}."""
    flat = {}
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


def without_secrets(config: Any) -> Any:
    """A copy with the passwords in its URLs masked."""
    if isinstance(config, Mapping):
        return {key: without_secrets(value) for key, value in config.items()}
    return SECRET.sub(r"\1\2***", config) if isinstance(config, str) else config


def write_config(path: Path, config: dict[str, Any]) -> None:
    """Save settings in the form that `experiment=PATH` reads."""
    write_text(path, OmegaConf.to_yaml(without_secrets(config)))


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


def no_such_setting(name: str, known: Iterable[str]) -> str:
    known = list(known)
    close = [key for key in known if key.rpartition(".")[2] == name.rpartition(".")[2]]
    close = close or difflib.get_close_matches(name, known, n=1)
    return f"no setting {name!r}" + (f"; did you mean {' or '.join(close)}?" if close else "")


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


def _call_with_settings(function: Callable[..., Any], owner: str, /, **settings: Any) -> Any:
    try:
        inspect.signature(function).bind(**settings)
    except TypeError as error:
        raise DlmfError(f"wrong settings for {owner}: {error}") from None
    return function(**settings)


def from_section(kind: Callable[..., T], name: str, section: Mapping[str, Any]) -> T:
    """Build a settings class from the config's section `name`."""
    return _call_with_settings(kind, name, **section)


def build_dataset(config: Mapping[Any, Any], data: Any = None, **options: Any) -> "MultimodalDataset":
    """Load what a `dataset` section describes. `data` in memory takes the place of its path."""
    from dlmf.data.loading import load_dataset

    settings = {key: value for key, value in to_plain(config).items() if key != "task"} | options
    return _call_with_settings(
        load_dataset, "the dataset", **settings | ({} if data is None else {"path": data})
    )


def build_training_dataset(config: Mapping[Any, Any], data: Any = None) -> "MultimodalDataset":
    """The data that a run's or a sweep's settings describe: the `dataset`, through any `text_encoder`."""
    text = to_plain(config["text_encoder"])
    if text.pop("name", None) == "none":
        return build_dataset(config["dataset"], data)

    from dlmf.text.features import encode_dataset, load_for_encoder
    from dlmf.text.pretrained import PretrainedEncoder
    from dlmf.text.settings import TextSettings
    from dlmf.training.settings import choose_device

    settings = _call_with_settings(TextSettings, "the text encoder", **text)
    section = to_plain(config["dataset"])
    dataset = load_for_encoder(partial(build_dataset, section, data), section["modalities"])
    cache = Path(str(section["root"])).expanduser() / "prepared"
    device = choose_device(config["trainer"]["device"])
    return encode_dataset(dataset, PretrainedEncoder(settings), cache, device)


def _find_class(target: str, trust: Collection[str] | None) -> type:
    from dlmf.fusion import Fusion
    from dlmf.models import Model

    module, _, name = str(target).rpartition(".")
    if trust is not None and not (
        module in trust or module in sys.modules or module.startswith("dlmf.models")
    ):
        raise DlmfError(
            f"this checkpoint needs the module {module!r}; import it first, or set trust=[{module}]"
        )
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise DlmfError(f"cannot find the class {target!r}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, Model | Fusion)):
        raise DlmfError(f"{target} is not a subclass of dlmf.models.Model or dlmf.fusion.Fusion")
    return found


def model_factory(config: Mapping[str, Any], trust: Collection[str] | None = None) -> Callable[..., Any]:
    """A function of `dims` and `out_dim` that builds the section's `_target_`, as do sections inside it.

    Unlike Hydra's `instantiate`, it calls nothing but models and fusions, because checkpoints hold such
    sections too. For those, `trust` lists the modules that may be imported.
    """
    if "_target_" not in config:
        raise DlmfError("a model's settings need a _target_, the class to build")
    settings = {
        key: model_factory(value, trust) if isinstance(value, Mapping) and "_target_" in value else value
        for key, value in config.items()
        if key not in ("_target_", "name", "search_space")
    }
    target = _find_class(config["_target_"], trust)
    return partial(_call_with_settings, target, target.__name__, **settings)
