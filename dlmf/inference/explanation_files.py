"""The tables and plots of `dlmf explain`."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from dlmf.files import atomic_path, write_csv
from dlmf.inference.explanation import Explanation


def _span(sample: Explanation, name: str, step: int) -> list[float | None]:
    spans = sample.timeline.spans.get(name) if sample.timeline else None
    return [None, None] if spans is None else spans[step].round(3).tolist()


def write_explanations(
    folder: Path, explanations: Sequence[Explanation], plots: int, target: str | None
) -> None:
    """modalities.csv, steps.csv, and sample_N.png for the first `plots`, numbered in the tables' order."""
    for number, explanation in enumerate(explanations[:plots], 1):
        drawings = {"": explanation.plot} | (
            {"_timeline": explanation.plot_timeline} if explanation.timeline else {}
        )
        for ending, draw in drawings.items():
            with atomic_path(folder / f"sample_{number}{ending}.png") as partial, warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")
                draw(target).savefig(partial, dpi=120)
    is_timed = any(explanation.timeline for explanation in explanations)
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
        ["split", "id", "target", "modality", "step", "word", "attention", "change"]
        + ["start", "end"] * is_timed,
        (
            [
                *(sample.split, sample.id, target, name, step),
                part.words[place] if part.words else None,
                None if part.attention is None else float(part.attention[place]),
                float(part.step_changes[place, index]),
                *(_span(sample, name, step) if is_timed else ()),
            ]
            for sample, name, part, index, target in wholes
            for place, step in enumerate(part.steps.tolist())
        ),
    )
