"""One modality of many samples, without padding."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dlmf.data.blocks import VALUES_PER_BLOCK

Indices = NDArray[np.intp]
Rows = Indices | slice
Mask = NDArray[np.bool_]

ALL = slice(None)
# As a row number: a sample with no steps.
NO_SAMPLE = -1


class Located(NamedTuple):
    """Per step: which of the chosen samples has it, its place in time, and its row in `Steps.values`."""

    sample: Indices
    place: Indices
    stored: Indices


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps of sample i are `values[starts[i] : starts[i] + spans[i]]`, less any that are not `present`.

    Choosing or reordering samples never copies `values`, which may be a file mapped into memory.
    `steps[i]` gives one sample's real steps, and `padded` gives a batch.

    Attributes:
        values: (rows, features) float32, or float64 where that would lose a small change in a large number.
            NaN and ±inf are missing values.
        places: (samples,), where in time each sample's first row is. Aligned modalities share places.
        length: the number of places, which is the number of steps when padded.
        present: (rows,), false at absent steps between real ones. None if there are none.
        names: the features' names, if the data has them.
    """

    values: NDArray[Any]
    starts: Indices
    spans: Indices
    places: Indices
    length: int
    present: Mask | None = None
    names: tuple[str, ...] | None = None

    @classmethod
    def from_lengths(cls, values: NDArray[Any], lengths: Any) -> Self:
        """From the samples' steps end to end, (steps, features), and how many each sample has."""
        spans = np.asarray(lengths, np.intp)
        return cls(values, spans.cumsum() - spans, spans, np.zeros_like(spans), int(spans.max(initial=1)))

    @classmethod
    def from_padded(cls, values: NDArray[Any], mask: Mask) -> Self:
        """A view of (samples, steps, features). `mask` is (samples, steps), true at real steps."""
        count, length = mask.shape
        first = mask.argmax(1)
        spans = (length - mask[:, ::-1].argmax(1) - first) * mask.any(1)
        present = mask.ravel() if spans.sum() > np.count_nonzero(mask) else None
        flat = values.reshape(count * length, values.shape[2])
        return cls(flat, np.arange(count) * length + first, spans, first, length, present)

    @classmethod
    def absent(cls, samples: int, width: int) -> Self:
        return cls.from_lengths(np.empty((0, width), np.float32), np.zeros(samples))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, row: int) -> NDArray[Any]:
        rows = slice(self.starts[row], self.starts[row] + self.spans[row])
        return np.asarray(
            self.values[rows] if self.present is None else self.values[rows][self.present[rows]]
        )

    def __reduce__(self) -> tuple[Any, ...]:
        values, rest = (
            self.values,
            (self.starts, self.spans, self.places, self.length, self.present, self.names),
        )
        if isinstance(values, np.memmap) and values.filename:  # A sweep's workers share the file.
            return _map_again, ((values.filename, values.dtype, "r", values.offset, values.shape), *rest)
        return Steps, (values, *rest)

    @property
    def width(self) -> int:
        return int(self.values.shape[1])

    @property
    def shape(self) -> tuple[int, int, int]:
        """(samples, steps, features), when padded."""
        return len(self), self.length, self.width

    @property
    def nbytes(self) -> int:
        """Of the real steps."""
        return int(self.lengths.sum()) * self.width * self.values.itemsize

    @cached_property
    def lengths(self) -> Indices:
        """(samples,), the numbers of real steps."""
        if self.present is None or not len(self):
            return self.spans
        return np.concatenate(
            [
                np.bincount(self.locate(rows).sample, minlength=rows.stop - rows.start)
                for rows in self.blocks()
            ]
        )

    def first_real(self) -> Indices:
        """(samples,), the row in `values` of each sample's first real step, if it has one."""
        if self.present is None:
            return self.starts
        rows = np.append(np.flatnonzero(self.present), 0)
        return rows[np.searchsorted(rows[:-1], self.starts)]

    def blocks(self) -> Iterator[slice]:
        """Runs of samples that are small enough for the processor's cache, with their masks."""
        costs = np.cumsum(self.spans * (self.width + 8) + self.length // 4) // VALUES_PER_BLOCK
        edges = [0, *(np.flatnonzero(np.diff(costs)) + 1).tolist(), len(self)]
        return map(slice, edges[:-1], edges[1:])

    def locate(self, rows: Rows = ALL, gaps: bool = False) -> Located:
        """The real steps of the samples at `rows`, in order. With `gaps`, the absent ones between too."""
        spans = self.spans[rows]
        sample = np.repeat(np.arange(len(spans)), spans)
        within = np.arange(len(sample)) - (spans.cumsum() - spans)[sample]
        found = Located(sample, self.places[rows][sample] + within, self.starts[rows][sample] + within)
        if gaps or self.present is None:
            return found
        real = self.present[found.stored]
        return Located(*(part[real] for part in found))

    def read(self, stored: Indices) -> NDArray[Any]:
        """A copy of these rows of `values`."""
        return np.asarray(self.values).take(stored, axis=0)

    def real(self, rows: Rows = ALL) -> NDArray[Any]:
        """(steps, features): the real steps of the samples at `rows`, end to end."""
        return self.read(self.locate(rows).stored)

    def mask(self, rows: Rows = ALL) -> Mask:
        """(samples, steps), true at real steps."""
        mask = np.zeros((len(self.spans[rows]), self.length), bool)
        mask[self.locate(rows)[:2]] = True
        return mask

    def padded(self, rows: Rows = ALL) -> tuple[NDArray[Any], Mask]:
        """(samples, steps, features) with zeros at absent steps, and the mask. Steps keep their places."""
        mask = self.mask(rows)
        values = np.zeros((*mask.shape, self.width), self.values.dtype)
        values[mask] = self.real(rows)
        return values, mask

    def take(self, rows: Indices) -> Self:
        """The samples at `rows`, among which may be `NO_SAMPLE`."""
        spans = np.where(rows == NO_SAMPLE, 0, self.spans[rows])
        return replace(self, starts=self.starts[rows], spans=spans, places=self.places[rows])

    def only(self, keep: Mask) -> Self:
        """Without the real steps at which `keep`, a value for each in order, is false."""
        if keep.all():
            return self
        present = np.zeros(len(self.values), bool)
        present[self.locate().stored[keep]] = True
        return replace(self, present=present)

    def last(self, count: int) -> Self:
        """Each sample's last `count` steps. Absent steps between real ones count too, as they take time."""
        cut = np.maximum(self.spans - count, 0)
        return replace(self, starts=self.starts + cut, spans=self.spans - cut, places=self.places + cut)

    def count_non_finite(self) -> tuple[int, int]:
        """The numbers of NaN and of infinite values."""
        blocks = (self.read(self.locate(rows, gaps=True).stored) for rows in self.blocks())
        spoiled = (block for block in blocks if not np.isfinite(block).all())
        counts = [(np.isnan(block).sum(), np.isinf(block).sum()) for block in spoiled]
        return int(sum(nan for nan, _ in counts)), int(sum(inf for _, inf in counts))


def _map_again(mapping: tuple[Any, ...], *rest: Any) -> Steps:
    return Steps(np.memmap(*mapping), *rest)
