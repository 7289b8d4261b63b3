import os
import subprocess
import sys
from pathlib import Path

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
