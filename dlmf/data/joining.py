"""The one joining step: from each split's named columns and arrays, in any order, to a dataset."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dlmf.data.assembling import assemble_dataset
from dlmf.data.dataset import SPLITS, MultimodalDataset, Split
from dlmf.data.dialogues import has_labels_per_step, steps_as_samples
from dlmf.data.matching import natural_order
from dlmf.data.naming import UNSPLIT, as_texts, choose_modalities, describe, row_ids, some, split_name
from dlmf.data.options import ReadOptions
from dlmf.data.readers import columns
from dlmf.data.readers.features import as_one_clip, as_steps, find_extent
from dlmf.data.roles import Table, find_modalities, find_modality_labels, find_roles
from dlmf.data.roster import Roster, line_up
from dlmf.data.steps import Steps
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)


def join(tables: dict[str, Table], options: ReadOptions | None = None) -> MultimodalDataset:
    """A dataset from a table per split, or one under `UNSPLIT`, as `gather_tables` gives them.

    Samples are joined by id wherever a source has ids, and otherwise by position. The tables are emptied
    on the way, so that an array that had to be converted is freed at once.

    Example:
        >>> join({UNSPLIT: {"ids": ids, "labels": y, "audio": ById.from_mapping(clips)}})  # doctest: +SKIP
    """
    return _Joining(options or ReadOptions()).run(tables)


class _Joining:
    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.roster = Roster()
        self.unused: set[str] = set()
        self.zero_steps: Counter[str] = Counter()
        self.label_names: dict[str, list[str]] = {}

    def run(self, tables: dict[str, Table]) -> MultimodalDataset:
        stated_names = None
        for table in tables.values():
            stated_names = table.pop("label_names", stated_names)
        order = [split for split in SPLITS if split in tables] or list(tables)
        if not order:
            raise DlmfError("the data holds no arrays")
        shared = (
            {} if order == [UNSPLIT] else self.roster.shared_sources(tables.get(UNSPLIT, {}), self.unused)
        )
        splits: dict[str, Split] = {}
        for name in order:
            for key, values in shared.items():
                tables[name].setdefault(key, values)
            splits |= self._build(name, tables[name], is_first=not splits, stated_names=stated_names)
        self._report()
        return assemble_dataset(splits, self.label_names, self.options)

    def _build(self, name: str, table: Table, is_first: bool, stated_names: Any) -> dict[str, Split]:
        roles = self._roles(table, is_first, stated_names)
        sources = self._choose_modalities(name, table, roles)
        own_labels = {
            m: key for m, key in find_modality_labels(table).items() if key not in roles.get("labels", ())
        }
        given = {role: columns.stack(table, keys) for role, keys in roles.items() if role in columns.ROLES}
        given |= {f"{modality} labels": table[key] for modality, key in own_labels.items()}
        extents = {modality: find_extent(table, modality, keys[0]) for modality, keys in sources.items()}
        given |= {key: table[key] for key in filter(None, extents.values())}
        features = {modality: columns.stack(table, keys) for modality, keys in sources.items()}
        used = {key for keys in (*roles.values(), *sources.values()) for key in keys}
        self.unused |= table.keys() - used - {*own_labels.values(), *extents.values()}
        candidates = {key: table[key] for key in table if key not in used or [key] == roles.get("groups")}
        table.clear()

        lined_up = line_up(self.roster, name, given, features, candidates)
        del candidates
        if not given.keys() & {"ids", "labels"}:
            features = as_one_clip(features, self.options.sequence_widths)
        steps = {}
        for modality in sources:
            extent = extents[modality]
            what, stated = describe(name, sources[modality][0]), given.get(extent or "")
            steps[modality], zeros = as_steps(
                features.pop(modality), modality, what, extent, stated, self.options
            )
            self.zero_steps[modality] += zeros
        _require_fitting_extents(name, extents, steps)
        split, split_names = self._describe(name, steps, given, roles, stated_names)
        if lined_up.by_id:
            keep = lined_up.found | (split.transcripts is not None and not self.options.needs_features)
            rows = natural_order(split.ids) if self.options.for_training else np.arange(len(split))
            if len(keep) == len(split):
                self.roster.without_features += split.ids[~keep].tolist()
                rows = rows[keep[rows]]
            split, split_names = split.take(rows), None if split_names is None else split_names[rows]
        if split_names is None:
            return {name: split}
        return {part: split.take(np.flatnonzero(split_names == part)) for part in SPLITS}

    def _roles(self, table: Table, is_first: bool, stated_names: Any) -> dict[str, list[str]]:
        options, wanted = self.options, self.options.columns.get("labels")
        others = {role: keys for role, keys in options.columns.items() if role != "labels"}
        lenient = replace(options, columns=others, usual_columns={**options.usual_columns, **options.columns})
        roles = find_roles(table, lenient)
        if wanted is None:
            return roles
        # The names may be those of some columns of the labels, which `assemble_dataset` then picks.
        if "labels" in roles:
            names = columns.names_of(columns.stack(table, roles["labels"]), stated_names)
            if names and columns.find_names(wanted, names):
                return roles
        try:
            return find_roles(table, options)
        except DlmfError:
            if is_first:
                raise
        roles.pop("labels", None)  # A test split may be unlabelled.
        return roles

    def _choose_modalities(
        self, name: str, table: Table, roles: dict[str, list[str]]
    ) -> dict[str, list[str]]:
        available, wanted = find_modalities(table, roles, self.options), self.options.modalities
        if not available and (self.options.needs_features or "transcripts" not in roles):
            remedy = "; for transcripts alone, add text_encoder=roberta" if "transcripts" in roles else ""
            raise DlmfError(
                f"found no features among {some((describe(name, key) for key in table), 12)}. A modality is "
                "an array of numbers, a folder with a file per id beside the table, or columns that you "
                f"name, as in 'dataset.columns.audio=mfcc_*'{remedy}"
            )
        chosen = choose_modalities(available, wanted, skip_absent=self.options.is_part)
        return {modality: available[modality] for modality in chosen}

    def _describe(
        self, name: str, steps: dict[str, Steps], given: Table, roles: dict[str, list[str]], stated_names: Any
    ) -> tuple[Split, Any]:
        """The split, and each of its samples' split by name if a column gives that."""
        options, found = self.options, self.options.found
        if "labels_per_step" not in found:
            stated = options.labels_per_step
            found["labels_per_step"] = (
                has_labels_per_step(given.get("labels"), steps) if stated is None else stated
            )
        per_step = found["labels_per_step"] and any(values.length > 1 for values in steps.values())
        if options.labels_per_step and options.for_training and not per_step:
            raise DlmfError("dataset.labels_per_step is true, but no modality has more than one step")
        if options.columns.get("split") and name != UNSPLIT:
            raise DlmfError(f"dataset.columns.split is given, but the data is split already, as in {name}")
        stepwise: Table = {
            key: given.pop(key) for key in ("labels", "transcripts") if per_step and key in given
        }
        if per_step and "groups" in given and not columns.is_vector(given["groups"]):
            self.unused |= {roles["groups"][0]}  # The speaker of each turn. The dialogue is the group.
            del given["groups"]
        described = columns.describe_samples(name, given, options.task)
        if "split" in given and name == UNSPLIT:
            described["split"] = _split_names(given["split"], roles["split"][0])
        counts = {key: len(values) for part in (steps, described) for key, values in part.items()}
        if len(set(counts.values())) > 1:
            sizes = ", ".join(f"{describe(name, key)} has {count}" for key, count in counts.items())
            raise DlmfError(f"sample counts differ: {sizes}")
        described.setdefault("ids", row_ids(name, max(counts.values())))
        if "labels" in given and (names := columns.names_of(given["labels"], stated_names)):
            self.label_names[name] = names
        if "groups" in given and self.options.for_training and roles["groups"] != ["groups"]:
            self.roster.grouped_by = roles["groups"]
        split_names = described.pop("split", None)
        own = {key.removesuffix(" labels"): described.pop(key) for key in list(described) if " " in key}
        split = Split(steps, described.pop("labels", None), modality_labels=own, **described)
        if per_step:
            split, dialogues = steps_as_samples(split, stepwise, describe(name, "labels"), options.task)
            split_names = None if split_names is None else split_names[dialogues]
        return split, split_names

    def _report(self) -> None:
        self.roster.report()
        if self.unused and self.options.modalities is None:
            log.info("Not used from the data: %s", some(sorted(self.unused), 12))
        if counts := [f"{count:,} of {name}" for name, count in self.zero_steps.items() if count]:
            log.info("With no lengths or mask, steps of only zeros count as padding: %s", ", ".join(counts))


def _require_fitting_extents(
    name: str, extents: Mapping[str, str | None], steps: Mapping[str, Steps]
) -> None:
    for key in {"length", "lengths", "mask", "masks"} & set(extents.values()):
        served: Sequence[str] = [modality for modality in steps if extents[modality] == key]
        if len({steps[modality].length for modality in served} - {1}) > 1:
            raise DlmfError(
                f"the modalities differ in their step counts, so {describe(name, key)} cannot serve them "
                f"all; name each by its modality, as in {served[0]}_{key}"
            )


def _split_names(values: Any, key: str) -> Any:
    given = as_texts(columns.as_vector(values, key))
    meaning = {name: split_name(name) for name in np.unique(given)}
    if unknown := [name or "an empty cell" for name in meaning if meaning[name] is None]:
        raise DlmfError(f"{key} holds {some(unknown)}; expected train, valid or test")
    return np.array([meaning[name] for name in given])
