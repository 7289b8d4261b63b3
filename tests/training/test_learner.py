"""The step, and its capture as a CUDA graph. `make test-gpu` runs the tests that need a device."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from dlmf.build import model_factory
from dlmf.config.composing import compose
from dlmf.config.values import with_settings
from dlmf.data.loading import load_dataset
from dlmf.models import FusionNetwork
from dlmf.training import lanes
from dlmf.training.data import TrainingData
from dlmf.training.lanes import CapturedFunction, make_lane
from dlmf.training.learner import Learner, reproducible_torch
from dlmf.training.settings import TrainerSettings

FUSIONS = ["tfn", "lmf", "ft_lmf", "dual_lmf"]


def learner_for(arrays, model, device="cpu", **changes):
    config = with_settings(compose("train", [f"model={model}"]), changes)
    data = TrainingData(load_dataset("custom", arrays), "regression", [], torch.device(device))
    settings = TrainerSettings.from_config(config["trainer"])
    return Learner(model_factory(config["model"]), data, settings, 1, make_lane(data.device))


def run_epochs(learner, epochs):
    with reproducible_torch(threads=1):
        for _ in range(epochs):
            learner.step(*learner.start_epoch())
            learner.validate()
            learner.finish_epoch()
    return learner.stopping.valid_losses


@pytest.mark.parametrize("model", FUSIONS)
def test_an_epoch_moves_every_parameter(small_arrays, model):
    learner = learner_for(small_arrays, model, **{"trainer.weight_decay": 0})
    before = {name: values.clone() for name, values in learner.model.named_parameters()}
    run_epochs(learner, 1)
    assert [name for name, values in learner.model.named_parameters() if values.equal(before[name])] == []


@pytest.mark.parametrize("model", FUSIONS)
def test_off_the_cpu_a_step_reads_no_value_back(small_arrays, model):
    """Tensors on the meta device have no values, so this fails for whatever a graph could not capture."""
    learner = learner_for(small_arrays, model, **({"model.fusion.step_size": 2} if "_" in model else {}))
    inputs, targets = learner.train_set.take(torch.arange(4))
    inputs = [{name: values.to("meta") for name, values in part.items()} for part in inputs]
    prediction = learner.model.to("meta")(*inputs).prediction
    learner.data.task.loss(prediction, targets.to("meta")).backward()
    assert all(parameter.grad is not None for parameter in learner.model.parameters())


def test_each_call_of_a_captured_function_takes_effect_once(monkeypatch):
    monkeypatch.setattr(lanes, "_watch_for_reads", lambda: nullcontext([]))
    seen = []
    lane = SimpleNamespace(capture=lambda function: (SimpleNamespace(replay=function), None))
    captured = CapturedFunction(lambda units: seen.append(units.tolist()), lane)
    batches = [[1, 2], [3, 4], [5], [6, 7], [8], [9]]
    for units in batches:
        captured(torch.tensor(units))
    assert seen == batches and len(captured.graphs) == 2


def test_a_function_that_cannot_be_captured_runs_eagerly_and_says_so(monkeypatch, caplog):
    def refuse(function):
        raise RuntimeError("operation not permitted when stream is capturing")

    monkeypatch.setattr(lanes, "_watch_for_reads", lambda: nullcontext([]))
    captured = CapturedFunction(lambda units: units + 1, SimpleNamespace(capture=refuse))
    assert [captured(torch.tensor(number)).item() for number in range(3)] == [1, 2, 3]
    assert caplog.text.count("runs eagerly") == 1


@pytest.mark.cuda
@pytest.mark.parametrize("model", FUSIONS)
def test_captured_steps_equal_eager_ones(small_arrays, model):
    captured = learner_for(small_arrays, model, "cuda:0")
    eager = learner_for(small_arrays, model, "cuda:0", **{"trainer.capture": False})
    assert run_epochs(captured, 4) == pytest.approx(run_epochs(eager, 4), abs=1e-5)
    assert len(captured._step.graphs) == 2 and captured._valid_outputs.graphs


@pytest.mark.cuda
def test_a_model_that_reads_values_back_runs_eagerly(small_arrays, monkeypatch, caplog):
    encode = FusionNetwork.encode
    monkeypatch.setattr(FusionNetwork, "encode", lambda *x: encode(*x) if x[2]["text"].any() else None)
    assert len(run_epochs(learner_for(small_arrays, "lmf", "cuda:0"), 3)) == 3
    assert "runs eagerly" in caplog.text
