"""A comparison from its plan to its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from dlmf.comparison.plan import Lineup
from dlmf.comparison.running import Omissions, run_missing
from dlmf.files import write_json
from dlmf.report.document import Plot, Section, Table
from dlmf.report.outline import find, outline
from dlmf.report.results import COMPARISON_FILE
from dlmf.report.writing import write_sections
from dlmf.runs.folders import writing_to
from dlmf.runs.results import read_record

COMPARISON_VERSION = 1


@dataclass(frozen=True, repr=False)
class ComparisonResult:
    """A finished comparison, whose report is in `folder`. After a dry run it has no sections."""

    folder: Path
    sections: Sequence[Section]
    omissions: Omissions

    def __repr__(self) -> str:
        return f"ComparisonResult({str(self.folder)!r}; tables: {', '.join(self.tables)})"

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The unrounded figures of each table: "scores", "differences", "modalities" and so on."""
        found: dict[str, list[dict[str, object]]] = {}
        for block in (block for section in self.sections for block in section.blocks):
            if isinstance(block, Table):
                found.setdefault(block.name.partition("_")[2], []).extend(block.records)
        return {name: pd.DataFrame(records) for name, records in found.items()}


def _replace_report(title: str, sections: Sequence[Section], folder: Path) -> None:
    """A table that only the last report had could be pasted as if it were this one's, so it goes."""
    record = folder / COMPARISON_FILE
    before = set(read_record(record).get("names", ()))
    names = {block.name for part in sections for block in part.blocks if isinstance(block, Table | Plot)}
    write_sections(title, sections, folder)
    for path in (*folder.glob("tables/*.*"), *folder.glob("figures/*.*")):
        if path.stem in before - names:
            path.unlink()
    write_json(record, {"version": COMPARISON_VERSION, "names": sorted(names)})


def run_comparison(lineup: Lineup, folder: Path) -> ComparisonResult:
    """Run what the folder lacks, and report on this lineup's cells, whatever else the folder holds."""
    settings, first = lineup.settings, lineup.entrants[0]
    experiments = list(lineup.experiments(folder))
    with writing_to(folder):
        if not (folder / COMPARISON_FILE).exists():
            write_json(folder / COMPARISON_FILE, {"version": COMPARISON_VERSION, "names": []})
        omissions = run_missing(experiments, first.search.concurrency, settings.dry_run)
        if settings.dry_run:
            return ComparisonResult(folder, [], omissions)
        if not (finished := [one.cell.folder for one in experiments if one.cell.finished]):
            omissions.require_no_failure()
        sections = outline(find(finished), settings.reference or first.name, omissions.sentences)
        _replace_report(str(settings.title), sections, folder)
    return ComparisonResult(folder, sections, omissions)
