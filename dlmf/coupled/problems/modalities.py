"""Turns a multimodal dataset into a problem: a tensor per modality, coupled on the samples."""

from collections.abc import Sequence

import numpy as np

from dlmf.coupled.couplings import Coupling
from dlmf.coupled.labels import Axis
from dlmf.coupled.problems.problem import Measurement, Problem
from dlmf.coupled.problems.schema import FitSettings, TensorSettings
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
        axes = [samples, Axis("step", coordinates=np.arange(values.shape[1])), Axis("feature")]
        if values.shape[1] == 1:
            values, axes = values[:, 0], axes[::2]
        across: list[int | str] = [axis.name for axis in axes[:-1]]
        settings = TensorSettings(centre=across if standardise and centre else None, scale=standardise)
        measurements[name] = Measurement(values, axes, settings=settings)
    couplings = [Coupling(dict.fromkeys(measurements, 0))] if len(measurements) > 1 else []
    return Problem(measurements, couplings, FitSettings(rank=DEFAULT_RANK, shrink_missing=SHRINK_PADDING))
