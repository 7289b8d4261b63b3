"""The CUDA path. Each test runs on the stand-in, and under `make test-gpu` on a real GPU too."""

import gc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

import dlmf
from dlmf.config.keywords import compose_keywords
from dlmf.config.run import RunSettings
from dlmf.config.values import CONFIG_FOLDER
from dlmf.data.loading import load_dataset
from dlmf.fusion import LMF
from dlmf.lightning.data import TrainingData
from dlmf.recipes import apply_recipe
from dlmf.runtime import reproducible_torch
from dlmf.search.jobs import FullRun, Trial
from dlmf.search.worker import Worker
from dlmf.training import state
from dlmf.training.lanes import make_lane
from dlmf.training.loop import GradientLoop, open_loop

CUDA = torch.device("cuda:0")
MODELS = sorted(path.stem for path in CONFIG_FOLDER.glob("model/[!_]*.yaml"))


def arrays(classes=False):
    random = np.random.default_rng(0)

    def split(name, count):
        real = (np.arange(3)[::-1] < random.integers(1, 4, (count, 1)))[..., None]
        parts = {m: random.normal(size=(count, 3, dim)) * real for m, dim in {"text": 3, "audio": 2}.items()}
        labels = parts["text"][:, -1, 0]
        groups = np.array([f"{name}{row // 2}" for row in range(count)])
        return parts | {"groups": groups, "labels": (labels > 0).astype(int) if classes else labels}

    return {name: split(name, count) for name, count in {"train": 20, "valid": 6, "test": 6}.items()}


def settings(**changes):
    config, given, _ = compose_keywords("train", {}, {"max_epochs": 3, "batch_size": 8} | changes)
    return RunSettings.read(apply_recipe(config, given))


def prepared(run):
    return TrainingData.fit(load_dataset("custom", arrays(run.dataset["task"] == "classification")), run)


def history(**changes):
    run = settings(**changes)
    with reproducible_torch(threads=1), open_loop(run, prepared(run), make_lane(CUDA)) as loop:
        while not loop.history.finished:
            list(loop.epoch())
    return pd.DataFrame(loop.history.rows), isinstance(loop, GradientLoop)


def assert_captured_equals_eager(**changes):
    (captured, takes_steps), (eager, _) = history(**changes), history(**changes, capture=False)
    pd.testing.assert_frame_equal(captured, eager, rtol=1e-5)
    return takes_steps


def test_recipe_auto_is_captured_with_each_of_its_encoders(gpu, caplog):
    for encoder in ({"text": "conv", "audio": "gru"}, "transformer"):
        assert_captured_equals_eager(recipe="auto", task="classification", encoder=encoder, hidden=4, steps=2)
    assert "eagerly" not in caplog.text and gpu.replays


@pytest.mark.parametrize("model", MODELS)
def test_every_model_is_captured_and_trains_as_it_does_eagerly(gpu, model, caplog):
    takes_steps = assert_captured_equals_eager(model=model, modality_dropout=0.2, max_epochs=2)
    assert "eagerly" not in caplog.text and bool(gpu.replays) == takes_steps


@pytest.mark.parametrize(
    "changes",
    [
        {"scheduler": "cosine", "optimizer": "adamw", "gradient_clip_val": 0.01, "learning_rate": 0.05},
        {"scheduler": "step", "scheduler.step_size": 1, "optimizer": "sgd", "learning_rate": 0.05},
        {
            "accumulate_grad_batches": 2,
            "task": "classification",
            "class_weights": "balanced",
            "monitor": "acc",
        },
    ],
    ids=["cosine", "steps", "accumulating"],
)
def test_schedules_clipping_and_accumulation_survive_capture(gpu, changes, caplog):
    assert_captured_equals_eager(model="lmf", **changes)
    assert gpu.replays and "eagerly" not in caplog.text


def test_ft_lmf_in_recomputed_chunks_is_captured(gpu, monkeypatch, caplog):
    monkeypatch.setattr("dlmf.fusion.ft_lmf.GPU_CHUNK_CELLS", 16)
    assert_captured_equals_eager(model="ft_lmf", step_size=2, max_epochs=2)
    assert gpu.replays and "eagerly" not in caplog.text


def test_each_bucket_of_lengths_has_its_graph_and_data_too_large_is_streamed(gpu, monkeypatch, caplog):
    data = arrays()
    data["train"]["text"] = [
        np.tile(x, (40 if row < 8 else 1, 1)) for row, x in enumerate(data["train"]["text"])
    ]
    monkeypatch.setitem(globals(), "arrays", lambda classes: data)
    captured, replays = history(model="lmf", batch_size=4)[0], gpu.replays
    assert replays and "eagerly" not in caplog.text
    monkeypatch.setattr("dlmf.lightning.data.can_be_held", lambda *_: False)
    pd.testing.assert_frame_equal(history(model="lmf", batch_size=4)[0], captured, rtol=1e-5)
    assert gpu.replays == replays


class Reads(LMF):
    def fuse(self, steps, masks):
        return super().fuse(steps, masks) * (1 + steps[0].mean().item())


class Rebinds(LMF):
    def __init__(self, dims, out_dim):
        super().__init__(dims, out_dim)
        self.register_buffer("level", torch.ones(()))

    def fuse(self, steps, masks):
        self.level = self.level * 1.1
        return super().fuse(steps, masks) * self.level


class ReadsWhenCaptured(LMF):
    def fuse(self, steps, masks):
        if torch.cuda.is_current_stream_capturing():
            steps[0].sum().item()
        return super().fuse(steps, masks)


class DiffersWhenCaptured(LMF):
    def fuse(self, steps, masks):
        return super().fuse(steps, masks) + torch.cuda.is_current_stream_capturing()


