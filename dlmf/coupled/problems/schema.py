"""The contents of a problem file. docs/coupled-command.md describes each setting."""

from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from dlmf.errors import DlmfError


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class FileSpec(Strict):
    """An array in a file. `key` picks one of several; the rest is for CSV files."""

    file: str
    key: str | None = None
    header: bool | None = None
    id_column: bool | str | None = None
    decimal: Literal[".", ","] | None = None


Numbers = list[float] | list[list[float]] | str | FileSpec


class ModeSpec(Strict):
    name: str | None = None
    start: float | None = None
    step: float = 1.0
    coordinates: Numbers | None = None
    range: tuple[float, float] | None = None
    drop: list[int] = []


class MissingSpec(Strict):
    """Entries where the coordinate of `mode` is at most that of `at_most`, plus `plus`: a band of scatter."""

    mode: int | str
    at_most: int | str
    plus: float = 0.0


Modes = bool | str | list[int | str] | None


class ModeSettings(Strict):
    """What can be set for one dataset or for all."""

    nonnegative: Modes = None
    unimodal: Modes = None
    smooth: dict[int | str, float] | None = None
    sparse: dict[int | str, float] | None = None
    centre: Modes = None
    scale: Modes = None
    fixed: Modes = None

    @field_validator("nonnegative", "unimodal", "centre", "scale", "fixed", mode="before")
    @classmethod
    def _numbers_are_not_flags(cls, modes: Any) -> Any:
        if type(modes) is int:
            raise ValueError("should be true, false, a mode's name or a list of modes")
        return modes


class TensorSettings(ModeSettings):
    rank: int | None = None
    noise: float | None = None
    power: float | None = None
    dispersion: float | None = None
    samples: int | str = 0


class DatasetSpec(FileSpec, TensorSettings):
    shape: list[int] | None = None
    modes: list[ModeSpec] | None = None
    missing_where: MissingSpec | None = None

    @field_validator("modes", mode="before")
    @classmethod
    def _names_stand_for_modes(cls, modes: Any) -> Any:
        return (
            [m if isinstance(m, dict) else {"name": m} for m in modes] if isinstance(modes, list) else modes
        )


class CouplingSpec(Strict):
    modes: dict[str, int | str]
    # YAML reads 1e-3 as text, which must not be taken for the name of a file.
    sigma: float | Numbers | None = Field(None, union_mode="left_to_right")
    maps: Literal["interpolate", "dirichlet"] | dict[str, Numbers] | None = None
    offset: Numbers | None = None
    components: int | dict[str, list[int]] | None = None
    by_position: bool = False
    power: float | None = None
    dispersion: float | None = None


class SelectSpec(Strict):
    ranks: list[int | list[int]] | None = None
    sigmas: list[float] | None = None
    holdout: float = 0.1
    repeats: int = 3


class FitSettings(ModeSettings):
    """What both a problem file and the command line can set. None leaves the choice to the next in line."""

    rank: int | list[int] | None = None
    sigma: float | None = None
    pin_scale: bool | None = None
    shrink_missing: float | None = None
    compress: int | None = None
    starts: int | None = None
    max_iterations: int | None = None
    tolerance: float | None = None
    seed: int | None = None
    device: str | None = None
    split_half: bool | None = None
    select: SelectSpec = SelectSpec()


class ProblemSpec(FitSettings):
    version: Literal[1] = 1
    datasets: dict[str, DatasetSpec]
    couplings: list[CouplingSpec] = []


Spec = TypeVar("Spec", bound=Strict)


def validated(kind: type[Spec], content: Any, where: object) -> Spec:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        # pydantic also lists the members of a union that it tried, which mean nothing to users.
        steps, inside = [], content
        for step in first["loc"]:
            if (isinstance(inside, dict) and step in inside) or (
                isinstance(inside, list) and isinstance(step, int)
            ):
                steps.append(str(step))
                inside = dict(enumerate(inside)).get(step) if isinstance(inside, list) else inside[step]  # type: ignore[arg-type]
        place = ".".join(steps) or "the file"
        if first["type"] == "missing":
            raise DlmfError(f"{where}: {place} lacks {first['loc'][-1]}") from error
        if first["type"] == "extra_forbidden":
            raise DlmfError(f"{where}: {place} is not a setting") from error
        message = "should hold settings, as name: value" if first["type"] == "model_type" else first["msg"]
        message = message.removeprefix("Input ").removeprefix("Value error, ")
        raise DlmfError(f"{where}: {place} {message}, not {first['input']!r:.60}") from error


class _UniqueKeyLoader(yaml.SafeLoader):
    """PyYAML keeps the last of two equal keys, which would drop a dataset without a word."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        keys = [key.value for key, _ in node.value]
        for position, (key, _) in enumerate(node.value):
            if key.value in keys[:position]:
                raise yaml.MarkedYAMLError(problem=f"{key.value} appears twice", problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


def read_problem_file(path: Path) -> ProblemSpec:
    try:
        content = yaml.load(path.read_bytes(), _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DlmfError(f"{path}{line}: {error.problem}") from error
    except yaml.YAMLError as error:
        raise DlmfError(f"{path} is not YAML in UTF-8: {str(error).splitlines()[0]}") from error
    return validated(ProblemSpec, content, path)
