"""What a fit returns."""

import logging
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from dlmf.coupled import diagnostics
from dlmf.coupled.decomposition import CPTensor, Decomposition, residuals_of
from dlmf.coupled.inputs import per_dataset, seeded_generator
from dlmf.coupled.labels import Array
from dlmf.coupled.solver.dataset import Dataset, sum_of_squares
from dlmf.coupled.solver.descent import SearchOptions
from dlmf.coupled.solver.objective import Objective
from dlmf.coupled.storage import write_factors
from dlmf.errors import DlmfError

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class CoupledFit(Decomposition):
    """A fitted model. After a batched fit, every array gains a first axis, and `fit[i]` is problem i.

    It refers to the data, for the diagnostics, which are computed when they are asked for.

    Attributes:
        relative_errors: per dataset, ‖Y − model‖ / ‖Y‖ over the observed entries, after centring and scaling.
        explained_alone: per dataset, `explained` for its fit without any coupling.
        contradicted: per dataset, whether its couplings cost more of that than noise would.
        noise: per dataset, the σ (for a Tweedie fit, the dispersion φ) that was given or estimated.
        shrink_missing: per dataset, the weight with which missing entries counted as zeros.
        degenerate: per dataset, whether components nearly cancel or dwarf the data, and so mean nothing.
        conventional: per dataset, the components that only matrices hold, whose axes are a convention.
        trace: the objective after each sweep of the last stage.
        converged: whether the objective settled within `max_iterations`.
        agreement: the share of the `starts` that found these components. NaN if there was only one.
        seed_dependent: whether so few did that another seed may give other components.
    """

    relative_errors: NDArray[np.float64]
    explained_alone: NDArray[np.float64]
    contradicted: NDArray[np.bool_]
    noise: NDArray[np.float64]
    shrink_missing: NDArray[np.float64]
    degenerate: NDArray[np.bool_]
    conventional: list[list[int]]
    trace: NDArray[np.float64]
    converged: Any
    agreement: Any
    starts: int
    seed_dependent: Any
    _problem: Objective
    _search: SearchOptions

    @property
    def objective(self) -> Any:
        return np.take(self.trace, -1, axis=-1)

    @property
    def explained(self) -> NDArray[np.float64]:
        """Per dataset, the share of the sum of squares that the model explains."""
        return 1 - self.relative_errors**2

    @property
    def core_consistency(self) -> NDArray[np.float64]:
        """Per dataset: near 100 if CP describes it, far lower at too high a rank, and NaN for a matrix."""
        each = [
            diagnostics.core_consistency(self._data(k), self.solver_factors(k))
            for k in self._problem.datasets
        ]
        return torch.stack(each, dim=1).cpu().numpy().reshape(self.noise.shape)

    def influence(self, new: Array = None, dataset: int | str = 0, mode: int | str = 0) -> pd.DataFrame:
        """Per sample: its `leverage`, its `residual` sum of squares, and how many values were `observed`.

        The samples are the fitted ones, unless `new` ones are given as for `project`.
        """
        if new is not None:
            return super().influence(new, dataset, mode)
        k, mode = self.locate(dataset, mode)
        residuals = residuals_of(self._data(k), self.solver_factors(k))[0]
        fitted = torch.as_tensor(self.cp_tensors[k].factors[mode])
        return diagnostics.influence_table(fitted, fitted, residuals, mode, self.axes[k][mode])

    def split_half(self, mode: Any = 0, seed: int | None = 0) -> NDArray[np.float64]:
        """Per dataset, how alike the fits of two random halves of the samples are: 1 if they are the same.

        Args:
            mode: the samples' mode, one for all datasets or one each.
        """
        modes = [self.locate(k, its)[1] for k, its in enumerate(per_dataset(mode, len(self.names), "mode"))]
        datasets = {k: self._data(k) for k in self._problem.datasets}
        variances = [[level if datasets[k].power else level**2 for k, level in enumerate(self.noise)]]
        search = replace(self._search, generator=seeded_generator(seed))
        return diagnostics.split_half(self._problem, datasets[0].energy.new_tensor(variances), modes, search)

    def save(self, path: str | Path) -> None:
        """Write the factors, and all that `project` needs, as a .npz file for `load_fit`."""
        self._require_one_problem()
        write_factors(Path(path).expanduser(), self, objective=self.trace)

    def _data(self, k: int) -> Dataset:
        dataset = self._problem.datasets[k]
        if not torch.allclose(sum_of_squares(dataset.values), dataset.energy, rtol=1e-9, atol=0):
            raise DlmfError(f"dataset {dataset.name} was changed after the fit; fit it again")
        return dataset

    def __getitem__(self, problem: int) -> "CoupledFit":
        if not self.batched:
            raise TypeError("only a batched fit can be indexed; the factors are in fit.cp_tensors")
        arrays = {its.name: getattr(self, its.name) for its in fields(self)}
        own = {name: its[problem] for name, its in arrays.items() if isinstance(its, np.ndarray)}
        own = {name: its if its.ndim else its.item() for name, its in own.items()}
        own["trace"] = own["trace"][: int(np.argmax(own["trace"] == own["trace"][-1])) + 1]
        return replace(
            self,
            cp_tensors=[
                CPTensor(w[problem], [f[problem] for f in factors]) for w, factors in self.cp_tensors
            ],
            treatments=[its.of_problem(problem) for its in self.treatments],
            _problem=self._problem.take(torch.tensor([problem % len(self.trace)])),
            **own,
        )

    def __repr__(self) -> str:
        if self.batched:
            return f"CoupledFit of {len(self.trace)} problems, {self.converged.sum()} converged"
        state = "converged" if self.converged else "not converged"
        starts = f"{self.agreement:.0%} of {self.starts} starts agree" if self.starts > 1 else "one start"
        lines = [f"CoupledFit: objective {self.objective:.6g}, {state}, {starts}"]
        if self.seed_dependent:
            lines[0] += ", so another seed may give other components"
        for k, name in enumerate(self.names):
            alone = f" ({self.explained_alone[k]:.2%} alone)" if self._problem.links else ""
            notes = {
                "degenerate": self.degenerate[k],
                "contradicted by the couplings": self.contradicted[k],
                f"missing values shrunk with weight {self.shrink_missing[k]:.2g}": self.shrink_missing[k],
                f"the axes of components {self.conventional[k]} are a convention": self.conventional[k],
            }
            lines.append(
                f"  dataset {name}: rank {len(self.cp_tensors[k].weights)}, {self.explained[k]:.2%} explained"
                f"{alone}, noise {self.noise[k]:.3g}"
                + "".join(f", {note}" for note, its in notes.items() if its)
            )
        return "\n".join(lines)

    def warn_of_trouble(self) -> None:
        """Log what should not be trusted."""

        def warn(flags: Any, message: str) -> None:
            if np.any(flags):
                log.warning(
                    f"In {flags.sum()} of {len(flags)} problems: {message}" if self.batched else message
                )

        for k, name in enumerate(self.names):
            warn(
                self.degenerate[..., k],
                f"The fit of dataset {name} is degenerate: components cancel each other, or grow where "
                "values are missing. Try a lower rank, nonnegativity or shrink_missing.",
            )
            alone, coupled = (its[..., k].mean() for its in (self.explained_alone, self.explained))
            warn(
                self.contradicted[..., k],
                f"The couplings take dataset {name} from {alone:.2%} to {coupled:.2%} explained, which is "
                "more than noise would cost. Check that the rows correspond, share fewer components or "
                "raise sigma.",
            )
        warn(
            np.logical_not(self.converged),
            "The fit did not converge. Try more max_iterations, a lower rank or float64.",
        )
        warn(
            self.seed_dependent,
            f"Few of the {self.starts} starts found these components, so another seed may give others. "
            "Try more starts or a lower rank.",
        )
