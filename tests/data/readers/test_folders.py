"""A table of samples, with features in files beside it."""

import pickle
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import dlmf
from dlmf.data.loading import load_dataset
from dlmf.errors import DlmfError

RANDOM = np.random.default_rng(0)
IDS = [f"clip{number:02}" for number in range(12)]
AUDIO = {name: RANDOM.integers(-8, 8, (2 + row % 5, 3)) / 4 for row, name in enumerate(IDS)}
TABLE = pd.DataFrame({"id": IDS, "label": np.arange(12) / 4, "speaker": list("abcdef") * 2})
FACE = pd.DataFrame(RANDOM.integers(0, 3, (12, 3)) / 2, pd.Index(IDS, name="id"), ["smile", "gaze", "frown"])
COLUMNS = ["f0", "energy", "jitter"]

SAVERS = {
    "npy": np.save,
    "npz": lambda path, x: np.savez(path, features=x, times=np.arange(len(x))),
    "mat": lambda path, x: savemat(path, {"d": x.T}),
    "pt": lambda path, x: torch.save(torch.tensor(x), path),
    "csv": lambda path, x: (
        pd.DataFrame(x, columns=COLUMNS).sample(frac=1, axis=1, random_state=len(x) - 2).to_csv(path)
    ),
    "tsv": lambda path, x: np.savetxt(path, x, delimiter="\t"),
}


def save(folder, suffix="npy", rows=slice(None), face_rows=slice(None), face_columns=slice(None), **csv):
    (folder / "audio").mkdir(parents=True)
    for name, steps in AUDIO.items():
        SAVERS[suffix](folder / "audio" / f"{name}.{suffix}", steps)
    TABLE.iloc[rows].to_csv(folder / "labels.csv", index=False, **csv)
    FACE.iloc[face_rows, face_columns].to_csv(folder / "video.csv", **csv)
    return folder


