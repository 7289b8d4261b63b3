"""Between users' arguments and the solver: checks of whole problems, and the result in users' terms."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from dlmf.coupled.couplings import Dimensions, check_positive, read_links
from dlmf.coupled.decomposition import CPTensor, Treatment
from dlmf.coupled.inputs import Datasets, named_arrays, per_dataset, read_datasets, seeded_generator
from dlmf.coupled.joining import join
from dlmf.coupled.labels import Array, Labelled
from dlmf.coupled.result import CoupledFit
from dlmf.coupled.scaling import Scaling
from dlmf.coupled.solver.algebra import factors_of
from dlmf.coupled.solver.conventions import conventional_components
from dlmf.coupled.solver.dataset import Dataset
from dlmf.coupled.solver.descent import Progress, SearchOptions
from dlmf.coupled.solver.fitting import Solution
from dlmf.coupled.solver.gaps import block_unknowns
from dlmf.coupled.solver.least_squares import LeastSquares
from dlmf.coupled.solver.links import Link, linked_groups
from dlmf.coupled.solver.standard_form import is_degenerate, standard_form
from dlmf.errors import DlmfError, require_positive_integers

# Couplings through dense maps solve one system of common rows × shared components.
MOST_DENSE_UNKNOWNS = 10_000


def read_problem(
    datasets: Datasets, rank: Any, couplings: Any, kind: type, batched: bool, device: Any
) -> tuple[dict[str, Labelled], list[Dataset], list[Link]]:
    """The inputs joined by id, the solver's datasets, and the links from couplings of class `kind`."""
    inputs, couplings = join(named_arrays(datasets, batched), couplings)
    data = read_datasets(inputs, rank, batched, device)
    dimensions = [Dimensions(dataset.name, dataset.shape, dataset.rank) for dataset in data]
    return inputs, data, read_links(couplings, kind, dimensions, data[0].values.device)


def read_search(
    starts: int | None, max_iterations: int, tolerance: float, seed: int | None, progress: Progress | None
) -> SearchOptions:
    require_positive_integers(starts=1 if starts is None else starts, max_iterations=max_iterations)
    if not isinstance(tolerance, Real) or not 0 <= tolerance < 1:
        raise DlmfError(f"tolerance must be at least 0 and below 1, not {tolerance!r}")
    return SearchOptions(starts, max_iterations, tolerance, seeded_generator(seed), progress)


def read_levels(setting: Any, data: Sequence[Dataset], what: str) -> list[float | None]:
    return [
        None if level is None else check_positive(level, f"the {what} of dataset {dataset.name}")
        for dataset, level in zip(data, per_dataset(setting, len(data), what), strict=True)
    ]


def with_shrinkage(data: list[Dataset], weight: float | None) -> list[Dataset]:
    if weight is None:
        return data
    if not isinstance(weight, Real) or not 0 <= weight <= 1:
        raise DlmfError(f"shrink_missing must be from 0 to 1, not {weight!r}")
    return [
        its if its.mask is None else replace(its, shrink=torch.full_like(its.energy, weight)) for its in data
    ]


def check_solvable(model: LeastSquares) -> None:
    data = model.datasets
    if not model.pin_scale and any(link.offset is not None for link in model.links):
        raise DlmfError("an offset has no meaning while the factors' scale is free; set pin_scale to true")
    if model.pin_scale and any(
        c.ties_rows or c.fixed for its in data.values() for c in its.constraints.values()
    ):
        raise DlmfError("pin_scale cannot be combined with smooth, sparse, unimodal or fixed factors")
    for keys, group in linked_groups(model.links):
        where, constraint = f"mode {keys[0][1]} of dataset {data[keys[0][0]].name}", model.constraint(keys)
        for (index, mode), (next_index, next_mode) in pairwise(keys):
            if index == next_index:
                raise DlmfError(
                    f"the couplings tie modes {mode} and {next_mode} of dataset {data[index].name} "
                    "to each other"
                )
        if (constraint.ties_rows or constraint.fixed) and keys not in model.shared:
            raise DlmfError(
                f"{where} can be smooth, sparse, unimodal or fixed only if its coupling is exact, in "
                "all components and without maps, and each dataset has another mode that is free"
            )
        if constraint.unimodal and constraint.sparse:
            raise DlmfError(f"{where} can be unimodal or sparse, but not both")
        if (unknowns := block_unknowns(group, model.pin_scale)) > MOST_DENSE_UNKNOWNS:
            raise DlmfError(
                f"the maps for {where} tie {unknowns} values (rows × components) together; the limit is "
                f"{MOST_DENSE_UNKNOWNS}, so use a coarser grid"
            )


def check_compressible(data: Sequence[Dataset], size: int) -> None:
    require_positive_integers(compress=size)
    for dataset in data:
        if size < dataset.rank:
            raise DlmfError(f"compress is {size}, below the rank {dataset.rank} of dataset {dataset.name}")
        if dataset.mask is not None or dataset.constraints or dataset.pinned or dataset.given:
            raise DlmfError(
                f"dataset {dataset.name} cannot be compressed: a change of basis loses missing values, "
                "constraints, pinned rows and starting factors"
            )


def build_result(
    solution: Solution, inputs: dict[str, Labelled], scalings: Sequence[Scaling], search: SearchOptions
) -> CoupledFit:
    """The batched result, in the inputs' kind of array."""
    model, best, data = solution.model, solution.best, list(solution.model.datasets.values())
    weights, factors = standard_form(model, best.factors)
    energies = torch.stack([dataset.energy for dataset in data], dim=1)

    def each(tensors: list[Tensor]) -> Any:
        return torch.stack(tensors, dim=1).cpu().numpy()

    return CoupledFit(
        names=list(inputs),
        cp_tensors=[
            CPTensor(
                _like(weights[k][..., 0], its.values),
                [_like(f.mT, its.values) for f in factors_of(factors, k)],
            )
            for k, its in enumerate(inputs.values())
        ],
        axes=[its.axes for its in inputs.values()],
        treatments=[
            Treatment(scaling, dataset.constraints, dataset.power, dataset.shrink, its.library)
            for scaling, dataset, its in zip(scalings, data, inputs.values(), strict=True)
        ],
        relative_errors=(solution.errors / energies).sqrt().cpu().numpy(),
        explained_alone=(1 - solution.errors_alone / energies).cpu().numpy(),
        contradicted=solution.contradicted.cpu().numpy(),
        noise=(solution.variances if data[0].power else solution.variances.sqrt()).cpu().numpy(),
        shrink_missing=each([0 * its.energy if its.shrink is None else its.shrink for its in data]),
        degenerate=each([is_degenerate(its, factors_of(best.factors, k)) for k, its in enumerate(data)]),
        conventional=conventional_components(model),
        trace=best.trace.cpu().numpy(),
        converged=best.converged.cpu().numpy(),
        agreement=solution.agreement.share.cpu().numpy(),
        starts=solution.agreement.starts,
        seed_dependent=solution.agreement.doubtful.cpu().numpy(),
        _problem=replace(model),  # without the solver's caches
        _search=replace(search, progress=None),
    )


def _like(tensor: Tensor, original: Array) -> Array:
    dtype = torch.float32 if str(original.dtype).endswith("float32") else torch.float64
    if isinstance(original, Tensor):
        return tensor.to(original.device, dtype).clone(memory_format=torch.contiguous_format)
    return tensor.to("cpu", dtype).contiguous().numpy()
