"""The same samples, however they are saved, give the same dataset."""

import pickle
import subprocess
import sys
import tracemalloc

import h5py
import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import dlmf
from dlmf.data.dataset import SPLITS
from dlmf.data.hdf5 import write_hdf5
from dlmf.data.loading import load_dataset
from dlmf.errors import DlmfError

STEPS = 6


def make_samples():
    random = np.random.default_rng(0)
    samples = {}
    for split, count in zip(SPLITS, (12, 5, 4), strict=True):
        lengths = random.integers(1, STEPS, count)
        samples[split] = {
            name: [random.normal(size=(length, width)).astype(np.float32) for length in lengths]
            for name, width in (("text", 5), ("audio", 3), ("video", 2))
        }
        samples[split]["audio"][0][0, 1] = -np.inf
        samples[split]["labels"] = random.integers(-15, 15, count) / 5
    return samples


SAMPLES = make_samples()
MODALITIES = ("text", "audio", "video")


def pad(rows, side="right", dtype=np.float32, fill=0):
    widths = [(STEPS - len(row), 0) if side == "left" else (0, STEPS - len(row)) for row in rows]
    return np.array(
        [np.pad(r, (w, (0, 0)), constant_values=fill) for r, w in zip(rows, widths, strict=True)], dtype
    )


def padded(side="right", dtype=np.float32):
    return {
        split: {key: pad(rows, side, dtype) if key in MODALITIES else rows for key, rows in table.items()}
        for split, table in SAMPLES.items()
    }


def flat(tables, pattern):
    return {
        pattern.format(split=s, key=key): rows for s, table in tables.items() for key, rows in table.items()
    }


def dump(path, content, protocol=4):
    path.write_bytes(pickle.dumps(content, protocol))
    return path


def save_mmsa(folder, write_h5):
    content = {}
    for split, table in SAMPLES.items():
        lengths = [len(row) for row in table["text"]]
        mask = np.arange(STEPS) < np.array(lengths)[:, None]
        content[split] = {
            "text": pad(table["text"], fill=0.3),
            "text_bert": np.stack([mask * 101, mask, mask * 0], axis=1).astype(float),
            "audio": pad(table["audio"], fill=9, dtype=np.float64),
            "audio_lengths": lengths,
            "vision": pad(table["video"], "left"),
            "vision_lengths": lengths,
            "classification_labels": np.sign(table["labels"]) + 1,
            "regression_labels": table["labels"].astype(np.float32),
            "regression_labels_A": table["labels"][:, None],
            "annotations": ["Positive"] * len(lengths),
            "id": [f"{split}{row // 2}$_${row}" for row in range(len(lengths))],
            "raw_text": np.array(["héllo"] * len(lengths)),
        }
    return dump(folder / "unaligned_50.pkl", content)


def save_mult(folder, write_h5):
    content = padded("left", np.float64)
    for split, table in content.items():
        table |= {"vision": table.pop("video"), "labels": table["labels"].reshape(-1, 1, 1)}
        table["id"] = np.array([[split, str(row), "9.5"] for row in range(len(table["text"]))], "S")
    return dump(folder / "mosi_data.pkl", content, 2)


def save_lmf(folder, write_h5):
    names = {"text": b"glove", "audio": b"covarep", "video": b"facet", "labels": b"label"}
    content = {s.encode(): {names[key]: rows for key, rows in table.items()} for s, table in padded().items()}
    return dump(folder / "lmf.pkl", content, 0)


def save_file_per_split(folder, write_h5):
    for name, table in zip(("Train", "dev", "test"), SAMPLES.values(), strict=True):
        rows = [dict(zip(table, values, strict=True)) for values in zip(*table.values(), strict=True)]
        dump(folder / f"{name}.pkl", rows, 5)
    return folder


def save_ragged_npz(folder, write_h5):
    arrays = {key: np.fromiter(rows, object) for key, rows in flat(SAMPLES, "{key}_{split}").items()}
    np.savez_compressed(folder / "x.npz", **arrays)
    return folder / "x.npz"


