"""What a fit returns."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dlmf.coupled.inputs import Array
from dlmf.coupled.solver.algebra import Factors, factors_of, reconstruct, row_norms, signs
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.fitting import Solution
from dlmf.coupled.solver.objective import Objective
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)

# Two components whose cosines multiply to less than this are growing while they cancel each other.
DEGENERATE_CONGRUENCE = -0.85
# A component this many times larger than the data is cancelled by others, or hides in missing entries.
DEGENERATE_SIZE = 10


class CPTensor(NamedTuple):
    """Weights (rank,) and one factor (rows, rank) per mode: the pair that TensorLy and TLViz accept."""

    weights: Array
    factors: list[Array]


@dataclass(frozen=True)
class CoupledFit:
    """A fitted model. After a batched fit, every array gains a first axis, and `fit[i]` is problem i.

    Attributes:
        names: the datasets' names.
        cp_tensors: per dataset, of the same kind and precision as its input. Columns have unit length and
            the weights hold the scale; with a pinned scale, the weights are 1. Shared components have the
            same position, and the same sign, in every dataset.
        relative_errors: per dataset, ‖Y − model‖ / ‖Y‖ over the observed entries.
        noise: per dataset, the σ (for a Tweedie fit, the dispersion φ) that was given or estimated.
        trace: the objective after each sweep of the last stage.
        converged: whether the objective settled within `max_iterations`.
        agreement: the share of the starts that ended at the best objective. If it is low, use more starts.
        degenerate: per dataset, whether components nearly cancel or dwarf the data, and so mean nothing.
    """

    names: list[str]
    cp_tensors: list[CPTensor]
    relative_errors: NDArray[np.float64]
    noise: NDArray[np.float64]
    trace: NDArray[np.float64]
    converged: Any
    agreement: Any
    degenerate: NDArray[np.bool_]

    @property
    def objective(self) -> Any:
        return np.take(self.trace, -1, axis=-1)

    @property
    def explained(self) -> NDArray[np.float64]:
        """Per dataset, the share of the sum of squares that the model explains."""
        return 1 - self.relative_errors**2

    def __getitem__(self, problem: int) -> "CoupledFit":
        if self.trace.ndim == 1:
            raise TypeError("only a batched fit can be indexed; the factors are in fit.cp_tensors")
        trace = self.trace[problem]
        return replace(
            self,
            cp_tensors=[
                CPTensor(w[problem], [f[problem] for f in factors]) for w, factors in self.cp_tensors
            ],
            relative_errors=self.relative_errors[problem],
            noise=self.noise[problem],
            trace=trace[: int(np.argmax(trace == trace[-1])) + 1],
            converged=bool(self.converged[problem]),
            agreement=float(self.agreement[problem]),
            degenerate=self.degenerate[problem],
        )

    def reconstruct(self, dataset: int | str = 0) -> Array:
        """The model of one dataset as a full tensor, missing entries included."""
        weights, factors = self.cp_tensors[self.names.index(dataset) if isinstance(dataset, str) else dataset]
        rows = [torch.as_tensor(factor).mT for factor in [factors[0] * weights[..., None, :], *factors[1:]]]
        full = reconstruct(rows) if weights.ndim == 2 else reconstruct([factor[None] for factor in rows])[0]
        return full if isinstance(weights, Tensor) else full.numpy()

    def to_tensorly(self) -> list[Any]:
        """One `tensorly.cp_tensor.CPTensor` per dataset. It needs TensorLy, set to the matching backend."""
        from tensorly.cp_tensor import CPTensor as TensorlyCPTensor

        if self.trace.ndim > 1:
            raise DlmfError("TensorLy has no batches; convert one problem with fit[i].to_tensorly()")
        return [TensorlyCPTensor((weights, list(factors))) for weights, factors in self.cp_tensors]

    def __repr__(self) -> str:
        if self.trace.ndim > 1:
            return f"CoupledFit of {len(self.trace)} problems, {self.converged.sum()} converged"
        state = "converged" if self.converged else "not converged"
        lines = [f"CoupledFit: objective {self.objective:.6g}, {state}, {self.agreement:.0%} of starts agree"]
        for k, name in enumerate(self.names):
            lines.append(
                f"  dataset {name}: rank {len(self.cp_tensors[k].weights)}, "
                f"{self.explained[k]:.2%} explained, noise {self.noise[k]:.3g}"
                f"{', degenerate' if self.degenerate[k] else ''}"
            )
        return "\n".join(lines)


def build_result(model: Objective, solution: Solution, inputs: list[Array]) -> CoupledFit:
    """The batched result, in the inputs' kind of array."""
    factors, datasets = solution.best.factors, model.datasets
    errors = [_relative_error(dataset, factors_of(factors, k)) for k, dataset in datasets.items()]
    degenerate = [_is_degenerate(dataset, factors_of(factors, k)) for k, dataset in datasets.items()]
    noise = [v if d.power else v.sqrt() for v, d in zip(solution.variances, datasets.values(), strict=True)]
    weights = {k: torch.ones_like(factors[k, 0][..., :1]) for k in datasets}
    if not model.pin_scale:
        weights, factors = _standard_form(model, factors)
    cp_tensors = []
    for k, dataset in datasets.items():
        convert = _converter(inputs[k], dataset.values.dtype)
        cp_tensors.append(
            CPTensor(convert(weights[k][..., 0]), [convert(f.mT) for f in factors_of(factors, k)])
        )
    return CoupledFit(
        names=[dataset.name for dataset in datasets.values()],
        cp_tensors=cp_tensors,
        relative_errors=torch.stack(errors, dim=1).cpu().numpy(),
        noise=torch.stack(noise, dim=1).cpu().numpy(),
        trace=solution.best.trace.cpu().numpy(),
        converged=solution.best.converged.cpu().numpy(),
        agreement=solution.agreement.cpu().numpy(),
        degenerate=torch.stack(degenerate, dim=1).cpu().numpy(),
    )


