"""Which recipe a run gets, what it leaves alone, and that all else works under recipe=auto."""

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import yaml

import dlmf
from dlmf.config.composing import RECIPE_SETTINGS, adopt_files, compose, given_settings
from dlmf.config.keywords import compose_keywords
from dlmf.config.run import RunSettings
from dlmf.config.values import flatten, write_config
from dlmf.errors import DlmfError
from dlmf.lightning import FusionModule, MultimodalDataModule
from dlmf.recipes import apply_recipe
from dlmf.search.settings import read_sweep
from dlmf.search.space import search_space
from dlmf.training import state

pytestmark = pytest.mark.usefixtures("users_recipe")

SMALL = {"hidden": 8, "steps": 3, "max_epochs": 3, "device": "cpu"}


def composed(command, *overrides):
    adopted = adopt_files(list(overrides))
    return compose(command, adopted), given_settings(adopted)


def resolved(*overrides):
    return flatten(apply_recipe(*composed("train", *overrides)))


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("dataset=pom", {"recipe": "paper", "model.encoder.text": "lstm", "trainer.weight_decay": 0}),
        ("dataset=demo model=marn", {"recipe": "paper", "trainer.weight_decay": 1e-3}),
        ("dataset=demo recipe=auto", {"model.encoder.text": "conv", "trainer.monitor": "loss"}),
        ("dataset=custom recipe=paper", {"optimizer.name": "adam", "trainer.max_epochs": 500}),
        ("dataset=meld", {"recipe": "auto", "trainer.monitor": "f1", "trainer.label_smoothing": 0.1}),
        ("dataset=meld trainer.class_weights=balanced", {"trainer.monitor": "loss"}),
        (
            "dataset=meld trainer.monitor=loss trainer.max_epochs=500",
            {"trainer.monitor": "loss", "trainer.max_epochs": 500},
        ),
        ("dataset=custom model.hidden.audio=16", {"model.hidden.audio": 16, "model.hidden.video": 64}),
        (
            "dataset=custom model.steps=8 scheduler.warmup=0.3",
            {"model.steps": 8, "scheduler.warmup": 0.3, "scheduler.name": "cosine"},
        ),
        ("dataset=custom optimizer.eps=1e-5", {"optimizer.name": "adamw", "optimizer.eps": 1e-5}),
        (
            "dataset=custom optimizer=adam scheduler=none",
            {"optimizer.name": "adam", "scheduler.name": "none", "trainer.weight_decay": 0},
        ),
        ("dataset=custom model=marn", {"model.hidden.audio": 16, "optimizer.name": "adamw"}),
        ("dataset=custom text_encoder=roberta_tuned", {"trainer.max_epochs": 4, "scheduler.name": "cosine"}),
    ],
)
def test_the_recipe_fills_in_only_what_is_not_given(command, expected):
    assert resolved(*command.split()).items() >= expected.items()


def test_a_files_settings_win_too(tmp_path):
    (path := tmp_path / "mine.yaml").write_text(
        "dataset: custom\nscheduler: none\ntrainer: {learning_rate: 1.0e-3}\n"
    )
    expected = {"recipe": "auto", "scheduler.name": "none", "trainer.learning_rate": 1e-3, "model.steps": 32}
    assert resolved(f"experiment={path}").items() >= expected.items()


def test_a_saved_config_is_left_as_it_is(tmp_path):
    config = apply_recipe(*composed("train", "dataset=custom", "model._target_=dlmf.models.FusionNetwork"))
    write_config(path := tmp_path / "config.yaml", RunSettings.read(config).plain())
    assert config["model"]["encoder"]["text"] == "lstm"
    assert resolved(f"experiment={path}") == flatten(config)


def test_late_is_autos_network_without_the_fusion():
    late, fused = resolved("dataset=custom", "model=late"), resolved("dataset=custom")
    assert {name for name in late if late[name] != fused[name]} == {"model.name"}


@pytest.mark.parametrize("name", RECIPE_SETTINGS)
def test_python_knows_the_recipes_settings_by_their_last_name(name):
    assert compose_keywords("train", {}, {name.rpartition(".")[2]: 1})[1].typed[name] == 1


def test_an_unknown_recipe_is_refused():
    with pytest.raises(DlmfError, match="no recipe 'best'; choose from paper, auto"):
        resolved("recipe=best")


def test_a_sweep_searches_the_recipes_space_unless_given_one():
    def space(config, given, *_):
        base, search = read_sweep(config, given)
        return set(search_space(base, search.space, ["eeg"], search.fixed))

    found = space(*composed("sweep", "dataset=custom", "model.time_crop=0.1"))
    assert {"model.steps", "model.encoder.other"} <= found and not found & {
        "model.time_crop",
        "trainer.batch_size",
    }
    assert space(*composed("sweep", "dataset=custom", "search.space.trainer.batch_size=[8,16]")) > found
    assert "trainer.batch_size" in space(*composed("sweep", "dataset=custom", "search=paper"))
    assert "model.steps" not in space(*compose_keywords("sweep", {}, {"model": "marn"}))


