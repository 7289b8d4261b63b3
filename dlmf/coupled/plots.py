"""Pictures of a fit. Importing this module loads Matplotlib."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dlmf.coupled.decomposition import Decomposition
from dlmf.coupled.result import CoupledFit
from dlmf.coupled.selection import Selection
from dlmf.files import atomic_path

# Names come from users, so a $ in one is not the start of a formula.
PLOT_STYLE: dict[Any, Any] = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}


def save_figure(figure: Figure, path: Path, dpi: int = 110) -> None:
    with atomic_path(path) as partial, matplotlib.rc_context(PLOT_STYLE):
        figure.savefig(partial, dpi=dpi)


def _grid(rows: int, columns: int, right: float = 0.2, top: float = 0.2) -> tuple[Figure, Any]:
    """Panels of one size, with margins in inches. Matplotlib's own layout would take longer than the fit."""
    width, height = 3.6 * columns + right, (2.4 + top) * rows
    margins = {
        "left": 0.85 / width,
        "right": 1 - right / width,
        "bottom": 0.55 / height,
        "top": 1 - top / height,
    }
    spacing = {"wspace": 0.31, "hspace": (0.55 + top) / 1.85}
    figure = Figure(figsize=(width, height))
    return figure, figure.subplots(rows, columns, squeeze=False, gridspec_kw=margins | spacing)


@matplotlib.rc_context(PLOT_STYLE)
def plot_factors(fit: Decomposition) -> Figure:
    """A row per dataset and a panel per mode. A component has one colour throughout."""
    figure, grid = _grid(len(fit.names), max(map(len, fit.axes)), right=1.2)
    for panels, name, axes in zip(grid, fit.names, fit.axes, strict=True):
        for mode, (panel, axis) in enumerate(zip(panels, axes, strict=False)):
            factor = fit.factor(name, mode).to_numpy()
            if axis.coordinates is not None:
                order = np.argsort(axis.coordinates)
                panel.plot(axis.coordinates[order], factor[order])
            elif axis.labels is not None or len(factor) <= 30:
                places = np.arange(len(factor)) if axis.numbers is None else axis.numbers
                panel.plot(places, factor, "o", markersize=4 if len(factor) <= 100 else 1)
            else:
                panel.plot(factor, linewidth=1)
            if axis.coordinates is None:
                panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
            panel.set_xlabel(axis.name)
        panels[0].set_ylabel(name)
        for unused in panels[len(axes) :]:
            unused.set_axis_off()
    lines = max((panels[0].lines for panels in grid), key=len)[:10]
    figure.legend(lines, map(str, range(len(lines))), title="component", loc="upper right", frameon=False)
    return figure


@matplotlib.rc_context(PLOT_STYLE)
def plot_influence(tables: Mapping[str, pd.DataFrame]) -> Figure:
    """Leverage against residual for each table of `fit.influence`, by title. Extreme samples are named."""
    columns = min(3, len(tables))
    figure, grid = _grid(-(-len(tables) // columns), columns, right=0.5, top=0.55)
    for panel, (title, table) in zip(grid.flat, tables.items(), strict=False):
        table = table.dropna()
        points = table[["leverage", "residual"]].to_numpy()
        size, named = (4, 2) if len(table) <= 100 else (1.5, 1)
        panel.plot(*points.T, "o", markersize=size)
        for row in np.unique(points.argsort(axis=0)[-named:]):
            panel.annotate(
                str(table.index[row])[:20], points[row], (3, 3), textcoords="offset points", size=8
            )
        panel.margins(0.1)
        panel.locator_params(nbins=5)
        panel.ticklabel_format(scilimits=(-3, 4))
        panel.set(xlabel="leverage", ylabel="residual sum of squares", xlim=0, ylim=0)
        panel.set_title(title, size=9, pad=14)
    for unused in grid.flat[len(tables) :]:
        unused.set_axis_off()
    return figure


@matplotlib.rc_context(PLOT_STYLE)
def plot_objective(fit: CoupledFit) -> Figure:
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


@matplotlib.rc_context(PLOT_STYLE)
def plot_selection(selection: Selection) -> Figure:
    figure = Figure(figsize=(5.5, 3.2), layout="constrained")
    panel = figure.subplots()
    for sigma in dict.fromkeys(candidate.sigma for candidate in selection.candidates):
        own = [candidate for candidate in selection.candidates if candidate.sigma == sigma]
        label = None if sigma is None else f"sigma {sigma:g}"
        ranks, scores = [str(c.rank) for c in own], [c.score for c in own]
        panel.errorbar(ranks, scores, [c.standard_error for c in own], marker="o", capsize=3, label=label)
    if degenerate := [c for c in selection.candidates if c.degenerate]:
        ranks, scores = [str(c.rank) for c in degenerate], [c.score for c in degenerate]
        panel.plot(ranks, scores, "rx", markersize=11, label="degenerate")
    chosen = next(c for c in selection.candidates if (c.rank, c.sigma) == (selection.rank, selection.sigma))
    panel.plot([str(chosen.rank)], [chosen.score], "ko", markersize=13, fillstyle="none", label="chosen")
    panel.set(xlabel="rank", ylabel="mean log of the held-out squared error")
    panel.legend(frameon=False)
    return figure