def save_npz(folder, write_h5):
    np.savez(folder / "x.npz", **flat(padded("left", np.float64), "{split}/{key}"))
    return folder


def save_npz_of_dicts(folder, write_h5):
    np.savez(folder / "x.npz", **padded())
    return folder / "x.npz"


def save_npy_folder(folder, write_h5):
    for key, values in flat(padded(), "{split}_{key}").items():
        np.save(folder / key, values)
    return folder


def save_hdf5_with_masks(folder, write_h5):
    arrays = flat(padded(), "{split}/{key}")
    for split, table in SAMPLES.items():
        arrays[f"{split}/masks/text"] = arrays[f"{split}/text"].any(axis=2)
        arrays[f"{split}/text"] = pad(table["text"], fill=5, dtype=">f8")
    return write_h5(folder / "x.h5", arrays, version=1)


def save_own_layout(folder, write_h5):
    write_hdf5(load_dataset("custom", SAMPLES), folder / "x.hdf5")
    return str(folder / "x.hdf5")


def as_tensors(folder, write_h5):
    return {
        split: {
            key: [torch.tensor(row, requires_grad=True) for row in rows]
            if key in MODALITIES
            else pd.Series(rows)
            for key, rows in table.items()
        }
        for split, table in SAMPLES.items()
    }


def with_split_column(folder, write_h5):
    columns = {key: [row for table in SAMPLES.values() for row in table[key]] for key in SAMPLES["test"]}
    return columns | {"Split": ["TRAIN"] * 12 + ["val"] * 5 + [b"test"] * 4}


FORMATS = [
    save_mmsa, save_mult, save_lmf, save_file_per_split, save_ragged_npz, save_npz, save_npz_of_dicts,
    save_npy_folder, save_hdf5_with_masks, save_own_layout, as_tensors, with_split_column,
]  # fmt: skip


def assert_holds_the_samples(dataset):
    assert list(dataset.splits) == list(SPLITS)
    for name, split in dataset.splits.items():
        assert list(split.features) == list(MODALITIES)
        np.testing.assert_array_equal(split.labels, SAMPLES[name]["labels"][:, None], strict=True)
        for modality, values in split.padded()[0].items():
            for sample, mask, expected in zip(
                values, split.masks[modality], SAMPLES[name][modality], strict=True
            ):
                np.testing.assert_array_equal(sample[mask], expected, strict=True)


@pytest.mark.parametrize("save", FORMATS)
def test_every_format_gives_the_same_samples(save, tmp_path, write_h5):
    source = save(tmp_path, write_h5)
    assert_holds_the_samples(load_dataset("mosi", source))
    assert list(load_dataset("mosi", source, ["Visual", "text"]).dims) == ["text", "video"]


@given(
    st.sampled_from(["left", "right"]),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([(-1,), (-1, 1), (-1, 1, 1)]),
    st.sampled_from(["dev", "val", "valid", "validation"]),
    st.sampled_from(["vision", "visual", "video"]),
    st.sampled_from([str, str.upper, str.title, str.encode]),
)
def test_every_spelling_gives_the_same_samples(side, dtype, shape, valid, video, spell):
    def respell(content):
        return {
            spell({"valid": valid, "video": video}.get(key, key)): content[key] for key in reversed(content)
        }

    content = padded(side, dtype)
    for table in content.values():
        table["labels"] = table["labels"].astype(dtype).reshape(shape)
    assert_holds_the_samples(load_dataset("custom", respell({s: respell(t) for s, t in content.items()})))


def test_every_format_gives_the_same_predictions(tmp_path, write_h5):
    predictions = []
    for save in FORMATS:
        folder = tmp_path / save.__name__
        folder.mkdir()
        run = dlmf.train(save(folder, write_h5), dataset="mosi", model="dual_lmf", seed=1, max_epochs=2)
        predictions.append(run.predictions["prediction"].tolist())
    assert len(set(predictions[0])) > 1
    assert predictions == [predictions[0]] * len(FORMATS)


