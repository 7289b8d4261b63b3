import h5py
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import pearsonr
from sklearn.metrics import (
    accuracy_score,
    balanced_accuracy_score,
    f1_score,
    log_loss,
    mean_absolute_error,
    precision_recall_fscore_support,
)

from dlmf.data.loading import load_dataset
from dlmf.errors import DlmfError
from dlmf.tasks import fit_task, restore_task

seeds = st.integers(0, 2**16)


def task_for(name, labels):
    return fit_task(name, [f"y{column}" for column in range(labels.shape[1])], labels)


def class_scores(labels, predictions):
    return 100 * accuracy_score(labels, predictions), 100 * f1_score(labels, predictions, average="weighted")


@given(seeds)
def test_mosi_metrics_match_scikit_learn_and_scipy(seed):
    random = np.random.default_rng(seed)
    y, p = random.integers(-6, 7, 60) / 2, random.integers(-16, 17, 60) / 4
    expected = {"mae": mean_absolute_error(y, p), "corr": pearsonr(y, p)[0]}
    expected["acc2"], expected["f1"] = class_scores(y >= 0, p >= 0)
    expected["acc2_nonzero"], expected["f1_nonzero"] = class_scores(y[y != 0] > 0, p[y != 0] >= 0)
    for name, top in {"acc7": 3, "acc5": 2}.items():
        expected[name] = class_scores(*([round(min(top, max(-top, v))) for v in side] for side in (y, p)))[0]
    assert task_for("mosi", y[:, None]).metrics(y[:, None], p[:, None]) == pytest.approx(expected)


@given(seeds)
def test_sims_clips_closes_its_intervals_on_the_right_and_is_judged_by_its_first_target(seed):
    random = np.random.default_rng(seed)
    y, outputs = (
        random.integers(-5, 6, (60, 4)) / 5,
        random.choice([-3, -0.7, -0.1, 0, 0.1, 0.4, 0.7, 2], (60, 4)),
    )
    task = restore_task(task_for("sims", y).describe() | {"offset": [0] * 4, "scale": [1] * 4})
    true, p = y[:, 0], outputs[:, 0].clip(-1, 1)
    expected = {"mae": mean_absolute_error(true, p), "corr": pearsonr(true, p)[0]}
    expected["acc2"], expected["f1"] = class_scores(true > 0, p > 0)
    for name, edges in {"acc3": [-0.1, 0.1], "acc5": [-0.7, -0.1, 0.1, 0.7]}.items():
        expected[name] = class_scores(*(sum(side > edge for edge in edges) for side in (true, p)))[0]
    found = task.evaluate(y, outputs)
    assert list(found.pop("per_target")) == task.label_names
    assert found == pytest.approx(expected)
    assert task.validation_loss(y, outputs) == pytest.approx(expected["mae"])


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_a_class_that_is_only_predicted_counts_in_macro_f1_alone():
    y, p = np.array(list("aabb")), np.array(list("acbb"))
    found = task_for("meld", p[:, None]).metrics(y[:, None], p[:, None])
    assert found["f1_macro"] == pytest.approx(100 * f1_score(y, p, average="macro"))
    assert found["acc_unweighted"] == pytest.approx(100 * balanced_accuracy_score(y, p))
    assert list(found["per_class"]) == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "labels", "advice"),
    [
        ("regression", np.arange(320)[:, None] % 27, "task=classification"),
        ("regression", np.tile(np.eye(3), (9, 1)), "task=classification"),
        ("regression", np.tile(np.tri(3), (9, 1)), "task=multilabel"),
        ("regression", np.arange(320)[:, None], None),
        ("regression", np.arange(320)[:, None] % 7 / 2, None),
        ("youtube", np.arange(320)[:, None] % 3 - 1, None),
    ],
)
def test_scores_that_look_like_classes_are_named(name, labels, advice, caplog):
    task_for(name, labels)
    assert advice in caplog.text if advice else not caplog.text


def test_class_boundaries():
    y, p = np.array([[3.5], [4.0], [1.0]]), np.array([[3.6], [3.51], [3.5]])
    assert task_for("mmmo", y).metrics(y, p)["acc2"] == pytest.approx(200 / 3)
    y, p = np.array([[-1.0], [0], [1]]), np.array([[-7.0], [0.49], [1.8]])
    assert task_for("youtube", y).metrics(y, p)["acc3"] == 100


