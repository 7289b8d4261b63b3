"""The table and the plots of a sweep's folder."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter
from optuna.trial import FrozenTrial, TrialState
from optuna.visualization import matplotlib as plots

from dlmf.files import atomic_path, write_csv
from dlmf.search.space import Space

COLUMNS = 4


def trial_row(trial: FrozenTrial) -> dict[str, object]:
    facts = {name: trial.user_attrs.get(name) for name in ("epochs", "seed")}
    return {"number": trial.number, "state": trial.state.name, "value": trial.value} | facts | trial.params


def write_trials(path: Path, trials: list[FrozenTrial], space: Space) -> None:
    header = ["number", "state", "value", "epochs", "seed", *space]
    write_csv(path, header, ([row[name] for name in header] for row in map(trial_row, trials)))


def _scored_study(trials: list[FrozenTrial], maximise: bool) -> optuna.Study:
    """Optuna draws complete trials only, but the pruned ones are what shows which values are bad."""
    study = optuna.create_study(direction="maximize" if maximise else "minimize")
    study.add_trials(
        optuna.create_trial(params=trial.params, distributions=trial.distributions, value=trial.value)
        if trial.state in (TrialState.COMPLETE, TrialState.PRUNED)
        else optuna.create_trial(state=TrialState.FAIL)
        for trial in trials
    )
    return study


def _zoom(figure: Figure, study: optuna.Study, maximise: bool) -> None:
    """A few very bad trials would otherwise squash the ones that matter."""
    values = [trial.value for trial in study.get_trials(False) if trial.value is not None]
    best, poor, worst = np.quantile(values, [1, 0.25, 0] if maximise else [0, 0.75, 1])
    if 0 < abs(reach := 3 * (poor - best)) < abs(worst - best):
        figure.axes[0].set_ylim(*sorted([best - 0.05 * reach, best + reach]))


def _wrap(figure: Figure) -> None:
    """Optuna puts all parameters in one row, too wide to read."""
    *panels, colour_bar = figure.axes
    colour_bar.remove()
    columns = min(COLUMNS, len(panels))
    grid = figure.add_gridspec(-(-len(panels) // columns), columns)
    for number, axes in enumerate(panels):
        axes.set_subplotspec(place := grid[number])
        axes.set_ylabel(panels[0].get_ylabel() if place.is_first_col() else "")
        axes.tick_params(labelleft=place.is_first_col())
        if axes.get_xscale() == "log":
            # The usual labels are mathtext, which is off so that a user's names stay text.
            axes.xaxis.set(major_formatter="{x:g}", minor_formatter=LogFormatter())
    figure.set_size_inches(1 + 3 * columns, 0.5 + 2.5 * grid.nrows)
    figure.set_layout_engine("constrained")
    figure.colorbar(panels[0].collections[0], ax=panels, label="Trial")


def plot_study(
    folder: Path, trials: list[FrozenTrial], space: Space, metric: str, *, maximise: bool = False
) -> None:
    """Each trial's value is its best validation `metric`, with its own sign."""
    study, label = _scored_study(trials, maximise), f"validation {metric}"
    drawers: dict[str, Callable[..., Any]] = {"history": plots.plot_optimization_history}
    if space and len(study.get_trials(False, [TrialState.COMPLETE])) > 1:
        drawers |= {"parameters": plots.plot_slice, "importance": plots.plot_param_importances}
    # Optuna sets pyplot's style for the whole process.
    with (
        pyplot.rc_context({"text.parse_math": False}),
        pyplot.ioff(),
        warnings.catch_warnings(action="ignore"),
    ):
        for name, draw in drawers.items():
            figure = np.ravel(draw(study, target_name=label))[0].figure
            pyplot.close(figure)
            if name == "parameters":
                _wrap(figure)
            if name != "importance":
                _zoom(figure, study, maximise)
            with atomic_path(folder / f"{name}.png") as partial:
                figure.savefig(partial, dpi=110, bbox_inches="tight")
