"""Which data each target runs on."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dlmf.build import build_dataset
from dlmf.config.composing import compose
from dlmf.data.benchmarks.registry import PUBLISHED_DATASETS
from dlmf.data.dataset import MultimodalDataset
from dlmf.errors import DlmfError
from dlmf.paper.plan import TARGETS

log = logging.getLogger(__name__)


def _named_datasets(path: Path) -> list[str]:
    words = re.split(r"[^a-z]+", path.name.lower())
    return [name for name in PUBLISHED_DATASETS if name in words]


def _entries_by_dataset(folder: Path) -> dict[str, list[Path]]:
    entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    found = {name: [path for path in entries if name in _named_datasets(path)] for name in PUBLISHED_DATASETS}
    return {name: paths for name, paths in found.items() if paths}


def locate_data(targets: Sequence[str], data: Any, name: str | None) -> dict[str, dict[str, Path | None]]:
    """Per target that needs data, the path of each of its datasets. None is a download, or the demo.

    Args:
        data: None, "demo", one dataset's file or folder, or a folder with an entry named after each dataset.
        name: the one dataset to run on, if the user chose one.
    """
    wanted = {target: TARGETS[target] for target in targets if TARGETS[target]}
    if data == "demo":
        name, data = "demo", None
    if data is None:
        return {target: dict.fromkeys([name] if name else names) for target, names in wanted.items()}
    path = Path(str(data)).expanduser().absolute()
    if not path.exists():
        raise DlmfError(f"data={data} does not exist; give a file, a folder, or demo")
    named = _named_datasets(path)
    entries = _entries_by_dataset(path) if path.is_dir() and not named and not name else {}
    if not entries:
        name = name or (named[0] if len(named) == 1 else "custom")
        log.info("Reading %s as dataset=%s", path, name)
        return {target: {name: path} for target in wanted}

    for dataset in dict.fromkeys(dataset for names in wanted.values() for dataset in names):
        if dataset not in entries:
            log.warning("Going on without %s: nothing in %s has that name", dataset, path)
        elif len(entries[dataset]) > 1:
            choices = " or ".join(entry.name for entry in entries[dataset])
            raise DlmfError(f"in {path}, {dataset} could be {choices}; point at one of them")
    located: dict[str, dict[str, Path | None]] = {
        target: {dataset: entries[dataset][0] for dataset in names if dataset in entries}
        for target, names in wanted.items()
    }
    if wanted and not any(located.values()):
        raise DlmfError(f"{path} has none of the datasets of {', '.join(wanted)}")
    return located


def load(name: str, path: Path | None, settings: dict[str, Any]) -> tuple[dict[str, Any], MultimodalDataset]:
    """The whole `dataset` section and its data. `settings` are the user's, and may have no task."""
    task = settings["task"] or compose("inspect", [f"dataset={name}"])["dataset"]["task"]
    section = settings | {"name": name, "task": task, "path": path and str(path)}
    return section, build_dataset(section)
