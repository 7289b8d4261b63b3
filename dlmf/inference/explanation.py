"""One prediction explained, and its plot. Matplotlib is imported only to draw."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from dlmf.errors import DlmfError
from dlmf.media.timeline import Timeline

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_LABELLED_STEPS = 130
MAX_WORD_LENGTH = 16
STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.titlelocation": "left"}
ATTENTION, RISES, FALLS = "#4c566a", "#0072b2", "#d55e00"


@dataclass(frozen=True)
class ModalityExplanation:
    """One modality's part in a prediction. A change is the value without something, less the value with it.

    Attributes:
        change: (targets,), without the whole modality.
        steps: the numbers of its real steps, counted from 0 in the data's arrays.
        step_changes: (steps, targets), without each of them alone.
        attention: (steps,) weights that sum to one, if the model has attention.
        words: one per step, where known.
    """

    change: np.ndarray
    steps: np.ndarray
    step_changes: np.ndarray
    attention: np.ndarray | None
    words: list[str] | None


@dataclass(frozen=True)
class Explanation:
    """One sample's prediction, explained.

    Attributes:
        targets: the names of the labels; for classification, the predicted class.
        values: (targets,) predictions; for classes, their probabilities.
        labels: the sample's own, if it has any.
        timeline: the times of its steps, words and frames, if it was read from a recording.
    """

    split: str
    id: str
    targets: list[str]
    values: np.ndarray
    is_probability: bool
    labels: list[Any] | None
    modalities: dict[str, ModalityExplanation]
    timeline: Timeline | None = None

    def plot(self, target: str | None = None) -> "Figure":
        """A row of bars per modality, for one target: by default the first."""
        import matplotlib
        from matplotlib.figure import Figure

        parts, index = self.modalities, self._index_of(target)
        columns = 1 + any(part.attention is not None for part in parts.values())
        words = max(len(part.words or ()) for part in parts.values())
        width = max(5.0, 0.17 * words) if words <= MAX_LABELLED_STEPS else 5.0
        with matplotlib.rc_context(STYLE):
            figure = Figure(figsize=(columns * width, 0.9 + 1.7 * len(parts)), layout="constrained")
            figure.suptitle(self._title(index), fontsize=11)
            grid = figure.subplots(len(parts), columns, squeeze=False)
            for axes in grid[1:, -1]:
                axes.sharey(grid[0, -1])
            for (name, part), row in zip(parts.items(), grid, strict=True):
                spans = part.steps[:, None] + [-0.5, 0.5]
                if part.attention is not None:
                    _bars(row[0], spans, part.attention, ATTENTION)
                    row[0].set(title=f"{name}: attention")
                _changes(row[-1], name, part, spans, index)
                for axes in row:
                    axes.spines[["top", "right"]].set_visible(False)
                    _label_steps(axes, part)
        return figure

    def plot_timeline(self, target: str | None = None) -> "Figure":
        """The changes of `plot` along the clip's time axis, below its frames and above its words."""
        import matplotlib
        from matplotlib.figure import Figure

        if (timeline := self.timeline) is None:
            raise DlmfError(f"{self.id} was not read from a recording, so its steps have no times")
        index, names = (
            self._index_of(target),
            [name for name in self.modalities if name in timeline.spans][::-1],
        )
        heights = [1.1] * bool(timeline.frames) + [1.3] * len(names)
        width = min(24, max(10, 1.2 * timeline.seconds))
        with matplotlib.rc_context(STYLE):
            figure = Figure(figsize=(width, 1.4 + sum(heights)), layout="constrained")
            figure.suptitle(self._title(index), fontsize=11)
            rows = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
            for name, axes in zip(names, rows[-len(names) :], strict=True):
                part = self.modalities[name]
                _changes(axes, name, part, timeline.spans[name][part.steps], index)
                axes.spines[["top", "right"]].set_visible(False)
            rows[-1].set(xlim=(0, timeline.seconds), xlabel="seconds")
            if timeline.frames:
                _frames(rows[0], timeline)
            if 0 < len(timeline.words) <= MAX_LABELLED_STEPS:
                _words(rows[-1], timeline)
        return figure

    def _index_of(self, target: str | None) -> int:
        if target is not None and str(target) not in self.targets:
            raise DlmfError(f"no target {target!r}; choose from {', '.join(self.targets)}")
        return 0 if target is None else self.targets.index(str(target))

    def _title(self, index: int) -> str:
        target, value = self.targets[index], self.values[index]
        outcome = (
            f"{target}, with probability {value:.2f}" if self.is_probability else f"{target} {value:.3g}"
        )
        label = "" if self.labels is None else self.labels[index]
        title = f"{self.id}: predicts {outcome}"
        if label != label or label == "":
            return title
        return f"{title} (label {label if isinstance(label, str) else format(label, '.3g')})"


def _label_steps(axes: "Axes", part: ModalityExplanation) -> None:
    if part.words and len(part.words) <= MAX_LABELLED_STEPS:
        words = [word[:MAX_WORD_LENGTH] for word in part.words]
        axes.set_xticks(part.steps, words, rotation=60, ha="right", rotation_mode="anchor", parse_math=False)
    else:
        axes.locator_params("x", integer=True, min_n_ticks=1)
    if len(part.steps):
        spare = max(0.7, (8 - np.ptp(part.steps)) / 2)
        axes.set_xlim(part.steps[0] - spare, part.steps[-1] + spare)
    if len(part.steps) <= 8 and not part.words:
        axes.set_xticks(part.steps)


def _frames(axes: "Axes", timeline: Timeline) -> None:
    """Each picture begins at its time."""
    axes.set_axis_off()
    width = min([0.1 * timeline.seconds, *np.diff(list(timeline.frames))])
    axes.set_xlim(right=max(timeline.seconds, max(timeline.frames) + width))
    for time, pixels in timeline.frames.items():
        picture = axes.inset_axes(
            (time, 0, 0.96 * width, 1), transform=axes.get_xaxis_transform(), anchor="W"
        )
        picture.imshow(pixels)
        picture.set_axis_off()
        picture.set_in_layout(False)


def _words(axes: "Axes", timeline: Timeline) -> None:
    below = axes.secondary_xaxis(-0.5)
    words = [word[:MAX_WORD_LENGTH] for word in timeline.words]
    middles = timeline.word_spans.mean(1)
    below.set_xticks(middles, words, rotation=60, ha="right", rotation_mode="anchor", parse_math=False)
    below.set_xlabel("words (model-made)" if timeline.model_made else "words")


def _changes(axes: "Axes", name: str, part: ModalityExplanation, spans: np.ndarray, index: int) -> None:
    changes = part.step_changes[:, index]
    _bars(axes, spans, changes, np.where(changes > 0, RISES, FALLS).tolist())
    axes.axhline(0, color="grey", linewidth=0.6)
    whole = f"{part.change[index]:+.2g} without all" if len(part.steps) else "it has none"
    axes.set(title=f"{name}: change without each step ({whole})")


def _bars(axes: "Axes", spans: np.ndarray, heights: np.ndarray, colours: Any) -> None:
    """One collection, since `axes.bar` takes a millisecond for each bar."""
    from matplotlib.collections import PolyCollection

    sides = spans[:, :1] + np.diff(spans) * [0.1, 0.1, 0.9, 0.9]
    corners = np.stack([sides, heights[:, None] * [0, 1, 1, 0]], 2)
    bars = PolyCollection(list(corners), facecolors=colours, linewidths=0)
    bars.sticky_edges.y.append(0)
    axes.add_collection(bars)
    axes.autoscale_view()
