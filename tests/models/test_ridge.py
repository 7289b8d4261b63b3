import numpy as np
import onnxruntime
import pytest
import torch
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import RidgeCV
from sklearn.metrics.pairwise import rbf_kernel

import dlmf
from dlmf.errors import DlmfError
from dlmf.models import DirectModel
from dlmf.models.baselines import SVM
from dlmf.models.constant import Constant
from dlmf.models.ridge import PENALTIES, Ridge, _solve

DIMS = {"motion": 3, "table": 2}


def inputs(samples):
    """Four real steps of motion, anywhere among six."""
    torch.manual_seed(0)
    masks = {
        "motion": torch.rand(samples, 6).argsort(1) < 4,
        "table": torch.ones(samples, 1, dtype=torch.bool),
    }
    return {
        name: torch.randn(*mask.shape, DIMS[name]) * mask[..., None] for name, mask in masks.items()
    }, masks


def first(count, *parts):
    return [{name: values[:count] for name, values in part.items()} for part in parts]


def test_it_is_scikit_learns_kernel_ridge_on_each_targets_known_samples():
    (features, masks), targets = inputs(40), torch.randn(30, 2)
    targets[:7, 1] = torch.nan
    model = Ridge(DIMS, 2, penalty=0.1, windows=2, centres=100)
    model.fit(*first(30, features, masks), targets, classify=False)

    motion = features["motion"][masks["motion"]].view(40, 4, 3).numpy()
    course = (motion - motion.mean(1, keepdims=True)).reshape(40, 2, 2, 3).mean(2).reshape(40, 6)
    kernel = 0
    for parts in ([motion.mean(1), motion.std(1), course], [features["table"][:, 0].numpy()]):
        points = np.hstack([part / np.sqrt(2 * len(parts) * part[:30].var(0).sum()) for part in parts])
        kernel += rbf_kernel(points, points[:30], gamma=1) / 2
    for found, column in zip(model(features, masks).prediction.T, targets.T.numpy(), strict=True):
        known, mean = np.flatnonzero(~np.isnan(column)), np.nanmean(column)
        peer = KernelRidge(alpha=0.1, kernel="precomputed").fit(kernel[known][:, known], column[known] - mean)
        np.testing.assert_allclose(found, peer.predict(kernel[:, known]) + mean, atol=1e-4)


def test_the_penalty_is_the_best_by_leave_one_out():
    torch.manual_seed(0)
    design = torch.randn(30, 12).double()
    targets = design[:, :2] + torch.randn(30, 2)
    peer = RidgeCV(PENALTIES, fit_intercept=False).fit(design, targets)
    assert PENALTIES[0] < peer.alpha_ < PENALTIES[-1]
    np.testing.assert_allclose(_solve(design, targets, PENALTIES)[0].T, peer.coef_, atol=1e-8)


def test_few_centres_still_learn_unequal_classes_with_fair_probabilities():
    features, masks = inputs(600)
    classes = (features["table"][:, 0, :1] > 0.8).float()
    model = Ridge(DIMS, 2, penalty=None, windows=2, centres=60)
    model.fit(*first(400, features, masks), classes[:400], classify=True)
    prior = torch.stack([1 - classes[:400].mean(), classes[:400].mean()]).log()
    logits, truth = (model(features, masks).prediction + prior)[400:], classes[400:, 0].long()
    assert len(model.coefficients) == 60
    assert (logits.argmax(1) == truth).float().mean() > 0.95
    timid, own, rash = (torch.nn.functional.cross_entropy(scale * logits, truth) for scale in (0.4, 1, 2.5))
    assert own < min(timid, rash)


def test_a_run_beats_the_floor_and_its_checkpoint_predicts_the_same(small_arrays, tmp_path):
    run = dlmf.train(small_arrays, model="ridge", folder=tmp_path)
    assert run.metrics["test"]["mae"] < 0.9 * run.record["floor"]["test"]["mae"]
    again, saved = dlmf.load(tmp_path).predict(small_arrays["test"]), run.predictions.query("split == 'test'")
    np.testing.assert_allclose(again["prediction"], saved["prediction"], atol=1e-4)


@pytest.mark.parametrize("bad", [{"penalty": 0}, {"penalty": "auto"}, {"windows": 0}, {"centres": 1.5}])
def test_a_bad_setting_is_named(bad):
    with pytest.raises(DlmfError, match=next(iter(bad))):
        Ridge(DIMS, 1, **{"penalty": None, "windows": 8, "centres": 10} | bad)


@pytest.mark.parametrize("name", ["ridge", "svm", "constant"])
def test_one_long_clip_does_not_pad_the_others_and_shortening_changes_no_prediction(
    name, tmp_path, monkeypatch
):
    random, shapes = np.random.default_rng(0), []
    lengths = [900, 0, 1, 3, *random.integers(2, 40, 76)]
    clips = [random.normal(size=(n, 3)).cumsum(0) if n else None for n in lengths]
    whole = {"motion": clips, "table": random.normal(size=(80, 2)), "labels": random.normal(size=80)}
    data = whole | {"split": ["train"] * 60 + ["valid", "test"] * 10}
    kind = {"ridge": Ridge, "svm": SVM, "constant": Constant}[name]
    fit = kind.fit
    monkeypatch.setattr(kind, "fit", lambda *a: (shapes.append(a[1]["motion"].shape[1]), fit(*a)))
    short = dlmf.train(data, model=name, folder=tmp_path / "short")
    monkeypatch.setattr(kind, "shorten", DirectModel.shorten)
    full = dlmf.train(data, model=name, folder=tmp_path / "full")
    assert shapes[0] <= 16 and shapes[1] == 900
    np.testing.assert_allclose(short.predictions.prediction, full.predictions.prediction, atol=1e-4)


def test_chunks_and_an_exported_graph_predict_as_one_pass_does(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    data = {"motion": random.normal(size=(50, 4, 3)).astype("f4")}
    run = dlmf.train(data | {"labels": random.normal(size=50)}, model="ridge", folder=tmp_path / "run")
    model = dlmf.load(run.checkpoint)
    whole = model.predict(data).prediction
    monkeypatch.setattr("dlmf.models.ridge.SAMPLES_PER_CHUNK", 7)
    np.testing.assert_allclose(model.predict(data).prediction, whole, atol=1e-6)
    session = onnxruntime.InferenceSession(model.export(tmp_path / "model.onnx"))
    np.testing.assert_allclose(session.run(["prediction"], data)[0][:, 0], whole, atol=1e-4)
