"""Every model on every subset of the modalities that it ran on."""

from collections.abc import Iterator

from dlmf.report.comparisons import SIGNIFICANCE, compare_rows, tested
from dlmf.report.document import Block, Entry, Table, metric_name
from dlmf.report.leaderboard import Leaderboard
from dlmf.report.results import labels_of, match_up
from dlmf.report.rows import ModelRow
from dlmf.report.sections.cells import explained, score_cells, score_record


def _by_model(boards: list[Leaderboard]) -> dict[str, list[ModelRow | None]]:
    """Per model, its row on each board."""
    rows = {row.first: row for board in boards for row in board.rows}
    # Without text, a model has no text encoder.
    matched = match_up([[row.first for row in board.rows] for board in boards], ignored=("text_encoder.",))
    labels = labels_of([next(iter(alike.values())) for alike in matched])
    return {
        label: [rows[alike[place]] if place in alike else None for place in range(len(boards))]
        for label, alike in zip(labels, matched, strict=True)
    }


def modality_blocks(board: Leaderboard) -> Iterator[Block]:
    if not board.subsets:
        return
    boards, metric = [board, *board.subsets], board.main_metric
    names, models = [" + ".join(one.shapes) for one in boards], _by_model(boards)
    columns = [
        score_cells(board, metric, [row.estimates[metric] if row else None for row in rows])
        for rows in models.values()
    ]
    records = [
        {"data": board.title, "modalities": name, "model": model, "seeds": len(row.seeds)}
        | score_record(board, shown, estimate)
        for model, rows in models.items()
        for name, row in zip(names, rows, strict=True)
        if row
        for shown, estimate in row.estimates.items()
    ]
    caption = f"{board.title}: test {metric_name(metric)} by modalities, {explained(board)}."
    caption += " Each model's best is in bold."
    cells = list(zip(map(Entry, names), *columns, strict=True))
    yield Table(f"{board.slug}_modalities", caption, ["Modalities", *models], cells, records)

    columns, records = [], []
    for model, (whole, *parts) in models.items():
        family = [compare_rows(whole, part, metric) if whole and part else None for part in parts]
        entries, found = tested(family)
        columns.append(entries)
        kept = [name for name, comparison in zip(names[1:], family, strict=True) if comparison]
        records += [
            {"data": board.title, "model": model} | record | {"first": names[0], "second": name}
            for name, record in zip(kept, found, strict=True)
        ]
    caption = (
        f"{board.title}: test {metric_name(metric)} with {names[0]}, minus that with other modalities. The "
        f"p-values have Holm's correction within each column. Below {SIGNIFICANCE}, "
        "the former is marked better or worse."
    )
    if records:
        cells = list(zip(map(Entry, names[1:]), *columns, strict=True))
        yield Table(f"{board.slug}_modality_differences", caption, ["Against", *models], cells, records)
