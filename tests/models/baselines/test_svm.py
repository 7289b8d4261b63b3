import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.multiclass import OneVsRestClassifier
from sklearn.svm import SVC, SVR

from dlmf.errors import DlmfError
from dlmf.models.baselines import svm

DIMS = {"text": 3, "audio": 2}


@pytest.fixture(autouse=True, params=[1000, 0], ids=["our matrix", "libsvm's kernel"])
def kernel_source(request, monkeypatch):
    monkeypatch.setattr(svm, "MAX_SAMPLES_FOR_A_MATRIX", request.param)


def means(features, masks):
    columns = [features[name].sum(1) / masks[name].sum(1, keepdim=True).clamp(min=1) for name in DIMS]
    return torch.cat(columns, 1).double().numpy()


def test_regression_matches_scikit_learn_on_each_targets_known_labels(build, draw, monkeypatch):
    monkeypatch.setattr(svm, "VECTORS_PER_CHUNK", 7)
    train, new = draw(DIMS, leading=(60,)), draw(DIMS, seed=1)
    model, points = build("svm", DIMS, out_dim=4, cost=2.0, epsilon=0.05), means(*train)
    targets = torch.tensor(points[:, :4]).float().sin()
    targets[::3, 1], targets[:, 2], targets[:, 3] = torch.nan, torch.nan, 0.5
    model.fit(*train, targets, classify=False)
    prediction = model(*new).prediction.numpy()
    for column in (0, 1):
        known = ~targets[:, column].isnan().numpy()
        machine = SVR(C=2.0, epsilon=0.05, gamma=1 / (5 * points.var()))
        expected = machine.fit(points[known], targets[known, column]).predict(means(*new))
        np.testing.assert_allclose(prediction[:, column], expected, atol=1e-4)
    np.testing.assert_array_equal(prediction[:, 2:], [[0, 0.5]] * 5)


@pytest.mark.parametrize("edges", [[0.1], [-0.2, 0.3]])
def test_classification_matches_a_calibrated_one_against_the_rest(edges, build, draw):
    train, new = draw(DIMS, leading=(90,)), draw(DIMS, seed=1)
    points, count = means(*train), len(edges) + 1
    classes = np.digitize(points[:, 0], edges)
    model = build("svm", DIMS, out_dim=count)
    model.fit(*train, torch.tensor(classes[:, None]).float(), classify=True)

    def columns(scores):
        return scores if count > 2 else np.stack([-scores, scores], 1)

    machine = OneVsRestClassifier(SVC(gamma=1 / (5 * points.var())))
    folds = np.empty(90, int)
    folds[sorted(range(90), key=classes.__getitem__)] = np.arange(90) % 3
    scores = cross_val_predict(
        machine, points, classes, cv=PredefinedSplit(folds), method="decision_function"
    )
    calibration = LogisticRegression().fit(columns(scores), classes)
    expected = calibration.predict_proba(columns(machine.fit(points, classes).decision_function(means(*new))))
    logits = model(*new).prediction + torch.tensor(np.bincount(classes) / 90).log()
    np.testing.assert_allclose(logits.softmax(1), expected, atol=2e-3)


@pytest.mark.parametrize("classes", [[0, 1], [0, 0, 0, 1, 1, torch.nan, 2]])
def test_rare_classes_and_missing_labels_give_finite_logits(classes, build, draw):
    inputs, model = draw(DIMS, leading=(len(classes),)), build("svm", DIMS, out_dim=classes[-1] + 1)
    model.fit(*inputs, torch.tensor(classes)[:, None].float(), classify=True)
    assert model(*inputs).prediction.isfinite().all()


def test_a_fresh_instance_takes_the_fitted_state(build, draw):
    inputs, model, fresh = draw(DIMS, leading=(30,)), build("svm", DIMS), build("svm", DIMS)
    model.fit(*inputs, torch.randn(30, 2), classify=False)
    assert not fresh(*inputs).prediction.any()
    fresh.load_state_dict(model.state_dict())
    assert torch.equal(fresh(*inputs).prediction, model(*inputs).prediction)


def test_too_many_samples_are_refused(build, draw, monkeypatch):
    monkeypatch.setattr(svm, "MAX_SAMPLES", 4)
    with pytest.raises(DlmfError, match="up to 4 training samples, not 5"):
        build("svm", DIMS).fit(*draw(DIMS), torch.randn(5, 2), classify=False)
