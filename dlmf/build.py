"""Datasets and models from their settings."""

import inspect
import sys
from collections.abc import Callable, Collection, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from dlmf.config.values import to_plain
from dlmf.errors import DlmfError

if TYPE_CHECKING:
    from dlmf.data.dataset import MultimodalDataset

T = TypeVar("T")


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

    from dlmf.models.tuned_text import limit_kernel_caches
    from dlmf.pretrained.settings import TextSettings
    from dlmf.pretrained.text import PretrainedEncoder
    from dlmf.pretrained.text_features import encode_dataset, load_for_encoder
    from dlmf.training.settings import choose_device

    settings = TextSettings.read(text, "text_encoder")
    if settings.tuned_layers:
        limit_kernel_caches()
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
