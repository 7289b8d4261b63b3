import copy
import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dlmf
from dlmf.errors import DlmfError
from dlmf.fusion import LMF
from dlmf.runs.results import Run
from dlmf.search import Sweep
from dlmf.search.jobs import Trial, TrialResult
from dlmf.training import processes

SPACE = {"model.fusion.rank": [1, 2, 4], "trainer.learning_rate": {"low": 1e-3, "high": 1e-1, "log": True}}
TINY = {
    "max_epochs": 4,
    "first_rung": 1,
    "final_seeds": 2,
    "concurrency": 2,
    "hidden": 4,
    "finalists": 2,
    "reruns": 1,
}


@pytest.fixture
def sweep(small_arrays, tmp_path):
    def run(name, data=small_arrays, **settings):
        return dlmf.sweep(data, folder=tmp_path / name, **TINY | {"space": SPACE, "trials": 4} | settings)

    return run


def test_selection_sees_validation_only_and_best_yaml_repeats_the_trial(sweep, small_arrays, tmp_path):
    result = sweep("a", trials=24)
    trials = result.trials
    assert trials.number.tolist() == list(range(24)) and set(trials.state) == {"COMPLETE", "PRUNED"}
    assert all((result.folder / f"{name}.png").exists() for name in ("history", "importance", "parameters"))
    errors = [run.metrics["test"]["mae"] for run in result.runs]
    assert result.metrics["test"]["mae"] == pytest.approx(np.mean(errors))
    assert result.metrics["test_sd"]["mae"] == pytest.approx(np.std(errors, ddof=1))
    assert not {run.record["seed"] for run in result.runs} & set(trials.seed)

    again = dlmf.train(small_arrays, experiment=result.folder / "best.yaml", folder=tmp_path / "again")
    assert again.metrics["valid"]["mae"] == pytest.approx(
        trials.value[result.record["best"]["number"]], abs=1e-12
    )

    changed = copy.deepcopy(small_arrays)
    changed["test"]["labels"] *= -1
    other = sweep("b", changed, trials=24)
    assert other.trials.equals(trials) and other.best == result.best and other.metrics != result.metrics


def test_trials_is_a_total_and_other_searches_are_refused(sweep, small_arrays):
    first = sweep("a").trials
    written = (sweep("a").folder / "metrics.json").stat().st_mtime_ns
    assert (sweep("a", trials=2).folder / "metrics.json").stat().st_mtime_ns == written
    longer = sweep("a", trials=9)
    assert len(longer.trials) == 9 and longer.trials[:4].equals(first)
    assert all(
        run.config["trainer"]["learning_rate"] == longer.best["trainer.learning_rate"] for run in longer.runs
    )
    for change, message in [({"space": {"model.fusion.rank": [1, 2]}}, "space"), ({"model": "lmf"}, "model")]:
        with pytest.raises(DlmfError, match=message):
            sweep("a", **change)
    small_arrays["valid"]["labels"][0] += 1
    with pytest.raises(DlmfError, match="other data"):
        sweep("a")


def test_the_setting_is_chosen_by_its_mean_on_further_seeds_and_not_by_a_lucky_one(sweep, monkeypatch):
    scores = {1: 0.9, 2: 0.8, 4: 1.0}

    def lucky_for_rank_four(trial, data, lane):
        yield
        rank, is_rerun = trial.settings.model["fusion"]["rank"], not trial.thresholds
        return TrialResult("COMPLETE", scores[rank] - 0.5 * (rank == 4 and not is_rerun), 1)

    monkeypatch.setattr(Trial, "turns", lucky_for_rank_four)
    settings = {"space": {"model.fusion.rank": [1, 2, 4]}, "sampler": "grid", "final_seeds": 1, "reruns": 2}
    result = sweep("a", **settings, finalists=3)
    assert result.best == {"model.fusion.rank": 2} and result.record["choice"]["luck"] == 0.5
    further = {int(key.split()[-1]) for key in result.record["reruns"]}
    assert len(further) == 2 and not further & {*result.trials.seed, *result.record["final_seeds"]}
    assert sweep("a", **settings, finalists=1).best == {"model.fusion.rank": 4}


class FatalLMF(LMF):
    def __init__(self, dims, out_dim, rank=1):
        if rank == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        super().__init__(dims, out_dim, rank)


def test_a_trial_that_kills_its_process_fails_alone(sweep):
    trials = sweep(
        "a", model=FatalLMF, sampler="grid", space={"model.fusion.rank": [1, 2, 3]}, trials=9
    ).trials
    states = dict(zip(trials["model.fusion.rank"], trials.state, strict=True))
    assert len(trials) == 3 and states == {1: "COMPLETE", 2: "FAIL", 3: "COMPLETE"}


def test_spawned_workers_agree_with_forked_ones(sweep, monkeypatch):
    forked = sweep("a", final_seeds=1, concurrency=1)
    monkeypatch.setattr(processes, "_can_fork", lambda threads: False)
    spawned = sweep("b", final_seeds=1, concurrency=1)
    assert spawned.trials.equals(forked.trials) and spawned.metrics == forked.metrics


def test_the_command_resumes_logs_to_wandb_and_opens_in_the_dashboard(cli, small_file, monkeypatch, tmp_path):
    from optuna_dashboard._storage_url import get_storage

    for folder in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{folder}_DIR", str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    Path("space.yaml").write_text(
        "space:\n  trainer:\n    batch_size: [8, 16]\n    learning_rate: [1e-3, 1e-2]\n"
    )
    command = (
        "sweep",
        "dataset=custom",
        f"dataset.path={small_file}",
        "trainer.max_epochs=2",
        "search=space.yaml",
    )
    command += "trainer.batch_size=32", "search.trials=3", "search.final_seeds=1", "logger=wandb"
    assert "Best of 3 trials" in cli(*command, "logger.mode=offline").out
    assert "already holds" in cli(*command, "logger.mode=offline").err
    (folder,) = Path("outputs/sweep").iterdir()
    assert list(Sweep(folder).best) == ["trainer.learning_rate"]
    assert Run(folder / "final/seed_1").config["trainer"]["batch_size"] == 32

    logged = [file.read_bytes() for file in folder.rglob("*.wandb")]
    assert len(logged) == 2 and all(folder.name.encode() in content for content in logged)
    assert sum(content.count(b"COMPLETE") for content in logged) >= 3
    storage = get_storage(str(folder / "study.log"))
    assert len(storage.get_all_trials(storage.get_study_id_from_name(folder.name))) == 3


def test_only_a_pruning_sweep_ends_a_trial_that_overfits_and_its_epochs_are_the_runs_first(tmp_path):
    random = np.random.default_rng(0)
    noise = {"text": random.normal(size=(60, 3, 30)), "labels": random.normal(size=60)}
    settings = {"space": {"trainer.learning_rate": [0.02]}, "final_seeds": 1, "concurrency": 1}
    short, full = (
        dlmf.sweep(noise, trials=1, prune=prune, folder=tmp_path / str(prune), **settings)
        for prune in (True, False)
    )
    (trial,), (whole,) = short.trials.itertuples(), full.trials.itertuples()
    assert trial.state == "COMPLETE" and trial.epochs < 20 < whole.epochs
    dlmf.train(noise, experiment=str(short.folder / "best.yaml"), folder=tmp_path / "again")
    curve = pd.read_csv(tmp_path / "again/metrics.csv").valid_loss
    assert curve[: trial.epochs].min() == pytest.approx(trial.value) and len(curve) == whole.epochs
