"""What every baseline promises."""

import itertools

import numpy as np
import pytest
import torch

import dlmf
from dlmf.config.composing import compose
from dlmf.config.values import flatten
from dlmf.data.loading import load_dataset
from dlmf.errors import DlmfError
from dlmf.runs.predictor import Predictor
from dlmf.testing import ModelTests
from dlmf.training import state

RECENT = ["mfn", "mult", "misa", "self_mm", "mmim", "almt"]
NEURAL = ["df", "mv_lstm", "bc_lstm", "marn", "mctn", *RECENT]
ALL = ["svm", *NEURAL]
EARLIER = [name for name in ALL if name not in RECENT]
DIMS = {"text": 5, "audio": 3, "video": 4}
ONE_STEP_AUDIO = {"text": 6, "audio": 1, "video": 6}
ODD_DIMS = {"eeg.alpha": 2, "keys": 3, "gaze": 1, "training": 2}


class TestBaseline(ModelTests):
    @pytest.fixture(autouse=True, params=[*ALL, "dual_lmf", "constant"])
    def choose(self, request, build):
        self.build = lambda out_dim: build(request.param, self.dims, out_dim)


class TestUnalignedMFN(ModelTests):
    @pytest.fixture(autouse=True)
    def choose(self, build):
        self.build = lambda out_dim: build("mfn", self.dims, out_dim, aligned=False)


@pytest.mark.parametrize("name", NEURAL)
@pytest.mark.parametrize("dims", [ODD_DIMS, {"audio": 3, "video": 4}, {"audio": 3}], ids=len)
def test_it_trains_on_any_modalities(name, dims, build):
    tests = ModelTests()
    tests.dims, tests.tasks, tests.build = dims, ("multilabel",), lambda out_dim: build(name, dims, out_dim)
    tests.test_every_parameter_is_trained()


@pytest.mark.parametrize("name", ["mv_lstm", "marn", "mfn"])
def test_a_sample_with_only_its_one_step_modality_gives_the_same_in_any_batch(name, build, draw):
    model, (features, masks) = build(name, DIMS), draw(DIMS, ONE_STEP_AUDIO)
    for modality in DIMS:
        masks[modality][0] = modality == "audio"
        features[modality][0] = float(modality == "audio")
    alone = [{modality: values[:1, :1] for modality, values in part.items()} for part in (features, masks)]
    torch.testing.assert_close(model(*alone).prediction, model(features, masks).prediction[:1])


@pytest.mark.parametrize("name", ["mv_lstm", "bc_lstm", "mctn", "mfn", "mult"])
def test_the_fixed_shape_path_agrees_with_the_cpu_one(name, build, draw, monkeypatch):
    model, inputs = build(name, DIMS), draw(DIMS, ONE_STEP_AUDIO)
    expected = model(*inputs).prediction
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    torch.testing.assert_close(model(*inputs).prediction, expected)


@pytest.mark.parametrize("name", ["mv_lstm", "marn", "mctn", "mfn"])
def test_unequal_lengths_are_refused_where_steps_must_align(name, build, draw):
    with pytest.raises(DlmfError, match=r"aligned step by step.*text has 6.*video has 4"):
        build(name, DIMS).train()(*draw(DIMS, {"text": 6, "audio": 1, "video": 4}))


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("svm", "cost", 0),
        ("svm", "epsilon", -1),
        ("svm", "relative_gamma", "scale"),
        ("df", "hidden", 0),
        ("df", "dropout", 1),
        ("mv_lstm", "own_share", 1.5),
        ("bc_lstm", "joint_hidden", 2.5),
        ("marn", "attentions", 0),
        ("mctn", "translation_weight", -1),
        ("mfn", "aligned", "no"),
        ("mult", "kernel_size", 2),
        ("mult", "heads", 7),
        ("misa", "similarity_weight", float("nan")),
        ("self_mm", "summary", "last"),
        ("mmim", "memory", 0),
        ("almt", "scales", 0),
    ],
)
def test_a_bad_setting_is_named(name, setting, value, build):
    with pytest.raises(DlmfError, match=setting):
        build(name, DIMS, **{setting: value})


@pytest.mark.parametrize("name", ALL)
def test_the_search_space_holds_the_defaults_and_valid_choices(name, build):
    model = compose("train", [f"model={name}"])["model"]
    for setting, choices in flatten(model["search_space"]["model"]).items():
        assert model[setting] in choices
        for choice in choices:
            build(name, DIMS, **{setting: choice})


