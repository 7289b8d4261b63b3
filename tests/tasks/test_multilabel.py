import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from sklearn import metrics
from torch.nn.functional import binary_cross_entropy_with_logits

import dlmf
from dlmf.tasks import fit_task, restore_task

NAMES = ["joy", "fear", "anger"]


def draw(seed):
    random = np.random.default_rng(seed)
    labels = np.vstack([np.eye(3), random.random((40, 3)) < [0.6, 0.3, 0.1]])
    outputs = random.normal(size=labels.shape)
    task = restore_task(fit_task("multilabel", NAMES, labels).describe())
    return task, labels, outputs, outputs + logit(labels.mean(0))


@given(st.integers(0, 2**16))
def test_metrics_match_scikit_learn(seed):
    task, y, outputs, logits = draw(seed)
    p = 1.0 * (logits > 0)

    def per_class(metric, **options):
        return np.mean([metric(*pair, **options) for pair in zip(y.T, p.T, strict=True)])

    expected = {
        "binary_cross_entropy": metrics.log_loss(y.ravel(), expit(logits).ravel()) / 100,
        "acc": per_class(metrics.accuracy_score),
        "f1": per_class(metrics.f1_score, average="weighted"),
        "acc_unweighted": per_class(metrics.balanced_accuracy_score),
        "f1_macro": metrics.f1_score(y, p, average="macro"),
        "f1_micro": metrics.f1_score(y, p, average="micro"),
        "precision_micro": metrics.precision_score(y, p, average="micro"),
        "recall_micro": metrics.recall_score(y, p, average="micro"),
        "jaccard": metrics.jaccard_score(y, p, average="samples", zero_division=0),
    }
    found = task.evaluate(y, outputs)
    assert found.pop("per_target")["fear"]["f1_macro"] == pytest.approx(
        100 * metrics.f1_score(y[:, 1], p[:, 1])
    )
    assert found == pytest.approx({name: 100 * value for name, value in expected.items()})
    assert found == pytest.approx({name: task.metric(name, y, outputs) for name in task.metric_names})


@pytest.mark.parametrize(("weights", "smoothing"), [(None, 0), ("balanced", 0), ({"fear": 3}, 0.2)])
def test_the_loss_is_torchs_without_the_missing_labels(weights, smoothing):
    task, y, outputs, logits = draw(0)
    task = task.with_loss(None, weights, smoothing)
    positive = [1, 1, 1] if weights is None else 1 / y.mean(0) - 1 if weights == "balanced" else [1, 3, 1]
    soft = torch.tensor(y * (1 - smoothing) + smoothing / 2)
    losses = binary_cross_entropy_with_logits(
        torch.tensor(logits), soft, pos_weight=torch.tensor(positive), reduction="none"
    )
    y[::3, 1] = np.nan
    expected = losses[~np.isnan(y)].mean().item()
    assert task.loss(torch.tensor(outputs), torch.tensor(task.targets(y))).item() == pytest.approx(
        expected, 1e-5
    )
    if not smoothing:
        assert task.validation_loss(y, outputs) == pytest.approx(expected)


@pytest.fixture
def emotions(tmp_path):
    audio, video = np.random.default_rng(0).normal(size=(2, 400, 1, 2)).astype("float32")
    labels = np.hstack([audio[:, 0] > [0, 0.8], video[:, 0, :1] > -0.5])
    np.savez(tmp_path / "mine.npz", audio=audio, video=video, labels=labels, label_names=NAMES)
    return tmp_path / "mine.npz"


def test_a_directly_fitted_model_learns_them(emotions, tmp_path):
    run = dlmf.train(emotions, task="multilabel", model="svm", folder=tmp_path / "run")
    assert run.metrics["test"]["f1_macro"] > 90


def test_from_training_to_the_report(emotions, cli, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    settings = {"model": "lmf", "max_epochs": 12, "learning_rate": 0.03}
    run = dlmf.train(emotions, task="multilabel", folder=tmp_path / "run", **settings)
    assert run.metrics["test"]["f1_macro"] > 85
    model = dlmf.load(run.folder)
    features = {name: np.load(emotions)[name][:5] for name in ("audio", "video")}
    table = model.predict(features)
    chances = table[[f"probability_{name}" for name in NAMES]].to_numpy()
    np.testing.assert_array_equal(table[[f"prediction_{name}" for name in NAMES]], chances > 0.5)

    (explanation,) = model.explain(features, samples=1)
    assert explanation.targets == NAMES
    np.testing.assert_allclose(explanation.values, chances[0], atol=1e-5)

    model.export(tmp_path / "model.onnx")
    (exported,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["probabilities"], features)
    np.testing.assert_allclose(exported, chances, atol=1e-4)

    cli("report", f"runs={run.folder}", "hydra.run.dir=report")
    scores = pd.read_csv(tmp_path / "report/tables/custom_scores.csv").set_index(["model", "split", "metric"])
    for metric in ("f1_macro", "jaccard"):
        assert scores["mean"]["LMF", "test", metric] == pytest.approx(run.metrics["test"][metric])
