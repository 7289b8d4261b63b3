"""What a run of `dlmf decompose` leaves in its folder."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dlmf.coupled.decomposition import Decomposition
from dlmf.coupled.labels import mode_index
from dlmf.coupled.plots import plot_factors, plot_influence, plot_objective, plot_selection, save_figure
from dlmf.coupled.problems.problem import Outcome, Problem
from dlmf.errors import DlmfError
from dlmf.files import write_csv, write_json

METRICS_VERSION = 1


def write_fit(folder: Path, problem: Problem, outcome: Outcome) -> dict[str, str]:
    """Returns a line of diagnostics for each dataset that has any."""
    fit, tables, lines = outcome.fit, {}, {}
    fit.save(folder / "factors.npz")
    checks = {"core_consistency": fit.core_consistency, "split_half": outcome.split_half}
    for k, (name, dataset) in enumerate(problem.datasets.items()):
        tables[name] = (
            fit.influence(None, k, dataset.settings.samples),
            fit.factor(k, dataset.settings.samples).to_numpy(),
        )
        words = "core consistency {:.0f}", "split-half {:.3f}"
        lines[name] = ", ".join(
            word.format(its[k])
            for word, its in zip(words, checks.values(), strict=True)
            if np.isfinite(its[k])
        )
    _write_samples(folder, tables, {name: f"{name}\n{line}".strip() for name, line in lines.items()})
    save_figure(plot_factors(fit), folder / "factors.png")
    save_figure(plot_objective(fit), folder / "objective.png")
    if outcome.selection is not None:
        save_figure(plot_selection(outcome.selection), folder / "selection.png")
    write_json(folder / "metrics.json", _metrics(outcome, checks))
    return {name: line for name, line in lines.items() if line}


def write_projection(folder: Path, problem: Problem, fit: Decomposition) -> None:
    """Score the problem's samples with a saved fit, each dataset by itself."""
    tables, metrics = {}, {}
    for name, dataset in problem.datasets.items():
        k, _ = fit.locate(name, 0)
        mode = mode_index(dataset.settings.samples, dataset.axes, name)
        asked = dataset.settings.centre or dataset.settings.scale
        if asked and all(its is None for its in fit.treatments[k].scaling):
            raise DlmfError(
                f"the saved fit has no means or scales for dataset {name}; fit it again with them"
            )
        table = fit.influence(dataset, k, mode)
        tables[name] = table, fit.project(dataset, k, mode)
        metrics[name] = {"samples": len(table), "without_scores": int(table.leverage.isna().sum())}
    _write_samples(folder, tables, {name: f"{name}: new samples" for name in tables})
    write_json(folder / "metrics.json", {"version": METRICS_VERSION, "datasets": metrics})


def _write_samples(
    folder: Path, tables: dict[str, tuple[pd.DataFrame, np.ndarray]], titles: dict[str, str]
) -> None:
    """`tables` has each dataset's influence and scores."""
    parts = [
        pd.DataFrame({"dataset": name, "id": table.index} | table.to_dict("list")).join(
            pd.DataFrame(scores).add_prefix("score_")
        )
        for name, (table, scores) in tables.items()
    ]
    samples = pd.concat(parts)
    write_csv(folder / "samples.csv", list(samples), samples.itertuples(index=False))
    save_figure(
        plot_influence({titles[name]: its[0] for name, its in tables.items()}), folder / "diagnostics.png"
    )


def _metrics(outcome: Outcome, checks: dict[str, np.ndarray]) -> dict[str, Any]:
    fit, selection = outcome.fit, outcome.selection
    names = "explained", "explained_alone", "contradicted", "noise", "shrink_missing", "degenerate"
    figures = {"relative_error": fit.relative_errors} | {name: getattr(fit, name) for name in names} | checks
    metrics: dict[str, Any] = {
        "version": METRICS_VERSION,
        "objective": float(fit.objective),
        "converged": fit.converged,
        "agreement": _plain(fit.agreement),
        "starts": fit.starts,
        "seed_dependent": fit.seed_dependent,
        "datasets": {
            name: {"rank": len(fit.cp_tensors[k].weights), "conventional": fit.conventional[k]}
            | {figure: _plain(values[k].item()) for figure, values in figures.items()}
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
            "at_edge": selection.at_edge,
            "candidates": candidates,
        }
    return metrics


def _plain(value: float | None) -> float | str | None:
    """JSON has neither infinity nor NaN."""
    return "inf" if value == math.inf else None if value != value else value
