import numpy as np
import pytest
import torch
from sklearn.utils.class_weight import compute_class_weight
from torch.nn import functional

from dlmf.errors import DlmfError
from dlmf.tasks import fit_task, higher_is_better

RANDOM = np.random.default_rng(0)
SCORES = RANDOM.normal(1, 4, (50, 1))
CLASSES = RANDOM.choice(["0", "1", "2"], (50, 1), p=[0.6, 0.3, 0.1])


def _case(name, **choices):
    labels = CLASSES if name == "classification" else SCORES
    task = fit_task(name, ["y"], labels).with_loss(**choices)
    outputs = np.random.default_rng(1).normal(size=(50, task.out_dim))
    tensors = (torch.tensor(values, dtype=torch.float32) for values in (outputs, task.targets(labels)))
    return task, labels, outputs, *tensors


@pytest.mark.parametrize("loss", ["mae", "mse", "huber"])
def test_regression_losses_are_torchs_and_come_back_in_the_labels_units(loss):
    task, labels, outputs, x, y = _case("regression", loss=loss)
    torchs = {"mae": functional.l1_loss, "mse": functional.mse_loss, "huber": functional.huber_loss}[loss]
    torch.testing.assert_close(task.loss(x, y), torchs(x, y))
    assert task.in_label_units(task.loss(x, y).item()) == pytest.approx(task.validation_loss(labels, outputs))
    assert task.evaluate(labels, outputs)[loss] == pytest.approx(task.validation_loss(labels, outputs))
    if loss == "mse":
        assert task.validation_loss(labels, outputs) == pytest.approx(
            np.mean((labels - task.decide(outputs)) ** 2)
        )


@pytest.mark.parametrize("smoothing", [0, 0.2])
@pytest.mark.parametrize("given", [None, "balanced", {2: 5, "0": 0.5}])
def test_class_weights_and_smoothing_are_torchs(given, smoothing):
    task, labels, outputs, x, y = _case("classification", class_weights=given, label_smoothing=smoothing)
    weights = [0.5, 1, 5] if given else [1, 1, 1]
    if given == "balanced":
        weights = compute_class_weight("balanced", classes=task.classes, y=labels[:, 0])
    arguments = task(x), y[:, 0].long(), torch.tensor(weights).float()
    torch.testing.assert_close(
        task.loss(x, y), functional.cross_entropy(*arguments, label_smoothing=smoothing)
    )
    scores = task.evaluate(labels, outputs)
    assert task.loss_name == ("weighted_cross_entropy" if given else "cross_entropy")
    assert scores[task.loss_name] == pytest.approx(functional.cross_entropy(*arguments).item())
    assert scores["cross_entropy"] == pytest.approx(functional.cross_entropy(*arguments[:2]).item())
    assert task.loss(x, torch.full_like(y, torch.nan)) == 0


def test_the_focal_loss_follows_its_equation():
    task, labels, outputs, x, y = _case("classification", loss="focal")
    p = task(x).softmax(1).gather(1, y.long())
    expected = (-((1 - p) ** 2) * p.log()).mean()
    torch.testing.assert_close(task.loss(x, y), expected)
    assert task.validation_loss(labels, outputs) == pytest.approx(expected.item())


CHOICES = [
    ("mosi", {}),
    ("mosi", {"loss": "huber"}),
    ("classification", {}),
    ("classification", {"loss": "focal", "class_weights": "balanced", "label_smoothing": 0.1}),
]


@pytest.mark.parametrize(("name", "choices"), CHOICES)
def test_a_loss_is_float32_under_autocast_and_reads_no_value(name, choices):
    task, *_, x, y = _case(name, **choices)
    with torch.autocast("cpu"):
        assert task.loss(x.bfloat16(), y) == task.loss(x.bfloat16().float(), y)
    assert task.to("meta").loss(x.to("meta"), y.to("meta")).shape == ()
    assert task.with_loss().offset.device.type == "cpu"


@pytest.mark.parametrize(("name", "choices"), CHOICES)
def test_one_metric_is_the_one_that_evaluate_gives(name, choices):
    task, labels, outputs, *_ = _case(name, **choices)
    scores = {metric: task.metric(metric, labels, outputs) for metric in task.metric_names}
    expected = task.evaluate(labels, outputs)
    expected.pop(task.breakdown_key, None)
    assert scores == pytest.approx(expected)
    for metric in scores:
        assert higher_is_better(metric) == metric.startswith(("acc", "f1", "corr"))
    with pytest.raises(DlmfError, match=r"no metric 'auc'; choose from .*f1"):
        task.metric("auc", labels, outputs)


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("regression", "loss", "focal"),
        ("regression", "class_weights", "balanced"),
        ("regression", "label_smoothing", 0.1),
        ("classification", "loss", "mae"),
        ("classification", "class_weights", {7: 1}),
        ("classification", "class_weights", {1: -1}),
        ("classification", "class_weights", "even"),
        ("classification", "label_smoothing", 1),
    ],
)
def test_what_a_task_cannot_use_is_refused_by_name(name, setting, value):
    with pytest.raises(DlmfError, match=f"trainer.{setting}"):
        _case(name, **{setting: value})
