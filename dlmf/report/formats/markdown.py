"""Markdown, with GitHub's tables."""

import re
from collections.abc import Sequence

from dlmf.report.document import Block, Entry, Notice, Plot, Section, Table, one_line

# An underscore inside a word, and a bracket that starts no link, are plain already.
SPECIAL = re.compile(r"[\\`*<>|&#~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])[(\[:]|:(?=//)|(?<=www)\.")


def escape(text: str) -> str:
    return SPECIAL.sub(r"\\\g<0>", one_line(text))


def _entry(entry: Entry) -> str:
    text = escape(entry.text)
    text = f"**{text}**" if entry.stands_out else text
    return "<br>".join(
        [text, *(f"*{escape(line)}*" if quoted else escape(line) for line, quoted in entry.notes)]
    )


def table_text(table: Table) -> str:
    rule = [":--" if place < table.text_columns else "--:" for place in range(len(table.header))]
    lines = [list(map(escape, table.header)), rule, *(list(map(_entry, row)) for row in table.entries)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _block(block: Block) -> str:
    match block:
        case Table():
            return f"{escape(block.caption)}\n\n{table_text(block)}"
        case Plot():
            return f"![{block.name}](figures/{block.name}.png)\n\n{escape(block.caption)}"
        case Notice():
            return f"> {escape(block.text)}"
    return escape(block)


def document_text(title: str, sections: Sequence[Section]) -> str:
    parts = [f"# {escape(title)}"]
    for section in sections:
        parts += [f"{'#' * section.level} {escape(section.title)}", *map(_block, section.blocks)]
    return "\n\n".join(parts) + "\n"
