"""One HTML page that holds its own style and pictures, and no script."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from html import escape as escape_markup
from importlib import resources

from dlmf.report.document import Block, Entry, Notice, Plot, Section, Table, one_line

PIXELS_PER_INCH = 100


def escape(text: str) -> str:
    return escape_markup(one_line(text))


def _cell(tag: str, entry: Entry, is_text: bool) -> str:
    classes = " ".join(filter(None, ["text" if is_text else "number", entry.tone]))
    below = "".join(
        f'<small class="{"quoted" if quoted else "interval"}">{escape(line)}</small>'
        for line, quoted in entry.notes
    )
    return f'<{tag} class="{classes}">{escape(entry.text)}{below}</{tag}>'


def _table(table: Table) -> str:
    def row(tag: str, entries: Sequence[Entry]) -> str:
        cells = (_cell(tag, entry, place < table.text_columns) for place, entry in enumerate(entries))
        return f"<tr>{''.join(cells)}</tr>\n"

    head = row("th", [Entry(name) for name in table.header])
    body = "".join(row("td", entries) for entries in table.entries)
    outer, inner = ("details", "summary") if table.folded else ("figure", "figcaption")
    return (
        f'<{outer}><{inner}>{escape(table.caption)}</{inner}><div class="scroll">'
        f"<table><thead>{head}</thead><tbody>{body}</tbody></table></div></{outer}>"
    )


def _block(block: Block, pictures: Mapping[str, bytes]) -> str:
    match block:
        case Table():
            return _table(block)
        case Plot():
            source = f"data:image/png;base64,{b64encode(pictures[block.name]).decode()}"
            width, caption = round(block.inches[0] * PIXELS_PER_INCH), escape(block.caption)
            image = f'<img alt="{caption}" width="{width}" src="{source}">'
            return f"<figure><figcaption>{caption}</figcaption>{image}</figure>"
        case Notice():
            return f'<p class="notice">{escape(block.text)}</p>'
    return f"<p>{escape(block)}</p>"


def document_text(title: str, sections: Sequence[Section], pictures: Mapping[str, bytes]) -> str:
    """`pictures` holds each plot's PNG, by name."""
    links = [
        f'<a href="#section-{place}">{escape(section.title)}</a>'
        for place, section in enumerate(sections)
        if section.level == 2
    ]
    parts = [
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title>",
        f"<style>\n{resources.files(__package__).joinpath('page.css').read_text('utf-8')}</style></head><body>",
        f"<h1>{escape(title)}</h1><nav>{''.join(links)}</nav>",
    ]
    for place, section in enumerate(sections):
        parts.append(f'<h{section.level} id="section-{place}">{escape(section.title)}</h{section.level}>')
        parts += [_block(block, pictures) for block in section.blocks]
    return "\n".join([*parts, "</body></html>\n"])
