"""The `dataset` section."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from dlmf.config.settings import Amount, Count, Index, Settings
from dlmf.data.benchmarks.registry import BENCHMARKS
from dlmf.data.naming import COLUMN_NAMES, modality_name
from dlmf.data.options import ReadOptions
from dlmf.data.storage import Store
from dlmf.errors import DlmfError

_PAPER_STEPS = 20

# On the command line, a name such as 2024 arrives as a number.
Name = Annotated[
    str, BeforeValidator(lambda name: str(name) if isinstance(name, int | float | PathLike) else name)
]


def as_names(modalities: object) -> list[str] | None:
    if modalities is None:
        return None
    names = modalities.split(",") if isinstance(modalities, str) else modalities
    if not isinstance(names, Sequence | set) or not names:
        raise DlmfError(f"dataset.modalities must list one or more names, such as [audio,video], not {names}")
    return [str(name) for name in names]


class DatasetSettings(Settings):
    """conf/_dataset.yaml describes these, and has the same defaults."""

    name: str
    task: Any = None
    path: Any = None
    modalities: Annotated[list[str] | None, BeforeValidator(as_names)] = None
    mirror: Name | None = None
    root: Name = "data"
    memory_gb: Amount | None = None
    label_key: Name | list[Name] | None = None
    columns: Mapping[str, Name | list[Name] | None] | None = None
    time_axis: int | Mapping[str, int] | None = None
    labels_per_step: bool | None = None
    split_seed: Index = 0
    fold: int | None = None
    folds: Annotated[int, Field(ge=2)] = 5
    align: bool = True
    max_steps: Count | Literal["auto"] | None = "auto"
    sequences: Mapping[str, Name | None] | None = None
    media: Mapping[str, Any] | None = None

    @field_validator("split_seed", "fold", "folds", "align", "max_steps", mode="before")
    @classmethod
    def _from_numpy(cls, value: object) -> object:
        return value.item() if isinstance(value, np.generic) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name not in BENCHMARKS:
            raise ValueError(f"no dataset {self.name!r}; choose from {', '.join(BENCHMARKS)}")
        if self.fold is not None and not 0 <= self.fold < self.folds:
            last = f"{self.folds - 1} with dataset.folds={self.folds}"
            raise ValueError(f"dataset.fold must be from 0 to {last}, not {self.fold}")
        return self

    @property
    def steps_to_keep(self) -> int | None:
        return (_PAPER_STEPS if self.align else None) if self.max_steps == "auto" else self.max_steps

    def options(self, trained: Mapping[str, Any]) -> ReadOptions:
        """What these settings leave open is as it was for the model that `trained` describes, if any."""
        roles = {alias: role for role, aliases in COLUMN_NAMES.items() for alias in aliases[:2]}
        given = {**(self.columns or {}), **({"labels": self.label_key} if self.label_key else {})}
        columns = {
            roles.get(role, modality_name(role)): names if isinstance(names, list) else [names]
            for role, names in given.items()
            if names is not None
        }
        axes = self.time_axis
        limit = None if self.memory_gb is None else self.memory_gb * 2**30
        return ReadOptions(
            self.modalities,
            columns,
            {**BENCHMARKS[self.name].columns, **trained.get("columns", {})},
            trained.get("task", self.task),
            {modality_name(name): axis for name, axis in axes.items()}
            if isinstance(axes, Mapping)
            else trained.get("time_axis")
            if axes is None
            else axes,
            trained.get("labels_per_step") if self.labels_per_step is None else self.labels_per_step,
            sequence_widths=trained.get("sequence_widths", {}),
            zeros_are_absent=trained.get("zeros_are_absent", False),
            store=Store(Path(self.root).expanduser() / "prepared", limit),
        )
