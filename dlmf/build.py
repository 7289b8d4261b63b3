"""Datasets, models and other objects from their settings."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from traceback import extract_tb
from typing import TYPE_CHECKING, Any

from dlmf.config.run import RunSettings
from dlmf.config.user_files import is_trusted
from dlmf.config.values import flatten, to_plain
from dlmf.errors import DlmfError

if TYPE_CHECKING:
    from dlmf.data.dataset import MultimodalDataset

NOT_ARGUMENTS = ("_target_", "name", "search_space")


def _call_with_settings(function: Callable[..., Any], owner: str, /, **settings: Any) -> Any:
    try:
        inspect.signature(function).bind(**settings)
    except TypeError as error:
        raise DlmfError(f"wrong settings for {owner}: {error}") from None
    return function(**settings)


def build_dataset(config: Mapping[Any, Any], data: Any = None, **options: Any) -> "MultimodalDataset":
    """Load what a `dataset` section describes. `data` in memory takes the place of its path."""
    from dlmf.data.loading import load_dataset
    from dlmf.media.reading import RecordingReader

    section = to_plain(config)
    settings = section | {"reader": RecordingReader(modalities=section.get("modalities"))} | options
    return _call_with_settings(
        load_dataset, "the dataset", **settings | ({} if data is None else {"path": data})
    )


def build_training_dataset(config: Mapping[Any, Any], data: Any = None) -> "MultimodalDataset":
    """The data that a run's or a sweep's settings describe: the `dataset`, through any `text_encoder`."""
    from dlmf.media.reading import RecordingReader

    section, text = to_plain(config["dataset"]), to_plain(config["text_encoder"])
    has_encoder = text.pop("name", None) != "none"
    reader = RecordingReader(config["trainer"]["device"], section["modalities"], makes_text=not has_encoder)
    if not has_encoder:
        return build_dataset(section, data, reader=reader)

    from dlmf.pretrained.settings import TextSettings
    from dlmf.pretrained.text import TextEncoder
    from dlmf.pretrained.text_features import encode_dataset, load_for_encoder
    from dlmf.runtime import choose_device, limit_kernel_caches

    settings = TextSettings.read(text, "text_encoder")
    if settings.tuned_layers:
        limit_kernel_caches()
    dataset = load_for_encoder(partial(build_dataset, section, data, reader=reader), section["modalities"])
    cache = Path(str(section["root"])).expanduser() / "prepared"
    device = choose_device(config["trainer"]["device"])
    return encode_dataset(dataset, TextEncoder(settings), cache, device)


class Factory(partial[Any]):
    """A class with its settings. Calling it builds one, and names the class in any complaint about them."""

    def __call__(self, /, *arguments: Any, **more: Any) -> Any:
        try:
            return super().__call__(*arguments, **more)
        except DlmfError:
            raise
        except Exception as error:
            # What fails deeper inside the user's own code is a bug, and needs its traceback.
            is_library = self.func.__module__.startswith(("torch", "pytorch_lightning"))
            if is_library or (isinstance(error, TypeError) and len(extract_tb(error.__traceback__)) == 1):
                raise DlmfError(f"wrong settings for {self.func.__name__}: {error}") from None
            raise


def _find_class(target: object, base: type, trust: Collection[str] | None) -> type:
    # Lightning has two packages of the same classes, and they cannot be mixed.
    module, _, name = re.sub(r"^lightning\.pytorch", "pytorch_lightning", str(target)).rpartition(".")
    if trust is not None and not is_trusted(target, trust):
        raise DlmfError(
            f"this checkpoint needs the module {module!r}; import it first, or set trust=[{module}]"
        )
    try:
        found = getattr(import_module(module), name)
    except (ImportError, AttributeError, ValueError) as error:
        raise DlmfError(f"cannot find the class {target!r}: {error}") from None
    if not (isinstance(found, type) and issubclass(found, base)):
        raise DlmfError(f"{target} is not a subclass of {base.__name__}")
    return found


def factory(section: Mapping[str, Any], base: type, trust: Collection[str] | None = None) -> Factory:
    """The section's `_target_`, a subclass of `base`, with its settings. A section inside it is a module's.

    Unlike Hydra's `instantiate`, it calls nothing else, because checkpoints and experiment files hold such
    sections too. For a checkpoint, `trust` lists the modules that may be imported.
    """
    from torch import nn

    def built(value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        if "_target_" in value:
            return factory(value, nn.Module, trust)
        return {key: built(item) for key, item in value.items()}

    if "_target_" not in section:
        raise DlmfError(f"the settings of a {base.__name__} need a _target_, the class to build")
    settings = {key: built(value) for key, value in section.items() if key not in NOT_ARGUMENTS}
    return Factory(_find_class(section["_target_"], base, trust), **settings)


def model_factory(section: Mapping[str, Any], trust: Collection[str] | None = None) -> Factory:
    """A function of `dims` and `out_dim` that builds a `Model`."""
    from dlmf.models import Model

    return factory(section, Model, trust)


def classes_in(settings: RunSettings) -> dict[str, type]:
    """Every class that the settings name, by that name."""
    sections = settings.model_dump(include={"model", "optimizer", "scheduler", "callbacks"})
    targets = sorted({value for key, value in flatten(sections).items() if key.endswith("_target_")})
    return {target: _find_class(target, object, None) for target in targets}
