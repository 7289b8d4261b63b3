"""What one prediction attended to, and how it changes without each modality and each step."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from dlmf.data.batches import MAX_EVALUATION_SAMPLES, MAX_EVALUATION_VALUES, arrange
from dlmf.data.dataset import Split
from dlmf.data.naming import some
from dlmf.data.steps import Steps
from dlmf.errors import DlmfError, require_positive_integers
from dlmf.inference.explanation import Explanation, ModalityExplanation
from dlmf.pretrained.settings import TEXT
from dlmf.runs.predictor import Predictor


def choose_rows(splits: Mapping[str, Split], samples: int | Sequence[Any]) -> list[tuple[str, int]]:
    """The split and row of each id, or of that many samples from the start of the last split."""
    if not isinstance(samples, Sequence | np.ndarray):
        require_positive_integers(samples=samples)
        name = list(splits)[-1]
        return [(name, row) for row in range(min(samples, len(splits[name])))]
    chosen = []
    for sample in [samples] if isinstance(samples, str) else samples:
        found = [(name, row) for name in splits for row in np.flatnonzero(splits[name].ids == str(sample))]
        if not found:
            raise DlmfError(
                f"no sample {str(sample)!r}; ids look like {some(list(splits.values())[-1].ids[:4])}"
            )
        chosen += [(name, int(row)) for name, row in found]
    if not chosen:
        raise DlmfError("samples must be a count or a list of ids, but the list is empty")
    return chosen


def words_of(split: Split, row: int) -> list[str] | None:
    """The word of each real step of text, where the transcript has one word a step and so leaves no doubt."""
    if split.transcripts is None or TEXT not in split.features:
        return None
    words, steps = split.transcripts[row].split(), split.features[TEXT].locate(np.array([row])).place
    if len(words) == len(steps):
        return words
    # Words without a vector leave gaps.
    if len(steps) and len(words) == steps[-1] - steps[0] + 1:
        return [words[step - steps[0]] for step in steps]
    return None


@torch.no_grad()
def _attention(predictor: Predictor, context: Split, row: int) -> dict[str, np.ndarray]:
    """The members' mean weight on each real step, or nothing if one of them has no attention."""
    if predictor.layout.by_group:
        return {}
    features, masks = arrange(
        context, np.array([row]), predictor.standardiser, predictor.layout, predictor.device
    )
    weights = []
    for member in predictor.members:
        if (found := member.step_attention(features, masks)) is None:
            return {}
        weights.append(dict(zip(masks, found, strict=True)))
    return {
        name: torch.stack([member[name][mask] for member in weights]).mean(0).cpu().numpy()
        for name, mask in masks.items()
    }


def _outputs_without(
    predictor: Predictor, context: Split, row: int, cuts: list[tuple[str, Any]]
) -> np.ndarray:
    """The row's outputs, (cuts, out_dim), each with a modality's given steps absent from that row alone."""
    values = sum(len(steps) * steps.length * steps.width for steps in context.features.values())
    size = max(1, min(MAX_EVALUATION_SAMPLES // len(context), MAX_EVALUATION_VALUES // values))
    outputs = []
    for start in range(0, len(cuts), size):
        chunk = cuts[start : start + size]
        copies = context.take(np.tile(np.arange(len(context)), len(chunk)))
        features, masks = copies.padded()
        for copy, (name, steps) in enumerate(chunk):
            masks[name][copy * len(context) + row, steps] = False
        copies = copies.with_features(
            {name: Steps.from_padded(features[name], masks[name]) for name in masks}
        )
        if context.groups is not None:
            copies = replace(copies, groups=np.arange(len(chunk)).repeat(len(context)))
        outputs.append(predictor.outputs(copies)[row :: len(context)])
    return np.concatenate(outputs)


def explain_sample(
    predictor: Predictor, split_name: str, context: Split, row: int, words: list[str] | None
) -> Explanation:
    """Explain one row of `context`, which holds that sample and any others that its prediction reads."""
    task, names = predictor.task, list(predictor.standardiser.dims)
    steps = {name: context.features[name].locate(np.array([row])).place for name in names}
    cuts: list[tuple[str, Any]] = [(names[0], slice(0))]
    cuts += [(name, cut) for name in names for cut in (slice(None), *steps[name])]
    outputs = _outputs_without(predictor, context, row, cuts)
    chosen = task.deciding_outputs(outputs[:1])[0]
    values, targets = task.readable(outputs)[:, chosen], np.take(task.output_names, chosen).tolist()
    changes = np.split(values[1:] - values[0], np.cumsum([1 + len(steps[name]) for name in names])[:-1])
    attention = _attention(predictor, context, row)
    modalities = {
        name: ModalityExplanation(
            change[0], steps[name], change[1:], attention.get(name), words if name == TEXT else None
        )
        for name, change in zip(names, changes, strict=True)
    }
    labels = None if context.labels is None else task.read_labels(context.labels[[row]])[0].tolist()
    is_probability = task.output_kind == "probabilities"
    return Explanation(
        split_name, str(context.ids[row]), targets, values[0], is_probability, labels, modalities
    )
