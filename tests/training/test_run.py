import copy
import gc
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import dlmf
from dlmf.data.loading import load_dataset
from dlmf.errors import DivergedError, DlmfError
from dlmf.fusion import LMF
from dlmf.lightning import FusionModule
from dlmf.runs.folders import writing_to
from dlmf.runs.predictor import Predictor
from dlmf.training import state
from dlmf.training.history import History

PLATEAU = {"scheduler": "plateau", "scheduler.patience": 0, "scheduler.threshold": 0.5}
# No epoch improves by this much, so it stops after the fourth.
EARLY_STOPPING = {
    "_target_": "lightning.pytorch.callbacks.EarlyStopping",
    "monitor": "valid_loss",
    "min_delta": 9,
}


@pytest.fixture
def train(small_arrays, tmp_path):
    def run(name, data=small_arrays, **settings):
        return dlmf.train(data, folder=tmp_path / name, **{"max_epochs": 3} | settings)

    return run


def test_patience_counts_from_the_first_best_epoch():
    rule = History(max_epochs=500, patience=2)
    for loss in (3.0, 2.0, 2.0, 2.5):
        assert not rule.finished
        rule.record({"valid_loss": loss})
    assert rule.finished and rule.best_epoch == 2


def test_the_folder_holds_the_best_epochs_results(train, small_arrays):
    run = train("a", max_epochs=60, patience=3, learning_rate=0.03)
    history, record = pd.read_csv(run.folder / "metrics.csv"), run.record
    assert record["epochs"] == len(history) == record["best_epoch"] + 3
    assert run.metrics["valid"]["mae"] == pytest.approx(history.valid_loss.min(), abs=1e-6)
    assert record["seed"] == 1 and record["versions"]["torch"] and len(record["data"]["hash"]) == 64
    assert (run.folder / "learning_curve.png").exists() and not (run.folder / "last.ckpt").exists()

    assert list(run.predictions) == ["split", "id", "label", "prediction"]
    test = run.predictions.query("split == 'test'")
    np.testing.assert_allclose(test.label, small_arrays["test"]["labels"])
    assert (test.label - test.prediction).abs().mean() == pytest.approx(run.metrics["test"]["mae"])
    predictor = Predictor.load(run.checkpoint)
    outputs = predictor.outputs(load_dataset("custom", small_arrays).splits["test"])
    np.testing.assert_allclose(predictor.task.decide(outputs)[:, 0], test.prediction, atol=1e-6)


def test_a_seed_fixes_the_result_and_leaves_the_callers_generator_alone(train):
    state = torch.get_rng_state()
    assert train("a", seed=0).metrics == train("b", seed=0).metrics != train("c", seed=1).metrics
    assert torch.get_rng_state().equal(state)


def test_the_test_split_bears_on_nothing_else(train, small_arrays):
    changed = copy.deepcopy(small_arrays)
    changed["test"] = {name: values * 50 for name, values in changed["test"].items()}
    assert train("a").metrics["valid"] == train("b", changed).metrics["valid"]


def test_units_change_nothing(train, small_arrays):
    scaled = {
        name: split | {"labels": 1e4 * split["labels"] + 1e6, "audio": 1e-5 * split["audio"]}
        for name, split in small_arrays.items()
    }
    assert train("a", scaled).metrics["test"]["mae"] == pytest.approx(
        1e4 * train("b").metrics["test"]["mae"], 1e-3
    )


