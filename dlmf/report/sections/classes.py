"""Scores per class or target, and the confusion matrix."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dlmf.report.document import Block, Entry, Plot, Table, metric_name, one_line
from dlmf.report.leaderboard import Leaderboard
from dlmf.report.rows import ModelRow
from dlmf.report.sections.cells import explained, score_cells, score_record

MAX_PARTS = 100
LONGEST_NAME = 24


def _in_order(names: list[str]) -> list[str]:
    """Numbered classes by number."""
    return sorted(names, key=int) if all(name.isdecimal() for name in names) else names


def _breakdown_table(board: Leaderboard, parts: list[str]) -> Table:
    kind, metric = board.task.breakdown_key.removeprefix("per_"), board.task.breakdown_metric
    rows: list[list[Entry | str]] = [
        [part, *score_cells(board, metric, [row.breakdown[part].get(metric) for row in board.rows])]
        for part in parts
    ]
    records = [
        {"data": board.title, "model": row.label, kind: part} | score_record(board, name, estimate)
        for row in board.rows
        for part in parts
        for name, estimate in row.breakdown[part].items()
    ]
    name = metric_name(metric).removeprefix("Macro-")
    caption = f"{board.title}: test {name} of each {kind}, {explained(board)}. The best mean is in bold."
    header = [kind.capitalize(), *(row.label for row in board.rows)]
    return Table(f"{board.slug}_{board.task.breakdown_key}", caption, header, rows, records)


def _confusion_blocks(board: Leaderboard, row: ModelRow, classes: list[str]) -> Iterator[Block]:
    labels = np.tile(board.held_out.labels[:, 0], len(row.seeds))
    known = board.task.known(labels)
    counts = pd.crosstab(labels[known], np.concatenate(row.predictions)[known, 0])
    predicted = [*classes, *(name for name in counts if name not in classes)]
    counts = counts.reindex(index=classes, columns=predicted, fill_value=0)
    shares = 100 * counts.to_numpy() / counts.to_numpy().sum(1, keepdims=True)

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
        for (true, chosen), share in np.ndenumerate(shares):
            if share >= 0.5 and len(predicted) <= 30:
                colour = "white" if share > 55 else "black"
                axes.text(chosen, true, f"{share:.0f}", ha="center", va="center", color=colour, size=7)
        names = [one_line(name)[:LONGEST_NAME] for name in predicted]
        axes.set_xticks(range(len(names)), names, rotation=90 * (max(map(len, names)) > 2), size=8)
        axes.set_yticks(range(len(classes)), names[: len(classes)], size=8)
        axes.set(xlabel="predicted", ylabel="true")
        axes.grid(False)
        figure.colorbar(image, label="% of the true class", shrink=0.7)

    name, side = f"{board.slug}_confusion", 3 + 0.16 * len(predicted)
    caption = f"{board.title}: what {row.label} predicts for each true class, in percent over all seeds."
    yield Plot(name, caption, draw, (side + 1, side))
    rows = [[true, *(f"{share:.0f}" for share in own)] for true, own in zip(classes, shares, strict=True)]
    records = [
        {"data": board.title, "model": row.label, "true": classes[true], "predicted": predicted[chosen]}
        | {"count_per_seed": count / len(row.seeds), "percent": shares[true, chosen]}
        for (true, chosen), count in np.ndenumerate(counts.to_numpy())
    ]
    yield Table(name, caption, ["True", *predicted], rows, records, folded=True)


def breakdown_blocks(board: Leaderboard, reference: ModelRow | None) -> Iterator[Block]:
    if reference is None or board.task.out_dim == 1:
        return
    if board.task.out_dim > MAX_PARTS:
        yield f"More than {MAX_PARTS} are too many to show. Each run's metrics.json has them."
        return
    parts = _in_order(list(reference.breakdown))
    yield _breakdown_table(board, parts)
    if board.task.predicts_classes:
        yield from _confusion_blocks(board, reference, parts)
