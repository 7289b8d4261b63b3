import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dlmf.report import bootstrap
from dlmf.report.bootstrap import Estimate, Resampling, difference
from dlmf.tasks import fit_task


@given(
    task=st.sampled_from(
        ["regression", "mosi", "pom", "youtube", "mmmo", "sims", "classification", "multilabel"]
    ),
    targets=st.integers(1, 3),
    seed=st.integers(0, 1000),
    constant=st.booleans(),
)
def test_a_draw_scores_as_the_task_does_on_the_repeated_samples(task, targets, seed, constant):
    random = np.random.default_rng(seed)
    if task == "classification":
        labels, predictions = random.choice(["a", "b", "c", ""], (60, 1)), random.choice(list("abd"), (60, 1))
    else:
        labels = random.normal(2, 2, (60, targets)).round()
        predictions = np.full_like(labels, 0.1) if constant else labels + random.normal(size=labels.shape)
        if task == "multilabel":
            labels, predictions = 1.0 * (labels > 2), 1.0 * (predictions > 2)
        labels[random.random(labels.shape) < 0.2] = np.nan
    fitted = fit_task(task, [f"target{place}" for place in range(labels.shape[1])], labels)
    resampling = Resampling(fitted, labels, random.integers(12, size=60))
    scores = resampling.score(predictions)
    for draw in range(4):
        rows = np.repeat(np.arange(60), resampling.weights[draw, resampling.unit_of].astype(int))
        expected = fitted.metrics(labels[rows], predictions[rows])
        expected.pop(fitted.breakdown_key, None)
        assert {metric: values[draw] for metric, values in scores.items()} == pytest.approx(
            expected, abs=1e-9
        )


def _difference(labels, groups, first, second, metric="mae", task="regression", seed=0, inflation=1):
    resampling = Resampling(fit_task(task, ["score"], labels), labels, groups, seed, inflation)
    sides = [Estimate.over_seeds([resampling.score(run)[metric] for run in runs]) for runs in (first, second)]
    return difference(*sides, resampling)


@pytest.mark.parametrize("samples", [20, 5000])
def test_without_seeds_or_groups_it_is_the_paired_t_interval(samples):
    random = np.random.default_rng(0)
    hard = random.exponential(5, (samples, 1))
    first, second = hard + random.random((2, samples, 1))
    found = _difference(np.zeros((samples, 1)), np.arange(samples), [first], [second]).interval()
    expected = stats.ttest_rel(first[:, 0], second[:, 0]).confidence_interval()
    assert found == pytest.approx(tuple(expected), abs=0.04 * (expected.high - expected.low))


def test_with_seeds_alone_it_is_welchs_interval():
    first, second = [1.0, 1.2, 1.1, 1.5, 0.9], [1.4, 1.45, 1.3]
    runs = ([np.full((30, 1), error) for error in errors] for errors in (first, second))
    found = _difference(np.zeros((30, 1)), np.arange(30), *runs).interval()
    assert found == pytest.approx(
        tuple(stats.ttest_ind(first, second, equal_var=False).confidence_interval())
    )


def test_identical_models_differ_by_exactly_nothing():
    labels = np.arange(10.0)[:, None]
    assert _difference(labels, np.arange(10), [labels + 1], [labels + 1]).interval() == (0, 0)


# The sd of what a model's error owes to the video, to the seed, and to both the sample and the seed.
NULLS = {"videos": (0.5, 0, 0.1), "seeds": (0, 0.3, 0.1), "interaction": (0, 0, 0.7), "all": (0.3, 0.1, 0.5)}


def null_coverage(null, metric, repeats):
    """The share of intervals that hold zero, for two equal models with 5 seeds, on 31 unequal videos."""
    by_video, by_seed, by_both = NULLS[null]
    random, covered = np.random.default_rng(1), 0
    for repeat in range(repeats):
        groups = np.repeat(np.arange(31), random.integers(3, 14, 31))
        labels = random.normal(0, 1.5, len(groups)) + random.normal(size=31)[groups]
        shared = labels + random.normal(size=len(groups))
        sides = [
            shared
            + by_video * random.normal(size=31)[groups]
            + (shared - labels) * by_seed * random.normal(size=(5, 1))
            + by_both * random.normal(size=(5, len(groups)))
            for _ in range(2)
        ]
        runs = (side[:, :, None] for side in sides)
        task = "mosi" if metric == "acc2" else "regression"
        low, high = _difference(labels[:, None], groups, *runs, metric, task, repeat).interval()
        covered += low <= 0 <= high
    return covered / repeats


# Per model: the strength and width of its features, and the sd of what its errors owe to the fold.
FOLD_NULLS = {
    "stable": (2, 5, 0),
    "overfitting": (2, 30, 0),
    "useless": (0, 10, 0),
    "fold luck": (2, 10, 0.15),
}


def pooled_coverage(null, metric, repeats, count=5):
    """The same for two ridge regressions that are really trained, in folds of 30 actors, with 3 seeds.

    They are equal because each reads its own features from one distribution. A seed drops a tenth of the
    training samples.
    """
    strength, width, luck = FOLD_NULLS[null]
    random, covered = np.random.default_rng(1), 0
    actors = np.arange(30).repeat(20)
    folds = actors % count

    def cross_validate(cause, labels):
        features = strength * cause[:, None] / width**0.5 + random.normal(size=(600, width))
        features += 0.5 * random.normal(size=(30, width))[actors]
        predictions, scales = np.zeros((3, 600)), 1 + luck * random.normal(size=count)
        for seed, fold in np.ndindex(3, count):
            train = (folds != fold) & (random.random(600) < 0.9)
            seen = features[train]
            weights = np.linalg.solve(seen.T @ seen + 10 * np.eye(width), seen.T @ labels[train])
            predictions[seed, folds == fold] = features[folds == fold] @ weights
        return (labels + (predictions - labels) * scales[folds])[:, :, None]

    for repeat in range(repeats):
        cause = random.normal(size=600)
        labels = cause + 0.5 * random.normal(size=600) + 0.5 * random.normal(size=30)[actors]
        runs = [cross_validate(cause, labels) for _ in range(2)]
        task = "mosi" if metric == "acc2" else "regression"
        low, high = _difference(
            labels[:, None], folds, *runs, metric, task, repeat, bootstrap.FOLD_INFLATION
        ).interval()
        covered += low <= 0 <= high
    return covered / repeats


@pytest.mark.parametrize("null", ["overfitting", "fold luck"])
def test_pooled_folds_cover_zero_at_about_their_rate(null, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 200)
    assert 0.925 <= pooled_coverage(null, "mae", repeats=300) <= 0.99


@pytest.mark.parametrize("null", NULLS)
def test_under_a_true_null_the_interval_covers_zero_at_about_its_rate(null, monkeypatch):
    monkeypatch.setattr(bootstrap, "RESAMPLES", 200)
    assert 0.925 <= null_coverage(null, "mae", repeats=600) <= 0.985
