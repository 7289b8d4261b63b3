"""`dlmf report`."""

from collections.abc import Sequence
from pathlib import Path

from omegaconf import DictConfig
from rich import box
from rich.table import Table as ConsoleTable

from dlmf.cli.launch import run_folder
from dlmf.config import to_plain
from dlmf.console import results
from dlmf.report.document import Entry, Section, Table, one_line
from dlmf.report.outline import outline
from dlmf.report.writing import write_sections


def _print_table(title: str, table: Table) -> None:
    def text(entry: Entry) -> str:
        return one_line(entry.text) + ("" if entry.quoted is None else f"\npaper: {entry.quoted}")

    printed = ConsoleTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    # The page has the columns that a terminal has no room for.
    widths = [max(len(row[place].text) for row in table.entries) + 2 for place in range(len(table.header))]
    shown = max(
        2, table.text_columns, sum(sum(widths[: end + 1]) <= results.width for end in range(len(widths)))
    )
    for place, name in enumerate(table.header[:shown]):
        printed.add_column(name, justify="left" if place < table.text_columns else "right", overflow="fold")
    for row in table.entries:
        printed.add_row(*map(text, row[:shown]))
    results.print(one_line(title), printed, "")


def publish(title: str, sections: Sequence[Section]) -> None:
    """Write the report to the run folder, and print each part's first table."""
    page = write_sections(title, sections, run_folder())
    for section in sections:
        tables = [block for block in section.blocks if isinstance(block, Table)]
        if tables and section.level == 2:
            _print_table(section.title, tables[0])
    results.print(
        f"The report: {page}\nBeside it: report.md, report.tex, tables/ and figures/", soft_wrap=True
    )


def run(config: DictConfig) -> None:
    settings = to_plain(config)
    runs = settings["runs"] if isinstance(settings["runs"], list) else [settings["runs"]]
    folders = [Path(str(folder)).expanduser() for folder in runs]
    sections = outline(
        folders, **{name: settings[name] for name in ("reference", "rank_margin", "robustness", "trust")}
    )
    publish(str(settings["title"]), sections)
