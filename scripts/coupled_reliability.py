"""Checks default fits of five real tensors: across seeds, in the choice of rank, and beside TLViz."""

import argparse
from importlib.util import find_spec
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from tensorly import datasets

from dlmf.config.values import CONFIG_FOLDER
from dlmf.coupled import CoupledFit, coupled_cp, select_by_holdout
from dlmf.coupled.problems.loading import load_problem

RANKS = {"Kinetic": [4], "IL2": [3, 4], "COVID-19": [2, 3, 6]}


def worst_match(first: CoupledFit, second: CoupledFit) -> float:
    pairs = zip(first.cp_tensors[0].factors, second.cp_tensors[0].factors, strict=True)
    table = np.abs(np.prod([a.T @ b for a, b in pairs], axis=0))
    return float(table[linear_sum_assignment(table, maximize=True)].min())


def seeds(tensors: dict[str, Any]) -> None:
    print(
        "| Data, rank | Relative error | Worst match | Seed-dependent | Degenerate |\n|---|--:|--:|--:|--:|"
    )
    for name, ranks in RANKS.items():
        for rank in ranks:
            fits = [coupled_cp(tensors[name], rank, seed=seed, warn=False) for seed in range(10)]
            errors = sorted({f"{fit.relative_errors[0]:.5f}" for fit in fits})
            match = min(worst_match(*pair) for pair in combinations(fits, 2))
            flags = sum(fit.seed_dependent for fit in fits), sum(fit.degenerate[0] for fit in fits)
            print(
                f"| {name}, {rank} | {', '.join(errors)} | {match:.3f} | {flags[0]} | {flags[1]} |",
                flush=True,
            )


def selection(tensors: dict[str, Any]) -> None:
    print("\n| Data | Chosen of 1 to 6 | At the edge | Degenerate ranks |\n|---|--:|---|---|")
    for name, tensor in tensors.items():
        chosen = select_by_holdout(tensor, range(1, 7), warn=False)
        degenerate = ", ".join(str(its.rank) for its in chosen.candidates if its.degenerate)
        print(f"| {name} | {chosen.rank} | {'yes' if chosen.at_edge else 'no'} | {degenerate} |", flush=True)


def beside_tlviz(tensors: dict[str, Any]) -> None:
    """TLViz takes no missing values, so it gets the model's in their place."""
    import tlviz

    print("\n| Data, rank 3 | Core consistency | TLViz | Largest relative gap in leverage | In residual |")
    print("|---|--:|--:|--:|--:|")
    for name, tensor in tensors.items():
        fit = coupled_cp(tensor, 3, warn=False)
        model, ours = tuple(fit.cp_tensors[0]), fit.influence()
        filled = np.where(np.isnan(tensor), fit.reconstruct(), tensor)
        theirs = tlviz.outliers.compute_outlier_info(model, filled, normalise_sse=False).to_numpy()
        gaps = np.abs(ours[["leverage", "residual"]].to_numpy() / theirs - 1)
        cores = fit.core_consistency[0], tlviz.model_evaluation.core_consistency(model, filled)
        print("| {} | {:.6g} | {:.6g} | {:.0e} | {:.0e} |".format(name, *cores, *np.nanmax(gaps, axis=0)))


def main() -> None:
    checks = {check.__name__: check for check in (seeds, selection, beside_tlviz)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds amino.mat and dorrit.mat")
    parser.add_argument(
        "--only", choices=checks, nargs="+", default=list(checks)[: 3 if find_spec("tlviz") else 2]
    )
    arguments = parser.parse_args()
    kinetic = datasets.load_kinetic()
    tensors = {
        "Kinetic": np.where(kinetic.missing_values_position, np.nan, kinetic.tensor),
        "IL2": datasets.load_IL2data().tensor,
        "COVID-19": datasets.load_covid19_serology().tensor,
    }
    problem = load_problem(CONFIG_FOLDER / "problem/fluorescence.yaml", arguments.folder)
    tensors |= {name: dataset.values for name, dataset in problem.datasets.items()}
    for name in arguments.only:
        checks[name](tensors)


if __name__ == "__main__":
    main()
