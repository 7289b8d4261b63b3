import os
import sys
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import torch
from hypothesis import settings

from dlmf.recipes import FOR_OTHER_DATA

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# Tests run a process per core.
torch.set_num_threads(1)

# Only `make test-gpu` uses a GPU. The other tests fork, which a process cannot do once CUDA has started.
if "DLMF_TEST_GPU" not in os.environ:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session", autouse=True)
def paper_recipe():
    """The paper's network is the quicker to train, so it is the tests' default on their own data too."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dlmf.recipes.FOR_OTHER_DATA", "paper")
        yield


@pytest.fixture
def users_recipe(monkeypatch):
    """Undoes `paper_recipe`."""
    monkeypatch.setattr("dlmf.recipes.FOR_OTHER_DATA", FOR_OTHER_DATA)


@pytest.fixture(scope="session")
def real_data():
    """The unpacked public data, which is not part of this repository."""
    if "DLMF_TEST_DATA" not in os.environ:
        pytest.skip("the public data is not at hand; set DLMF_TEST_DATA to its folder")
    return Path(os.environ["DLMF_TEST_DATA"])


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.cuda)])
def gpu(request, monkeypatch):
    """Runs the test on the stand-in, and under `make test-gpu` on a real GPU. It counts graphs' `replays`."""
    from tests.fake_cuda import fake_cuda

    if request.param == "stand-in":
        # Only a forked worker inherits the stand-in.
        monkeypatch.setattr("dlmf.training.processes._can_fork", lambda threads: True)
        with fake_cuda() as device:
            yield device
    else:
        device, replay = SimpleNamespace(replays=0), torch.cuda.CUDAGraph.replay

        def counted(graph):
            device.replays += 1
            replay(graph)

        monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", counted)
        yield device


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `dlmf ...` in this process, from an empty folder. Bad input raises SystemExit(message)."""
    from dlmf.cli.main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setenv("HYDRA_FULL_ERROR", "1")

    def run(*arguments):
        capsys.readouterr()
        main([str(argument) for argument in arguments])
        return capsys.readouterr()

    return run


@pytest.fixture
def small_arrays():
    """Three splits of two modalities, left-padded, with a label that both bear on."""
    random = np.random.default_rng(0)

    def split(samples):
        real = np.arange(5)[::-1] < random.integers(1, 6, (samples, 1))
        text, audio = (
            random.normal(size=(samples, 5, 3)) * real[..., None],
            random.normal(size=(samples, 4, 2)),
        )
        return {"text": text, "audio": audio, "labels": text[:, -1, 0] + audio[:, :, 0].mean(1)}

    return {"train": split(70), "valid": split(20), "test": split(20)}


@pytest.fixture
def small_file(small_arrays, tmp_path):
    """`small_arrays` in the arrays layout."""
    with h5py.File(path := tmp_path / "small.h5", "w") as file:
        for split, arrays in small_arrays.items():
            for name, values in arrays.items():
                file[f"{split}/{name}"] = values
    return path
