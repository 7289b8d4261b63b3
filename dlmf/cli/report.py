"""`dlmf report`."""

from collections.abc import Iterator, Sequence
from functools import partial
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
from dlmf.report.grouping import gather_leaderboards
from dlmf.report.leaderboard import Leaderboard
from dlmf.report.outline import find, outline
from dlmf.report.paper.board import PaperBoard
from dlmf.report.paper.outline import made_by_paper, paper_outline
from dlmf.report.sections.robustness import FILE
from dlmf.report.writing import PAGE, write_sections

# Hydra reads a name such as 2024 as a number.
Name = str | int | float


class ReportSettings(Settings):
    runs: Name | list[Name]
    title: Name
    reference: str | None
    paper: bool | None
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
        ["\n".join([one_line(entry.text), *(line for line, _ in entry.notes)]) for entry in row]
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


def print_report(sections: Sequence[Section], folder: Path) -> None:
    """Each part's first table, and where the rest is."""
    for section in sections:
        tables = [block for block in section.blocks if isinstance(block, Table)]
        if tables and section.level == 2:
            results.print(one_line(section.title), style="bold", soft_wrap=True)
            (_print_claims if tables[0].name == "claims" else _print_table)(tables[0])
            results.print()
    results.print(
        f"The report: {folder / PAGE}\nBeside it: report.md, report.tex, tables/ and figures/", soft_wrap=True
    )


def publish(title: str, sections: Sequence[Section]) -> None:
    write_sections(title, sections, run_folder())
    print_report(sections, run_folder())


def _measure_robustness(boards: Sequence[Leaderboard], trust: Sequence[str]) -> Iterator[str]:
    """Test the runs of each table's rows on damaged data, and yield what could not be measured."""
    from dlmf.inference.robustness import measure_run

    for row in (row for board in boards for row in board.rows):
        for folder in (result.runs[seed].folder for result in row.results for seed in row.seeds):
            try:
                if not (folder / FILE).exists():
                    measure_run(folder, trust=trust)
            except DlmfError as error:
                yield f"Robustness of {row.label}: {error}"


def run(config: DictConfig) -> None:
    settings = ReportSettings.read(to_plain(config))
    found = find([Path(folder).expanduser() for folder in _listed(settings.runs)], settings.reference)
    on_paper = made_by_paper(found) if settings.paper is None else settings.paper
    failures = []
    if settings.robustness:
        boards = gather_leaderboards(found.results, PaperBoard if on_paper else Leaderboard)
        failures = list(dict.fromkeys(_measure_robustness(boards, _listed(settings.trust))))
    make = partial(paper_outline, rank_margin=settings.rank_margin) if on_paper else outline
    publish(str(settings.title), make(found, settings.reference, failures))
