import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
# Tests run a process per core.
torch.set_num_threads(1)

REPOSITORY = Path(__file__).parents[1]


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def real_data(tmp_path_factory):
    """The unpacked public data, which is not part of this repository."""
    if "DLMF_TEST_DATA" in os.environ:
        return Path(os.environ["DLMF_TEST_DATA"])
    unpack = REPOSITORY.parent / "shared/data/unpack.py"
    if not unpack.exists():
        pytest.skip("the public data is not at hand; set DLMF_TEST_DATA to its folder")
    folder = tmp_path_factory.mktemp("real_data")
    subprocess.run([sys.executable, unpack, folder], check=True)
    return folder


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
