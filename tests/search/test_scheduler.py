"""Scheduling without a GPU: a pool that finishes jobs in any order, and lanes that answer late."""

import random
from contextlib import contextmanager
from multiprocessing import Pipe
from threading import Thread

import optuna
import pytest
import torch
from optuna.distributions import FloatDistribution

from dlmf.config.composing import compose
from dlmf.config.values import with_settings
from dlmf.data.loading import load_dataset
from dlmf.errors import DlmfError
from dlmf.search.jobs import Trial, TrialResult
from dlmf.search.planner import Planner
from dlmf.search.scheduler import run_trials
from dlmf.search.settings import SearchSettings
from dlmf.search.study import Study, journal_storage
from dlmf.search.worker import serve
from dlmf.training.lanes import Lane, make_lane
from dlmf.training.workshop import Workshop

SPACE = {"x": FloatDistribution(-1, 1)}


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
        loss, bar = job.config["x"] ** 2, job.bars.get(4)
        return TrialResult("PRUNED" if bar is not None and loss > bar else "COMPLETE", loss, 4, {4: loss})


def search(storage, pool, seed=1, trials=50):
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    settings = SearchSettings(**compose("sweep", ["search.first_rung=4", "search.reduction=3"])["search"])
    study = Study(storage, "test", {}, pool.capacity)
    run_trials({}, trials, study, Planner(SPACE, settings, seed, study.concurrency), pool, lambda trial: None)
    return [(trial.state.name, trial.value, trial.params, trial.user_attrs) for trial in study.trials]


@pytest.mark.parametrize("concurrency", [1, 3, 30])
def test_timing_does_not_change_a_study(concurrency):
    studies = [
        search(optuna.storages.InMemoryStorage(), ShufflingPool(concurrency, timing)) for timing in (1, 2)
    ]
    assert (
        studies[0]
        == studies[1]
        != search(optuna.storages.InMemoryStorage(), ShufflingPool(concurrency, 1), 2)
    )
    assert {state for state, *_ in studies[0]} == {"COMPLETE", "PRUNED"}


def test_tpe_learns_from_results():
    losses = [
        loss for _, loss, *_ in search(optuna.storages.InMemoryStorage(), ShufflingPool(2, 1), trials=90)
    ]
    assert sum(losses[-30:]) / 30 < 0.5 * (1 / 3)


def test_about_a_third_pass_a_rung_even_while_trials_keep_improving():
    pool, noise = ShufflingPool(1, 1), random.Random(0)
    trend = iter(range(200, 0, -1))

    def result(job):
        loss, bar = next(trend) / 100 + noise.gauss(0, 0.5), job.bars[4]
        return TrialResult("PRUNED" if bar is not None and loss > bar else "COMPLETE", loss, 4, {4: loss})

    pool.result = result
    states = [state for state, *_ in search(optuna.storages.InMemoryStorage(), pool, trials=200)]
    # A bar from all earlier results lets two thirds of these pass.
    assert 0.25 < states[50:].count("COMPLETE") / 150 < 0.5


def test_interruptions_and_a_torn_last_line_do_not_change_a_study(tmp_path):
    for timing in range(3):
        with pytest.raises(KeyboardInterrupt):
            search(journal_storage(tmp_path / "study.log"), ShufflingPool(4, timing, stop_after=11))
        with (tmp_path / "study.log").open("ab") as file:
            file.write(b'{"op_code": 6, "wor')
    resumed = search(journal_storage(tmp_path / "study.log"), ShufflingPool(2, 9))
    assert resumed == search(optuna.storages.InMemoryStorage(), ShufflingPool(4, 7))


def test_a_sweep_in_which_nothing_works_stops_early():
    pool = ShufflingPool(2, 1)
    pool.result = lambda job: TrialResult("FAIL", error="too big")
    with pytest.raises(DlmfError, match=r"first 20 trials all failed.*too big"):
        search(optuna.storages.InMemoryStorage(), pool, trials=2000)


class SlowLane(Lane):
    """Like a CUDA lane, it has its own generator and is often busy."""

    def seed(self, seed):
        self.state = torch.Generator().manual_seed(seed).get_state()

    @contextmanager
    def active(self):
        with torch.random.fork_rng(devices=[]):
            torch.set_rng_state(getattr(self, "state", torch.get_rng_state()))
            yield
            self.state = torch.get_rng_state()

    def is_idle(self):
        return random.random() < 0.3


def serve_all(jobs, workshop, lanes):
    near, far = Pipe()
    results = {}

    def send_and_collect():
        for message in enumerate(jobs):
            near.send(message)
        results.update((finished.key, finished.result) for finished in (near.recv() for _ in jobs))
        near.send(None)

    (sender := Thread(target=send_and_collect, daemon=True)).start()
    serve(far, workshop, lanes)
    sender.join()
    return [results[key] for key in range(len(jobs))]


def trials_of(count, **changes):
    config = compose("train", ["dataset=custom", "trainer.max_epochs=4"])
    return [
        Trial(with_settings(config, {"seed": seed, "trainer.batch_size": 8 << seed % 3} | changes), {})
        for seed in range(count)
    ]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda:0", marks=pytest.mark.cuda)])
def test_a_trial_does_not_depend_on_its_neighbours_even_failing_ones(small_arrays, device):
    device, workshop = torch.device(device), Workshop(load_dataset("custom", small_arrays))
    failing = trials_of(1, **{"trainer.learning_rate": 1e30}) + trials_of(1, **{"model.hidden.audio": 10**13})
    lanes = [make_lane(device) if device.type == "cuda" else SlowLane(device) for _ in range(4)]
    diverged, too_big, *together = serve_all(failing + trials_of(6), workshop, lanes)
    assert together == serve_all(trials_of(6), workshop, [make_lane(device)])
    assert len({result.value for result in together}) == 6
    assert "diverged" in diverged.error and "memory" in too_big.error


@pytest.mark.cuda
def test_gpu_memory_stays_flat(small_arrays):
    workshop = Workshop(load_dataset("custom", small_arrays))
    lanes = [make_lane(torch.device("cuda:0")) for _ in range(4)]
    serve_all(trials_of(36), workshop, lanes)
    reserved = torch.cuda.memory_reserved()
    serve_all(trials_of(120), workshop, lanes)
    assert torch.cuda.memory_reserved() <= 1.1 * reserved