def test_ids_give_groups_and_positions(tmp_path, write_h5):
    path = save_mmsa(tmp_path, write_h5)
    test = load_dataset("mosi", path).splits["test"]
    assert (test.groups.tolist(), test.positions.tolist()) == (["test0"] * 2 + ["test1"] * 2, [0, 1, 2, 3])
    assert test.transcripts[0] == "héllo"
    classes = load_dataset("custom", path, label_key="classification_labels").splits["test"].labels
    np.testing.assert_array_equal(classes[:, 0], np.sign(SAMPLES["test"]["labels"]) + 1)
    mult = load_dataset("mosi", save_mult(tmp_path, write_h5)).splits["test"]
    assert (mult.ids[1], mult.groups[1]) == ("test_1_9.5", "test")
    assert load_dataset("mosi", SAMPLES).splits["test"].groups is None


def test_the_real_misa_file(real_data):
    split = load_dataset("mosi", real_data / "misa/dev.pkl", make_splits=False).splits["test"]
    with (real_data / "misa/dev.pkl").open("rb") as file:
        expected = pickle.load(file)
    assert (len(split), len(set(split.groups))) == (229, 10)
    for row, ((_, visual, acoustic, words), label, name) in enumerate(expected):
        assert (split.ids[row], split.transcripts[row]) == (name, " ".join(words))
        assert split.labels[row, 0] == pytest.approx(label.item())
        np.testing.assert_array_equal(split.padded()[0]["video"][row, : len(visual)], visual)
        np.testing.assert_array_equal(split.padded()[0]["audio"][row, : len(acoustic)], acoustic)


def test_one_step_and_empty_modalities_and_explicit_masks():
    content = {
        "covarep": np.array([[1, np.nan], [np.nan, np.inf], [0, 0]]),
        "Eye Gaze": [None, np.zeros((2, 1)), []],
        "masks": {"eye gaze": [[0, 0], [1, 1], [0, 0]]},
        "emotion_labels": np.eye(3),
    }
    split = load_dataset("custom", content, make_splits=False).splits["test"]
    assert {name: mask.sum(axis=1).tolist() for name, mask in split.masks.items()} == {
        "audio": [1, 0, 1],
        "eye_gaze": [0, 2, 0],
    }
    assert split.labels is None


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["cat", b"dog ", None], [["cat"], ["dog"], [""]]),
        (["1", "2.5", ""], [[1], [2.5], [np.nan]]),
        ([1, None, -np.inf], [[1], [np.nan], [np.nan]]),
        (np.ma.masked_equal([1, -99, 3], -99), [[1], [np.nan], [3]]),
        (np.eye(3, dtype=bool), np.eye(3)),
        (pd.DataFrame({"a": [1, 2, 3], "b": [4, 5, 6]}), [[1, 4], [2, 5], [3, 6]]),
    ],
)
def test_custom_labels_pass_through(given, expected, tmp_path):
    dataset = load_dataset("custom", {"x": np.ones((3, 2)), "y": given}, make_splits=False)
    write_hdf5(dataset, tmp_path / "x.h5")
    for copy in (dataset, load_dataset("custom", tmp_path / "x.h5")):
        np.testing.assert_array_equal(copy.splits["test"].labels, expected)
        assert not hasattr(given, "columns") or copy.label_names == ("a", "b")


