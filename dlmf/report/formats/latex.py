"""LaTeX. A table needs the packages booktabs and graphicx, and compiles with any engine."""

import math
import re
import unicodedata
from collections.abc import Sequence

from dlmf.report.document import Block, Entry, Notice, Plot, Section, Table, one_line

LINES_PER_PAGE = 42
# A table with more columns spans both columns of a two-column paper.
NARROW_COLUMNS = 4
WRAPPED_LENGTH = 45
REPLACEMENTS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    # Braces keep these from being read as options of \\.
    **{character: f"{{{character}}}" for character in "[]*"},
    **{character: character for character in "ßæÆøØœŒłŁ"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": r"$-$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "–": r"\textendash{}",
}
ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0307\u0308\u030a\u030c\u0327", "`'^~.\"rvc", strict=True))
PREAMBLE = r"""\documentclass{article}
\usepackage[a4paper,margin=2cm]{geometry}
\usepackage{booktabs,graphicx}
\setlength{\parindent}{0pt}
\setlength{\parskip}{1ex}
\setcounter{secnumdepth}{0}
\sloppy
\begin{document}"""


def _character(character: str) -> str:
    if character in REPLACEMENTS or character.isascii():
        return REPLACEMENTS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in ACCENTS:
        return f"\\{ACCENTS[marks[0]]}{{{letter}}}"
    # pdfLaTeX stops at a character that it lacks, so only Unicode engines get to see it.
    return rf"\ifdefined\Umathchar {character}\else{{[U+{ord(character):04X}]}}\fi{{}}"


def escape(text: str) -> str:
    escaped = "".join(map(_character, unicodedata.normalize("NFC", one_line(text))))
    # Two hyphens would join into a dash.
    return re.sub("-(?=-)", "-{}", escaped)


def _entry(entry: Entry) -> str:
    text = escape(entry.text)
    text = rf"\textbf{{{text}}}" if entry.stands_out else text
    below = (
        r"\\{\footnotesize" + r"\itshape" * quoted + f" {escape(line)}}}" for line, quoted in entry.notes
    )
    return (
        rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{text}{''.join(below)}\end{{tabular}}" if entry.notes else text
    )


def _row(row: Sequence[Entry]) -> str:
    gap = r" \addlinespace[3pt]" if any(entry.notes for entry in row) else ""
    return " & ".join(map(_entry, row)) + r" \\" + gap


def _pages(table: Table) -> list[Sequence[Sequence[Entry]]]:
    """Its rows, in even parts that each fit a page."""
    rows = table.entries
    lines = len(rows) * max((1 + len(entry.notes) for row in rows for entry in row), default=1)
    size = math.ceil(len(rows) / math.ceil(lines / LINES_PER_PAGE)) if rows else 1
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def _tabular(table: Table, rows: Sequence[Sequence[Entry]]) -> str:
    columns = ""
    for place in range(len(table.header)):
        is_long = any(len(row[place].text) > WRAPPED_LENGTH for row in rows)
        columns += "r" if place >= table.text_columns else "p{6.5cm}" if is_long else "l"
    lines = [
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        " & ".join(map(escape, table.header)) + r" \\",
        r"\midrule",
        *map(_row, rows),
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    return "\n".join(lines)


def table_text(table: Table) -> str:
    """A float, to be pasted or \\input into a paper; or several, if it is longer than a page."""
    kind = "table*" if len(table.header) > NARROW_COLUMNS else "table"
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for page, rows in enumerate(_pages(table)):
        caption = rf"\caption{{{escape(table.caption)}}}" + "\n" + rf"\label{{tab:{table.name}}}"
        if page:
            caption = rf"\caption{{Table~\ref{{tab:{table.name}}}, continued.}}"
        lines += [
            rf"\begin{{{kind}}}[tp]",
            r"\centering",
            caption,
            r"\smallskip",
            _tabular(table, rows),
            rf"\end{{{kind}}}",
        ]
    return "\n".join(lines) + "\n"


def _with_caption(caption: str, content: str) -> str:
    """Kept on one page."""
    opening, closing = r"\begin{minipage}{\linewidth}\small", r"\end{center}\end{minipage}\medskip"
    return "\n".join([opening, escape(caption), r"\begin{center}", content, closing])


def _block(block: Block) -> str:
    match block:
        case Table():
            return "\n\n".join(_with_caption(block.caption, _tabular(block, page)) for page in _pages(block))
        case Plot():
            size = rf"width={min(1, block.inches[0] / 9):.2f}\linewidth,height=0.8\textheight,keepaspectratio"
            return _with_caption(block.caption, rf"\includegraphics[{size}]{{figures/{block.name}.pdf}}")
        case Notice():
            return rf"\textbf{{{escape(block.text)}}}"
    return escape(block)


def document_text(title: str, sections: Sequence[Section]) -> str:
    parts = [PREAMBLE, rf"{{\LARGE {escape(title)}\par}}"]
    for section in sections:
        parts.append(f"\\{'sub' * (section.level - 2)}section{{{escape(section.title)}}}")
        parts += map(_block, section.blocks)
    return "\n\n".join([*parts, "\\end{document}\n"])