def warn_of_trouble(fit: CoupledFit) -> None:
    """Log what a batched result says should not be trusted."""

    def where(flags: NDArray[np.bool_]) -> str:
        return f" in {flags.sum()} of {len(flags)} problems" if len(flags) > 1 else ""

    for name, flags in zip(fit.names, fit.degenerate.T, strict=True):
        if flags.any():
            log.warning(
                f"The fit of dataset {name} is degenerate{where(flags)}: components cancel each other, "
                "or grow where values are missing. Try a lower rank, nonnegativity or shrink_missing."
            )
    if not fit.converged.all():
        advice = "Try more max_iterations, a lower rank or float64."
        log.warning(f"The fit did not converge{where(~fit.converged)}. {advice}")


def _converter(like: Array, dtype: torch.dtype) -> Callable[[Tensor], Array]:
    if isinstance(like, Tensor):
        return lambda tensor: tensor.to(like.device, dtype).clone(memory_format=torch.contiguous_format)
    return lambda tensor: tensor.to("cpu", dtype).contiguous().numpy()


def _relative_error(dataset: Dataset, factors: list[Tensor]) -> Tensor:
    return (dataset.squared_error(factors) / dataset.energy).sqrt()


def _is_degenerate(dataset: Dataset, factors: list[Tensor]) -> Tensor:
    units = [factor / row_norms(factor) for factor in factors]
    congruence = torch.stack([unit @ unit.mT for unit in units]).prod(0)
    largest = torch.stack([row_norms(factor) for factor in factors]).prod(0).amax((1, 2))
    data_size = (dataset.energy / dataset.count * math.prod(dataset.shape)).sqrt()
    return (congruence.amin((1, 2)) < DEGENERATE_CONGRUENCE) | (largest > DEGENERATE_SIZE * data_size)


def _standard_form(model: Objective, factors: Factors) -> tuple[dict[int, Tensor], Factors]:
    """Weights (problems, rank, 1), and unit components that point mostly upwards and agree across links."""
    flips = {key: signs((factor * factor.abs()).sum(-1, keepdim=True)) for key, factor in factors.items()}
    fixed = {key for key in factors if key[1] in model.datasets[key[0]].nonnegative}
    for link in model.links:
        leader, follower = link.sides[::-1] if link.second.key in fixed else link.sides
        if follower.key not in fixed or leader.key not in fixed:
            led = leader.shared(factors[leader.key] * flips[leader.key])
            overlap = led * follower.shared(factors[follower.key])
            flips[follower.key][:, follower.components] = signs(overlap.sum(-1, keepdim=True))
        fixed |= {leader.key, follower.key}
    weights = {}
    for k, dataset in model.datasets.items():
        sign = torch.stack(factors_of(flips, k)).prod(0)
        weights[k] = torch.stack([row_norms(factor) for factor in factors_of(factors, k)]).prod(0)
        # The sign that is left over goes to a mode that is free to take it, or else to the weight.
        carrier = next(((k, mode) for mode in dataset.modes if (k, mode) not in fixed), None)
        if carrier is None:
            weights[k] = weights[k] * sign
        else:
            flips[carrier] = flips[carrier] * sign
    return weights, {key: factor * flips[key] / row_norms(factor) for key, factor in factors.items()}
