"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable
from importlib.util import find_spec
from numbers import Integral


class DlmfError(ValueError):
    """Bad input. The command line shows the message alone, so it must name the cause."""


class DivergedError(DlmfError):
    """Training produced a loss that is not finite."""


def require_positive_integers(**settings: object) -> None:
    """Refuse any of the named settings that is not a whole number of at least 1."""
    for name, value in settings.items():
        if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < 1:
            raise DlmfError(f"{name} must be a whole number of at least 1, not {value!r}")


def require_weights(**settings: object) -> None:
    """Refuse any of the named settings that is not a finite number of at least 0."""
    for name, value in settings.items():
        if not isinstance(value, int | float) or not 0 <= value < float("inf"):
            raise DlmfError(f"{name} must be a number of at least 0, not {value!r}")


def require_extra(extra: str, *packages: str) -> None:
    """Refuse to go on without the packages of an optional extra."""
    for package in packages:
        if find_spec(package) is None:
            raise DlmfError(
                f"{package} is not installed; in dlmf's source folder, run: pip install '.[{extra}]'"
            )


def no_such_setting(name: str, known: Iterable[str]) -> str:
    known = list(known)
    close = [key for key in known if key.rpartition(".")[2] == name.rpartition(".")[2]]
    close = close or difflib.get_close_matches(name, known, n=1)
    return f"no setting {name!r}" + (f"; did you mean {' or '.join(close)}?" if close else "")
