"""The named datasets that have no download, in the layouts that their own repositories describe."""

import pickle

import numpy as np
import pytest

from dlmf.config.composing import compose
from dlmf.data.dataset import SPLITS
from dlmf.data.hdf5 import write_hdf5
from dlmf.data.loading import DATASETS, load_dataset
from dlmf.errors import DlmfError
from dlmf.tasks import fit_task

RANDOM = np.random.default_rng(0)
FLAGS = np.eye(4, dtype=int)[[0, 1, 2, 3, 1, 0]]


def load(name, data, **settings):
    section = compose("inspect", [f"dataset={name}"])["dataset"] | {"path": data} | settings
    dataset = load_dataset(**section)
    fit_task(section["task"], dataset.label_names, dataset.splits["train"].labels)
    return dataset


def splits(**arrays):
    return {name: {"audio": RANDOM.random((6, 3, 2)), **arrays} for name in SPLITS}


def test_each_named_dataset_has_its_settings():
    assert [compose("inspect", [f"dataset={name}"])["dataset"]["name"] for name in DATASETS] == list(DATASETS)


def test_sims_keeps_each_modalitys_labels(tmp_path):
    labels = {f"regression_labels{ending}": RANDOM.uniform(-1, 1, 6) for ending in ("", "_T", "_A", "_V")}
    write_hdf5(load("sims", splits(**labels)), tmp_path / "x.h5")
    test = load("sims", tmp_path / "x.h5").splits["test"].take(np.array([4]))
    assert list(test.features) == ["audio"] and test.labels.item() == labels["regression_labels"][4]
    assert {name: own.item() for name, own in test.modality_labels.items()} == {
        name: labels[f"regression_labels_{name[0].upper()}"][4] for name in ("text", "audio", "video")
    }


def test_iemocap_from_mult_and_lmf():
    mult = splits(labels=np.eye(2)[FLAGS])
    lmf = {
        emotion: {
            name: {"covarep": table["audio"], "label": table["labels"][:, column]}
            for name, table in mult.items()
        }
        for emotion, column in (("angry", 3), ("sad", 2), ("neutral", 0), ("happy", 1))
    }
    for dataset in (load("iemocap", mult), load("iemocap", lmf)):
        assert dataset.label_names == ("neutral", "happy", "sad", "angry") and dataset.dims == {"audio": 2}
        assert dataset.splits["test"].labels.tolist() == FLAGS.tolist()
    one = load_dataset("custom", lmf, label_key="sad_label")
    assert one.dims == {"audio": 2} and one.splits["test"].labels[:, 1].tolist() == FLAGS[:, 2].tolist()


def test_iemocap_by_dialogue():
    names = [f"Ses0{number}F_impro01" for number in range(1, 6)]

    def each(make):
        return {name: make() for name in names}

    features = [each(lambda: list(RANDOM.random((3, 2)))) for _ in range(3)]
    parts = [each(list), each(list), each(lambda: [0, 5, 2]), *features, each(lambda: ["a", "b", "c"])]
    with pytest.raises(DlmfError, match="task=classification"):
        load("iemocap", [*parts, set(names[:4]), names[4:]])
    test = load("iemocap", [*parts, set(names[:4]), names[4:]], task="classification").splits["test"]
    assert (test.groups.tolist(), test.positions.tolist()) == ([names[4]] * 3, [0, 1, 2])
    assert (
        test.labels[:, 0].tolist() == [0, 5, 2]
        and (test.features["video"].real() == np.float32(features[2][names[4]])).all()
    )


def test_meld(tmp_path, caplog):
    for name in ("train", "dev", "test"):
        rows = [
            f'{row},"Hi, you",Ross,{("joy", "anger")[row % 2]},neutral,{row // 2},{row % 2}'
            for row in range(4)
        ]
        header = "Sr No.,Utterance,Speaker,Emotion,Sentiment,Dialogue_ID,Utterance_ID"
        (tmp_path / f"{name}_sent_emo.csv").write_text("\n".join([header, *rows]))
    audio = [{f"{row // 2}_{row % 2}": np.array([part, row]) for row in (3, 2, 1, 0)} for part in range(3)]
    (tmp_path / "audio_embeddings.pkl").write_bytes(pickle.dumps(audio))
    valid = load("meld", tmp_path).splits["valid"]
    assert valid.features["audio"].real().tolist() == [[1, row] for row in range(4)]
    assert (valid.ids[3], valid.groups[3], valid.positions[3]) == ("valid_1_1", "valid_1", 1)
    assert (valid.labels[3, 0], valid.transcripts[3]) == (
        "anger",
        "Hi, you",
    ) and "too good" not in caplog.text


def test_moseis_emotions():
    ratings = np.c_[np.full(6, -2.0), np.eye(6) / 3]
    dataset = load("mosei_emotions", splits(labels=ratings[:, None]))
    assert dataset.label_names[0] == "happy" and dataset.splits["test"].labels.tolist() == np.eye(6).tolist()
    with pytest.raises(DlmfError, match="only sentiment"):
        load("mosei_emotions", splits(labels=ratings[:, 0]))


def test_label_key_chooses_among_published_files(tmp_path, write_h5):
    for split in SPLITS:
        for name, shape in {"audio": (4, 3, 2), "y": (4,), "ey": (4, 6)}.items():
            write_h5(tmp_path / f"{name}_{split}.h5", {"d1": RANDOM.random(shape)})
    assert load_dataset("custom", tmp_path, label_key="ey").splits["test"].labels.shape == (4, 6)
