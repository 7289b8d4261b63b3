"""Fitted factors, and what needs nothing else: reading them, and applying them to new samples."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, Literal, NamedTuple

import pandas as pd
import torch
from torch import Tensor

from dlmf.coupled.diagnostics import influence_table
from dlmf.coupled.inputs import as_tensor, check_tweedie_support, observed_part
from dlmf.coupled.joining import in_order_of
from dlmf.coupled.labels import Array, Axis, Labelled, labelled, mode_index
from dlmf.coupled.scaling import Scaling
from dlmf.coupled.solver.algebra import reconstruct
from dlmf.coupled.solver.constraints import Constraint
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.projection import best_scores
from dlmf.errors import DlmfError


class CPTensor(NamedTuple):
    """Weights (rank,) and one factor (rows, rank) per mode: the pair that TensorLy and TLViz accept."""

    weights: Array
    factors: list[Array]


@dataclass(frozen=True)
class Treatment:
    """How one dataset was fitted, and so how its new samples are. The fields are those of `Dataset`."""

    scaling: Scaling = field(default_factory=Scaling)
    constraints: Mapping[int, Constraint] = field(default_factory=dict)
    power: float = 0.0
    shrink: Tensor | None = None
    library: Literal["pandas", "xarray"] | None = None

    def of_problem(self, problem: int) -> "Treatment":
        shrink = None if self.shrink is None else self.shrink[problem][None]
        return replace(self, scaling=self.scaling.of_problem(problem), shrink=shrink)


class Projection(NamedTuple):
    """New samples' scores (1, rank, samples), their residuals after scaling, and the samples."""

    scores: Tensor
    residuals: Tensor
    data: Labelled


