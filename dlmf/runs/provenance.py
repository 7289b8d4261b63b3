"""Which code made a result."""

import json
import platform
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

PACKAGES = ("dlmf", "torch", "pytorch-lightning", "numpy", "hydra-core", "optuna")
CHECKOUT = Path(__file__).parents[2]


def _git_commit() -> str | None:
    """The checkout's commit, with "-dirty" after uncommitted edits, or the one that pip installed."""
    try:
        if (CHECKOUT / ".git").exists():
            command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
            described = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, check=True)
            return described.stdout.strip()
        origin = json.loads(metadata.distribution("dlmf").read_text("direct_url.json") or "{}")
        return origin.get("vcs_info", {}).get("commit_id")
    except (OSError, subprocess.CalledProcessError, metadata.PackageNotFoundError):
        return None


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def provenance() -> dict[str, Any]:
    versions = {"python": platform.python_version()} | {package: _version(package) for package in PACKAGES}
    return {"git_commit": _git_commit(), "versions": versions}
