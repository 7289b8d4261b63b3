"""Two fluorescence datasets: how well new samples are predicted, and what coupling does under heavy noise.

The true concentrations only score the fits, by the cosine between each and its estimate.
"""

import argparse
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from dlmf.config.values import CONFIG_FOLDER
from dlmf.coupled import coupled_cp
from dlmf.coupled.plots import PLOT_STYLE, plot_factors, save_figure
from dlmf.coupled.problems.loading import load_problem
from dlmf.coupled.problems.readers import read_array
from dlmf.coupled.problems.schema import FileSpec

COMPOUNDS = {"amino": ("Trp", "Tyr", "Phe"), "dorrit": ("hydroquinone", "Trp", "Phe", "dopa")}
SHARED = [1, 2]  # in Dorrit's order
DROPPED_SAMPLES = [1, 2, 4, 9]


def match(truth: NDArray[Any], fitted: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each true column's cosine with its own fitted column, and which column that is."""
    cosines = np.abs(truth.T @ fitted) / np.linalg.norm(truth, axis=0)[:, None]
    rows, columns = linear_sum_assignment(cosines, maximize=True)
    return cosines[rows, columns], columns


def held_out(dorrit: NDArray[Any], truth: NDArray[Any]) -> None:
    """Leave each sample out of the fit and of the line from scores to concentrations, and predict it."""

    def predict(scores: NDArray[Any], known: NDArray[Any], new: NDArray[Any]) -> NDArray[Any]:
        columns = match(known, scores)[1]
        return new[:, columns] * (known * scores[:, columns]).sum(0)  # the scores have unit length

    scores = coupled_cp(dorrit, 4, nonnegative=True).cp_tensors[0].factors[0]
    fitted, refitted, projected = predict(scores, truth, scores), [], []
    for sample in range(len(dorrit)):
        rest = np.delete(truth, sample, 0)
        others = np.delete(scores, sample, 0)
        lengths = np.linalg.norm(others, axis=0)
        refitted.append(predict(others / lengths, rest, scores[[sample]] / lengths)[0])
        fit = coupled_cp(np.delete(dorrit, sample, 0), 4, nonnegative=True)
        projected.append(predict(fit.cp_tensors[0].factors[0], rest, fit.project(dorrit[sample]))[0])
    print(
        f"\n| Relative error of the concentrations | {' | '.join(COMPOUNDS['dorrit'])} |\n|---|{'--:|' * 4}"
    )
    for name, predicted in {
        "In the fit and the line": fitted,
        "In the fit, not the line": refitted,
        "In neither, projected": projected,
    }.items():
        errors = np.linalg.norm(predicted - truth, axis=0) / np.linalg.norm(truth, axis=0)
        print(f"| {name} | {' | '.join(map('{:.1%}'.format, errors))} |")


def plot_noisy(scores: dict[str, list[float]], spectra: dict[str, NDArray[Any]], emission: Any) -> Figure:
    figure = Figure(figsize=(10.5, 3), layout="constrained")
    *panels, summary = figure.subplots(1, 3)
    for column, (panel, compound) in enumerate(zip(panels, ("Trp", "Phe"), strict=True)):
        for name, style in (("Alone", "C0-"), ("Coupled", "C1-"), ("No noise", "k--")):
            panel.plot(emission, spectra[name][:, column], style, linewidth=1, label=name)
        panel.set(xlabel="emission (nm)", title=f"{compound}, first seed")
    panels[0].legend(frameon=False)
    for place, values in enumerate(scores.values()):
        summary.plot(place + np.linspace(-0.2, 0.2, len(values)), values, "o", markersize=3)
        summary.hlines(np.median(values), place - 0.3, place + 0.3, "k")
    summary.set_xticks(
        range(len(scores)), [name.replace(", nonnegative", ",\nnonneg.") for name in scores], fontsize=8
    )
    summary.set(title="Mean Trp and Phe cosine, by seed")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds amino.mat and dorrit.mat")
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--images", type=Path, help="a folder for the two plots")
    arguments = parser.parse_args()

    problem = load_problem(CONFIG_FOLDER / "problem/fluorescence.yaml", arguments.folder)
    amino, dorrit = (dataset.values for dataset in problem.datasets.values())
    truths = [
        read_array(FileSpec(file="amino.mat", key="Y"), arguments.folder).values,
        np.delete(
            read_array(FileSpec(file="dorrit.mat", key="Y.data"), arguments.folder).values, DROPPED_SAMPLES, 0
        ),
    ]
    clean = coupled_cp(problem.datasets, [3, 4], couplings=problem.couplings)
    print("| Dataset | Cosine with the true concentrations |\n|---|---|")
    for (name, compounds), truth, (_, factors) in zip(
        COMPOUNDS.items(), truths, clean.cp_tensors, strict=True
    ):
        cosines = match(truth, factors[0])[0]
        print(f"| {name} | {', '.join(map('{} {:.4f}'.format, compounds, cosines))} |")
    held_out(dorrit, truths[1])

    scores: dict[str, list[float]] = {}
    factors = clean.cp_tensors[1].factors
    spectra = {"No noise": factors[1][:, match(truths[1], factors[0])[1][SHARED]]}
    for seed in range(arguments.seeds):
        noisy = np.random.default_rng(seed).normal(dorrit, 4 * np.sqrt(np.nanmean(dorrit**2)))
        both = {"amino": amino, "dorrit": noisy}
        for suffix, nonnegative in (("", False), (", nonnegative", True)):
            options: dict[str, Any] = {"nonnegative": nonnegative, "seed": seed, "warn": False}
            for name, fit in {
                "Alone": coupled_cp(noisy, 4, **options),
                "Coupled": coupled_cp(both, [3, 4], couplings=problem.couplings, **options),
            }.items():
                factors = fit.cp_tensors[-1].factors
                cosines, columns = match(truths[1], factors[0])
                scores.setdefault(name + suffix, []).append(cosines[SHARED].mean())
                spectra.setdefault(name + suffix, factors[1][:, columns[SHARED]])
    print(
        f"\n| Noisy Dorrit, {arguments.seeds} seeds | Median | Quartiles | Median gain |\n|---|--:|--:|--:|"
    )
    for name, values in scores.items():
        low, median, high = np.percentile(values, [25, 50, 75])
        gain = np.median(np.subtract(values, scores["Alone"]))
        print(f"| {name} | {median:.3f} | {low:.3f} to {high:.3f} | {gain:.3f} |")

    if arguments.images:
        with matplotlib.rc_context(PLOT_STYLE):
            emission = problem.datasets["dorrit"].axes[1].coordinates
            save_figure(plot_factors(clean), arguments.images / "coupled-factors.png", dpi=80)
            save_figure(plot_noisy(scores, spectra, emission), arguments.images / "coupled-noise.png", dpi=80)


if __name__ == "__main__":
    main()
