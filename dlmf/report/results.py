"""Finds finished runs, and pools those that differ in their seed alone."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from dlmf.config.values import flatten
from dlmf.data.naming import some
from dlmf.errors import DlmfError
from dlmf.report.document import MODEL_NAMES
from dlmf.runs.identity import stored_identity
from dlmf.runs.results import Run, read_record

log = logging.getLogger(__name__)

# It marks the folder of a `dlmf compare`.
COMPARISON_FILE = "comparison.json"
COST_FILES = ("flops.json", "resources.json")
# One run of these says all that more seeds would.
DETERMINISTIC = ("constant", "svm", "ridge")
SECTION = r"^(model\.fusion|model|trainer)\."


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file or folder whose content is not what dlmf wrote."""
    try:
        yield
    except DlmfError:
        raise
    except (LookupError, TypeError, ValueError, yaml.YAMLError) as error:
        raise DlmfError(f"{path} is damaged: {' '.join(repr(error).split())[:200]}") from None


@dataclass(eq=False)
class Result:
    """One model with one choice of settings on one dataset, and a run per seed.

    Attributes:
        settings: those that decide the result, with any digest of the model's code, by dotted name.
        record: the first run's run.json.
        search, trials: the folder and size of the search that chose the settings, if one did.
    """

    settings: dict[str, Any]
    record: dict[str, Any]
    search: Path | None = None
    trials: int | None = None
    runs: dict[int, Run] = field(default_factory=dict)

    @property
    def model(self) -> str:
        return str(self.settings["model.name"])

    @property
    def model_name(self) -> str:
        return MODEL_NAMES.get(self.model, self.model)

    def setup(self, ignored: tuple[str, ...] = ()) -> str:
        """What it shares with its like on other folds. A search chooses its settings anew in each."""
        settings = sorted(item for item in self.settings.items() if not item[0].startswith(ignored))
        return repr((self.model, self.trials) if self.search else settings)


@dataclass
class Found:
    results: list[Result] = field(default_factory=list)
    unfinished: list[Path] = field(default_factory=list)
    costs: dict[str, Path] = field(default_factory=dict)


def _walk(root: Path, seen: set[Path]) -> Iterator[tuple[Path, list[str]]]:
    """Each folder once, with its files. Hidden folders, and those inside a run or a search, are skipped."""
    if not root.is_dir():
        raise DlmfError(f"{root} is not a folder; runs= takes the folder of a run, of a sweep, or of many")
    for name, folders, files in os.walk(root, followlinks=True):
        is_new = Path(name).resolve() not in seen
        seen.add(Path(name).resolve())
        descend = is_new and not {"run.json", "sweep.json"} & set(files)
        folders[:] = sorted(folder for folder in folders if descend and not folder.startswith("."))
        if is_new:
            yield Path(name), files


def _deciding_settings(run: Run) -> dict[str, Any]:
    ignored = ("seed", "data_hash", "dataset.", "model.search_space.")
    return {key: value for key, value in flatten(stored_identity(run)).items() if not key.startswith(ignored)}


def _pool(pooled: dict[str, Result], run: Run, search: Path | None = None, trials: int | None = None) -> bool:
    """Add the run to its result, unless that has its seed: a repeat would shrink the spread."""
    with reading(run.folder):
        record = run.record
        result = Result(_deciding_settings(run), record, search, trials)
        key = repr([record["data"]["hash"], record["task"]["name"], search, sorted(result.settings.items())])
        return pooled.setdefault(key, result).runs.setdefault(record["seed"], run) is run


def find_results(roots: Iterable[Path]) -> Found:
    found, seen = Found(), set[Path]()
    pooled: dict[str, Result] = {}
    repeats = []
    for folder, files in (entry for root in roots for entry in _walk(root, seen)):
        found.costs |= {name: folder / name for name in COST_FILES if name in files}
        if {"run.json", "sweep.json"} & set(files) and not Run(folder).finished:
            found.unfinished.append(folder)
        elif "sweep.json" in files:
            with reading(folder / "sweep.json"):
                record = read_record(folder / "sweep.json")
                for seed in record["final_seeds"]:
                    _pool(pooled, Run(folder / "final" / f"seed_{seed}"), folder, int(record["trials"]))
        elif "run.json" in files and not _pool(pooled, Run(folder)):
            repeats.append(str(folder))
    if repeats:
        log.warning(
            "Left out %d run(s) that repeat another's settings and seed: %s", len(repeats), some(repeats)
        )
    found.results = list(pooled.values())
    return found


def match_up(sets: Sequence[Sequence[Result]], ignored: tuple[str, ...] = ()) -> list[dict[int, Result]]:
    """The results that have one `setup`, by the place of their set. Repeats in a set pair off in order."""
    alike: dict[tuple[str, int], dict[int, Result]] = defaultdict(dict)
    for place, results in enumerate(sets):
        seen: Counter[str] = Counter()
        for result in results:
            seen[setup := result.setup(ignored)] += 1
            alike[setup, seen[setup]][place] = result
    return list(alike.values())


def labels_of(results: Sequence[Result]) -> Iterator[str]:
    """Name each by its model and, among results of one model, by what sets it apart."""
    for result in results:
        rivals = [other for other in results if other.model == result.model]
        searches = [str(other.search.absolute()) for other in rivals if other.search]
        if result.search and len(searches) > 1:
            details = [os.path.relpath(result.search, os.path.commonpath(searches))]
        elif result.search:
            details = []
        else:
            plain = [other for other in rivals if not other.search]
            details = [
                f"{re.sub(SECTION, '', key)}={value}"
                for key, value in result.settings.items()
                if any(other.settings.get(key) != value for other in plain)
            ] or ["no search"] * bool(searches)
        yield result.model_name + (f" ({', '.join(details)})" if details else "")
