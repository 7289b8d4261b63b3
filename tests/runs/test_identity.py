"""Which runs are the same run, and whose a folder is."""

import json
import os
import subprocess
import sys
from importlib import import_module, invalidate_caches
from pathlib import Path

import pandas as pd
import pytest

import dlmf
from dlmf.config.composing import compose
from dlmf.config.run import RunSettings
from dlmf.errors import DlmfError
from dlmf.fusion import LMF, TFN
from dlmf.report.results import find_results
from dlmf.runs import code
from dlmf.runs.code import code_digests
from dlmf.runs.identity import run_identity

MINE = '''
import helpers
from dlmf.fusion import LMF
SCALE = 2
UNUSED = 1

class Mine(LMF):
    def fuse(self, steps, masks, shift=0):
        """Words."""
        return helpers.squash(super().fuse(steps, masks)) * SCALE + shift  # More words.
'''
HELPERS = "def squash(values):\n    return values.tanh()\n"


@pytest.fixture
def edited(tmp_path, monkeypatch):
    """Imports the user's class afresh, after one change to their files."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def load(old="", new=""):
        for name, text in (("mine", MINE), ("helpers", HELPERS)):
            Path(f"{name}.py").write_text(text.replace(old, new))
            sys.modules.pop(name, None)
        invalidate_caches()
        return import_module("mine").Mine

    yield load
    for name in ("mine", "helpers"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("* SCALE", "/ SCALE", True),
        ("SCALE = 2", "SCALE = 3", True),
        ("shift=0", "shift=1", True),
        ("tanh", "sigmoid", True),
        ("LMF", "DualLMF", True),
        ("ords.", "ords, and\u00a0more.", False),
        ("UNUSED = 1", "\n\nUNUSED = 2", False),
    ],
)
def test_the_digest_follows_what_the_class_computes(edited, old, new, matters):
    assert (code_digests([edited()]) != code_digests([edited(old, new)])) == matters


def test_an_edit_to_a_built_in_file_counts_for_the_models_that_use_it(monkeypatch):
    assert code_digests([LMF, TFN]) == {}
    digests = code.file_digests()
    monkeypatch.setattr(code, "file_digests", lambda: digests | {"dlmf.fusion.factors": "edited"})
    assert "built_in" in code_digests([LMF]) and code_digests([TFN]) == {}


def test_edited_code_never_returns_extends_or_joins_an_old_result(edited, small_arrays):
    quick = {"max_epochs": 1, "hidden": 2}
    search = quick | {"trials": 1, "final_seeds": 1, "concurrency": 1}
    dlmf.train(small_arrays, model=edited(), folder="runs/a", **quick)
    before = dlmf.sweep(small_arrays, model=edited(), **search)
    assert dlmf.sweep(small_arrays, model=edited(), **search).folder == before.folder

    changed = edited("tanh", "sigmoid")
    with pytest.raises(DlmfError, match="another version of the model's code"):
        dlmf.train(small_arrays, model=changed, folder="runs/a", **quick)
    with pytest.raises(DlmfError, match="another version of the model's code"):
        dlmf.sweep(small_arrays, model=changed, folder=before.folder, **search)
    assert dlmf.sweep(small_arrays, model=changed, **search).folder != before.folder
    dlmf.train(small_arrays, model=changed, folder="runs/b", seed=2, **quick)
    assert len(find_results([Path("runs")]).results) == 2


def test_a_setting_added_later_leaves_an_identity_as_it_was():
    today = compose("train", ["+model.newer=null"])
    earlier = {name: today[name] for name in ("seed", "dataset", "text_encoder")}
    earlier["model"] = {name: value for name, value in today["model"].items() if name != "newer"}
    earlier["trainer"] = {
        name: value for name, value in today["trainer"].items() if name not in ("monitor", "loss")
    }
    assert run_identity(RunSettings.read(earlier), "") == run_identity(RunSettings.read(today), "")


@pytest.mark.parametrize("left", ["sweep.json", "factors.npz", "metrics.json"])
def test_a_run_keeps_out_of_another_commands_folder(small_arrays, tmp_path, left):
    (tmp_path / left).write_text("{}")
    with pytest.raises(DlmfError, match="holds the results of"):
        dlmf.train(small_arrays, folder=tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {left, ".lock"}


@pytest.mark.parametrize("name", ["metrics.json", "run.json", "config.yaml"])
def test_a_cut_file_is_named(cli, small_file, name):
    command = "train", "dataset=custom", f"dataset.path={small_file}", "model=constant", "hydra.run.dir=run"
    cli(*command)
    Path("run", name).write_text('{"valid": {')
    with pytest.raises(SystemExit, match=f"{name} is damaged"):
        cli(*command)


@pytest.mark.parametrize("recipe", ["paper", "auto"])
def test_both_logged_losses_are_in_the_labels_units(small_arrays, tmp_path, recipe):
    data = {name: split | {"labels": 100 * split["labels"]} for name, split in small_arrays.items()}
    for loss in ("mae", "mse"):
        run = dlmf.train(data, folder=tmp_path / loss, max_epochs=1, loss=loss, recipe=recipe)
        first = pd.read_csv(run.folder / "metrics.csv").iloc[0]
        assert 0.3 < first.train_loss / first.valid_loss < 3


IMPORTING = """
import json, os, pkgutil, sys
import cv2, matplotlib.pyplot, optuna, pytorch_lightning, sklearn, torch, torch._dynamo
import dlmf

def process():
    style = {f"rc {name}": value for name, value in dict.items(matplotlib.rcParams)}
    return os.environ | style | {"torch": (torch.get_num_threads(), torch.get_rng_state().tolist())}

before = process()
for module in pkgutil.walk_packages(dlmf.__path__, "dlmf."):
    if not module.name.endswith("__main__"):
        __import__(module.name)
assert (now := process()) == before, [name for name in now if now[name] != before.get(name)]
dlmf.train(sys.argv[1], folder="run", max_epochs=1, callbacks="learning_rate_monitor")
"""


def test_importing_changes_nothing_and_a_slurm_task_is_a_run_of_its_own(small_file, tmp_path):
    slurm = os.environ | {"SLURM_PROCID": "1", "SLURM_NTASKS": "2"}
    subprocess.run([sys.executable, "-c", IMPORTING, small_file], cwd=tmp_path, env=slurm, check=True)
    assert (tmp_path / "run/metrics.csv").exists() and (tmp_path / "run/lightning/metrics.csv").exists()
    assert json.loads((tmp_path / "run/run.json").read_bytes())["epochs"] == 1