def read(path, **settings):
    return load_dataset("custom", path, make_splits=False, **settings).splits["test"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model that knows its features' names, its data's hash, and its predictions."""
    audio = {name: pd.DataFrame(steps, columns=COLUMNS) for name, steps in AUDIO.items()}
    data = {"table": TABLE, "audio": audio, "video": FACE}
    run = dlmf.train(data, folder=tmp_path_factory.mktemp("run"), max_epochs=1)
    model = dlmf.load(run.folder)
    return model, run.record["data"]["hash"], model.predict(data).set_index("id")


@given(
    st.sampled_from(list(SAVERS)),
    st.permutations(range(12)),
    st.permutations(range(12)),
    st.permutations(range(3)),
    st.sampled_from([{}, {"sep": ";", "decimal": ","}, {"sep": "\t", "encoding": "utf-8-sig"}]),
)
def test_no_order_or_format_changes_a_prediction(trained, suffix, rows, face_rows, face_columns, csv):
    model, data_hash, expected = trained
    with tempfile.TemporaryDirectory() as name:
        folder = save(Path(name), suffix, rows, face_rows, face_columns, **csv)
        found = model.predict(folder, time_axis=1 if suffix == "mat" else None).set_index("id")
        assert found.index.tolist() == [IDS[row] for row in rows]
        pd.testing.assert_frame_equal(found.loc[IDS], expected, atol=1e-6)
        if suffix != "csv" and face_columns == [0, 1, 2]:  # Training then gives the same model too.
            assert load_dataset("custom", folder / "labels.csv").fingerprint == data_hash


def test_a_table_as_a_spreadsheet_saves_it(tmp_path):
    expected = load_dataset("custom", save(tmp_path)).fingerprint
    lines = TABLE.to_csv(sep=";", decimal=",", index=False).splitlines()
    (tmp_path / "labels.csv").write_text(
        "\r\n".join(["Our ratings;;", ";;", *lines[:5], ";;", *lines[5:], ";;"])
    )
    assert load_dataset("custom", tmp_path).fingerprint == expected
    (tmp_path / "labels.csv").write_text("\n".join(lines).replace("0,75", "0,7s"))
    with pytest.raises(DlmfError, match="line 5, column label: '0,7s' is not a number"):
        load_dataset("custom", tmp_path, task="regression")


def test_openface_and_opensmile_files(tmp_path):
    files = {
        "face/a_openface.csv": "frame, face_id, timestamp, confidence, success, AU01_r, y_0\n"
        "1, 0, 0.0, 0.9, 1, 0, 0\n2, 0, 0.1, 0, 0, 0, 0\n3, 0, 0.2, 0.9, 1, 2, 3\n",
        "voice/a.csv": "name;frameTime;F0_sma;mfcc_sma[1]\n'unknown';0.0;1.5e+02;2\n'unknown';0.01;0;0\n",
        "egemaps.csv": "file,start,end,F0,MeanUnvoicedSegmentLength\n/x/a.wav,0 days,0 days 00:00:02,4,5\n",
        "labels.csv": "filename,label\na.wav,1\n",
        "old_predictions.csv": "filename,guess\na.wav,1\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert {name: (steps.names, steps[0].tolist()) for name, steps in read(tmp_path).features.items()} == {
        "face": (("AU01_r", "y_0"), [[0, 0], [2, 3]]),
        "voice": (("F0_sma", "mfcc_sma[1]"), [[150, 2], [0, 0]]),
        "egemaps": (("F0", "MeanUnvoicedSegmentLength"), [[4, 5]]),
    }


@pytest.mark.parametrize("form", ["npz", "h5 with splits", "pickle by id", "npy"])
def test_a_table_beside_one_file_of_features(form, tmp_path):
    order = slice(None, None, 1 if form == "npy" else -1)
    TABLE.iloc[order].to_csv(tmp_path / "labels.csv", index=False)
    values = TABLE[["label"]].to_numpy()
    if form == "npz":
        np.savez(tmp_path / "all.npz", ids=IDS, audio=values, labels=np.zeros(12))
    elif form == "npy":
        np.save(tmp_path / "audio.npy", values)
    elif form == "pickle by id":
        (tmp_path / "my_audio_features.pkl").write_bytes(pickle.dumps(dict(zip(IDS, values, strict=True))))
    else:
        with h5py.File(tmp_path / "features.h5", "w") as file:
            for split, rows in (("train", slice(8)), ("test", slice(8, 12))):
                file.create_group(split).update(ids=IDS[rows], audio=values[rows])
    split = read(tmp_path)
    assert len(split) == (4 if "splits" in form else 12)
    assert split.features["audio"].real().tolist() == split.labels.tolist()


@pytest.mark.parametrize("pattern", ["{split}/audio", "audio/{split}"])
def test_folders_of_clips_by_split_give_the_splits(pattern, tmp_path):
    for row, name in enumerate(IDS):
        (folder := tmp_path / pattern.format(split="test" if row > 8 else "train")).mkdir(
            parents=True, exist_ok=True
        )
        np.save(folder / name, AUDIO[name])
    TABLE.to_csv(tmp_path / "labels.csv")
    np.save(tmp_path / "video.npy", FACE)
    test = read(tmp_path)
    assert test.ids.tolist() == IDS[9:] and test.features["audio"][0].tolist() == AUDIO[IDS[9]].tolist()
    assert test.features["video"].real().tolist() == FACE[9:].to_numpy().tolist()


def test_hdf5_with_a_group_per_sample(tmp_path):
    with h5py.File(tmp_path / "clips.h5", "w") as file:
        for name, label in zip(IDS, TABLE.label, strict=True):
            file.create_group(name).update(audio=AUDIO[name], label=label, text="hello")
    split = read(tmp_path)
    assert split.labels[:, 0].tolist() == TABLE.label.tolist() and split.transcripts[0] == "hello"
    assert split.features["audio"][3].tolist() == AUDIO[IDS[3]].tolist()


def test_a_file_per_split_with_an_ending(tmp_path):
    for split, count in {"train": 5, "val": 2, "test": 3}.items():
        np.savez(tmp_path / f"{split}_data.npz", audio=RANDOM.random((count, 2)))
    assert [len(split) for split in load_dataset("custom", tmp_path).splits.values()] == [5, 2, 3]


class Payload:
    def __reduce__(self):
        return open, ("MARKER", "w")


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("clip03.npy", lambda path: np.save(path, np.ones((4, 5))), r"clip03.npy has shape \(4, 5\)"),
        (
            "clip03.npy",
            lambda path: path.write_bytes(path.read_bytes()[:-9]),
            "clip03.npy, which is truncated",
        ),
        ("clip03.pt", lambda path: torch.save(torch.ones(2, 3), path), "more than once: 'clip03'"),
        ("new.pt", lambda path: torch.save(Payload(), path), "more than tensors"),
        ("new.mat", lambda path: savemat(path, {"a": np.ones(3), "b": np.ones(3)}), "one array"),
        ("new.csv", lambda path: path.write_text(""), "new.csv is empty"),
        ("new.csv", lambda path: path.write_text("a,b,c\n1,2,3\n4,5"), "line 3"),
    ],
)
def test_a_bad_clip_is_named(name, write, message, tmp_path, monkeypatch):
    monkeypatch.chdir(save(tmp_path))
    write(tmp_path / "audio" / name)
    with (tmp_path / "labels.csv").open("a") as file:
        file.write("new,1,z\n")
    with pytest.raises(DlmfError, match=message):
        read(tmp_path)
    assert not Path("MARKER").exists()


def test_a_model_reads_new_data_as_it_read_its_own(tmp_path):
    table = TABLE.rename(columns={"label": "mood"}).join(FACE, on="id").assign(clock=1.7e9 + TABLE.label)
    columns = {"video": "smile:frown", "audio": "clock"}
    run = dlmf.train(table, folder=tmp_path, columns=columns, label_key="mood", model="df", max_epochs=1)
    model = dlmf.load(run.folder)
    found = model.predict(table[table.columns[::-1]], split="test")
    pd.testing.assert_frame_equal(
        found, run.predictions.query("split == 'test'").reset_index(drop=True), check_dtype=False
    )
    assert model.predict(table.assign(smile=0, gaze=0, frown=0)).prediction.nunique() == 12
    with pytest.raises(DlmfError, match=r"video lacks the column\(s\) gaze"):
        model.predict({"video": FACE.rename(columns={"gaze": "blink"}), "audio": np.ones(12)})


def test_one_clip_gets_one_prediction(trained):
    model, _, expected = trained
    alone = model.predict({"audio": AUDIO["clip04"], "video": FACE.loc["clip04"].to_numpy()})
    assert alone.prediction.tolist() == pytest.approx([expected.prediction["clip04"]], abs=1e-6)
    assert len(model.predict({"audio": [None], "video": FACE[:1]})) == 1
