"""What `dlmf compare` runs: every model, on every fold of every subset of the modalities."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field

from dlmf.build import build_training_dataset
from dlmf.comparison.experiments import Experiment
from dlmf.config.composing import Given
from dlmf.config.run import RunSettings
from dlmf.config.settings import Count, Index, Settings
from dlmf.data.dataset import MultimodalDataset
from dlmf.errors import DlmfError
from dlmf.pretrained.settings import TEXT
from dlmf.report.results import DETERMINISTIC
from dlmf.search.settings import SearchSettings, read_sweep

# What those who know `dlmf sweep` would type.
SYNONYMS = {"trials": "search.trials", "seeds": "search.final_seeds", "folds": "dataset.folds"}
TAKES_A_LIST = "compare takes its models as a list, such as models=[mine.yaml,dual_lmf]"
Subset = tuple[str, ...] | None


class CompareSettings(Settings):
    """conf/compare.yaml describes them."""

    trials: Index
    seeds: Count
    folds: Annotated[int, Field(ge=2)] | None
    ablate: bool | list[Annotated[list[str], Field(min_length=1)]]
    reference: str | None
    title: str | int | float
    dry_run: bool


@dataclass(frozen=True)
class Entrant:
    """A model, with the settings that `dlmf train` or `dlmf sweep` would give it."""

    base: RunSettings
    search: SearchSettings

    @property
    def name(self) -> str:
        return str(self.base.model["name"])

    @property
    def folder(self) -> str:
        return _safe(self.name)


def _safe(name: str) -> str:
    return re.sub(r"[^\w+-]", "_", name)


@contextmanager
def _only_warnings() -> Iterator[None]:
    logger = logging.getLogger("dlmf.data")
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)


def _read(config: Mapping[str, Any], given: Given) -> tuple[CompareSettings, Entrant]:
    own = {name: config[name] for name in CompareSettings.model_fields}
    for name, synonym in SYNONYMS.items():
        section, key = synonym.split(".")
        if synonym in given.typed and (name != "folds" or config["dataset"]["fold"] is None):
            own[name] = config[section][key]
    settings = CompareSettings.read(own)
    if settings.folds and config["dataset"]["fold"] is not None:
        raise DlmfError("folds=N runs every fold, and dataset.fold only one; give one of the two")
    rest = {name: section for name, section in config.items() if name not in (*own, "models")}
    rest["search"] = rest["search"] | {"trials": settings.trials or 1, "final_seeds": settings.seeds}
    return settings, Entrant(*read_sweep(rest, given))


@dataclass(frozen=True)
class Lineup:
    """The models of a comparison, and what they are compared on. `data` is given if it is in memory."""

    settings: CompareSettings
    entrants: Sequence[Entrant]
    data: Any = None

    @classmethod
    def read(
        cls, models: object, compose_for: Callable[[Any], tuple[Mapping[str, Any], Given]], data: Any = None
    ) -> Self:
        """`compose_for` gives the command's settings with one of the `models` chosen."""
        if not isinstance(models, list | tuple) or not models:
            raise DlmfError(f"models must be a list, such as [mine.yaml,dual_lmf], not {models!r}")
        settings, entrants = zip(*(_read(*compose_for(model)) for model in models), strict=True)
        folders = [entrant.folder.lower() for entrant in entrants]
        if twice := [one.name for one in entrants if folders.count(one.folder.lower()) > 1]:
            raise DlmfError(f"two of the models are named {twice[0]}; give each its own `name` in its file")
        names = [entrant.name for entrant in entrants]
        if settings[0].reference not in (None, *names):
            raise DlmfError(f"reference={settings[0].reference} is not one of the models: {', '.join(names)}")
        return cls(settings[0], entrants, data)

    @property
    def data_name(self) -> str:
        """For a folder."""
        dataset = self.entrants[0].base.dataset
        return _safe(Path(str(dataset["path"] or dataset["name"])).stem)

    def _subsets(self, names: tuple[str, ...]) -> list[Subset]:
        """None stands for all the modalities."""
        wanted = self.settings.ablate
        if isinstance(wanted, bool):
            all_but_one = [[name for name in names if name != other] for other in names]
            wanted = [*all_but_one, *([name] for name in names)] if wanted else []
        if unknown := [name for subset in wanted for name in subset if name not in names]:
            raise DlmfError(f"ablate names {unknown[0]!r}, but the modalities are {', '.join(names)}")
        subsets = dict.fromkeys(tuple(name for name in names if name in subset) for subset in wanted)
        return [None, *(subset for subset in subsets if 0 < len(subset) < len(names))]

    def _on(self, entrant: Entrant, subset: Subset, fold: int | None) -> RunSettings:
        changes: dict[str, Any] = {} if subset is None else {"dataset.modalities": list(subset)}
        if fold is not None:
            changes |= {"dataset.fold": fold, "dataset.folds": self.settings.folds}
        if subset is not None and TEXT not in subset:
            changes["text_encoder"] = {"name": "none"}
        return entrant.base.changed(changes)

    def experiments(self, root: Path) -> Iterator[Experiment]:
        """Those on the same data come together, since only the latest data stays loaded."""

        @lru_cache(maxsize=1)
        def load(subset: Subset, fold: int | None) -> MultimodalDataset:
            # The first reading has logged what the data holds.
            with _only_warnings() if load.cache_info().misses > 1 else nullcontext():
                return build_training_dataset(self._on(self.entrants[0], subset, fold).plain(), self.data)

        count = self.settings.folds
        folds: Sequence[int | None] = range(count) if count else [None]
        for subset, fold in product(self._subsets(tuple(load(None, folds[0]).dims)), folds):
            place = ["only_" + _safe("+".join(subset))] if subset else []
            place += [] if fold is None else [f"fold_{fold}_of_{count}"]
            at = partial(Experiment.at, root, load=partial(load, subset, fold))
            for entrant in self.entrants:
                name, settings = "/".join([entrant.folder, *place]), self._on(entrant, subset, fold)
                if self.settings.trials:
                    yield at(f"{name}/search", settings, search=entrant.search)
                    continue
                seeds = 1 if entrant.name in DETERMINISTIC else self.settings.seeds
                for seed in range(settings.seed, settings.seed + seeds):
                    yield at(f"{name}/seed_{seed}", settings.changed({"seed": seed}))
