import numpy as np
import optuna
from matplotlib import pyplot
from matplotlib.figure import Figure
from optuna.distributions import CategoricalDistribution, FloatDistribution
from optuna.trial import TrialState

from dlmf.search.outputs import plot_study

SPACE = {f"model.rate{n}": FloatDistribution(1e-4, 1, log=True) for n in range(4)}
SPACE["model.$kind^$"] = CategoricalDistribution([None, "a", 2])


def test_plots_hold_pruned_trials_follow_the_direction_and_leave_pyplot_alone(tmp_path, monkeypatch):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    values = np.random.default_rng(0).uniform(50, 90, 12)
    for number, value in enumerate(values):
        trial = study.ask(SPACE)
        trial.report(value, 0)
        state = TrialState.FAIL if number == 5 else TrialState.PRUNED if number % 2 else TrialState.COMPLETE
        study.tell(trial, value if state == TrialState.COMPLETE else None, state)
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: (figures.append(self), save(self, *a, **k)))
    style = pyplot.rcParams["axes.facecolor"]
    plot_study(tmp_path, study.trials, SPACE, "acc", maximise=True)
    assert {path.stem for path in tmp_path.iterdir()} == {"history", "parameters", "importance"}
    history, values[5] = figures[0].axes[0], 0
    assert history.collections[0].get_offsets()[:, 0].tolist() == [n for n in range(12) if n != 5]
    np.testing.assert_allclose(history.lines[0].get_ydata(), np.maximum.accumulate(values))
    assert pyplot.rcParams["axes.facecolor"] == style
    assert not pyplot.get_fignums()
