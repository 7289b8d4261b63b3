import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlmf.data.loading import load_dataset
from dlmf.data.splitting import find_overlaps
from dlmf.errors import DlmfError


def samples(count, start=0, steps=1, **more):
    numbers = np.arange(start, start + count)
    return {
        "x": np.tile(numbers[:, None, None] + 1.0, (1, steps, 1)),
        "y": numbers / 7,
        "ids": numbers,
        **more,
    }


def ids(dataset):
    return {name: split.ids.astype(int).tolist() for name, split in dataset.splits.items()}


group_sizes = st.lists(st.integers(1, 30), min_size=5, max_size=20)


@given(group_sizes, st.integers(0, 5))
def test_a_made_split_keeps_groups_and_rows_whole(sizes, seed):
    content = samples(sum(sizes), speaker=np.repeat(range(len(sizes)), sizes))
    dataset = load_dataset("custom", content, split_seed=seed)
    assert sorted(row for rows in ids(dataset).values() for row in rows) == list(range(sum(sizes)))
    assert sum(len(set(split.groups)) for split in dataset.splits.values()) == len(sizes)
    for split in dataset.splits.values():
        assert len(split)
        np.testing.assert_array_equal(split.padded()[0]["x"][:, 0, 0], split.ids.astype(int) + 1)
        np.testing.assert_array_equal(split.labels[:, 0], split.ids.astype(int) / 7)


@given(group_sizes, st.integers(3, 5))
def test_folds_test_each_sample_once(sizes, folds):
    content = samples(sum(sizes) + 3, groups=np.repeat(range(len(sizes) + 3), [*sizes, 1, 1, 1]))
    datasets = [load_dataset("custom", content, fold=fold, folds=folds) for fold in range(folds)]
    assert sorted(row for dataset in datasets for row in ids(dataset)["test"]) == list(range(sum(sizes) + 3))
    for dataset in datasets:
        assert all(len(split) for split in dataset.splits.values())
        assert find_overlaps(dataset) == []


def test_cross_validation_as_a_multirun(cli, tmp_path):
    np.savez("x.npz", **samples(24, groups=np.arange(24) // 2))
    settings = ("dataset=custom", "dataset.path=x.npz", "dataset.folds=3", "dataset.fold=range(3)")
    cli("train", "-m", *settings, "trainer.max_epochs=1", "hydra.sweep.dir=runs")
    predictions = pd.concat(map(pd.read_csv, tmp_path.glob("runs/*/predictions.csv")))
    assert sorted(predictions.query("split == 'test'")["id"]) == list(range(24))


def test_the_split_follows_its_seed_and_spreads_classes():
    content = samples(200) | {"y": ["rare"] * 20 + ["common"] * 180}
    first, again, other = (load_dataset("custom", content, split_seed=seed) for seed in (0, 0, 1))
    assert ids(first) == ids(again) != ids(other)
    assert [(len(s), (s.labels == "rare").sum()) for s in first.splits.values()] == [
        (140, 14),
        (30, 3),
        (30, 3),
    ]


def test_missing_splits_come_from_training_only():
    content = {"train": samples(20), "test": samples(5, 20, steps=3)}
    made = ids(load_dataset("custom", content))
    assert (len(made["valid"]), made["test"]) == (3, [20, 21, 22, 23, 24])
    assert list(load_dataset("custom", content, make_splits=False).splits) == ["train", "test"]
    assert list(load_dataset("custom", {"test": samples(5)}).splits) == ["test"]
    for split in load_dataset("custom", content, fold=0).splits.values():
        np.testing.assert_array_equal(
            split.masks["x"].sum(axis=1), np.where(split.ids.astype(int) < 20, 1, 3)
        )


def test_copies_of_a_sample_are_not_split_apart():
    content = {"x": np.tile(np.arange(1.0, 21)[:, None], (3, 1)), "y": np.tile(np.arange(20) / 7, 3)}
    assert find_overlaps(load_dataset("custom", content)) == []
    assert find_overlaps(load_dataset("custom", content, fold=1)) == []


def test_samples_and_groups_in_two_splits_are_reported(caplog):
    test = samples(2, 2, groups=["b", "c"]) | {"ids": ["0", "copy"]}
    test["x"] = np.pad(test["x"], ((0, 0), (2, 0), (0, 0)))
    test["y"][0] = 9
    load_dataset("custom", {"train": samples(4, groups=list("aabb")), "test": test}, make_splits=False)
    assert [message.partition(" share ")[2] for message in caplog.messages if "too good" in message] == [
        "1 sample id(s): 0",
        "1 group(s): b",
        "1 sample(s) with equal features and labels: copy",
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, r"cannot divide 2 groups \(a, b\) into 3 parts"),
        ({"fold": 5}, "fold must be from 0 to 4"),
        ({"folds": 1}, "greater than or equal to 2"),
        ({"folds": 10**12, "fold": 0}, "cannot divide"),
        ({"split_seed": "x"}, "split_seed must be of type integer"),
        ({"modalities": []}, "one or more names"),
    ],
)
def test_impossible_requests(settings, message):
    with pytest.raises(DlmfError, match=message):
        load_dataset("custom", samples(4, groups=list("aabb")), **settings)
