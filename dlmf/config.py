"""Composes settings from conf/, and builds objects from them. Outside cli/, only this module knows Hydra."""

from pathlib import Path

# A wheel holds conf/ inside the package; a checkout holds it beside.
_PACKAGE = Path(__file__).parent
CONFIG_FOLDER = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def describe_config_error(error: Exception) -> str:
    return str(error).splitlines()[0]
