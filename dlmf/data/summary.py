"""What a researcher should know about a dataset before training on it, as tables and a picture."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich import box
from rich.table import Table
from rich.text import Text

from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.files import atomic_path

_MAX_ROWS = 20
_MAX_NUMERIC_CLASSES = 10
_STRIP_WIDTH = 25
_STRIP_LEVELS = "·▁▂▃▄▅▆▇█"
_PICTURE_CELLS = (1000, 500)


def padding_side(mask: NDArray[np.bool_]) -> str:
    """The end at which the samples have more absent steps."""
    filled = mask[mask.any(axis=1)]
    left, right = filled.argmax(axis=1).sum(), filled[:, ::-1].argmax(axis=1).sum()
    if left == right:
        return "both" if left else "none"
    return "left" if left > right else "right"


def count_with_gaps(mask: NDArray[np.bool_]) -> int:
    """How many samples have an absent step between two real ones."""
    runs = mask[:, 0] + (mask[:, 1:] & ~mask[:, :-1]).sum(axis=1)
    return int((runs > 1).sum())


def summary_tables(dataset: MultimodalDataset) -> list[Table]:
    sizes = _table("Samples", 1, "split", "samples", "groups", "unlabelled", "transcripts")
    for name, split in dataset.splits.items():
        sizes.add_row(
            name,
            f"{len(split):,}",
            "-" if split.groups is None else f"{len(np.unique(split.groups)):,}",
            f"{len(split) if split.labels is None else _is_missing(split.labels).any(axis=1).sum():,}",
            "no" if split.transcripts is None else "yes",
        )
    shapes = _table("Modalities", 2, "modality", "split", "steps", "features", "empty samples", "NaN", "inf")
    steps = _table("Steps present", 3, "modality", "split", "first to last", "mean", "padding", "gaps")
    steps.caption = "gaps: samples with an absent step between two real ones"
    for modality in dataset.dims:
        for index, (name, split) in enumerate(dataset.splits.items()):
            features = split.features[modality]
            mask = features.mask()
            empty = int((~mask.any(axis=1)).sum())
            heading = (Text("" if index else modality), name)
            shapes.add_row(
                *heading,
                *map(str, features.shape[1:]),
                f"{empty:,} ({empty / len(split):.0%})" if empty else "0",
                *(f"{count:,}" for count in features.count_non_finite()),
            )
            mean = f"{mask.sum(axis=1).mean():.1f}"
            steps.add_row(*heading, _strip(mask), mean, padding_side(mask), f"{count_with_gaps(mask):,}")
    labelled = {name: split.labels for name, split in dataset.splits.items() if split.labels is not None}
    return (
        [sizes]
        + [shapes, steps] * bool(dataset.dims)
        + ([_label_table(labelled, dataset.label_names)] if labelled else [])
    )


def _table(title: str, text_columns: int, *headers: str) -> Table:
    table = Table(
        title=title, title_justify="left", title_style="bold", caption_justify="left", box=box.SIMPLE_HEAD
    )
    table.pad_edge = table.show_edge = False
    for index, header in enumerate(headers):
        table.add_column(header, justify="left" if index < text_columns else "right", overflow="fold")
    return table


def _strip(mask: NDArray[np.bool_]) -> str:
    """A bar per step, as high as the share of samples in which that step is real."""
    shares = _shrink(mask.mean(axis=0, keepdims=True), 1, _STRIP_WIDTH)[0]
    return "".join(_STRIP_LEVELS[int(np.ceil(share * (len(_STRIP_LEVELS) - 1)))] for share in shares)


def _shrink(values: NDArray[Any], axis: int, size: int) -> NDArray[Any]:
    """At most `size` means of neighbours along `axis`."""
    parts = np.array_split(values, min(size, values.shape[axis]), axis=axis)
    return np.stack([part.mean(axis=axis) for part in parts], axis=axis)


def _is_missing(labels: NDArray[Any]) -> NDArray[np.bool_]:
    return np.isnan(labels) if labels.dtype.kind == "f" else labels == ""


def _label_table(labelled: dict[str, NDArray[Any]], names: Sequence[str]) -> Table:
    table = _table("Labels", 2, "target", "", *labelled)
    for index, name in enumerate(names[:_MAX_ROWS]):
        columns = [labels[~_is_missing(labels[:, index]), index] for labels in labelled.values()]
        for row, cells in enumerate(_label_rows(columns, in_detail=len(names) == 1)):
            table.add_row(*map(Text, ["" if row else name, *cells]))
    if len(names) > _MAX_ROWS:
        table.caption = f"and {len(names) - _MAX_ROWS} more targets"
    return table


def _label_rows(columns: Sequence[NDArray[Any]], in_detail: bool) -> list[list[str]]:
    """For one target, rows of a heading and a cell per split."""

    def shares(heading: str, hits: Sequence[NDArray[np.bool_]]) -> list[str]:
        return [heading, *(f"{hit.sum():,} ({hit.mean():.0%})" if len(hit) else "-" for hit in hits)]

    values, counts = np.unique(np.concatenate(columns), return_counts=True)
    if values.dtype.kind != "f":
        common = np.sort(values[np.argsort(-counts, kind="stable")[:_MAX_ROWS]])
        rows = [shares(str(value), [column == value for column in columns]) for value in common]
        if len(values) > len(common):
            rows.append(shares(f"{len(values) - len(common)} more", [~np.isin(c, common) for c in columns]))
        return rows
    if not len(values):
        return [["none", *["-"] * len(columns)]]
    spreads = (f"{column.mean():.2f} ± {column.std():.2f}" if len(column) else "-" for column in columns)
    rows = [[f"{values[0]:.3g} to {values[-1]:.3g}", *spreads]]
    if in_detail and len(values) <= _MAX_NUMERIC_CLASSES:
        rows += [shares(f"{value:g}", [column == value for column in columns]) for value in values]
    elif in_detail and values[0] < 0 < values[-1]:
        for heading, sign in (("negative", -1), ("zero", 0), ("positive", 1)):
            rows.append(shares(heading, [np.sign(column) == sign for column in columns]))
    return rows


def plot_steps(dataset: MultimodalDataset, path: Path) -> None:
    """Save a panel per split and modality: a row per sample, dark where a step is real."""
    from matplotlib.figure import Figure

    shape = (len(dataset.splits), len(dataset.dims))
    figure = Figure(figsize=(1.4 + 2.6 * shape[1], 1 + 1.9 * shape[0]))
    panels = figure.subplots(*shape, squeeze=False, sharey="row", sharex="col")
    for row, (name, split) in zip(panels, dataset.splits.items(), strict=True):
        _plot_split(row, split)
        row[0].set_ylabel(f"{name} samples")
    for top, bottom, modality in zip(panels[0], panels[-1], dataset.dims, strict=True):
        top.set_title(modality, parse_math=False)
        bottom.set_xlabel("step")
        bottom.set_xlim(0.5, max(split.features[modality].length for split in dataset.splits.values()) + 0.5)
    figure.suptitle("Real steps (dark), shortest samples first")
    figure.tight_layout()
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=110)


def _plot_split(panels: Sequence[Any], split: Split) -> None:
    # One order for all modalities, so that a row is the same sample in each panel.
    order = np.lexsort([steps.lengths for steps in reversed(list(split.features.values()))])
    for panel, mask in zip(panels, split.masks.values(), strict=True):
        picture = _shrink(_shrink(mask[order], 0, _PICTURE_CELLS[0]), 1, _PICTURE_CELLS[1])
        extent = (0.5, mask.shape[1] + 0.5, len(mask), 0)
        panel.imshow(
            picture, cmap="Blues", vmin=0, vmax=1.15, aspect="auto", extent=extent, interpolation="nearest"
        )
        panel.locator_params(integer=True, nbins=4, min_n_ticks=1)