GOOD = {"audio": np.ones((3, 2, 2)), "labels": [1, 2, 3]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"train": GOOD | {"labels": [1, 2]}}, "counts differ: train/audio has 3, train/labels has 2"),
        (GOOD | {"video": np.ones((4, 2))}, "counts differ: audio has 3, video has 4"),
        ({"train": GOOD, "test": GOOD | {"audio": np.ones((3, 2, 5))}}, "train has {'audio': 2}; test has"),
        ({"train": GOOD, "test": GOOD | {"labels": np.ones((3, 2))}}, "numbers of targets"),
        ({"train": GOOD, "dev": GOOD, "val": GOOD}, "two entries both mean valid/audio"),
        (GOOD | {"audio": np.ones((3, 2, 2, 2))}, r"audio has shape \(3, 2, 2, 2\)"),
        (
            GOOD | {"audio": [np.ones((2, 2)), np.ones((1, 3)), np.ones((1, 2))]},
            r"sample 1 has shape \(1, 3\)",
        ),
        (GOOD | {"audio": [[1], [1, 2], [1]]}, r"the shape \(steps, 1\)"),
        (GOOD | {"audio": np.ones((3, 2), complex)}, "must hold real numbers"),
        (GOOD | {"audio_mask": np.ones((3, 5))}, r"audio_mask has shape \(3, 5\); expected \(3, 2\)"),
        (GOOD | {"video": np.ones((3, 9, 1)), "lengths": [1, 2, 2]}, "lengths cannot serve them all"),
        (GOOD | {"labels": np.ones((3, 4, 2))}, "labels has shape"),
        (GOOD | {"split": ["train", "eval", "test"]}, "split holds eval"),
        (GOOD | {"groups": ["a", None, "b"]}, "groups is missing for 1 sample"),
        (GOOD | {"label_names": ["a", "b"]}, "need 1 distinct names"),
        ({"text": ["raw", "words"], "labels": [1, 2]}, "found no features among text, labels"),
        ({"audio": np.ones((0, 2, 2))}, "no samples"),
        ({"train": np.ones(3)}, "train must be a dict"),
        ({}, "no arrays"),
        (np.ones(3), "no known layout"),
        (None, "needs dataset.path"),
        ("absent.h5", r"no such file or folder: absent\.h5"),
        (".", "holds no data"),
    ],
)
def test_bad_data_is_named(content, message):
    with pytest.raises(DlmfError, match=message):
        load_dataset("custom", content)


@pytest.mark.parametrize("name", ["x.h5", "x.pkl", "x.npz", "x.csd"])
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><title>Quota exceeded", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "a Git LFS pointer"),
        (b"404: Not Found", "error message"),
        (b"", "an empty file"),
    ],
)
def test_a_failed_download_under_a_data_files_name(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DlmfError, match=f"{name} is not data but .*{message}"):
        load_dataset("custom", tmp_path / name)


@pytest.mark.parametrize("save", [save_mmsa, save_ragged_npz, save_hdf5_with_masks])
def test_a_truncated_file(save, tmp_path, write_h5):
    path = save(tmp_path, write_h5)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(DlmfError, match=f"{path.name}.*truncated"):
        load_dataset("custom", path)


def test_a_later_layout_version_and_an_enormous_array_are_refused(tmp_path, write_h5):
    with pytest.raises(DlmfError, match="layout version 3"):
        load_dataset("custom", write_h5(tmp_path / "x.h5", GOOD, version=3))
    with pytest.raises(DlmfError, match="the limit for one array is 1 TiB"):
        load_dataset("custom", {"audio": np.broadcast_to(1.0, (10**6, 10**4, 100))})


@pytest.mark.parametrize("suffix", ["h5", "npz", "pkl"])
def test_reading_needs_little_more_memory_than_the_data(tmp_path, write_h5, suffix):
    content = {"audio": np.ones((1000, 50, 100), np.float32), "labels": np.ones(1000)}
    save = {"h5": write_h5, "pkl": dump, "npz": lambda path, arrays: np.savez(path, **arrays)}[suffix]
    save(tmp_path / f"x.{suffix}", content)
    tracemalloc.start()
    load_dataset("custom", tmp_path / f"x.{suffix}", make_splits=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * content["audio"].nbytes


def test_a_file_that_the_user_has_open(tmp_path, write_h5):
    path = save_hdf5_with_masks(tmp_path, write_h5)
    with h5py.File(path) as file:
        assert_holds_the_samples(load_dataset("custom", path))
        assert_holds_the_samples(load_dataset("custom", file))


def test_readers_load_no_framework():
    code = "import sys, dlmf.data.loading; print({'torch', 'hydra', 'scipy', 'requests'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
