"""The module and the data module in a user's own Trainer, and the options of the shared step."""

import multiprocessing
import os
import signal
import sys

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from sklearn.metrics import accuracy_score
from torch import nn

import dlmf
from dlmf.errors import DlmfError
from dlmf.lightning import FusionModule, MultimodalDataModule
from dlmf.models import Model, Output
from dlmf.training import state

pytestmark = pytest.mark.filterwarnings("ignore:.*(many workers|logging interval|LeafSpec)")


@pytest.fixture
def classes(small_arrays):
    return {k: v | {"labels": np.where(v["labels"] > 0.5, "up", "down")} for k, v in small_arrays.items()}


@pytest.fixture
def trainer(tmp_path):
    quiet = {"enable_progress_bar": False, "enable_model_summary": False}
    return lambda **options: pl.Trainer(logger=pl.loggers.CSVLogger(tmp_path), **quiet, **options)


def losses_of(folder):
    return (
        pd.read_csv(f"{folder}/metrics.csv").groupby("epoch").mean()[["train_loss", "valid_loss"]].to_numpy()
    )


def test_stock_callbacks_stop_and_save_and_the_checkpoint_opens_everywhere(classes, trainer):
    data = MultimodalDataModule(classes, task="classification", batch_size=32)
    module = FusionModule.for_data(data, model="dual_lmf", rank=8)
    saving = pl.callbacks.ModelCheckpoint(monitor="valid_acc", mode="max")
    stopping = pl.callbacks.EarlyStopping("valid_loss", min_delta=9, patience=2)
    fitter = trainer(callbacks=[stopping, saving], gradient_clip_val=1.0)
    fitter.fit(module, data)
    assert (fitter.current_epoch, fitter.global_step) == (3, 9)

    (scores,) = fitter.test(module, data, ckpt_path="best", verbose=False)
    table = dlmf.load(saving.best_model_path).predict(classes, split="test")
    assert scores["test_acc"] == pytest.approx(100 * accuracy_score(table.label, table.prediction))
    # Other training samples would standardise otherwise, were the module's own statistics not used.
    classes["train"]["audio"] *= 9
    other = MultimodalDataModule(classes, task="classification")
    reloaded = FusionModule.load_from_checkpoint(saving.best_model_path)
    assert trainer().test(reloaded, other, verbose=False) == [scores]
    assert trainer().predict(reloaded, other)[0]["predictions"][:, 0].tolist() == table.prediction.tolist()


@pytest.mark.parametrize(
    ("of_module", "of_trainer"),
    [
        ({}, {}),
        ({"model": "df", "modality_dropout": 0.3, "loss": "huber"}, {}),
        (
            {"optimizer": "adamw", "scheduler": "cosine"},
            {"gradient_clip_val": 0.1, "accumulate_grad_batches": 2},
        ),
        (
            {"optimizer": "sgd", "scheduler": "plateau", "scheduler.patience": 0, "scheduler.threshold": 0.5},
            {},
        ),
        ({"model": "lmf"}, {"precision": "bf16-mixed"}),
        ({"model": "svm"}, {}),
    ],
)
def test_a_plain_trainer_a_run_and_a_trial_have_the_same_losses(
    small_arrays, trainer, tmp_path, of_module, of_trainer
):
    shared = of_module | {"learning_rate": 0.02}
    every = shared | of_trainer | {"max_epochs": 4}
    trials = dlmf.sweep(
        small_arrays, folder=tmp_path / "sweep", trials=1, final_seeds=1, space={}, **every
    ).trials
    seed = int(trials.seed[0])
    chosen = trials.filter(like="model.").iloc[0].dropna().to_dict()
    run = dlmf.train(small_arrays, folder=tmp_path / "run", seed=seed, **every, **chosen)

    data, fitter = MultimodalDataModule(small_arrays), trainer(max_epochs=4, **of_trainer)
    fitter.fit(FusionModule.for_data(data, seed=seed, **shared, **chosen), data)
    np.testing.assert_allclose(losses_of(fitter.logger.log_dir), losses_of(run.folder), rtol=1e-5)
    assert trials.value[0] == pytest.approx(losses_of(run.folder)[:, 1].min(), rel=1e-12)


@pytest.mark.parametrize(("limit", "epochs"), [({}, 60), ({"max_epochs": 1000}, 1000)])
def test_a_trainer_without_a_limit_gets_the_recipes_schedule(small_arrays, trainer, limit, epochs):
    stopping = pl.callbacks.EarlyStopping("valid_loss", min_delta=9, patience=1)
    data, fitter = MultimodalDataModule(small_arrays), trainer(callbacks=[stopping], **limit)
    fitter.fit(FusionModule.for_data(data, recipe="auto"), data)
    assert fitter.lr_scheduler_configs[0].scheduler.total_steps == 3 * epochs == 3 * fitter.max_epochs


def test_each_setting_goes_to_the_one_that_uses_it(small_arrays):
    with pytest.raises(DlmfError, match="not the data's"):
        MultimodalDataModule(small_arrays, rank=2)
    data = MultimodalDataModule(small_arrays, batch_size=8)
    for name, owner in {"max_epochs": "Trainer", "batch_size": "MultimodalDataModule"}.items():
        with pytest.raises(DlmfError, match=f"set that on the {owner}"):
            FusionModule.for_data(data, **{name: 3})


