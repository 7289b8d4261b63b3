"""The `search` settings. conf/search/_search.yaml holds their defaults, and docs/sweeps.md describes them."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from dlmf.config.composing import Given
from dlmf.config.run import RunSettings
from dlmf.config.settings import Count, Index, Settings
from dlmf.errors import DlmfError
from dlmf.recipes import apply_recipe, before_recipes

MAX_TRIALS = 100_000
# The paper's budget, which a search that stops by itself never passes.
MAX_AUTOMATIC_TRIALS = 2000


class SearchSettings(Settings):
    """
    Attributes:
        fixed, fixed_by_files: the settings that the user gave, which are not searched.
        as_released: what `read_sweep` gave before there were recipes, since a sweep may have begun then.
    """

    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS)] | None
    sampler: Literal["tpe", "random", "grid"]
    prune: bool
    first_rung: Count
    reduction: Annotated[int, Field(ge=2)]
    finalists: Count | None
    reruns: Count
    final_seeds: Count
    concurrency: Count | None
    storage: str | None
    study: str | int | None
    worker: Index
    space: Any
    fixed: list[str] = Field([], exclude=True)
    fixed_by_files: list[str] = Field([], exclude=True)
    as_released: Any = Field(None, exclude=True)

    @field_validator("storage")
    @classmethod
    def _is_postgres(cls, url: str | None) -> str | None:
        if url is not None and not url.startswith("postgres"):
            raise ValueError(
                "search.storage must start with postgresql://, or be null for a file in the folder"
            )
        return url

    @property
    def most_trials(self) -> int:
        return self.trials or MAX_AUTOMATIC_TRIALS

    @property
    def patience(self) -> int | None:
        """That of a trial which overfits. Waiting out the trainer's would take half of a search."""
        return 2 * self.first_rung if self.prune else None

    def decisive(self) -> dict[str, Any]:
        """The settings, the space aside, that a study cannot change once it has begun."""
        return self.model_dump(include={"sampler", "prune", "first_rung", "reduction"}, exclude_defaults=True)


def read_sweep(config: Mapping[str, Any], given: Given) -> tuple[RunSettings, SearchSettings]:
    """The settings that trials start from, and the search's. A space that the user wrote overrules a file."""
    base, search = _read(apply_recipe(config, given), given)
    if config["recipe"] != "auto":
        with suppress(DlmfError):
            search = search.model_copy(update={"as_released": _read(before_recipes(config), given)})
    return base, search


def _read(config: Mapping[str, Any], given: Given) -> tuple[RunSettings, SearchSettings]:
    base = RunSettings.read({name: section for name, section in config.items() if name != "search"})
    if base.needs_trainer:
        raise DlmfError(
            f"a sweep cannot use {base.needs_trainer}; search without it, and add it to best.yaml"
        )
    spaces = ("search.space.", "model.search_space.")
    named = [
        name.removeprefix(p) for name in given.typed | given.in_files for p in spaces if name.startswith(p)
    ]
    fixed = {
        "fixed": [name for name in given.typed if "." in name],
        "fixed_by_files": [
            name for name in given.in_files if not any(f"{n}.".startswith(f"{name}.") for n in named)
        ],
    }
    return base, SearchSettings.read(config["search"] | fixed, "search")
