"""`dlmf report`."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from typing import Annotated

from omegaconf import DictConfig
from pydantic import Field
from rich import box
from rich.table import Table as ConsoleTable

from dlmf.cli.launch import run_folder
from dlmf.config.settings import Settings
from dlmf.config.values import to_plain
from dlmf.console import results
from dlmf.errors import DlmfError
from dlmf.report.document import ABSENT, Section, Table, one_line
from dlmf.report.outline import gather, outline
from dlmf.report.sections.robustness import FILE
from dlmf.report.writing import write_sections

# Hydra reads a name such as 2024 as a number.
Name = str | int | float


class ReportSettings(Settings):
    runs: Name | list[Name]
    title: Name
    reference: str | None
    rank_margin: Annotated[float, Field(gt=0, lt=1)]
    robustness: bool
    trust: str | list[str] | None


def _listed(names: Name | Sequence[Name] | None) -> list[str]:
    return [str(names)] if isinstance(names, Name) else list(map(str, names or ()))


def _print_claims(table: Table) -> None:
    for claim, rows in groupby(table.entries, key=lambda row: row[0].text):
        results.print(claim, soft_wrap=True)
        for _, data, _, verdict, evidence in rows:
            place = "" if data.text == ABSENT else f" on {one_line(data.text)}"
            results.print(f"   {verdict.text}{place}: {evidence.text}", soft_wrap=True)


def _print_table(table: Table) -> None:
    rows = [
        [one_line(entry.text) + f"\n{entry.second_line or ''}".rstrip() for entry in row]
        for row in table.entries
    ]
    columns = zip(table.header, *rows, strict=True)
    ends = accumulate(2 + max(map(len, "\n".join(column).splitlines())) for column in columns)
    # The page has the columns that a terminal has no room for.
    shown = max(2, sum(end <= results.width for end in ends))
    printed = ConsoleTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
    for place, name in enumerate(table.header[:shown]):
        printed.add_column(name, justify="left" if place < table.text_columns else "right", overflow="fold")
    for row in rows:
        printed.add_row(*row[:shown])
    results.print(printed)


def publish(title: str, sections: Sequence[Section]) -> None:
    """Write the report to the run folder, and print each part's first table."""
    page = write_sections(title, sections, run_folder())
    for section in sections:
        tables = [block for block in section.blocks if isinstance(block, Table)]
        if tables and section.level == 2:
            results.print(one_line(section.title), style="bold", soft_wrap=True)
            (_print_claims if tables[0].name == "claims" else _print_table)(tables[0])
            results.print()
    results.print(
        f"The report: {page}\nBeside it: report.md, report.tex, tables/ and figures/", soft_wrap=True
    )


def _measure_robustness(folders: Sequence[Path], settings: ReportSettings) -> Iterator[str]:
    """Test the runs of each table's rows on damaged data, and yield what could not be measured."""
    from dlmf.inference.robustness import measure_run

    _, boards = gather(folders, settings.reference)
    for result in (result for board in boards for result in board.rows):
        for seed in result.runs.values():
            try:
                if not (seed.folder / FILE).exists():
                    measure_run(seed.folder, trust=_listed(settings.trust))
            except DlmfError as error:
                yield f"Robustness of {result.label}: {error}"


def run(config: DictConfig) -> None:
    settings = ReportSettings.read(to_plain(config))
    folders = [Path(folder).expanduser() for folder in _listed(settings.runs)]
    failures = list(dict.fromkeys(_measure_robustness(folders, settings))) if settings.robustness else []
    publish(str(settings.title), outline(folders, settings.reference, settings.rank_margin, failures))
