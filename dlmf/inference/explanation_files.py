"""The tables and plots of `dlmf explain`."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlmf.errors import DlmfError
from dlmf.files import atomic_path, write_csv
from dlmf.inference.explanation import Explanation, ModalityExplanation

MAX_LABELLED_STEPS = 130
MAX_WORD_LENGTH = 16
ATTENTION, RISES, FALLS = "#4c566a", "#0072b2", "#d55e00"


def _label_steps(axes: Axes, part: ModalityExplanation) -> None:
    if part.words and len(part.words) <= MAX_LABELLED_STEPS:
        words = [word[:MAX_WORD_LENGTH] for word in part.words]
        axes.set_xticks(part.steps, words, rotation=60, ha="right", rotation_mode="anchor", parse_math=False)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if len(part.steps):
        spare = max(0.7, (8 - np.ptp(part.steps)) / 2)
        axes.set_xlim(part.steps[0] - spare, part.steps[-1] + spare)
    if len(part.steps) <= 8 and not part.words:
        axes.set_xticks(part.steps)


def _bars(axes: Axes, steps: np.ndarray, heights: np.ndarray, colours: Any) -> None:
    """One collection, since `axes.bar` takes a millisecond for each bar."""
    corners = np.stack([steps[:, None] + [-0.4, -0.4, 0.4, 0.4], heights[:, None] * [0, 1, 1, 0]], 2)
    bars = PolyCollection(list(corners), facecolors=colours, linewidths=0)
    bars.sticky_edges.y.append(0)
    axes.add_collection(bars)
    axes.autoscale_view()


def _title(explanation: Explanation, index: int) -> str:
    target, value = explanation.targets[index], explanation.values[index]
    outcome = (
        f"{target}, with probability {value:.2f}" if explanation.is_probability else f"{target} {value:.3g}"
    )
    label = "" if explanation.labels is None else explanation.labels[index]
    title = f"{explanation.id}: predicts {outcome}"
    if label != label or label == "":
        return title
    return f"{title} (label {label if isinstance(label, str) else format(label, '.3g')})"


def plot_explanation(explanation: Explanation, target: str | None = None) -> Figure:
    parts, targets = explanation.modalities, explanation.targets
    if target is not None and str(target) not in targets:
        raise DlmfError(f"no target {target!r}; choose from {', '.join(targets)}")
    index = 0 if target is None else targets.index(str(target))
    columns = 1 + any(part.attention is not None for part in parts.values())
    words = max(len(part.words or ()) for part in parts.values())
    width = max(5.0, 0.17 * words) if words <= MAX_LABELLED_STEPS else 5.0
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "axes.titlelocation": "left"}):
        figure = Figure(figsize=(columns * width, 0.9 + 1.7 * len(parts)), layout="constrained")
        figure.suptitle(_title(explanation, index), fontsize=11)
        grid = figure.subplots(len(parts), columns, squeeze=False)
        for axes in grid[1:, -1]:
            axes.sharey(grid[0, -1])
        for (name, part), row in zip(parts.items(), grid, strict=True):
            if part.attention is not None:
                _bars(row[0], part.steps, part.attention, ATTENTION)
                row[0].set(title=f"{name}: attention")
            changes = part.step_changes[:, index]
            _bars(row[-1], part.steps, changes, np.where(changes > 0, RISES, FALLS).tolist())
            row[-1].axhline(0, color="grey", linewidth=0.6)
            whole = f"{part.change[index]:+.2g} without all" if len(part.steps) else "it has none"
            row[-1].set(title=f"{name}: change without each step ({whole})")
            for axes in row:
                axes.spines[["top", "right"]].set_visible(False)
                _label_steps(axes, part)
    return figure


def write_explanations(
    folder: Path, explanations: Sequence[Explanation], plots: int, target: str | None
) -> None:
    """modalities.csv, steps.csv, and sample_N.png for the first `plots`, numbered in the tables' order."""
    for number, explanation in enumerate(explanations[:plots], 1):
        with atomic_path(folder / f"sample_{number}.png") as partial, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            plot_explanation(explanation, target).savefig(partial, dpi=120)
    wholes = [
        (sample, name, part, index, target)
        for sample in explanations
        for name, part in sample.modalities.items()
        for index, target in enumerate(sample.targets)
    ]
    write_csv(
        folder / "modalities.csv",
        ["split", "id", "target", "prediction", "modality", "change"],
        (
            [sample.split, sample.id, target, float(sample.values[index]), name, float(part.change[index])]
            for sample, name, part, index, target in wholes
        ),
    )
    write_csv(
        folder / "steps.csv",
        ["split", "id", "target", "modality", "step", "word", "attention", "change"],
        (
            [
                *(sample.split, sample.id, target, name, step),
                part.words[place] if part.words else None,
                None if part.attention is None else float(part.attention[place]),
                float(part.step_changes[place, index]),
            ]
            for sample, name, part, index, target in wholes
            for place, step in enumerate(part.steps.tolist())
        ),
    )