@dataclass(frozen=True)
class Decomposition:
    """A CP model for each dataset. Methods take a dataset and a mode by name or by number.

    Attributes:
        names: the datasets' names.
        cp_tensors: per dataset, in its precision, as torch tensors if it was one and else as NumPy arrays.
            Columns have unit length and the weights hold the scale; with a pinned scale, the weights are 1.
            Shared components have the same position, and the same sign, in every dataset.
        axes: per dataset and mode, the name and the rows' labels.
    """

    names: list[str]
    cp_tensors: list[CPTensor]
    axes: list[list[Axis]]
    treatments: list[Treatment]

    @property
    def batched(self) -> bool:
        return self.cp_tensors[0].weights.ndim > 1

    def factor(self, dataset: int | str = 0, mode: int | str = 0) -> pd.DataFrame:
        """One factor, (rows, rank), with its rows' labels."""
        k, mode = self.locate(dataset, mode)
        return _as_frame(torch.as_tensor(self.cp_tensors[k].factors[mode]), self.axes[k][mode])

    def reconstruct(self, dataset: int | str = 0) -> Array:
        """The model of one dataset, missing entries included, in the data's own type and units."""
        k = self._index(dataset)
        weights = self.cp_tensors[k].weights
        full = self.treatments[k].scaling.undo(reconstruct(self.solver_factors(k)))
        full = full if self.batched else full[0]
        if isinstance(weights, Tensor):
            return full
        return Labelled(full.numpy(), self.axes[k], self.treatments[k].library).restored()

    def project(
        self, new: Array, dataset: int | str = 0, mode: int | str = 0, *, return_residuals: bool = False
    ) -> Array:
        """The scores of new samples, (samples, rank), on the scale of the fitted factor of `mode`.

        The other factors are held, and the samples are centred, scaled and constrained as the dataset was.
        A sample with fewer observed values than components gets NaN.

        Args:
            new: shaped like the dataset but for `mode`, or one sample without that mode. NaN means missing.
                If it has labels, they are matched to the fit's, and the scores come as a DataFrame.
            return_residuals: also return `new` minus its model.

        Example:
            >>> import numpy as np
            >>> from dlmf.coupled import coupled_cp
            >>> a, b, c = np.random.default_rng(0).normal(size=(3, 10, 2))
            >>> tensor = np.einsum("ir,jr,kr->ijk", a, b, c)
            >>> scores, residuals = coupled_cp(tensor[:7], 2).project(tensor[7:], return_residuals=True)
            >>> scores.shape, bool(np.abs(residuals).max() < 1e-6)
            ((3, 2), True)
        """
        k, mode = self.locate(dataset, mode)
        scores, residuals, data = self._projection(new, k, mode)
        results: list[Array] = [scores[0].T, self.treatments[k].scaling.in_data_units(residuals)[0]]
        if not isinstance(data.values, Tensor):
            results = [
                _as_frame(results[0], data.axes[mode]) if data.library else results[0].numpy(),
                replace(data, values=results[1].numpy()).restored(),
            ]
        return tuple(results) if return_residuals else results[0]

    def influence(self, new: Array, dataset: int | str = 0, mode: int | str = 0) -> pd.DataFrame:
        """Per new sample: `leverage`, `residual` sum of squares, and the number of `observed` values."""
        k, mode = self.locate(dataset, mode)
        scores, residuals, data = self._projection(new, k, mode)
        fitted = torch.as_tensor(self.cp_tensors[k].factors[mode])
        return influence_table(fitted, scores[0].T, residuals[0], mode, data.axes[mode])

    def to_tensorly(self) -> list[Any]:
        """One `tensorly.cp_tensor.CPTensor` per dataset. It needs TensorLy, set to the matching backend."""
        from tensorly.cp_tensor import CPTensor as TensorlyCPTensor

        self._require_one_problem()
        return [TensorlyCPTensor((weights, list(factors))) for weights, factors in self.cp_tensors]

    def solver_factors(self, k: int, carrier: int = 0) -> list[Tensor]:
        """Dataset k's factors as (problems, rank, rows), with the weights in those of mode `carrier`."""
        weights, factors = self.cp_tensors[k]
        scaled = [its * weights[..., None, :] if mode == carrier else its for mode, its in enumerate(factors)]
        return [torch.as_tensor(its if self.batched else its[None]).mT for its in scaled]

    def _projection(self, new: Array, k: int, mode: int) -> Projection:
        treatment, what = self.treatments[k], f"the new data for dataset {self.names[k]}"
        if treatment.scaling.differs_along(mode):
            raise DlmfError(
                f"dataset {self.names[k]} was centred or scaled for each row of {self.axes[k][mode].name}, "
                "so that mode cannot take new rows"
            )
        data = self._lined_up(labelled(new, what), k, mode, what)
        values = as_tensor(data.values, what).double()
        factors = [its.to(values) for its in self.solver_factors(k, carrier=int(mode == 0))]
        problem = observed_part(self.names[k], values[None], factors[0].shape[1], batched=False)
        shrink = None if treatment.shrink is None else treatment.shrink.to(values)
        problem = replace(problem, constraints=treatment.constraints, power=treatment.power, shrink=shrink)
        if problem.power:
            check_tweedie_support(problem, batched=False)
        problem = Scaling(*(its if its is None else its.to(values) for its in treatment.scaling)).apply(
            problem
        )
        factors[mode] = best_scores(problem, factors, mode)
        return Projection(factors[mode], residuals_of(problem, factors), data)

    def _lined_up(self, data: Labelled, k: int, mode: int, what: str) -> Labelled:
        axes, sizes = self.axes[k], [factor.shape[0] for factor in self.cp_tensors[k].factors]
        if len(data.axes) == len(axes) - 1:
            values = data.values.reshape(*data.values.shape[:mode], 1, *data.values.shape[mode:])
            data = replace(
                data, values=values, axes=[*data.axes[:mode], Axis(axes[mode].name), *data.axes[mode:]]
            )
        names, wanted = [axis.name for axis in data.axes], [axis.name for axis in axes]
        if names != wanted and sorted(names) == sorted(wanted) and not isinstance(data.values, Tensor):
            order = [names.index(name) for name in wanted]
            data = replace(data, values=data.values.transpose(order), axes=[data.axes[its] for its in order])
        if len(data.axes) == len(axes):
            for other in set(range(len(axes))) - {mode}:
                data = in_order_of(data, other, axes[other], what)
            sizes[mode] = max(1, data.values.shape[mode])
        if list(data.values.shape) != sizes:
            expected = ", ".join("any" if other == mode else str(size) for other, size in enumerate(sizes))
            raise DlmfError(f"{what} has shape {tuple(data.values.shape)}, not ({expected})")
        return data

    def _index(self, dataset: int | str) -> int:
        if dataset in self.names:
            return self.names.index(str(dataset))
        if isinstance(dataset, Integral) and -len(self.names) <= int(dataset) < len(self.names):
            return int(dataset) % len(self.names)
        raise DlmfError(f"the fit has no dataset {dataset}; its datasets are {', '.join(self.names)}")

    def locate(self, dataset: int | str, mode: int | str) -> tuple[int, int]:
        self._require_one_problem()
        k = self._index(dataset)
        return k, mode_index(mode, self.axes[k], self.names[k])

    def _require_one_problem(self) -> None:
        if self.batched:
            raise DlmfError("this needs the fit of one problem; take it from the batch with fit[i]")


def residuals_of(dataset: Dataset, factors: list[Tensor]) -> Tensor:
    """Y − model, with NaN where Y is missing."""
    residuals = dataset.values - reconstruct([factor.to(dataset.values) for factor in factors])
    return residuals if dataset.mask is None else residuals.masked_fill_(dataset.mask == 0, torch.nan)


def _as_frame(factor: Tensor, axis: Axis) -> pd.DataFrame:
    columns = pd.RangeIndex(factor.shape[1], name="component")
    return pd.DataFrame(factor.cpu().numpy(), axis.index(len(factor)), columns, copy=True)
