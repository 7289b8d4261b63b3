"""One search or one training run, with the cell that keeps its result."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dlmf.comparison.cells import Cell
from dlmf.config.run import RunSettings
from dlmf.data.dataset import MultimodalDataset
from dlmf.runs.identity import run_identity
from dlmf.search.settings import SearchSettings

Load = Callable[[], MultimodalDataset]
# `finalists` and `reruns` at their defaults stay out of a cell's key, which keeps older cells current.
USUAL_CHOICE = None, 2


@dataclass(frozen=True)
class Experiment:
    """`load` gives its data, so that not every fold and subset of a dataset need be in memory at once."""

    cell: Cell
    settings: RunSettings
    load: Load
    search: SearchSettings | None = None

    @classmethod
    def at(
        cls,
        root: Path,
        name: str,
        settings: RunSettings,
        load: Load,
        search: SearchSettings | None = None,
    ) -> Self:
        """In the folder `name` under `root`."""
        identity = run_identity(settings, load().fingerprint)
        if search is None:
            return cls(Cell(root, name, identity), settings, load)
        fixed = sorted([*search.fixed, *search.fixed_by_files])
        identity["search"] = search.decisive() | {"space": search.space, "fixed": fixed}
        if (choice := (search.finalists, search.reruns)) != USUAL_CHOICE:
            identity["choice"] = choice
        cell = Cell(root, name, identity, trials=search.most_trials, seeds=search.final_seeds)
        return cls(cell, settings, load, search)

    @property
    def kind(self) -> str:
        """Shared by a model's seeds and folds on one dataset, which cost alike and are refused alike."""
        dataset = self.settings.dataset
        return repr([dataset["name"], dataset["modalities"], self.settings.model, not self.search])
