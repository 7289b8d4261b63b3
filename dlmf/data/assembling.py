"""Makes one dataset of splits that were read apart: their columns are matched by name, and checked."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from dlmf.data.dataset import MultimodalDataset, Split
from dlmf.data.naming import UNSPLIT, default_label_names, some
from dlmf.data.options import ReadOptions
from dlmf.data.readers.columns import column_order, find_names
from dlmf.data.steps import Steps
from dlmf.data.storage import Store
from dlmf.errors import DlmfError


def assemble_dataset(
    splits: Mapping[str, Split], label_names: Mapping[str, Sequence[str]], options: ReadOptions
) -> MultimodalDataset:
    """Check that the splits agree with each other, and leave out the empty ones.

    Args:
        label_names: for each split that names its labels' columns, or under `UNSPLIT` for all.
    """
    splits = {name: split for name, split in splits.items() if len(split)}
    if not splits:
        raise DlmfError("the data holds no samples")
    splits = _with_same_features(splits, options)
    labels = {name: split.labels for name, split in splits.items() if split.labels is not None}
    _require_same({name: values.shape[1] for name, values in labels.items()}, "numbers of targets")
    count = next((values.shape[1] for values in labels.values()), 0)
    names = list(next(iter(label_names.values()), default_label_names(count)))
    if count and not len(set(names)) == len(names) == count:
        raise DlmfError(f"the labels need {count} distinct names, but label_names is {some(names, 20)}")
    is_mixed = len({values.dtype.kind for values in labels.values()}) > 1
    for name, values in labels.items():
        if count > 1 and name != UNSPLIT and name in label_names:
            values = values[:, column_order(label_names[name], names, f"{name}/labels")]
        if is_mixed and values.dtype.kind == "f":  # Class names that look like numbers throughout one split.
            values = np.where(np.isnan(values), "", np.char.mod("%.15g", values))
        splits[name] = replace(splits[name], labels=values)
    dataset = MultimodalDataset(splits, tuple(names))
    if count > 1 and (wanted := options.columns.get("labels")) and find_names(wanted, names):
        dataset = choose_targets(dataset, wanted)
    return _with_lists_as_flags(dataset) if options.task == "multilabel" else dataset


def choose_targets(dataset: MultimodalDataset, wanted: Sequence[str]) -> MultimodalDataset:
    columns = find_names(wanted, dataset.label_names)
    if columns is None:
        names = some(dataset.label_names, 20)
        raise DlmfError(f"dataset.label_key is {some(wanted, 20)}, but the labels are {names}")
    chosen = dataset.changed(lambda s: s if s.labels is None else replace(s, labels=s.labels[:, columns]))
    return replace(chosen, label_names=tuple(dataset.label_names[column] for column in columns))


def with_feature_order(steps: Steps, names: Sequence[str] | None, what: str, store: Store) -> Steps:
    """`steps` with the features called `names`, in that order. Without names on both sides, as it is."""
    if not names or not steps.names or tuple(names) == steps.names:
        return steps
    columns = column_order(steps.names, names, what)

    def reordered(block: slice) -> Steps:
        stored = steps.locate(block, gaps=True).stored
        part = Steps.from_lengths(steps.read(stored)[:, columns], steps.spans[block])
        present = None if steps.present is None else steps.present[stored]
        return replace(part, places=steps.places[block], length=steps.length, present=present)

    return replace(store.pack(map(reordered, steps.blocks())), names=tuple(names))


def _with_same_features(splits: dict[str, Split], options: ReadOptions) -> dict[str, Split]:
    examples: dict[str, Steps] = {}
    for split in reversed(splits.values()):
        examples |= {modality: steps for modality, steps in split.features.items() if steps.width}
    for name, split in splits.items():
        features = dict(split.features)
        for modality, steps in split.features.items():
            if not steps.width and modality in examples:
                features[modality] = Steps.absent(len(split), examples[modality].width)
            elif steps.width:
                names = examples[modality].names
                features[modality] = with_feature_order(steps, names, f"{name}/{modality}", options.store)
            elif options.for_training:
                raise DlmfError(f"no sample has any {modality}")
        splits[name] = split.with_features(features)
    dims = {
        name: {key: steps.width for key, steps in split.features.items()} for name, split in splits.items()
    }
    _require_same(dims, "modalities or their feature counts")
    return splits


def _require_same(values: Mapping[str, object], what: str) -> None:
    if len({str(value) for value in values.values()}) > 1:
        found = "; ".join(f"{split} has {value}" for split, value in values.items())
        raise DlmfError(f"the splits differ in their {what}: {found}")


def _with_lists_as_flags(dataset: MultimodalDataset) -> MultimodalDataset:
    """From one column with cells such as `happy|calm` to a column of 0 and 1 for each class."""
    labels = [split.labels for split in dataset.splits.values() if split.labels is not None]
    if not labels or labels[0].shape[1] > 1 or labels[0].dtype.kind == "f":
        return dataset
    cells = np.unique(np.concatenate(labels)).tolist()
    listed = {cell: set(filter(None, map(str.strip, re.split("[|;,]", cell)))) for cell in cells}
    classes = sorted(set().union(*listed.values()))

    def as_flags(split: Split) -> Split:
        if split.labels is None:
            return split
        flags = [[name in listed[cell] for name in classes] for cell in split.labels[:, 0].tolist()]
        return replace(split, labels=np.array(flags, float))

    return replace(dataset.changed(as_flags), label_names=tuple(classes))