def test_a_sweep_runs(small_arrays, tmp_path):
    search = {"trials": 2, "final_seeds": 1, "concurrency": 1, "space": {"model.time_crop": [0.0, 0.2]}}
    sweep = dlmf.sweep(small_arrays, folder=tmp_path, **SMALL, **search)
    assert list(sweep.best) == ["model.time_crop"] and sweep.runs[0].config["recipe"] == "auto"


def test_a_run_is_repeated_resumed_explained_and_exported(cli, small_file, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    settings = SMALL | {"encoder": {"text": "conv", "audio": "gru"}}
    run = dlmf.train(small_file, folder="run", **settings)
    shown = cli("train", "experiment=run/config.yaml", "hydra.run.dir=again").out
    assert all(part in shown for part in ("text", "audio", "no fusion", "only fusion"))
    assert yaml.safe_load((run.folder.parent / "again/config.yaml").read_text()) == run.config

    def save_and_stop(self, *training, save=state.RunState.save):
        save(self, *training)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(state.RunState, "save", save_and_stop)
        dlmf.train(small_file, folder="resumed", **settings)
    for folder in ("again", "resumed"):
        pd.testing.assert_frame_equal(
            dlmf.train(small_file, folder=folder, **settings).predictions, run.predictions
        )

    (explanation,) = dlmf.load("run").explain(small_file, samples=1)
    assert all(part.attention.sum() == pytest.approx(1, abs=1e-5) for part in explanation.modalities.values())
    cli("export", "checkpoint=run", "hydra.run.dir=exported")
    assert onnxruntime.InferenceSession("exported/model.onnx").get_outputs()[0].name == "prediction"


def test_a_stock_trainer_fits_the_blend_as_a_run_does_and_never_on_test(small_arrays, tmp_path):
    run = dlmf.train(small_arrays, folder=tmp_path, **SMALL | {"max_epochs": 1})
    data = MultimodalDataModule(small_arrays)
    module = FusionModule.for_data(data, hidden=8, steps=3, seed=1)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    (trainer := pl.Trainer("cpu", max_epochs=1, gradient_clip_val=1.0, **quiet)).fit(module, data)
    assert trainer.test(module, data)[0]["test_mae"] == pytest.approx(run.metrics["test"]["mae"], abs=1e-4)
    weights = module.blend.weights
    np.testing.assert_allclose(weights / weights.sum(), list(run.record["blend"].values()), atol=1e-4)


def marked_steps(samples, steps):
    random, data = np.random.default_rng(0), {"labels": 1}
    for name in ("a", "b"):
        data[name], place = random.normal(size=(samples, steps, 2)), random.integers(steps, size=(samples, 1))
        data[name][..., 1] = np.arange(steps) == place
        data["labels"] *= data[name].prod(2).sum(1)
    return data


@pytest.mark.parametrize("recipe", ["auto", "paper"])
def test_the_product_of_two_marked_steps_is_learnt(recipe, tmp_path):
    quick = {"hidden": 16, "max_epochs": 8, "learning_rate": 0.01}
    run = dlmf.train(marked_steps(1000, 3), folder=tmp_path, recipe=recipe, **quick)
    assert run.metrics["test"]["corr"] > 0.9
    assert all(part["test"]["corr"] < 0.3 for part in run.record.get("alone", [])[:2])


def test_order_is_seen_beside_a_wide_modality_of_noise(tmp_path):
    """The classes differ only in the direction of time."""
    random = np.random.default_rng(0)
    labels = random.integers(2, size=200)
    ramps = np.linspace(-1, 1, 40) * (2 * labels[:, None] - 1) + random.normal(size=(200, 40))
    data = {
        "motion": ramps[..., None] + 9 * random.normal(size=(200, 1, 1)),
        "noise": random.normal(size=(200, 2, 50)),
    }
    run = dlmf.train(
        data | {"labels": labels}, folder=tmp_path, task="classification", hidden=16, max_epochs=15
    )
    parts = {part["name"]: part for part in run.record["alone"]}
    assert run.metrics["test"]["acc"] > 95 and parts["motion"]["test"]["acc"] > 95
    assert parts["noise"]["test"]["acc"] < 75


@pytest.mark.parametrize("count", [5, 9])
def test_tfn_trains_by_default_on_many_modalities(count, tmp_path):
    random = np.random.default_rng(0)
    data = {f"sensor{n}": random.normal(size=(30, 2, 2)) for n in range(count)}
    run = dlmf.train(data | {"labels": random.normal(size=30)}, model="tfn", max_epochs=1, folder=tmp_path)
    assert run.record["parameters"] < 5e6
    assert np.isfinite(dlmf.load(run.checkpoint).predict(data).prediction).all()
