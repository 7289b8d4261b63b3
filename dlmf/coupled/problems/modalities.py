"""Turns a multimodal dataset into a problem: a tensor per modality, coupled on the samples."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dlmf.coupled.couplings import Coupling
from dlmf.coupled.problems.problem import Axis, Measurement, Problem
from dlmf.coupled.problems.schema import FitSettings
from dlmf.data.dataset import MultimodalDataset
from dlmf.errors import DlmfError

DEFAULT_RANK = 4
# Short samples lack the same steps, a region in which components would otherwise grow without limit.
SHRINK_PADDING = 0.01


def modalities_problem(
    dataset: MultimodalDataset,
    splits: Sequence[str] = ("train",),
    standardise: bool = True,
    centre: bool = True,
) -> Problem:
    """Each modality as (samples, steps, features), or as a matrix if it has one step. Padding is missing.

    Args:
        standardise: bring each feature to unit size, so that none counts more for its unit.
        centre: when standardising, first subtract each feature's mean.
    """
    if not splits or any(name not in dataset.splits for name in splits):
        raise DlmfError(f"splits must be among {', '.join(dataset.splits)}, not {list(splits)}")
    chosen = [dataset.splits[name] for name in dict.fromkeys(splits)]
    samples = Axis("sample", labels=np.concatenate([split.ids for split in chosen]).astype(str))
    measurements = {}
    for name in dataset.dims:
        if len({split.features[name].shape[1] for split in chosen}) > 1:
            raise DlmfError(f"the splits differ in their number of {name} steps; decompose one at a time")
        values, mask = map(
            np.concatenate, zip(*(split.features[name].padded() for split in chosen), strict=True)
        )
        values[~mask] = np.nan
        values[np.isinf(values)] = np.nan
        if standardise:
            _standardise(values, centre)
        if values.shape[1] == 1:
            measurements[name] = Measurement(values[:, 0], [samples, Axis("feature")])
        else:
            steps = Axis("step", coordinates=np.arange(values.shape[1]))
            measurements[name] = Measurement(values, [samples, steps, Axis("feature")])
    couplings = [Coupling(dict.fromkeys(measurements, 0))] if len(measurements) > 1 else []
    return Problem(measurements, couplings, FitSettings(rank=DEFAULT_RANK, shrink_missing=SHRINK_PADDING))


def _standardise(values: NDArray[np.float32], centre: bool) -> None:
    counts = (~np.isnan(values)).sum((0, 1)).clip(min=1)
    if centre:
        values -= np.nansum(values, (0, 1), dtype=np.float64) / counts
    size = np.sqrt(np.nansum(np.square(values, dtype=np.float64), (0, 1)) / counts)
    values /= np.where(size > 0, size, 1)
