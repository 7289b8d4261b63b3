"""Scheduling, with a pool that finishes jobs in any order."""

import random
from pathlib import Path

import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.storages import InMemoryStorage

from dlmf.config.composing import Given, compose
from dlmf.errors import DlmfError
from dlmf.search.definition import Search
from dlmf.search.jobs import TrialResult
from dlmf.search.planner import Planner
from dlmf.search.scheduler import run_search
from dlmf.search.settings import read_sweep
from dlmf.search.study import Study, journal_storage

SPACE = {"model.x": FloatDistribution(-1, 1)}
BASE, SETTINGS = read_sweep(compose("sweep", ["search.first_rung=4", "search.reduction=3"]), Given({}, {}))


class ShufflingPool:
    """The loss is x², and the order of finishing is random."""

    def __init__(self, capacity, timing, stop_after=None):
        self.capacity, self.random, self.left, self.jobs = capacity, random.Random(timing), stop_after, {}

    @property
    def has_room(self):
        return len(self.jobs) < self.capacity

    def submit(self, key, job):
        self.jobs[key] = job

    def collect(self, timeout):
        if self.left == 0:
            raise KeyboardInterrupt
        self.left = self.left and self.left - 1
        job = self.jobs.pop(key := self.random.choice(list(self.jobs)))
        yield key, self.result(job)

    def result(self, job):
        loss, bar = job.settings.model["x"] ** 2, job.thresholds.get(4)
        return TrialResult("PRUNED" if bar is not None and loss > bar else "COMPLETE", loss, 4, {4: loss})


def search(storage, pool, seed=1, trials=50):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    settings = SETTINGS.model_copy(update={"trials": trials})
    wanted = Search(BASE.changed({"seed": seed}), settings, SPACE, {}, "test", Path())
    study = Study(storage, "test", wanted, pool.capacity)
    run_search(wanted, study, Planner(wanted, study.concurrency), pool, lambda trial: None)
    return [(trial.state.name, trial.value, trial.params, trial.user_attrs) for trial in study.trials]


@pytest.mark.parametrize("concurrency", [1, 3, 30])
def test_timing_does_not_change_a_study(concurrency):
    studies = [search(InMemoryStorage(), ShufflingPool(concurrency, timing)) for timing in (1, 2)]
    assert studies[0] == studies[1] != search(InMemoryStorage(), ShufflingPool(concurrency, 1), 2)
    assert {state for state, *_ in studies[0]} == {"COMPLETE", "PRUNED"}


def test_tpe_learns_from_results():
    losses = [loss for _, loss, *_ in search(InMemoryStorage(), ShufflingPool(2, 1), trials=90)]
    assert sum(losses[-30:]) / 30 < 0.5 * (1 / 3)


def test_about_a_third_pass_a_rung_even_while_trials_keep_improving():
    pool, noise = ShufflingPool(1, 1), random.Random(0)
    trend = iter(range(200, 0, -1))

    def result(job):
        loss, bar = next(trend) / 100 + noise.gauss(0, 0.5), job.thresholds[4]
        return TrialResult("PRUNED" if bar is not None and loss > bar else "COMPLETE", loss, 4, {4: loss})

    pool.result = result
    states = [state for state, *_ in search(InMemoryStorage(), pool, trials=200)]
    # A bar from all earlier results lets two thirds of these pass.
    assert 0.25 < states[50:].count("COMPLETE") / 150 < 0.5


def test_interruptions_and_a_torn_last_line_do_not_change_a_study(tmp_path):
    for timing in range(3):
        with pytest.raises(KeyboardInterrupt):
            search(journal_storage(tmp_path / "study.log"), ShufflingPool(4, timing, stop_after=11))
        with (tmp_path / "study.log").open("ab") as file:
            file.write(b'{"op_code": 6, "wor')
    resumed = search(journal_storage(tmp_path / "study.log"), ShufflingPool(2, 9))
    assert resumed == search(InMemoryStorage(), ShufflingPool(4, 7))


def test_a_sweep_in_which_nothing_works_stops_early():
    pool = ShufflingPool(2, 1)
    pool.result = lambda job: TrialResult("FAIL", error="too big")
    with pytest.raises(DlmfError, match=r"first 20 trials all failed.*too big"):
        search(InMemoryStorage(), pool, trials=2000)


def noisy_pool(capacity, timing, loss):
    pool = ShufflingPool(capacity, timing)
    pool.result = lambda job: TrialResult("COMPLETE", loss(job.settings), 4)
    return pool


def test_a_search_of_noise_stops_early_and_says_why_whatever_the_timing(caplog):
    def noise(settings):
        return 1 + random.Random(settings.seed).gauss(0, 0.02)

    with caplog.at_level("INFO", "dlmf"):
        lengths = [len(search(InMemoryStorage(), noisy_pool(3, 1, noise), seed, None)) for seed in range(6)]
    assert max(lengths) <= 168 and sorted(lengths)[3] <= 75 and "Stopping after" in caplog.text
    assert len(search(InMemoryStorage(), noisy_pool(3, 2, noise), 0, None)) == lengths[0]
    assert len(search(InMemoryStorage(), noisy_pool(3, 1, noise), 0, 120)) == 120


def test_a_search_goes_on_while_it_improves():
    trend = iter(range(10**6))
    pool = noisy_pool(1, 1, lambda settings: 2 - min(next(trend), 80) / 80 + settings.seed % 97 / 1e4)
    assert 160 < len(search(InMemoryStorage(), pool, trials=None)) < 400


def curve_pool(curve, epochs=40):
    """Prunes as a `Trial` does. `curve` gives a setting's best loss by an epoch."""

    def result(job):
        rungs, luck = {}, random.Random(job.settings.seed).gauss(0, 0.01)
        for epoch in range(1, epochs + 1):
            loss = curve(job.settings.model["x"], epoch) + luck
            if epoch in job.thresholds:
                rungs[epoch] = loss
                if job.thresholds[epoch] is not None and loss > job.thresholds[epoch] and epoch < epochs:
                    break
        pool.epochs.append(epoch)
        return TrialResult("COMPLETE" if epoch == epochs else "PRUNED", loss, epoch, rungs)

    pool = ShufflingPool(1, 1)
    pool.result, pool.epochs = result, []
    return pool


def test_trials_that_trail_the_leaders_cost_few_epochs():
    pool = curve_pool(lambda x, epoch: x**2 + 1 / epoch)
    trials = search(InMemoryStorage(), pool, trials=300)
    assert min(loss for _, loss, *_ in trials) < 1 / 40
    # Halving alone takes 4 + 8 / 3 + 24 / 9 epochs and more.
    assert sum(pool.epochs[100:]) / 200 < 5


def test_a_setting_that_is_last_at_first_and_best_in_the_end_is_found():
    def curve(x, epoch):
        return (2 if epoch < 9 else 0.5) if x > 0.4 else 1 + 0.5 / epoch

    for seed in range(4):
        trials = search(InMemoryStorage(), curve_pool(curve), seed, trials=200)
        assert min(loss for _, loss, *_ in trials) < 0.6
