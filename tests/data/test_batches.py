import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

from dlmf.data.batches import Layout, arrange, evaluation_batches, in_row_order
from dlmf.data.dataset import Split
from dlmf.data.standardise import Standardiser
from dlmf.data.steps import Steps
from dlmf.data.training_set import TrainingSet
from dlmf.errors import DlmfError

CPU = torch.device("cpu")


def split_of(features, **columns):
    features = {name: np.asarray(values, np.float32) for name, values in features.items()}
    masks = {name: values.any(2) for name, values in features.items()}
    return Split.from_padded(
        features, masks, None, np.arange(len(next(iter(masks.values())))).astype(str), **columns
    )


@given(st.integers(0, 999))
def test_standardisation_is_scikit_learns_on_the_finite_values_of_real_steps(seed):
    random = np.random.default_rng(seed)
    values = random.normal(400, 30, (20, 6, 3))
    values[..., 2] = 0.1
    values[random.random(values.shape) < 0.1] = random.choice([np.nan, np.inf, -np.inf])
    values[random.random(values.shape[:2]) < 0.4] = 0
    split, standardiser = split_of({"audio": values}), Standardiser({"audio": 3})
    standardiser.fit(split)
    steps, mask = split.padded()[0]["audio"], split.masks["audio"]
    actual = standardiser({"audio": torch.tensor(steps)}, {"audio": torch.tensor(mask)})["audio"].numpy()
    expected = StandardScaler().fit_transform(np.where(np.isfinite(steps), steps, np.nan)[mask].astype(float))
    np.testing.assert_allclose(actual[mask], np.nan_to_num(expected), atol=1e-4)
    assert not actual[~mask].any()


def test_steps_move_to_the_front_alone_or_together():
    split = split_of({"a": [[[0], [1], [0], [2]]], "b": [[[0], [3], [4], [0]]], "c": [[[5]]]})
    arranged = {
        aligned: arrange(
            split, np.arange(1), Standardiser(dict.fromkeys("abc", 1)), Layout(aligned=aligned), CPU
        )
        for aligned in (False, True)
    }
    assert [x.flatten().tolist() for x in arranged[False].features.values()] == [[1, 2], [3, 4], [5]]
    assert [x.flatten().tolist() for x in arranged[True].features.values()] == [[1, 0, 2], [3, 4, 0], [5]]
    unequal = split_of({"a": np.ones((1, 2, 1)), "b": np.ones((1, 3, 1))})
    with pytest.raises(DlmfError, match="a has 2, b has 3"):
        arrange(unequal, np.arange(1), Standardiser({"a": 1, "b": 1}), Layout(aligned=True), CPU)


@given(st.integers(1, 600), st.integers(1, 40), st.booleans())
def test_every_sample_comes_once_with_its_own_label(samples, batch_size, by_group):
    numbers = np.arange(1.0, samples + 1)
    groups, positions = (numbers % 7).astype(str), -np.arange(samples)
    split = split_of({"a": numbers[:, None, None]}, groups=groups, positions=positions)
    arrangement = Standardiser({"a": 1}), Layout(by_group=by_group), CPU
    train, seen = TrainingSet(split, numbers[:, None], *arrangement), []
    for units in train.shuffled_batches(batch_size, seed=0):
        features, masks, targets, *_ = train.take(units, torch.tensor(0))
        real = masks["a"][..., 0]
        assert targets[~real].isnan().all() and features["a"][real].flatten().equal(targets[real].flatten())
        assert not by_group or (features["a"][..., 0, 0].diff() <= 0).all()
        seen += targets[real].flatten().tolist()
    assert sorted(seen) == numbers.tolist()
    rows, inputs = zip(*evaluation_batches(split, *arrangement), strict=True)
    values = torch.cat([batch.features["a"].flatten() for batch in inputs]).numpy()
    assert in_row_order(list(rows), values).tolist() == numbers.tolist()


def ragged(lengths, **columns):
    """Each step holds its sample's number, from 1."""
    steps = Steps.from_lengths(np.float32(np.arange(1, len(lengths) + 1).repeat(lengths))[:, None], lengths)
    return Split({"a": steps}, None, np.arange(len(lengths)).astype(str), **columns)


@given(st.integers(0, 999), st.booleans(), st.booleans())
def test_batches_of_similar_length_are_the_same_held_or_made_anew(seed, by_group, aligned):
    lengths = np.append(np.random.default_rng(seed).geometric(0.03, 299), 5000)
    split, numbers = ragged(lengths, groups=np.arange(300) // 2), np.arange(1.0, 301)[:, None]
    arrangement = Standardiser({"a": 1}), Layout(by_group, aligned), CPU
    held, anew = (TrainingSet(split, numbers, *arrangement, held) for held in (True, False))
    batches, seen, padded = held.shuffled_batches(16, seed), [], 0
    for units in batches:
        batch, other = held.take(units, torch.tensor(0)), anew.take(units, torch.tensor(0))
        assert batch.features["a"].equal(other.features["a"]) and batch.masks["a"].equal(other.masks["a"])
        assert (
            batch.features["a"].sum((-2, -1)).equal(batch.targets[..., 0] * torch.tensor(lengths)[batch.rows])
        )
        seen, padded = seen + batch.rows.flatten().tolist(), padded + batch.masks["a"].numel()
    assert sorted(seen) == list(range(300)) and padded < 3 * lengths.sum()
    assert len(batches) == held.count_batches(16) and len(held.buckets) <= 5
    rows, inputs = zip(*evaluation_batches(split, *arrangement), strict=True)
    counts = np.concatenate([batch.masks["a"].sum(-1).flatten() for batch in inputs])
    assert (in_row_order(list(rows), counts) == lengths).all()


@pytest.mark.parametrize("lengths", [np.arange(400) % 20 + 1, np.arange(400) % 100 + 200])
def test_short_or_similar_samples_are_drawn_from_all(lengths):
    train = TrainingSet(ragged(lengths), np.zeros((400, 1)), Standardiser({"a": 1}), Layout(), CPU)
    order = torch.cat([units.numbers for units in train.shuffled_batches(32, seed=7)])
    assert order.tolist() == np.random.default_rng(7).permutation(400).tolist()