@pytest.mark.parametrize("name", EARLIER)
def test_it_runs_on_the_demo(name, tmp_path):
    run = dlmf.train("demo", model=name, max_epochs=1, folder=tmp_path)
    assert run.metrics["test"]["mae"] < 1.1 * run.record["floor"]["test"]["mae"]


def planted(samples, seed):
    """The label is a mean over time of the text, which MCTN needs, plus a little of the one-step audio."""
    random = np.random.default_rng(seed)
    text, audio = random.normal(size=(samples, 4, 3)), random.normal(size=(samples, 1, 2))
    groups = [f"{seed}_{row // 5}" for row in range(samples)]
    return {
        "text": text,
        "audio": audio,
        "labels": text[:, :, 0].sum(1) + 0.3 * audio[:, 0, 0],
        "groups": groups,
    }


@pytest.mark.parametrize(
    ("name", "grouped", "task"),
    [
        *((name, False, "regression") for name in ALL),
        ("self_mm", False, "classification"),
        ("bc_lstm", True, "regression"),
        ("bc_lstm", True, "classification"),
        ("svm", False, "classification"),
    ],
)
def test_it_learns_a_planted_signal_and_its_checkpoint_predicts_the_same(name, grouped, task, tmp_path):
    data = {"train": planted(300, 0), "valid": planted(50, 1), "test": planted(100, 2)}
    for split in data.values():
        if not grouped:
            del split["groups"]
        if task == "classification":
            split["labels"] = np.digitize(split["labels"], [-1, 1])
    quick = {"max_epochs": 10, "learning_rate": 0.01, "source_dropout" if name == "mctn" else "dropout": 0.0}
    quick |= {"max_epochs": 7, "learning_rate": 0.002} if name in ("mult", "misa", "almt") else {}
    run = dlmf.train(data, model=name, task=task, folder=tmp_path, **({} if name == "svm" else quick))
    loss = "mae" if task == "regression" else "cross_entropy"
    assert run.metrics["test"][loss] < 0.5 * run.record["floor"]["test"][loss]
    assert run.record["batched_by"] == ("group" if grouped else "sample")

    predictor, test = Predictor.load(run.checkpoint), load_dataset("custom", path=data).splits["test"]
    restored = predictor.task.evaluate(predictor.task.read_labels(test.labels), predictor.outputs(test))
    assert restored[loss] == pytest.approx(run.metrics["test"][loss])


@pytest.mark.parametrize("name", EARLIER)
def test_it_beats_the_constant_on_mosi(name, real_data, tmp_path):
    path = real_data / "arrays/mosi_text_audio.h5"
    run = dlmf.train(path, dataset="mosi", model=name, max_epochs=4 if name == "df" else 2, folder=tmp_path)
    assert run.metrics["valid"]["mae"] < 0.9 * run.record["floor"]["valid"]["mae"]


@pytest.mark.parametrize("name", ["self_mm", "mmim"])
def test_a_model_with_state_resumes_to_the_same_result(name, small_arrays, tmp_path, monkeypatch):
    def train(folder):
        return dlmf.train(small_arrays, model=name, max_epochs=4, folder=tmp_path / folder).folder

    def save_and_stop(*arguments):
        save(*arguments)
        if next(saves) == 2:
            raise KeyboardInterrupt

    save, saves = state.save_checkpoint, itertools.count(1)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(state, "SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(state, "save_checkpoint", save_and_stop)
        train("parts")
    assert (train("parts") / "metrics.csv").read_text() == (train("whole") / "metrics.csv").read_text()


@pytest.mark.parametrize(("name", "settings"), [("mfn", {"aligned": False}), ("mult", {"model.layers": 1})])
def test_a_loop_over_steps_and_attention_are_exported(name, settings, small_arrays, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    model = dlmf.load(
        dlmf.train(small_arrays, model=name, max_epochs=1, folder=tmp_path / "run", **settings).checkpoint
    )
    inputs = {modality: np.float32(small_arrays["test"][modality]) for modality in ("text", "audio")}
    (found,) = onnxruntime.InferenceSession(model.export(tmp_path / "model.onnx")).run(None, inputs)
    np.testing.assert_allclose(found[:, 0], model.predict(inputs)["prediction"], atol=1e-4)
