"""Settles what a sweep searches, and under which name."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from dlmf.config.run import RunSettings
from dlmf.data.dataset import MultimodalDataset
from dlmf.errors import DlmfError
from dlmf.runs.identity import Identity, digest, run_identity
from dlmf.runs.results import Sweep
from dlmf.search.settings import SearchSettings
from dlmf.search.space import Space, describe_space, grid_size, search_space
from dlmf.tasks import higher_is_better


@dataclass(frozen=True)
class Search:
    """
    Attributes:
        base: the settings that each trial changes.
        identity: all that decides the trials.
    """

    base: RunSettings
    settings: SearchSettings
    space: Space
    identity: Identity
    name: str
    folder: Path

    @property
    def maximises(self) -> bool:
        return higher_is_better(self.base.trainer.monitor)

    @property
    def config(self) -> dict[str, Any]:
        """As config.yaml holds it."""
        decided = self.identity["search"]
        return self.base.plain() | {"search": self.settings.model_dump() | decided}

    def trial_settings(self, trial: FrozenTrial) -> RunSettings:
        """Those with which `dlmf train` repeats the trial."""
        return self.base.among_others().changed(trial.params | {"seed": trial.user_attrs["seed"]})

    def ranked(self, trials: Iterable[FrozenTrial]) -> list[FrozenTrial]:
        """The complete ones, the best first. A tie goes to the earlier."""
        complete = (trial for trial in trials if trial.state == TrialState.COMPLETE)
        return sorted(complete, key=lambda trial: trial.values, reverse=self.maximises)


def define_search(
    base: RunSettings,
    settings: SearchSettings,
    dataset: MultimodalDataset,
    fits_directly: bool,
    folder: Path | None,
    parent: Path,
) -> Search:
    with suppress(DlmfError):
        if settings.as_released:
            old_base, old_settings = settings.as_released
            if _was_begun(
                old := define_search(old_base, old_settings, dataset, fits_directly, folder, parent)
            ):
                return old
    start = run_identity(base, dataset.fingerprint)

    def search_without(fixed: list[str]) -> Search:
        space = search_space(base, settings.space, dataset.dims, [*fixed, *["trainer"] * fits_directly])
        identity = json.loads(
            json.dumps(start | {"search": settings.decisive() | {"space": describe_space(space)}})
        )
        name = str(settings.study or f"{base.model.get('name')}-{base.dataset['name']}-{digest(identity, 8)}")
        grouped = base.logger.name == "wandb" and base.changed({"logger.group": base.logger.group or name})
        fitted = _fit_to_space(settings, space, fits_directly)
        return Search(grouped or base, fitted, space, identity, name, folder or parent / name)

    search, despite_files = map(search_without, (settings.fixed + settings.fixed_by_files, settings.fixed))
    # A file that sets all there is to search, as a saved config does, is only where the search starts.
    return despite_files if not search.space or _was_begun(despite_files) else search


def _was_begun(search: Search) -> bool:
    """The first release searched what files set, and its sweeps go on as they began."""
    stored = Sweep(search.folder).record if (search.folder / "sweep.json").exists() else None
    return (
        stored is not None
        and stored["identity"]["search"] == search.identity["search"]
        and stored["version"] == 1
    )


def _fit_to_space(settings: SearchSettings, space: Space, fits_directly: bool) -> SearchSettings:
    size = grid_size(space)
    if settings.sampler == "grid" and size == float("inf"):
        raise DlmfError("the grid sampler needs a list of choices for every setting, not a range")
    # A direct fit has no randomness, so a point is worth trying only once.
    if settings.sampler == "grid" or not space or (fits_directly and size <= settings.most_trials):
        return settings.model_copy(update={"sampler": "grid", "trials": int(min(settings.most_trials, size))})
    return settings
