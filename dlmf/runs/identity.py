"""What makes two runs the same run. Folders, studies and reports all decide it here."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from dlmf.build import classes_in
from dlmf.config.run import HARDWARE_SETTINGS, RunSettings
from dlmf.config.values import flatten
from dlmf.errors import DlmfError
from dlmf.runs.code import code_digests
from dlmf.runs.results import Run

Identity = dict[str, Any]


def _without_nulls(section: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: _without_nulls(value) if isinstance(value, Mapping) else value
        for key, value in section.items()
        if value is not None
    }


def _identity(settings: RunSettings, data_hash: str, code: Mapping[str, str]) -> Identity:
    """A setting that is null, or at its default in `RunSettings`, is left out.

    So one that is added later changes the identity of no earlier run. The data and a text encoder's files
    count by their content, so that they may move.
    """
    ignored = {"dataset": True, "logger": True, "trainer": HARDWARE_SETTINGS, "text_encoder": {"model"}}
    identity = settings.model_dump(mode="json", exclude_defaults=True, exclude=ignored)  # type: ignore[arg-type]
    identity |= {"dataset": {"task": settings.dataset["task"]}, "data_hash": data_hash, "code": code or None}
    return _without_nulls(identity)


def run_identity(settings: RunSettings, data_hash: str) -> Identity:
    """All that decides a run's result: its settings, its data, and the code of the classes that it names."""
    return _identity(settings, data_hash, code_digests(classes_in(settings).values()))


def stored_identity(run: Run) -> Identity:
    record, config = run.record, run.config
    try:
        settings = RunSettings.read(config)
    except DlmfError as error:
        raise DlmfError(f"{run.folder / 'config.yaml'} is damaged: {error}") from None
    return _identity(settings, record["data"]["hash"], record.get("code", {}))


def digest(identity: Any, length: int) -> str:
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:length]


def require_same(before: Identity, now: Identity, holder: str, version: int, remedy: str = "folder") -> None:
    """Refuse to mix new work into results that other settings, data or code gave.

    `version` is the stored format's. Version 1 did not record the user's own code, so it is taken to be
    today's, and callers record that.
    """
    before, now = flatten(before), flatten(now)
    if version == 1 and "code.own" in now:
        before.setdefault("code.own", now["code.own"])
    for key in before | now:
        if before.get(key) != now.get(key):
            was, wanted = (side.get(key, "its default") for side in (before, now))
            other = {"data_hash": "other data", "code": "another version of the model's code"}
            change = other.get(key.partition(".")[0], f"{key}={was}, not {wanted}")
            raise DlmfError(f"{holder} was started with {change}; choose another {remedy}")