@pytest.mark.parametrize(
    ("steps_before_interrupt", "settings"),
    [
        (1, {}),
        (4, {"scheduler": "cosine", "optimizer": "sgd", "accumulate_grad_batches": 2}),
        (14, {}),
        (11, PLATEAU),
        (11, PLATEAU | {"callbacks": "learning_rate_monitor"}),
        (8, {"scheduler": "cosine", "callbacks": {"stop": EARLY_STOPPING}}),
    ],
)
def test_an_interrupted_run_resumes_to_the_same_result(train, monkeypatch, steps_before_interrupt, settings):
    monkeypatch.setattr(state, "SECONDS_BETWEEN_SAVES", 0)
    steps, losses = [], FusionModule.losses

    def interrupted(module, batch):
        steps.append(batch)
        if len(steps) == steps_before_interrupt:
            raise KeyboardInterrupt
        return losses(module, batch)

    expected = train("whole", max_epochs=6, **settings)
    monkeypatch.setattr(FusionModule, "losses", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train("parts", max_epochs=6, **settings)
    resumed = train("parts", max_epochs=6, **settings)
    assert resumed.metrics == expected.metrics
    assert len(steps) <= expected.record["epochs"] * 3 + 3
    assert (resumed.folder / "metrics.csv").read_text() == (expected.folder / "metrics.csv").read_text()


def test_a_finished_run_is_never_overwritten(train, small_arrays):
    written = train("a").checkpoint.stat().st_mtime_ns
    assert train("a").checkpoint.stat().st_mtime_ns == written
    with pytest.raises(DlmfError, match="seed=1, not 2"):
        train("a", seed=2)
    small_arrays["train"]["labels"][0] += 1
    with pytest.raises(DlmfError, match="other data"):
        train("a")


def test_two_runs_cannot_share_a_folder(train, tmp_path):
    with writing_to(tmp_path / "a"), pytest.raises(DlmfError, match="another run"):
        train("a")


def test_missing_values_are_counted_and_train(train, small_arrays):
    small_arrays["train"]["audio"][:3, 0, 0] = np.nan, np.inf, -np.inf
    small_arrays["train"]["labels"][:2] = np.nan
    small_arrays["valid"]["text"][0] = 0
    run = train("a")
    assert np.isfinite(run.metrics["test"]["mae"])
    log = (run.folder / "run.log").read_text()
    assert "train audio: 3 NaN or infinite" in log and "train labels: 2" in log


def test_divergence_fails_loudly(train, tmp_path):
    with pytest.raises(DivergedError, match="diverged in epoch 1"):
        train("a", learning_rate=1e30)
    assert not (tmp_path / "a/metrics.json").exists()


def test_classification_and_its_floor(train, small_arrays):
    data = {k: v | {"labels": np.where(v["labels"] > 0.3, "=up()", "NA")} for k, v in small_arrays.items()}
    run = train("a", data, task="classification", max_epochs=25, learning_rate=0.01, weight_decay=1e-3)
    floor = train("b", data, task="classification", model="constant")
    assert floor.metrics["test"]["acc"] == pytest.approx(100 * np.mean(data["test"]["labels"] == "NA"))
    assert run.metrics["valid"]["cross_entropy"] < 0.8 * floor.metrics["valid"]["cross_entropy"]
    assert set(run.predictions.label) == {"=up()", "NA"}


def test_several_targets_get_their_own_columns(train, small_arrays):
    data = {k: v | {"labels": np.stack([v["labels"], -v["labels"]], 1)} for k, v in small_arrays.items()}
    run = train("a", data)
    assert len(run.predictions.columns) == 6 and len(run.metrics["test"]["per_target"]) == 2


class WideLMF(LMF):
    def __init__(self, dims, out_dim, width=9):
        super().__init__(dims, out_dim, rank=width)


def test_a_fusion_class_and_short_setting_names(train):
    config = train("a", model=WideLMF, width=np.int64(2), hidden={"text": 5}, dropout=0.0).config["model"]
    assert (config["fusion"]["width"], config["hidden"]["text"], config["dropout"]) == (2, 5, 0.0)
    with pytest.raises(DlmfError, match="no setting 'rnak'"):
        train("b", rnak=3)


class RunsCode:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_checkpoints_run_no_code(train, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    content = torch.load(train("a").checkpoint)
    Path("planted.py").write_text("import os; os.mkdir('ran')")
    monkeypatch.syspath_prepend(tmp_path)
    for model in (RunsCode(), {"_target_": "os.mkdir", "path": "ran"}, {"_target_": "planted.Model"}):
        torch.save(content | {"members": [{"model": model, "text_layers": None}]}, "bad.ckpt")
        with pytest.raises(DlmfError):
            Predictor.load(Path("bad.ckpt"))
    assert not Path("ran").exists()


def test_a_newer_format_is_refused(train):
    run = train("a")
    (run.folder / "run.json").write_text(json.dumps(run.record | {"version": 99}))
    with pytest.raises(DlmfError, match="upgrade dlmf"):
        train("a")


def test_dual_lmf_beats_lmf_on_the_demo(train):
    lmf, dual = (train(name, "demo", model=name, max_epochs=500) for name in ("lmf", "dual_lmf"))
    assert dual.metrics["test"]["mae"] < 0.75 * lmf.metrics["test"]["mae"]


@pytest.mark.parametrize("model", ["tfn", "lmf", "ft_lmf", "dual_lmf"])
def test_each_fusion_trains_on_three_real_modalities(train, real_data, model):
    run = train("a", real_data / "arrays/mosi_229.h5", dataset="mosi", model=model)
    losses = pd.read_csv(run.folder / "metrics.csv").train_loss
    assert losses.iloc[-1] < losses.iloc[0] and 0 <= run.metrics["test"]["acc7"] <= 100


def test_a_finished_run_frees_its_data_and_model_without_the_garbage_collector(train):
    def held():
        return sum(type(item).__name__ in ("TrainingData", "FusionNetwork") for item in gc.get_objects())

    # The first run imports Lightning, which keeps some of that run's frames.
    train("first")
    gc.collect()
    before = held()
    gc.disable()
    try:
        train("second")
        assert held() == before
    finally:
        gc.enable()


def test_a_checkpoint_that_lacks_an_entry_is_refused_by_name(train, tmp_path):
    content = torch.load(train("run").checkpoint)
    for key in content.keys() - {"kind"}:
        torch.save({name: value for name, value in content.items() if name != key}, tmp_path / "cut.ckpt")
        with pytest.raises(DlmfError, match=rf"cut\.ckpt is incomplete.*'{key}'"):
            dlmf.load(tmp_path / "cut.ckpt")
