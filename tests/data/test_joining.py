"""Samples are joined by id and columns by name, and nothing that the user states is ignored."""

import numpy as np
import pandas as pd
import pytest

from dlmf.data.dataset import concatenate
from dlmf.data.loading import load_dataset
from dlmf.errors import DlmfError

IDS = [f"Clip{number}" for number in range(6)]
X = np.arange(1.0, 13).reshape(6, 2)


def read(data, **settings):
    return load_dataset("custom", data, make_splits=False, **settings).splits["test"]


def by_id(split, modality="audio"):
    """Each sample's first feature, if it has the modality, and its label."""
    steps = split.features[modality]
    return {name: (steps[row][:1, 0].tolist(), split.labels[row, 0]) for row, name in enumerate(split.ids)}


def sizes(dataset):
    return {name: len(split) for name, split in dataset.splits.items()}


AUDIO, LABELS = pd.DataFrame(X, IDS), pd.Series(X[:, 0], IDS)
TABLE = pd.DataFrame({"id": IDS, "label": X[:, 0]})


@pytest.mark.parametrize(
    "data",
    [
        {"audio": AUDIO, "labels": LABELS[::-1]},
        {"audio": dict(zip(IDS, X, strict=True)), "labels": LABELS[::-1].to_dict()},
        {"audio": AUDIO[::-1], "ids": IDS, "labels": X[:, 0]},
        {"audio": AUDIO[::-1].reset_index(names="id"), "table": TABLE},
        {"audio": pd.DataFrame(X)[::-1], "ids": TABLE.id, "labels": TABLE.label},
        {"audio": AUDIO[::-1], "labels": TABLE.assign(speaker="me")},
        {"audio": X[::-1], "table": TABLE[::-1]},
        {"audio": {f"clips/{name.lower()}.wav": x for name, x in zip(IDS, X, strict=True)}, "table": TABLE},
        {name: {"audio": x, "label": x[0]} for name, x in zip(IDS, X, strict=True)},
        TABLE.assign(audio=list(X))[::-1],
        TABLE.assign(audio_0=X[:, 0], audio_1=X[:, 1], audio_label=0).set_index("id"),
    ],
)
def test_every_way_to_key_samples(data):
    split = read(data)
    assert by_id(split) == {name: ([x], x) for name, x in zip(IDS, X[:, 0], strict=True)}
    assert split.features["audio"].width == 2


def test_an_index_of_numbers():
    shuffled = pd.Series(X[:, 0]).sample(frac=1, random_state=0)
    assert all(x == [y] for x, y in by_id(read({"audio": pd.DataFrame(X), "labels": shuffled})).values())
    twice = pd.DataFrame(X, [0, 1, 2] * 2)
    assert all(x == [y] for x, y in by_id(read({"audio": twice, "labels": twice[0]})).values())


def test_what_is_missing_is_kept_or_named(caplog):
    video = {name: [1.0] for name in [*IDS[:4], "stranger"]}
    split = read({"audio": AUDIO[:5], "video": video, "labels": LABELS})
    assert split.ids.tolist() == IDS[:5] and split.features["video"].lengths.tolist() == [1, 1, 1, 1, 0]
    for finding in (
        "no features: Clip5",
        "among the samples: stranger",
        "1 sample(s) that have no video: Clip4",
    ):
        assert finding in caplog.text


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ({"audio": AUDIO.iloc[[0, 1, 1]], "labels": LABELS}, {}, "audio has 1 id.* more than once: 'Clip1'"),
        ({"audio": AUDIO, "table": TABLE.iloc[[0, 2, 2]]}, {}, "more than once: 'Clip2'"),
        ({"audio": AUDIO.rename(lambda name: f"x{name}"), "labels": LABELS}, {}, r"no id of audio \(xClip0"),
        ({"audio": AUDIO, "video": AUDIO[::-1], "labels": X[:, 0]}, {}, "which id each row of labels"),
        ({"audio": X, "labels": X}, {"label_key": "mood"}, "label_key is 'mood'"),
        ({"audio": X, "labels": X}, {"columns": {"groups": "who"}}, "columns.groups is 'who'"),
        ({"audio": X, "labels": X}, {"align": False}, "for .csd files"),
        ({"audio": X}, {"time_axis": 1}, "for arrays in a file per clip"),
        ({"test": {"audio": X, "part": IDS}}, {"columns": {"split": "part"}}, "split already"),
        (TABLE.assign(text="hello"), {}, "text_encoder=roberta"),
        (TABLE, {"columns": {"audio": "label"}}, "no feature"),
        ({"train": {"ids": IDS}, "test": {"ids": IDS}, "audio": AUDIO}, {}, "in test and in another split"),
    ],
)
def test_what_cannot_be_joined_is_named(data, settings, message):
    with pytest.raises(DlmfError, match=message):
        read(data, **settings)


def test_columns_are_matched_by_name_between_splits():
    frame = pd.DataFrame(X, columns=["a", "b"])
    data = {
        "train": {"audio": frame, "labels": frame},
        "test": {"audio": frame[["b", "a"]], "labels": frame[["b", "a"]]},
    }
    test = read(data)
    assert test.labels.tolist() == test.features["audio"].real().tolist() == X.tolist()
    assert read(data, label_key="B").labels.tolist() == X[:, 1:].tolist()


