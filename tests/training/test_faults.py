"""Kills and a full disk, in real processes."""

import multiprocessing
import os
import signal
import sys
from pathlib import Path

import pytest

import dlmf
from dlmf.data.hdf5 import write_hdf5
from dlmf.data.loading import load_dataset
from dlmf.training import state

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")

SETTINGS = {"max_epochs": 4, "device": "cpu"}


def exit_code_of(function):
    process = multiprocessing.get_context("fork").Process(target=function)
    process.start()
    process.join()
    return process.exitcode


@pytest.mark.parametrize(("name", "writes"), [("last.ckpt", 1), ("last.ckpt", 3), ("best.ckpt", 1)])
def test_a_kill_halfway_through_a_checkpoint_loses_nothing(small_arrays, tmp_path, name, writes):
    def train_until_killed():
        state.SECONDS_BETWEEN_SAVES, write, left = 0, Path.write_bytes, [writes]

        def write_half(path, content):
            left[0] -= path.name.endswith(name)
            if left[0] == 0:
                write(path, content[: len(content) // 2])
                os.kill(os.getpid(), signal.SIGKILL)
            write(path, content)

        Path.write_bytes = write_half
        dlmf.train(small_arrays, folder=tmp_path / "killed", **SETTINGS)

    assert exit_code_of(train_until_killed) == -signal.SIGKILL
    resumed, calm = (
        dlmf.train(small_arrays, folder=tmp_path / run, **SETTINGS) for run in ("killed", "calm")
    )
    assert resumed.metrics == calm.metrics
    assert {file.name for file in resumed.folder.iterdir()} == {file.name for file in calm.folder.iterdir()}


def test_a_write_that_the_disk_refuses_names_its_file_and_the_run_goes_on_later(small_arrays, tmp_path):
    def train_with_little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        with pytest.raises(OSError, match=r"full/last\.ckpt"):
            dlmf.train(small_arrays, folder=tmp_path / "full", **SETTINGS)

    assert exit_code_of(train_with_little_room) == 0
    assert not list((tmp_path / "full").glob("*.ckpt"))
    assert dlmf.train(small_arrays, folder=tmp_path / "full", **SETTINGS).finished


def test_runs_started_in_the_same_second_get_their_own_folders(small_arrays, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    context = multiprocessing.get_context("fork")
    runs = [context.Process(target=dlmf.train, args=(small_arrays,), kwargs=SETTINGS) for _ in range(2)]
    for act in ("start", "join"):
        for run in runs:
            getattr(run, act)()
    assert len(list(tmp_path.glob("outputs/train/*/metrics.json"))) == 2


def test_a_log_that_the_disk_refuses_prints_no_traceback(small_arrays, tmp_path, capsys):
    (tmp_path / "run.log").symlink_to("/dev/full")
    assert dlmf.train(small_arrays, folder=tmp_path, **SETTINGS).finished
    assert "Traceback" not in capsys.readouterr().err


@pytest.mark.parametrize("room", [500, 5_000, 15_000])
def test_an_arrays_file_that_the_disk_refuses_leaves_the_old_one(small_arrays, tmp_path, room):
    def write_with_little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
        with pytest.raises(OSError, match=r"mine\.h5"):
            write_hdf5(load_dataset("custom", small_arrays), tmp_path / "mine.h5")

    (tmp_path / "mine.h5").write_bytes(b"old")
    assert exit_code_of(write_with_little_room) == 0
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]
