"""Settings files are data, and a setting that would do nothing is refused."""

import sys
from pathlib import Path

import pytest

import dlmf
from dlmf.config.composing import adopt_files, compose, given_settings
from dlmf.config.keywords import compose_keywords
from dlmf.config.run import RunSettings
from dlmf.errors import DlmfError
from dlmf.runs.results import Run
from dlmf.search.settings import read_sweep
from dlmf.search.space import search_space


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("planted.py").write_text("open('MARKER', 'w').close()\nfrom dlmf.fusion import LMF as Mine")
    yield
    sys.modules.pop("planted", None)


CALL = "{_target_: builtins.open, file: MARKER, mode: w}"


@pytest.mark.parametrize(
    "content",
    [
        f"hydra: {{callbacks: {{x: {CALL}}}}}",
        "hydra: {searchpath: ['pkg://planted']}",
        "hydra: {job: {env_set: {A: b}}}",
        "defaults: [{override /hydra/launcher: basic}]\nseed: 1",
        "model: {name: x, _target_: planted.Mine}",
        "model: {fusion: {_target_: planted.Mine}}",
        "model: {encoder: {text: {_target_: planted.Mine}}}",
        f"model: {{fusion: {CALL}}}",
        f"optimizer: {CALL}",
        f"scheduler: {CALL}",
        f"callbacks: {{x: {CALL}}}",
        "trust: [planted]\nmodel: {fusion: {_target_: planted.Mine}}",
        'model: {fusion: "${oc.create:{_target_: planted.Mine}}"}',
        "model: {fusion: {_target_: '${seed}.Mine'}}\nseed: planted",
        "seed: !!python/object/apply:builtins.open [MARKER, w]",
    ],
)
def test_an_experiment_file_calls_and_imports_nothing(cli, small_file, content):
    Path("shared.yaml").write_text(content)
    with pytest.raises(SystemExit, match="error: "):
        cli("train", "dataset=custom", f"dataset.path={small_file}", "experiment=shared.yaml")
    assert not Path("MARKER").exists()


def test_an_experiment_file_may_use_a_trusted_module(small_arrays):
    Path("shared.yaml").write_text(
        "model: {name: mine, _target_: dlmf.models.FusionNetwork, encoder: lstm,\n"
        "  hidden: 2, dropout: 0.0, fusion: {_target_: planted.Mine}}"
    )
    with pytest.raises(DlmfError, match=r"trust=\[planted\]"):
        dlmf.train(small_arrays, experiment="shared.yaml")
    assert dlmf.train(small_arrays, experiment="shared.yaml", trust=["planted"], max_epochs=1).finished


def test_an_experiment_that_names_no_dataset_leaves_the_data_the_users():
    assert compose_keywords("train", {}, {"experiment": "paper_sizes"})[0]["dataset"]["name"] == "custom"


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("+lr=0.1", "trainer.learning_rate"),
        ("+epochs=3", "no setting 'epochs'"),
        ("+logger.colour=red", "no setting 'logger.colour'"),
        ("trainer.device=[0,1]", "trainer.device must be"),
        ("trainer.patience=0", "trainer.patience must be"),
        ("trainer.strategy=ddp", "trainer.devices=2"),
        ("hparams_search=mnist_optuna", "dlmf sweep"),
        ("ckpt_path=last.ckpt", "hydra.run.dir"),
        ("trainer=ddp", "trainer.strategy=ddp"),
    ],
)
def test_a_slip_gets_a_line_that_names_ours(override, message):
    with pytest.raises(DlmfError, match=message):
        RunSettings.read(compose("train", [override]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"hidden": {"adio": 3}}, "model.hidden.adio is unused"),
        ({"optimizer.momentum": 0.9}, "wrong settings for Adam"),
        ({"scheduler.gamma": 0.5}, "need a _target_"),
        ({"label_smoothing": 0.1}, "needs classes"),
    ],
)
def test_a_setting_that_nothing_uses_is_refused(small_arrays, settings, message):
    with pytest.raises(DlmfError, match=message):
        dlmf.train(small_arrays, **settings)


@pytest.mark.parametrize(("more", "name"), [([], "custom"), (["experiment=mosi_text_audio"], "mosi")])
def test_a_path_alone_is_the_users_own_data(cli, small_file, more, name):
    cli("train", f"dataset.path={small_file}", *more, "trainer.max_epochs=1", "hydra.sweep.dir=run", "-m")
    assert Run(Path("run/0")).config["dataset"]["name"] == name


def test_trainer_gpu_means_the_device():
    assert compose("train", ["trainer=gpu"])["trainer"]["device"] == "cuda"


def test_a_model_file_can_join_a_multirun(cli, small_file):
    Path("mine.yaml").write_text("defaults: [lmf, _self_]\nname: mine\n")
    data = "dataset=custom", f"dataset.path={small_file}", "trainer.max_epochs=1"
    assert "mine" in cli("train", "-m", *data, "model=mine.yaml,constant").out


def searched(*overrides):
    overrides = adopt_files(list(overrides))
    base, search = read_sweep(compose("sweep", overrides), given_settings(overrides))
    return set(search_space(base, search.space, ["text"], search.fixed + search.fixed_by_files))


def test_a_sweep_keeps_what_a_file_sets_unless_the_users_own_space_names_it():
    Path("mine.yaml").write_text("trainer: {batch_size: 7}")
    Path("space.yaml").write_text("space: {trainer: {batch_size: [1, 2]}}")
    assert searched() - searched("experiment=mine.yaml") == {"trainer.batch_size"}
    assert searched("experiment=mine.yaml", "search=space.yaml") == {"trainer.batch_size"}