ONE_CYCLE = {"_target_": "torch.optim.lr_scheduler.OneCycleLR", "max_lr": 0.1, "interval": "step"}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model": Reads}, "reads a value back"),
        ({"model": Rebinds}, "assigns a new tensor"),
        ({"model": ReadsWhenCaptured}, "captur"),
        ({"model": DiffersWhenCaptured}, "a replay differs"),
        ({"scheduler": ONE_CYCLE}, "changes more than the learning rate"),
    ],
    ids=["read", "rebinding", "failed capture", "wrong replay", "momentum"],
)
def test_what_a_graph_would_get_wrong_runs_eagerly_and_says_why(gpu, changes, reason, caplog):
    assert_captured_equals_eager(**changes)
    (warning,) = [message for message in caplog.messages if "eagerly" in message]
    assert reason in warning.partition(":")[2]


def test_the_collector_cannot_run_inside_a_capture(gpu):
    lane = make_lane(CUDA)
    with lane.active():
        assert lane.capture(lambda: (torch.ones(1, device=CUDA), gc.isenabled()))[1][1] is False
    assert gc.isenabled()


@pytest.mark.parametrize("model", ["dual_lmf", "svm"])
def test_a_run_trains_loads_predicts_and_explains(gpu, model, tmp_path):
    run = dlmf.train(arrays(), model=model, folder=tmp_path, max_epochs=3, batch_size=8)
    trained, tested = dlmf.load(run.checkpoint), run.predictions.query("split == 'test'")
    assert run.record["device"] != "cpu" and len(trained.explain(arrays(), 1)) == 1
    assert trained.predict(arrays(), split="test").prediction.tolist() == pytest.approx(
        list(tested.prediction)
    )


def test_a_run_resumes_with_its_schedule(gpu, tmp_path, monkeypatch):
    changes, save = {"max_epochs": 3, "batch_size": 8, "scheduler": "cosine"}, state.save_checkpoint

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(state, "save_checkpoint", save_and_stop)
        dlmf.train(arrays(), folder=tmp_path / "parts", **changes)
    resumed, whole = (dlmf.train(arrays(), folder=tmp_path / name, **changes) for name in ("parts", "whole"))
    assert resumed.metrics == whole.metrics


def serve(jobs, width):
    """A worker's results for the jobs, and how many it would then run at once."""
    waiting, results = list(enumerate(jobs)), {}
    pipe = SimpleNamespace(
        poll=lambda: bool(waiting),
        recv=lambda: waiting.pop(0) if waiting else None,
        send=lambda finished: results.update([finished]),
    )
    worker = Worker(pipe, prepared(settings()), CUDA, width)
    with reproducible_torch(threads=1):
        worker.serve()
    return [results[key] for key in range(len(jobs))], worker.width


def trials(count, **changes):
    return [
        Trial(settings(seed=seed, batch_size=8 << seed % 2, max_epochs=2, **changes)) for seed in range(count)
    ]


def test_a_trial_does_not_depend_on_its_neighbours_even_failing_ones(gpu):
    failing = trials(1, learning_rate=1e30) + trials(1, hidden={"audio": 10**13})
    (diverged, too_big, *together), width = serve(failing + trials(3), width=4)
    assert together == serve(trials(3), width=1)[0] and len({result.value for result in together}) == 3
    assert "diverged" in diverged.error and "memory" in too_big.error and width == 4


@pytest.mark.parametrize("message", ["CUDA error: out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"])
def test_a_trial_that_its_neighbours_starve_runs_again(gpu, monkeypatch, message):
    expected, live, turns = serve(trials(3), width=1)[0], set(), Trial.turns

    def with_room_for_two(trial, data, lane):
        if len(live) == 2:
            raise RuntimeError(message)
        live.add(id(trial))
        result = yield from turns(trial, data, lane)
        live.remove(id(trial))
        return result

    monkeypatch.setattr(Trial, "turns", with_room_for_two)
    assert serve(trials(3), width=3) == (expected, 2)


def test_whole_runs_go_side_by_side_and_keep_their_own_logs(gpu, tmp_path):
    serve([FullRun(settings(seed=seed), tmp_path / str(seed)) for seed in (1, 2)], width=2)
    alone = dlmf.train(arrays(), folder=tmp_path / "alone", seed=2, max_epochs=3, batch_size=8)
    assert Path(tmp_path, "2/metrics.json").read_text() == Path(alone.folder, "metrics.json").read_text()
    assert "seed 1" not in Path(tmp_path, "2/run.log").read_text()


def test_the_main_job_runs_through_captured_graphs(gpu, cli, real_data):
    data = "model=dual_lmf", "dataset=mosi", f"dataset.path={real_data}/arrays/mosi_text_audio.h5"
    quick = "trainer.max_epochs=1", "trainer.batch_size=256", "model.hidden.text=8"
    assert "on cuda:0" in cli("train", *data, *quick).err and gpu.replays
    done = cli("sweep", *data, *quick, "search.trials=2", "search.final_seeds=1", "hydra.run.dir=sweep")
    assert "2/2 done, 0 pruned, 0 failed" in done.err and "eagerly" not in done.err
    assert "on cuda:0" in Path("sweep/final/seed_1/run.log").read_text()


@pytest.mark.cuda
def test_gpu_memory_stays_flat():
    serve(trials(36), width=4)
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    serve(trials(36), width=4)
    peak = torch.cuda.max_memory_reserved()
    torch.cuda.empty_cache()
    serve(trials(120), width=4)
    assert torch.cuda.max_memory_reserved() <= 1.1 * peak
