"""Real processes, killed with SIGKILL, on the embedded file and on a real PostgreSQL."""

import json
import multiprocessing
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import optuna
import pytest

import dlmf
from dlmf.search import Sweep
from dlmf.search.study import Study

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and reads Debian's PostgreSQL layout")

PASSWORD = "s3cr/et-word"
SPACE = {"model.fusion.rank": [1, 2, 4], "trainer.learning_rate": [1e-3, 1e-2, 3e-2]}
TINY = {
    "max_epochs": 6,
    "first_rung": 2,
    "final_seeds": 1,
    "finalists": 2,
    "reruns": 1,
    "hidden": 4,
    "space": SPACE,
    "device": "cpu",
}


def start_sweep(data, folder, **settings):
    process = multiprocessing.get_context("fork").Process(
        target=dlmf.sweep, args=(data,), kwargs=TINY | {"folder": folder} | settings
    )
    process.start()
    return process


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def endings(journal):
    """The trial of each entry that ends one, read without Optuna."""
    lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
    return [entry["trial_id"] for entry in map(json.loads, lines) if "state" in entry and "trial_id" in entry]


def test_ten_kills_lose_and_repeat_nothing(small_arrays, tmp_path):
    settings = {"trials": 80, "concurrency": 2}
    expected = dlmf.sweep(small_arrays, folder=tmp_path / "calm", **TINY | settings)
    journal, moments, kept = tmp_path / "killed/study.log", random.Random(0), []
    for _ in range(10):
        process = start_sweep(small_arrays, journal.parent, **settings)
        wait_until(lambda: len(endings(journal)) > len(kept) or not process.is_alive())  # noqa: B023
        time.sleep(moments.uniform(0, 0.04))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL and endings(journal)[: len(kept)] == kept
        kept = endings(journal)
    resumed = dlmf.sweep(small_arrays, folder=journal.parent, **TINY | settings)
    assert sorted(endings(journal)) == list(range(80))
    assert resumed.trials.equals(expected.trials) and resumed.metrics == expected.metrics


@pytest.fixture(scope="module")
def postgres():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        pytest.skip("needs Debian's postgresql package")
    # The server refuses to run as root, and its user cannot reach pytest's folders.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "db", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "dlmf", "-A", "scram-sha-256", "--pwfile=password", "--no-sync")
        run("pg_ctl", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start")
        yield f"postgresql://dlmf:{PASSWORD.replace('/', '%2F')}@127.0.0.1:{port}/postgres"
        run("pg_ctl", "-m", "immediate", "stop")


def stored_trials(storage, name):
    try:
        return storage.get_all_trials(storage.get_study_id_from_name(name))
    except KeyError:
        return []


def assert_no_password(folder):
    assert [file for file in folder.rglob("*") if file.is_file() and b"s3cr" in file.read_bytes()] == []


def test_three_workers_share_a_study_and_survive_the_death_of_one(small_arrays, tmp_path, postgres):
    settings = {"trials": 45, "concurrency": 1, "storage": postgres, "study": "three"}
    holding, finish = tmp_path / "holding", Study.finish

    def hold_the_third_trial(study, number, result):
        if number == 2:
            holding.touch()
            time.sleep(600)
        finish(study, number, result)

    # Only the first worker is forked with this, so it is sure to die with a trial in hand.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Study, "finish", hold_the_third_trial)
        workers = [start_sweep(small_arrays, tmp_path, **settings)]
    wait_until(holding.exists)
    workers += [start_sweep(small_arrays, tmp_path, **settings) for _ in range(2)]
    storage = optuna.storages.RDBStorage(postgres.replace("postgresql:", "postgresql+psycopg:"))
    wait_until(lambda: len(stored_trials(storage, "three")) > 8)
    assert stored_trials(storage, "three")[2].state.name == "RUNNING"
    workers[0].kill()
    before = [trial for trial in stored_trials(storage, "three") if trial.state.is_finished()]
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [-signal.SIGKILL, 0, 0]
    after = stored_trials(storage, "three")
    assert [trial.number for trial in after] == list(range(45)) == Sweep(tmp_path).trials.number.tolist()
    assert {trial.state.name for trial in after} <= {"COMPLETE", "PRUNED"}
    assert len({trial.user_attrs["seed"] for trial in after}) == 45
    assert all(after[trial.number] == trial for trial in before)
    assert_no_password(tmp_path)


def test_submitit_launches_workers_and_saves_no_password(small_file, tmp_path, postgres):
    command = [
        sys.executable,
        "-m",
        "dlmf",
        "sweep",
        "-m",
        "hydra/launcher=submitit_local",
        "search.worker=range(2)",
    ]
    command += ["dataset=custom", f"dataset.path={small_file}", "trainer.max_epochs=1", "model.hidden.text=4"]
    command += [
        f"search.storage={postgres}",
        "search.trials=6",
        "search.final_seeds=1",
        "search.concurrency=1",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (folder,) = (tmp_path / "outputs/sweep").glob("dual_lmf-*")
    assert Sweep(folder).finished and len(Sweep(folder).trials) == 6
    assert "s3cr" not in done.stdout + done.stderr
    assert_no_password(tmp_path)


def test_a_wrong_password_gives_a_short_error_without_it(small_arrays, tmp_path, postgres):
    with pytest.raises(ValueError, match="password authentication failed") as error:
        dlmf.sweep(small_arrays, folder=tmp_path, storage=postgres.replace("word", "wrong"), **TINY)
    assert "s3cr" not in str(error.value)