def test_a_flat_table_with_columns_assigned():
    table = TABLE.assign(f0=X[:, 0], f1=X[:, 1], age=0, smile=1, gaze=2, who=list("aabbcc"))
    split = read(table, columns={"audio": "f*", "face": "smile:gaze", "all": "*", "groups": "who"})
    names = {name: steps.names for name, steps in split.features.items()}
    assert (
        names["audio"] == ("f0", "f1") and names["face"] == ("smile", "gaze") and "label" not in names["all"]
    )
    assert read(table, modalities=["age"]).features["age"].lengths.all()


def test_stated_steps_of_zeros_are_real(caplog):
    caplog.set_level("INFO", "dlmf")
    clips = np.array([[0, 1, 0, 0], [0, 0, 0, 0], [1, 0, 1, 1]])[..., None]

    def lengths(data, **options):
        return read(data, **options).features["video"].lengths.tolist()

    assert lengths({"video": list(clips)}) == [4, 4, 4]
    assert lengths({"video": clips, "lengths": [3, 2, 4]}) == [3, 2, 4]
    assert lengths({"video": clips[:, 0]}) == [1, 1, 1] and "only zeros" not in caplog.text
    assert lengths({"video": clips}) == [1, 0, 3] and "count as padding: 8 of video" in caplog.text
    assert lengths({"video": list(clips)}, trained={"zeros_are_absent": True}) == [1, 0, 3]
    assert lengths({"video": list(clips)}, max_steps=3) == [3, 3, 3] and "drops 3 of 12 steps" in caplog.text
    left = read({"video": clips[:, ::-1], "lengths": [2, 2, 4]}).features["video"]
    assert left.places.tolist() == [2, 2, 0]


def test_class_names_stay_text_and_lists_become_flags():
    labels = ["007", "7", "1.10", "1.1", "7", "7"]
    assert read({"audio": X, "labels": labels}, task="classification").labels[:, 0].tolist() == labels
    dataset = load_dataset(
        "custom", {"x": X[:3], "y": ["a|b", "b", ""]}, task="multilabel", make_splits=False
    )
    assert (dataset.label_names, dataset.splits["test"].labels.tolist()) == (
        ("a", "b"),
        [[1, 1], [0, 1], [0, 0]],
    )


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ({"mode": ["train"] * 3 + ["dev"] + ["test"] * 2}, {"train": 3, "valid": 1, "test": 2}),
        ({"test_audio": X[:2], "test_labels": X[:2, 0]}, {"train": 6, "test": 2}),
        ({"train_idx": [0, 1, 2, 3], "test_idx": [4, 5]}, {"train": 4, "test": 2}),
        ({"ids": IDS, "val_ids": IDS[:1]}, {"train": 5, "valid": 1}),
        ({"test_scores": X}, {"test": 6}),
    ],
)
def test_what_is_and_is_not_a_split(extra, expected):
    assert (
        sizes(load_dataset("custom", {"audio": X, "labels": X[:, 0]} | extra, make_splits=False)) == expected
    )


@pytest.mark.parametrize("column", ["participant", "Session_ID", "actor", "PatientID"])
def test_a_person_stays_in_one_split(column):
    dataset = load_dataset("custom", {"audio": np.arange(1.0, 61)[:, None], column: np.arange(60) // 6})
    assert sum(len(set(split.ids.astype(int) // 6)) for split in dataset.splits.values()) == 10


def test_many_classes_reach_every_split():
    data = {"audio": np.arange(1.0, 601)[:, None], "labels": np.arange(600) % 60}
    splits = load_dataset("custom", data, task="classification").splits.values()
    assert [len(np.unique(split.labels)) for split in splits] == [60] * 3


@pytest.mark.parametrize("form", ["lists", "lengths", "stated"])
def test_each_step_of_a_dialogue_is_a_sample(form):
    lengths = np.array([5, 1, 2, 1, 3, 2]) if form != "stated" else np.full(6, 5)
    real = np.arange(5) < lengths[:, None]
    labels = np.arange(30).reshape(6, 5) * real
    data = {"audio": labels[..., None], "labels": labels, "lengths": lengths}
    if form == "lists":
        data = {
            key: [row[:n] for row, n in zip(data[key], lengths, strict=True)] for key in ("audio", "labels")
        }
    split = read(data | {"age": X}, labels_per_step=form == "stated" or None)
    assert (
        split.labels[:, 0].tolist() == split.features["audio"].real()[:, 0].tolist() == labels[real].tolist()
    )
    assert [split.groups.astype(int).tolist(), split.positions.tolist()] == np.array(real.nonzero()).tolist()
    assert split.features["age"].real().tolist() == X.repeat(lengths, 0).tolist()


def test_words_and_their_timings_are_no_modality():
    timings = [[{"word": "w", "start": 0}] * (1 + row % 2) for row in range(6)]
    assert list(read({"audio": X, "align": timings}).features) == ["audio"]
    assert read([((["a", "film"], X, X), 1.0, "v[0]")]).transcripts.tolist() == ["a film"]


def test_pooling_fills_in_missing_labels():
    pool = concatenate([read({"audio": X, "labels": X[:, 0]}), read({"audio": X})])
    assert np.isnan(pool.labels[:, 0]).tolist() == [False] * 6 + [True] * 6


def test_a_name_does_not_make_features_a_description():
    split = read({"sentence": X, "user": X, "session": [1, 1, 1, 2, 2, 2]}, columns={"groups": []})
    assert list(split.features) == ["sentence", "user"] and split.groups is split.transcripts is None