@given(seeds)
def test_many_targets_are_scored_apart_without_their_missing_labels(seed):
    random = np.random.default_rng(seed)
    y, outputs = random.uniform(1, 7, (30, 3)), random.normal(size=(30, 3))
    y[random.random(y.shape) < 0.2] = np.nan
    task = task_for("pom", y)
    p, scores = task.decide(outputs), task.evaluate(y, outputs)
    pairs = [(a[~np.isnan(a)], b[~np.isnan(a)]) for a, b in zip(y.T, p.T, strict=True)]
    assert scores["mae"] == pytest.approx(np.mean([mean_absolute_error(*pair) for pair in pairs]))
    assert scores["mae"] == pytest.approx(task.validation_loss(y, outputs))
    assert scores["corr"] == pytest.approx(np.mean([pearsonr(*pair)[0] for pair in pairs]))
    assert scores["per_target"]["y1"]["acc"] == pytest.approx(class_scores(*np.round(pairs[1]))[0])
    assert task.loss(torch.tensor(outputs), torch.tensor(task.targets(y))).isfinite()


@given(seeds)
def test_classification_matches_scikit_learn_however_labels_are_written(seed):
    random = np.random.default_rng(seed)
    y, outputs = np.r_[0, 1, 2, random.integers(0, 3, 30)], random.normal(size=(33, 3))
    logits = outputs + np.log(np.bincount(y) / len(y))
    expected = dict(zip(("acc", "f1"), class_scores(y, logits.argmax(1)), strict=True))
    expected["cross_entropy"] = log_loss(y, softmax(logits, 1))
    expected["f1_macro"] = 100 * f1_score(y, logits.argmax(1), average="macro")
    expected["acc_unweighted"] = 100 * balanced_accuracy_score(y, logits.argmax(1))
    per_class = np.array(precision_recall_fscore_support(y, logits.argmax(1), zero_division=0)).T
    for written in (y[:, None] * 1.0, np.eye(3)[y], np.array(["cat", "dog", "eel"])[y, None]):
        task = restore_task(task_for("classification", written).describe())
        labels = task.read_labels(written)
        found = task.evaluate(labels, outputs)
        by_class = [list(scores.values()) for scores in found.pop("per_class").values()]
        np.testing.assert_allclose(by_class, per_class * [100, 100, 100, 1])
        assert found == pytest.approx(expected)
        loss = task.loss(torch.tensor(outputs), torch.tensor(task.targets(labels)))
        assert loss.item() == pytest.approx(expected["cross_entropy"], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "labels", "message"),
    [
        ("regression", [["good"], ["bad"]], "task=classification"),
        ("regression", [[np.nan], [np.nan]], "no training sample"),
        ("classification", [[0.5], [1.0]], "task=regression"),
        ("classification", [[1.0, 1.0], [0.0, 1.0]], "one-hot"),
        ("classification", [[1.0], [1.0]], "2 to"),
        ("multilabel", [[0.0, 2.0], [1.0, 0.0]], "one label is 2"),
        ("multilabel", [["joy;fear"], ["joy"]], "a column of 0 and 1 for each class"),
        ("multilabel", [[0.0, np.nan], [1.0, np.nan]], "no training sample has a label for 'y1'"),
        ("regresion", [[1.0]], "no task"),
    ],
)
def test_labels_that_do_not_suit_the_task(name, labels, message):
    with pytest.raises(DlmfError, match=message):
        task_for(name, np.array(labels))


def real_labels(name, real_data):
    splits = load_dataset(name, real_data / "mfn/new_data" / name, ["audio"]).splits
    return task_for(name, splits["train"].labels), splits["train"].labels, splits["test"].labels


def test_reference_values_on_the_real_labels(real_data):
    task, train, test = real_labels("pom", real_data)
    assert task.floor(test, train)["mae"] == pytest.approx(0.877, abs=5e-4)
    assert task.metrics(test, np.broadcast_to(train.mean(0), test.shape))["mae"] == pytest.approx(
        0.887, abs=5e-4
    )
    task, train, test = real_labels("mmmo", real_data)
    assert task.metrics(test, np.full_like(test, 5))["acc2"] == pytest.approx(63.75)
    task, train, test = real_labels("youtube", real_data)
    assert task.floor(test, train)["acc3"] == pytest.approx(45.0)
    with h5py.File(real_data / "arrays/mosi_text_audio.h5") as file:
        train, test = (file[f"{split}/labels"][:].reshape(-1, 1).astype(float) for split in ("train", "test"))
    task = task_for("mosi", train)
    assert task.floor(test, train)["mae"] == pytest.approx(1.456, abs=5e-4)
    assert task.metrics(test, np.full_like(test, -1))["f1_nonzero"] == pytest.approx(42.3, abs=0.05)
