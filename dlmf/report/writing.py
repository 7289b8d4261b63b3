"""Writes a report's sections in every format."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from dlmf.files import atomic_path, write_csv, write_text
from dlmf.report.document import Plot, Section, Table
from dlmf.report.formats import latex, markdown, page

PAGE = "report.html"
PLOT_STYLE: dict[Any, Any] = {
    # Users' names stay text, and journals refuse Type 3 fonts.
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e8ebf0",
    "legend.frameon": False,
}


def _write_plot(plot: Plot, folder: Path) -> bytes:
    with matplotlib.rc_context(PLOT_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure(figsize=plot.inches, layout="constrained")
        plot.draw(figure)
        for suffix in ("png", "pdf"):
            with atomic_path(folder / f"{plot.name}.{suffix}") as partial:
                figure.savefig(partial, dpi=160)
            # Laying out is half the cost of drawing, and once is enough.
            figure.set_layout_engine("none")
    return (folder / f"{plot.name}.png").read_bytes()


def _write_table(table: Table, folder: Path) -> None:
    write_text(folder / f"{table.name}.tex", latex.table_text(table))
    write_text(folder / f"{table.name}.md", markdown.table_text(table) + "\n")
    columns = list(dict.fromkeys(name for record in table.records for name in record))
    write_csv(
        folder / f"{table.name}.csv", columns, (list(map(record.get, columns)) for record in table.records)
    )


def write_sections(title: str, sections: Sequence[Section], folder: Path) -> None:
    pictures = {}
    for block in (block for section in sections for block in section.blocks):
        if isinstance(block, Plot):
            pictures[block.name] = _write_plot(block, folder / "figures")
        elif isinstance(block, Table):
            _write_table(block, folder / "tables")
    write_text(folder / "report.md", markdown.document_text(title, sections))
    write_text(folder / "report.tex", latex.document_text(title, sections))
    write_text(folder / PAGE, page.document_text(title, sections, pictures))
