"""A problem with its data in memory, and how the command's settings turn it into a fit."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dlmf.coupled.api import coupled_cp, tweedie_cp
from dlmf.coupled.couplings import Coupling, TweedieCoupling
from dlmf.coupled.decomposition import Decomposition
from dlmf.coupled.inputs import per_dataset
from dlmf.coupled.labels import Labelled
from dlmf.coupled.problems.schema import FitSettings, ModeSettings, TensorSettings
from dlmf.coupled.result import CoupledFit
from dlmf.coupled.selection import Selection, select_by_holdout
from dlmf.coupled.solver.descent import Progress
from dlmf.errors import DlmfError


@dataclass(frozen=True)
class Measurement(Labelled):
    """One dataset, and what the problem says of it alone."""

    settings: TensorSettings = field(default_factory=TensorSettings)


@dataclass(frozen=True)
class Problem:
    """Datasets by name, their couplings, and the settings that hold unless the command line gives others."""

    datasets: dict[str, Measurement]
    couplings: list[Any]
    settings: FitSettings = field(default_factory=FitSettings)


class Outcome(NamedTuple):
    """`split_half` has each dataset's stability, or NaN where that was not asked for."""

    fit: CoupledFit
    selection: Selection | None
    split_half: NDArray[np.float64]


def solve(
    problem: Problem,
    overrides: FitSettings,
    init: Decomposition | None = None,
    progress: Progress | None = None,
) -> Outcome:
    """Fit the problem. The command line's settings come first, then each dataset's, then the problem's."""
    fit, selection = _fit(problem, overrides, init, progress)
    stability = np.full(len(fit.names), np.nan)
    if problem.settings.split_half if overrides.split_half is None else overrides.split_half:
        stability = fit.split_half([dataset.settings.samples for dataset in problem.datasets.values()])
    return Outcome(fit, selection, stability)


def _fit(
    problem: Problem, overrides: FitSettings, init: Decomposition | None, progress: Progress | None
) -> tuple[CoupledFit, Selection | None]:
    options = problem.settings.model_dump(exclude_none=True) | overrides.model_dump(exclude_none=True)
    select = problem.settings.select.model_dump() | overrides.select.model_dump(exclude_unset=True)
    for name in ("rank", "sigma", "select", "split_half", *ModeSettings.model_fields):
        options.pop(name, None)
    options["progress"] = progress

    def each(name: str) -> list[Any]:
        count = len(problem.datasets)
        given, general = (
            per_dataset(its.rank, count, name) if name == "rank" else [getattr(its, name, None)] * count
            for its in (overrides, problem.settings)
        )
        own = [getattr(dataset.settings, name) for dataset in problem.datasets.values()]
        return [
            next((v for v in values if v is not None), None)
            for values in zip(given, own, general, strict=True)
        ]

    arrays = problem.datasets
    # A rank or sigma on the command line ends the file's search for it.
    ranks = overrides.select.ranks or (select["ranks"] if overrides.rank is None else None)
    sigmas = overrides.select.sigmas or (select["sigmas"] if overrides.sigma is None else None)
    if not ranks and None in each("rank"):
        raise DlmfError(
            f"dataset {list(arrays)[each('rank').index(None)]} needs a rank, or select.ranks to try"
        )

    if any(power is not None for power in each("power")):
        unused = {
            "select": ranks or sigmas,
            "noise": any(each("noise")),
            "sigma": overrides.sigma is not None,
        }
        unused |= {name: options.pop(name, None) for name in ("pin_scale", "shrink_missing", "compress")}
        unused |= {name: any(each(name)) for name in ModeSettings.model_fields if name != "nonnegative"}
        unused["init"] = init is not None
        unused["a coupling without a dispersion"] = any(isinstance(c, Coupling) for c in problem.couplings)
        _refuse(unused, "does not apply to datasets with a Tweedie power")
        options |= {"power": each("power"), "dispersion": each("dispersion"), "couplings": problem.couplings}
        return tweedie_cp(arrays, each("rank"), **options), None

    has_dispersion = any(each("dispersion")) or any(isinstance(c, TweedieCoupling) for c in problem.couplings)
    _refuse({"a dispersion": has_dispersion}, "needs a Tweedie power for each dataset")
    couplings = [
        c if overrides.sigma is None else replace(c, sigma=overrides.sigma) for c in problem.couplings
    ]
    options |= {"couplings": couplings, "noise": each("noise"), "init": init}
    options |= {
        name: [[its] if isinstance(its, str) else its for its in each(name)]
        for name in ModeSettings.model_fields
    }
    if not ranks and not sigmas:
        return coupled_cp(arrays, each("rank"), **options), None
    selection = select_by_holdout(
        arrays,
        ranks or [each("rank")],
        sigmas=sigmas,
        holdout=select["holdout"],
        repeats=select["repeats"],
        **options,
    )
    return selection.fit, selection


def _refuse(settings: dict[str, Any], reason: str) -> None:
    for name, value in settings.items():
        if value:
            raise DlmfError(f"{name} {reason}")
