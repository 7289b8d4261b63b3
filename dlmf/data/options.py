"""What the readers and the joining step are told."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from dlmf.data.storage import Store


@dataclass(frozen=True)
class ReadOptions:
    """How to read one dataset.

    Attributes:
        modalities: read only these.
        columns: for a role such as "labels", or for a modality, the columns or arrays that the user named.
        usual_columns: the same, from a named dataset or a checkpoint. They count only if the data has them.
        task: the `dataset.task`, since classes are read as text.
        time_axis: of a clip's array, for all modalities or for each.
        labels_per_step: None leaves it to the data.
        for_training: samples that were joined by id are sorted by it, so that no source's order matters.
        needs_features: false where transcripts are enough.
        is_part: the source is one of several, so it need not hold every modality.
        sequence_widths: for a trained model, the width of each modality that had several steps.
        zeros_are_absent: only a mask makes a step of zeros real, as in release 0.1.
        found: filled with what the readers worked out: "time_axis" and "labels_per_step".
    """

    modalities: Sequence[str] | None = None
    columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    usual_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    task: str | None = None
    time_axis: int | Mapping[str, int] | None = None
    labels_per_step: bool | None = None
    for_training: bool = False
    needs_features: bool = True
    is_part: bool = False
    sequence_widths: Mapping[str, int] = field(default_factory=dict)
    zeros_are_absent: bool = False
    store: Store = field(default_factory=Store, repr=False)
    found: dict[str, Any] = field(default_factory=dict, repr=False)

    @property
    def named(self) -> Collection[str]:
        """Every name that the user, or a checkpoint, has given."""
        columns = (name for names in (*self.columns.values(), *self.usual_columns.values()) for name in names)
        return {*(self.modalities or ()), *columns}

    def for_part(self) -> Self:
        """For a source that is read on its own, and then joined to a table."""
        usual = {**self.usual_columns, **self.columns}
        return replace(self, columns={}, usual_columns=usual, is_part=True, for_training=False)