def test_stopping_and_sweeps_follow_the_monitored_metric(classes, tmp_path):
    settings = {"task": "classification", "monitor": "acc", "max_epochs": 8}
    run = dlmf.train(classes, folder=tmp_path / "run", learning_rate=0.05, **settings)
    history = pd.read_csv(run.folder / "metrics.csv")
    assert run.metrics["valid"]["acc"] == history.valid_acc.max() > history.valid_acc.min()
    space = {"trainer.learning_rate": [0.0, 0.05]}
    sweep = dlmf.sweep(
        classes, folder=tmp_path / "sweep", space=space, sampler="grid", final_seeds=1, **settings
    )
    assert sweep.record["best"]["value"] == sweep.trials.value.max() > sweep.trials.value.min()
    with pytest.raises(DlmfError, match="choose from loss"):
        dlmf.train(classes, folder=tmp_path / "bad", **settings | {"monitor": "mae"})


class Remembers(Model):
    """Counts each sample's visits, and pulls its prediction towards that count in later epochs."""

    def __init__(self, dims, out_dim):
        super().__init__()
        self.head = nn.Linear(dims["audio"], out_dim)

    def forward(self, features, masks):
        return Output(self.head(features["audio"].mean(1)))

    def prepare(self, targets, task):
        self.register_buffer("visits", torch.zeros(len(targets)), persistent=False)

    def losses(self, batch, task):
        prediction = self(batch.features, batch.masks).prediction
        self.visits.index_add_(0, batch.rows, torch.ones(len(batch.rows)))
        seen = self.visits[batch.rows]
        pull = (prediction[:, 0] - seen).square().mean() * batch.epoch
        return {"task": task.loss(prediction, batch.targets), "pull": pull, "visits": seen.mean()}


def test_a_model_has_named_losses_and_state_that_survives_resuming(small_arrays, tmp_path, monkeypatch):
    save = state.save_checkpoint

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(state, "save_checkpoint", save_and_stop)
        dlmf.train(small_arrays, model=Remembers, max_epochs=3, folder=tmp_path)
    run = dlmf.train(small_arrays, model=Remembers, max_epochs=3, folder=tmp_path)
    history = pd.read_csv(tmp_path / "metrics.csv")
    assert history.train_visits.tolist() == [1, 2, 3] and (history.train_pull > 0).tolist() == [0, 1, 1]
    assert len(dlmf.load(run.checkpoint).predict(small_arrays, split="test")) == 20


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_two_processes_train_resume_and_score_each_sample_once(small_arrays, tmp_path, monkeypatch):
    # Three evaluation batches, so that one is repeated.
    monkeypatch.setattr("dlmf.data.batches.MAX_EVALUATION_SAMPLES", 7)
    monkeypatch.setattr(state, "SECONDS_BETWEEN_SAVES", 0)
    shared = {"max_epochs": 4, "dropout": 0.0, "scheduler": "cosine", "batch_size": 14, "learning_rate": 0.01}
    ddp, save = shared | {"devices": 2, "strategy": "ddp"}, state.save_checkpoint

    def save_and_die(*arguments):
        save(*arguments)
        os.kill(os.getpid(), signal.SIGKILL)

    with monkeypatch.context() as patch, pytest.raises((DlmfError, RuntimeError)):
        patch.setattr(state, "save_checkpoint", save_and_die)
        dlmf.train(small_arrays, folder=tmp_path / "two", **ddp)
    two = dlmf.train(small_arrays, folder=tmp_path / "two", **ddp)
    one = dlmf.train(small_arrays, folder=tmp_path / "one", **shared)
    assert "Resuming" in (two.folder / "run.log").read_text()
    np.testing.assert_allclose(losses_of(two.folder), losses_of(one.folder), rtol=1e-4)
    assert two.predictions.id.equals(one.predictions.id) and not multiprocessing.active_children()


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_a_trainers_own_processes_test_each_sample_once(small_arrays, trainer, monkeypatch):
    monkeypatch.setattr("dlmf.data.batches.MAX_EVALUATION_SAMPLES", 7)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    data = MultimodalDataModule(small_arrays)
    module = FusionModule.for_data(data)
    (alone,) = trainer().test(module, data, verbose=False)
    (shared,) = trainer(devices=2, strategy="ddp_fork").test(module, data, verbose=False)
    assert shared == pytest.approx(alone)


def test_a_trainer_leaves_sigterm_to_a_handler_that_is_there(small_arrays, tmp_path, monkeypatch):
    heard, losses = [], FusionModule.losses
    monkeypatch.setattr(
        FusionModule, "losses", lambda *step: signal.raise_signal(signal.SIGTERM) or losses(*step)
    )
    before = signal.signal(signal.SIGTERM, lambda *_: heard.append(True))
    try:
        run = dlmf.train(small_arrays, folder=tmp_path, max_epochs=2, callbacks="model_checkpoint")
    finally:
        signal.signal(signal.SIGTERM, before)
    assert heard and run.finished and len(list(tmp_path.glob("lightning/checkpoints/*.ckpt"))) == 2
