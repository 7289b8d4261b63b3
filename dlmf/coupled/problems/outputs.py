"""What a run of `dlmf decompose` leaves in its folder."""

import math
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlmf.coupled.problems.problem import Problem
from dlmf.coupled.result import CoupledFit
from dlmf.coupled.selection import Selection
from dlmf.files import atomic_path, write_json

FORMAT_VERSION = 1
# Names come from users, so a $ in one is not the start of a formula.
PLOT_STYLE: dict[Any, Any] = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def write_outputs(folder: Path, problem: Problem, fit: CoupledFit, selection: Selection | None) -> None:
    _write_factors(folder / "factors.npz", problem, fit)
    with matplotlib.rc_context(PLOT_STYLE):
        save_figure(plot_factors(problem, fit), folder / "factors.png")
        save_figure(_plot_objective(fit), folder / "objective.png")
        if selection is not None:
            save_figure(_plot_selection(selection), folder / "selection.png")
    write_json(folder / "metrics.json", _metrics(fit, selection))


def save_figure(figure: Figure, path: Path, dpi: int = 110) -> None:
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=dpi)


def _write_factors(path: Path, problem: Problem, fit: CoupledFit) -> None:
    arrays: dict[str, Any] = {"version": FORMAT_VERSION, "objective": fit.trace}
    for (name, dataset), (weights, factors) in zip(problem.datasets.items(), fit.cp_tensors, strict=True):
        arrays[f"{name}/weights"] = weights
        for mode, (axis, factor) in enumerate(zip(dataset.axes, factors, strict=True)):
            parts = {"factor": factor, "coordinates": axis.coordinates, "labels": axis.labels}
            arrays |= {f"{name}/{part}_{mode}": array for part, array in parts.items() if array is not None}
    with atomic_path(path) as partial:
        np.savez(partial, **arrays)


def _metrics(fit: CoupledFit, selection: Selection | None) -> dict[str, Any]:
    metrics: dict[str, Any] = {
        "version": FORMAT_VERSION,
        "objective": float(fit.objective),
        "converged": fit.converged,
        "agreement": fit.agreement,
        "datasets": {
            name: {
                "rank": len(fit.cp_tensors[k].weights),
                "relative_error": float(fit.relative_errors[k]),
                "explained": float(fit.explained[k]),
                "noise": float(fit.noise[k]),
                "degenerate": bool(fit.degenerate[k]),
            }
            for k, name in enumerate(fit.names)
        },
    }
    if selection is not None:
        candidates = [
            vars(candidate) | {"sigma": _plain(candidate.sigma), "errors": candidate.errors.tolist()}
            for candidate in selection.candidates
        ]
        metrics["selection"] = {
            "rank": selection.rank,
            "sigma": _plain(selection.sigma),
            "candidates": candidates,
        }
    return metrics


def _plain(sigma: float | None) -> float | str | None:
    """JSON has no infinity."""
    return "inf" if sigma == math.inf else sigma


def plot_factors(problem: Problem, fit: CoupledFit) -> Figure:
    """A row per dataset and a panel per mode. A component has one colour throughout."""
    columns = max(len(dataset.axes) for dataset in problem.datasets.values())
    figure = Figure(figsize=(3.4 * columns + 1, 2.5 * len(fit.names)), layout="constrained")
    grid = figure.subplots(len(fit.names), columns, squeeze=False)
    for panels, (name, dataset), (_, factors) in zip(
        grid, problem.datasets.items(), fit.cp_tensors, strict=True
    ):
        for panel, axis, factor in zip(panels, dataset.axes, factors, strict=False):
            if axis.coordinates is not None:
                order = np.argsort(axis.coordinates)
                panel.plot(axis.coordinates[order], factor[order])
            elif axis.labels is not None or len(factor) <= 30:
                panel.plot(factor, "o", markersize=4 if len(factor) <= 100 else 1)
            else:
                panel.plot(factor, linewidth=1)
            if axis.coordinates is None:
                panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            panel.set_xlabel(axis.name)
        panels[0].set_ylabel(name)
        for unused in panels[len(factors) :]:
            unused.set_axis_off()
    lines = max((panels[0].lines for panels in grid), key=len)[:10]
    figure.legend(
        lines, map(str, range(len(lines))), title="component", loc="outside right upper", frameon=False
    )
    return figure


def _plot_objective(fit: CoupledFit) -> Figure:
    figure = Figure(figsize=(5, 3), layout="constrained")
    panel = figure.subplots()
    excess = fit.trace[:-1] - fit.objective
    panel.plot(np.arange(1, len(fit.trace)), excess, marker=".")
    if (np.isfinite(excess) & (excess > 0)).any():
        panel.set_yscale("log")
        panel.yaxis.set_major_formatter("{x:.0e}")
        panel.yaxis.set_minor_formatter("")
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.set(
        xlabel="sweep",
        ylabel="objective above its final value",
        title=f"Final objective: {fit.objective:.6g}",
    )
    return figure


def _plot_selection(selection: Selection) -> Figure:
    figure = Figure(figsize=(5.5, 3.2), layout="constrained")
    panel = figure.subplots()
    for sigma in dict.fromkeys(candidate.sigma for candidate in selection.candidates):
        own = [candidate for candidate in selection.candidates if candidate.sigma == sigma]
        label = None if sigma is None else f"sigma {sigma:g}"
        ranks, scores = [str(c.rank) for c in own], [c.score for c in own]
        panel.errorbar(ranks, scores, [c.standard_error for c in own], marker="o", capsize=3, label=label)
    chosen = next(c for c in selection.candidates if (c.rank, c.sigma) == (selection.rank, selection.sigma))
    panel.plot([str(chosen.rank)], [chosen.score], "ko", markersize=13, fillstyle="none", label="chosen")
    panel.set(xlabel="rank", ylabel="mean log of the held-out squared error")
    panel.legend(frameon=False)
    return figure
