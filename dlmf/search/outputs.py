"""The table and the plots of a sweep's folder."""

import warnings
from pathlib import Path

import numpy as np
import optuna
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from optuna.distributions import CategoricalDistribution
from optuna.trial import FrozenTrial, TrialState

from dlmf.files import atomic_path, write_csv
from dlmf.search.space import Space

STYLES = {TrialState.PRUNED: ("pruned", "silver"), TrialState.COMPLETE: ("complete", "tab:blue")}


def trial_row(trial: FrozenTrial) -> dict[str, object]:
    facts = {name: trial.user_attrs.get(name) for name in ("epochs", "seed")}
    return {"number": trial.number, "state": trial.state.name, "value": trial.value} | facts | trial.params


def write_trials(path: Path, trials: list[FrozenTrial], space: Space) -> None:
    header = ["number", "state", "value", "epochs", "seed", *space]
    write_csv(path, header, ([row[name] for name in header] for row in map(trial_row, trials)))


def _short(name: str) -> str:
    return name.partition(".")[2].replace("$", r"\$")


def _scatter(axes: Axes, trials: list[FrozenTrial], places: np.ndarray) -> None:
    losses = np.array([trial.value for trial in trials], float)
    for state, (label, colour) in STYLES.items():
        if (chosen := np.array([trial.state == state for trial in trials])).any():
            axes.scatter(places[chosen], losses[chosen], s=12, color=colour, label=label, linewidths=0)
    # A few very bad trials would otherwise squash the ones that matter.
    low, high = losses.min(), losses.min() + 3 * (np.quantile(losses, 0.75) - losses.min())
    if low < high < losses.max():
        axes.set_ylim(low - 0.05 * (high - low), high)


def _history(trials: list[FrozenTrial], loss_name: str) -> Figure:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    numbers = np.array([trial.number for trial in trials])
    _scatter(axes, trials, numbers)
    best = np.minimum.accumulate(np.array([trial.value for trial in trials], float))
    axes.step(numbers, best, where="post", color="tab:red", label="best so far")
    axes.set(xlabel="trial", ylabel=loss_name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.legend()
    return figure


def _parameters(trials: list[FrozenTrial], space: Space, loss_name: str) -> Figure:
    columns = min(4, len(space))
    rows = -(-len(space) // columns)
    figure = Figure(figsize=(3 * columns, 2.5 * rows), layout="constrained")
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(trials))
    for place, (name, values) in enumerate(space.items()):
        axes = figure.add_subplot(rows, columns, place + 1)
        places = np.array([values.to_internal_repr(trial.params[name]) for trial in trials], float)
        if isinstance(values, CategoricalDistribution):
            places += jitter
            axes.set_xticks(range(len(values.choices)), map(str, values.choices), parse_math=False)
            axes.set_xlim(-0.5, len(values.choices) - 0.5)
        elif vars(values)["log"]:
            axes.set_xscale("log")
        _scatter(axes, trials, places)
        axes.set(xlabel=_short(name), ylabel=loss_name if place % columns == 0 else "")
    figure.axes[0].legend()
    return figure


def _importance(trials: list[FrozenTrial]) -> Figure:
    # Optuna looks at complete trials only, but the pruned ones are what shows which values are bad.
    study = optuna.create_study()
    study.add_trials(
        optuna.create_trial(params=trial.params, distributions=trial.distributions, value=trial.value)
        for trial in trials
    )
    with warnings.catch_warnings(action="ignore"):
        shares = optuna.importance.get_param_importances(study)
    figure = Figure(figsize=(7, 1.2 + 0.3 * len(shares)), layout="constrained")
    axes = figure.subplots()
    axes.barh([_short(name) for name in shares][::-1], list(shares.values())[::-1])
    axes.set_xlabel("importance (PED-ANOVA)")
    return figure


def plot_study(folder: Path, trials: list[FrozenTrial], space: Space, loss_name: str) -> None:
    scored = [trial for trial in trials if trial.state in STYLES]
    label = f"validation {loss_name}"
    figures = {"history": _history(scored, label)}
    if space and len(scored) > 1:
        figures |= {"parameters": _parameters(scored, space, label), "importance": _importance(scored)}
    for name, figure in figures.items():
        with atomic_path(folder / f"{name}.png") as partial:
            figure.savefig(partial, dpi=110)
