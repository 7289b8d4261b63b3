"""Checks of whether a fitted model can be believed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from dlmf.coupled.labels import Axis
from dlmf.coupled.solver.algebra import Key, factors_of, reconstruct
from dlmf.coupled.solver.conventions import congruence
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.descent import SearchOptions
from dlmf.coupled.solver.fitting import fit_without_runaways
from dlmf.coupled.solver.links import Link, linked_groups
from dlmf.coupled.solver.objective import Objective
from dlmf.errors import DlmfError

MOST_CORE_ENTRIES = 2**24


def core_consistency(dataset: Dataset, factors: Sequence[Tensor]) -> Tensor:
    """100 (1 − ‖G − I‖² / rank), (problems,), where G is the least-squares Tucker core for these factors.

    This is Bro and Kiers's CORCONDIA. Missing entries take the model's values. A matrix has none: NaN.
    """
    if len(dataset.shape) == 2 or dataset.rank ** len(dataset.shape) > MOST_CORE_ENTRIES:
        return dataset.energy * torch.nan
    factors, core = [factor.to(dataset.energy) for factor in factors], dataset.values.double()
    if dataset.mask is not None:
        core = reconstruct(factors).lerp_(core, dataset.mask.double())
    for factor in factors:
        # Each pass handles the first mode and moves it to the end.
        core = (torch.linalg.pinv(factor).mT @ core.reshape(len(core), factor.shape[-1], -1)).mT
    core = core.reshape(len(core), -1).clone()
    core[:, :: sum(dataset.rank**mode for mode in dataset.modes)] -= 1  # the superdiagonal
    return 100 * (1 - core.square().sum(1) / dataset.rank)


def influence_table(fitted: Tensor, scores: Tensor, residuals: Tensor, mode: int, axis: Axis) -> pd.DataFrame:
    """A row per sample. The leverage of scores s is s (AᵀA)⁻¹ sᵀ, where A is the `fitted` factor."""
    fitted = fitted.to(scores.device, torch.float64)
    spread = torch.linalg.pinv(torch.linalg.qr(fitted, mode="r").R)
    slabs = residuals.movedim(mode, 0).flatten(1)
    observed = (~slabs.isnan()).sum(1)
    columns = {
        "leverage": (scores.double() @ spread).square().sum(1),
        "residual": slabs.square().nansum(1, dtype=torch.float64).masked_fill(observed == 0, torch.nan),
        "observed": observed,
    }
    return pd.DataFrame({name: its.cpu().numpy() for name, its in columns.items()}, axis.index(len(scores)))


def split_half(
    model: Objective, variances: Tensor, modes: Sequence[int], search: SearchOptions
) -> np.ndarray:
    """Per dataset, how well the fits of two random halves of its mode in `modes` match in the other modes.

    The score is the mean, over the best pairing of components, of the product of their cosines.
    """
    split = set(enumerate(modes))
    groups = [keys for keys, _ in linked_groups(model.links) if split.intersection(keys)]
    if any(not split.issuperset(keys) for keys in groups) or any(
        link.has_maps and link.first.key in split for link in model.links
    ):
        raise DlmfError("to split in half, name the samples' mode of each dataset; it must have no maps")
    halves: list[dict[Key, Tensor]] = [{}, {}]
    for keys in groups + [[key] for key in sorted(split - model.coupled)]:
        dataset, mode = model.datasets[keys[0][0]], keys[0][1]
        if dataset.shape[mode] < 2:
            raise DlmfError(f"mode {mode} of dataset {dataset.name} has one row, which cannot be split")
        order = torch.randperm(dataset.shape[mode], generator=search.generator).to(variances.device)
        for half, rows in zip(halves, order.chunk(2), strict=True):
            half |= dict.fromkeys(keys, rows.sort().values)
    fits = [
        fit_without_runaways(_part(model, half), list(variances.T), search).best.factors for half in halves
    ]
    scores = []
    for k, mode in enumerate(modes):
        first, second = (
            [its for other, its in enumerate(factors_of(fit, k)) if other != mode] for fit in fits
        )
        table = congruence(first, second)[0].abs().cpu().numpy()
        scores.append(table[linear_sum_assignment(table, maximize=True)].mean())
    return np.array(scores)


def _part(model: Objective, rows: Mapping[Key, Tensor]) -> Objective:
    """The problem on some rows. Only fixed factors stay given, as a common start would flatter the match."""
    datasets = dict(model.datasets)
    for (k, mode), own in rows.items():
        whole = datasets[k]
        mask = None if whole.mask is None else whole.observed.index_select(1 + mode, own)
        given = {m: whole.given[m][..., own] if m == mode else whole.given[m] for m in whole.fixed}
        half = whole.with_values(whole.values.index_select(1 + mode, own), mask)
        # Rows that were drawn at random are no longer evenly spaced.
        constraints = {
            m: replace(its, smooth=0.0) if m == mode else its for m, its in whole.constraints.items()
        }
        datasets[k] = replace(half, given=given, constraints=constraints)

    def cut(link: Link) -> Link:
        if (own := rows.get(link.first.key)) is None:
            return link
        first, second = (replace(side, rows=side.rows[: len(own)]) for side in link.sides)
        variance = link.variance if len(link.variance) == 1 else link.variance[own]
        offset = None if link.offset is None else link.offset[:, own]
        return Link(first, second, len(own), variance, offset, link.power)

    return replace(model, datasets=datasets, links=[cut(link) for link in model.links])
