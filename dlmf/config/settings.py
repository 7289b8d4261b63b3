"""The base of every typed section of settings."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dlmf.errors import DlmfError, no_such_setting

Count = Annotated[int, Field(ge=1)]
Index = Annotated[int, Field(ge=0)]
# A whole number stays whole, because stored runs are known by their settings as they were typed.
Amount = Annotated[float | int, Field(ge=0)]
Chance = Annotated[float | int, Field(ge=0, lt=1)]


class Settings(BaseModel):
    """A section of the config. A name that it lacks, or a value of the wrong kind, is refused in one line.

    Today's defaults are in conf/. A field has a default here only if it is newer than some stored runs, and
    that default is what those runs did.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    @classmethod
    def read(cls, section: Mapping[str, Any], name: str = "") -> Self:
        """Check `section`, which users know as `name`."""
        try:
            return cls.model_validate(section)
        except ValidationError as error:
            raise DlmfError(_describe(error, section, name)) from None


def _describe(error: ValidationError, section: Any, name: str) -> str:
    # An unknown name is the likeliest cause of any other complaint, such as a missing one.
    problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    first, path, value = problems[0], [name] * bool(name), section
    # Pydantic's location also names the members of a union, which mean nothing to a user.
    for key in map(str, first["loc"]):
        if isinstance(value, Mapping) and (key in value or first["type"] == "missing"):
            path, siblings, value = [*path, key], list(value), value.get(key)
    setting = ".".join(path)
    if first["type"] == "extra_forbidden":
        return no_such_setting(setting, [".".join([*path[:-1], key]) for key in siblings if key != path[-1]])
    if first["type"] == "missing":
        return f"the setting {setting} is missing"
    if first["type"] == "value_error":
        return str(first["ctx"]["error"])
    wanted = first["msg"].removeprefix("Input should be ").replace("a valid ", "of type ")
    return f"{setting} must be {wanted}, not {first['input']!r}"
