"""Sorts samples into a few buckets of similar length, where padding them all alike would cost too much."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dlmf.data.steps import Indices

# Shorter sequences are all padded alike, as the paper's are. A step's fixed costs outweigh their padding.
_SHORT = 32
# A bucket ends where lengths have fallen by the first factor or, while it has few members, by the second.
_USUAL_SPREAD, _WIDEST_SPREAD, _FEW = 1.4, 3, 128
# Batches drawn from all samples are the better ones to learn from, so buckets must save much.
_MOST_STEPS_KEPT = 0.6


class Bucket(NamedTuple):
    """Some units of batching, in their order, and the number of steps that each modality is padded to."""

    units: Indices
    lengths: dict[str, int]


def sort_into_buckets(counts: Mapping[str, Indices]) -> list[Bucket]:
    """`counts` are each unit's numbers of steps. The result does not depend on a seed or a batch size."""

    def bucket(units: Indices) -> Bucket:
        return Bucket(
            np.sort(units), {name: int(steps[units].max(initial=1)) for name, steps in counts.items()}
        )

    def padded_steps(buckets: list[Bucket]) -> int:
        return sum(len(units) * sum(lengths.values()) for units, lengths in buckets)

    totals = np.sum(list(counts.values()), axis=0)
    everyone = bucket(np.arange(len(totals)))
    if max(everyone.lengths.values()) <= _SHORT:
        return [everyone]
    waiting, buckets = np.argsort(-totals, kind="stable"), []
    while len(waiting):
        sizes = totals[waiting].clip(_SHORT)
        alike, near = (int(np.count_nonzero(sizes * f >= sizes[0])) for f in (_USUAL_SPREAD, _WIDEST_SPREAD))
        count = near if near == len(waiting) and near - alike < _FEW else max(alike, min(near, _FEW))
        buckets.append(bucket(waiting[:count]))
        waiting = waiting[count:]
    return buckets if padded_steps(buckets) <= _MOST_STEPS_KEPT * padded_steps([everyone]) else [everyone]
