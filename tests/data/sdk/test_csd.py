import csv
import shutil
import signal
import subprocess
import sys
import tracemalloc
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import dlmf
from dlmf.data.benchmarks.registry import BENCHMARKS
from dlmf.data.loading import load_dataset
from dlmf.data.sdk.segments import Preparation
from dlmf.errors import DlmfError


def ticks(count, length):
    return np.column_stack([np.arange(count), np.arange(1, count + 1)]) * float(length)


def one_video(offset=0):
    """Six seconds: "a sp b c" in the first segment and "c d sp" in the second, so c is on the boundary."""
    audio = np.arange(12.0)[:, None] + [1 + offset, 100]
    audio[0, 1] = -np.inf
    return {
        "CMU_Labels": ([[0, 3.5], [3.5, 6]], [[1.0 + offset], [-2.0]]),
        "CMU_TimestampedWords": (ticks(6, 1), [["a"], ["sp"], ["b"], ["c"], ["d"], ["sp"]]),
        "CMU_TimestampedPhones": (ticks(6, 1), [["p"]] * 6),
        # One row fewer than the words, so rows must be matched by time.
        "CMU_TimestampedWordVectors": (ticks(6, 1)[:5], [[10.0], [99], [20], [30], [40]]),
        "CMU_COVAREP": (ticks(12, 0.5), audio),
        "CMU_Visual_Facet_41": ([[0, 2.5], [2.5, 3]], [[1.0], [2]]),
        "CMU_Visual_Facet_42": ([[0, 6]], [[7.0, 7]]),
    }


@pytest.fixture
def write_folder(tmp_path, write_h5):
    def write(videos, folder=tmp_path / "csd"):
        for video, sequences in videos.items():
            for name, (intervals, features) in sequences.items():
                entry = f"some root/data/{video}"
                write_h5(
                    folder / f"{name}.csd", {f"{entry}/intervals": intervals, f"{entry}/features": features}
                )
        return folder

    return write


def as_mmdataset(videos):
    sequences = {}
    for video, parts in videos.items():
        for name, (intervals, features) in parts.items():
            sequence = sequences.setdefault(name, SimpleNamespace(data={}, metadata={}))
            sequence.data[video] = {"intervals": np.array(intervals), "features": np.array(features)}
    return SimpleNamespace(computational_sequences=sequences)


def read(source, **settings):
    return load_dataset("custom", source, make_splits=False, **settings).splits["test"]


def test_the_papers_preparation(write_folder):
    split = read(write_folder({"v": one_video()}))
    assert split.ids.tolist() == ["v[0]", "v[1]"]
    assert (split.groups.tolist(), split.positions.tolist()) == (["v", "v"], [0, 1])
    assert split.transcripts.tolist() == ["a b c", "c d"]
    assert split.labels.tolist() == [[1], [-2]]
    assert split.padded()[0]["text"][..., 0].tolist() == [[10, 20, 30], [0, 30, 40]]
    assert split.padded()[0]["audio"][0].tolist() == [[1.5, 101], [5.5, 104.5], [7.5, 106.5]]
    assert split.padded()[0]["video"][0, :, 0].tolist() == [1, 1.5, 0]
    assert split.masks["video"].tolist() == [[True, True, False], [False] * 3]
    assert read(as_mmdataset({"v": one_video()})).fingerprint == split.fingerprint


def test_a_folder_and_an_mmdataset_train_alike(write_folder):
    videos = {f"v{number}": one_video(number) for number in range(6)}
    runs = [dlmf.train(data, seed=1, max_epochs=1) for data in (write_folder(videos), as_mmdataset(videos))]
    assert runs[0].predictions.equals(runs[1].predictions)


def test_last_steps_unaligned_rows_and_chosen_sequences(write_folder):
    folder = write_folder({"v": one_video()})
    assert read(folder, max_steps=2).padded()[0]["text"][..., 0].tolist() == [[20, 30], [30, 40]]
    unaligned = read(folder, align=False)
    assert unaligned.padded()[0]["audio"][..., 0].tolist() == [
        [1, 2, 3, 4, 5, 6, 7],
        [0, 0, 8, 9, 10, 11, 12],
    ]
    assert unaligned.padded()[0]["text"][..., 0].tolist() == [[10, 20, 30], [0, 30, 40]]
    chosen = read(folder, modalities=["vision"], sequences={"video": "facet_42", "audio": None})
    assert {name: values.shape for name, values in chosen.padded()[0].items()} == {"video": (2, 3, 2)}


def test_only_the_last_20_words_are_kept_by_default():
    video = {"labels": ([[0, 30]], [[1]]), "glove": (ticks(30, 1), np.arange(1.0, 31)[:, None])}
    assert read(as_mmdataset({"v": video})).padded()[0]["text"].ravel().tolist() == list(range(11, 31))


def test_no_segment_vanishes_silently_even_from_the_cache(write_folder, caplog):
    videos = {name: one_video() for name in ("mute", "odd", "only_labels", "unlabelled")}
    del videos["mute"]["CMU_COVAREP"], videos["unlabelled"]["CMU_Labels"]
    videos["odd"]["CMU_Labels"] = ([[2, 2], [1, 2]], [[1.0], [2.0]])
    videos["only_labels"] = {"CMU_Labels": one_video()["CMU_Labels"]}
    folder = write_folder(videos)
    for _ in range(2):
        caplog.clear()
        split = read(folder)
        assert split.ids.tolist() == ["mute[0]", "mute[1]", "odd[0]", "odd[1]"]
        assert split.padded()[0]["audio"][3, -1].tolist() == [3.5, 102.5]
        assert not split.masks["text"][2:].any()
        for note in (
            "Kept 1 of 6 segments whose interval has no length: odd[0]",
            "Dropped 2 of 6 segments that are in none of the feature sequences",
            "that have no label: unlabelled",
            "Kept 3 of 6 segments that have no audio: mute[0], mute[1], odd[0]",
            "Kept 1 of 6 segments with no words, as one step: odd[1]",
        ):
            assert note in caplog.text


def test_aligned_sequences_with_different_keys(write_folder, caplog):
    segment = {
        "labels": ([[0, 2]], [[1.0]]),
        "glove_vectors": (ticks(2, 1), [[1.0], [2]]),
        "COVAREP": (ticks(2, 1)[1:], [[5.0]]),
    }
    videos = {"v[2]": segment, "v[10]": {key: segment[key] for key in ("labels", "glove_vectors")}}
    videos["v[3]"] = {"COVAREP": segment["COVAREP"]}
    split = read(write_folder(videos))
    assert (split.ids.tolist(), split.positions.tolist()) == (["v[2]", "v[10]"], [2, 10])
    assert split.padded()[0]["audio"][..., 0].tolist() == [[0, 5], [0, 0]]
    assert "that have no label: v[3]" in caplog.text


def test_sequences_aligned_to_words_but_not_yet_to_labels():
    videos = {f"v[{i}]": {"glove": ([[i, i + 1]], [[i + 1.0]])} for i in range(12)}
    videos["v"] = {"labels": ([[8, 12]], [[0.5]])}
    assert read(as_mmdataset(videos)).padded()[0]["text"].ravel().tolist() == [9, 10, 11, 12]


def test_without_labels_each_video_is_a_sample(write_folder):
    video = one_video()
    del video["CMU_Labels"]
    split = read(write_folder({"v": video}))
    assert (split.labels, split.transcripts.tolist()) == (None, ["a b c d"])


def test_the_cache_is_used_until_a_source_or_setting_changes(write_folder, tmp_path, monkeypatch):
    folder = write_folder({"v": one_video()})
    runs, run = [], Preparation.run
    monkeypatch.setattr(Preparation, "run", lambda self, store: runs.append(1) or run(self, store))
    first, cached = read(folder), read(folder)
    assert (cached.fingerprint, cached.transcripts.tolist()) == (
        first.fingerprint,
        first.transcripts.tolist(),
    )
    assert len(runs) == 1
    (cache,) = (tmp_path / "data/prepared").glob("*.h5")
    assert read(cache).fingerprint == first.fingerprint
    with h5py.File(folder / "CMU_COVAREP.csd", "a") as file:
        file["some root/data/v/features"][0, 0] = 3
    assert read(folder).padded()[0]["audio"][0, 0, 0] == 2.5
    cache.write_bytes(cache.read_bytes()[:1000])
    assert read(folder).padded()[0]["audio"][0, 0, 0] == 2.5
    assert read(folder, max_steps=1).padded()[0]["audio"].shape[1] == 1
    assert len(runs) == 4
    assert {path.suffix for path in folder.iterdir()} == {".csd"}


def test_a_killed_cache_write_is_not_trusted_and_leaves_nothing_behind(write_folder, tmp_path):
    folder, prepared = write_folder({"v": one_video()}), tmp_path / "data/prepared"
    code = (
        "import h5py, signal; from dlmf.data.loading import load_dataset; "
        "h5py.Group.__setitem__ = lambda group, *_: group.file.flush() or signal.raise_signal(9); "
        f"load_dataset('custom', {str(folder)!r}, make_splits=False)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert list(prepared.glob(".partial-*"))
    assert read(folder).fingerprint == read(as_mmdataset({"v": one_video()})).fingerprint
    assert not list(prepared.glob(".partial-*"))


@pytest.mark.parametrize(("name", "width", "expected"), [("mosei", 7, [0]), ("pom", 18, [1, 2, 3])])
def test_standard_folds_are_parsed_and_never_run(
    write_folder, mirror, tmp_path, caplog, name, width, expected
):
    videos = {video: one_video(offset) for offset, video in enumerate("abcd")}
    for video in videos.values():
        video["CMU_Labels"] = ([[0, 6]], [np.arange(width, dtype=float)])
    fold_file = mirror.folder / BENCHMARKS[name].fold_file
    fold_file.parent.mkdir(parents=True)
    fold_file.write_text(
        "standard_train_fold=['c']\nopen('ran', 'w')\nstandard_test_fold=['a']\nstandard_valid_fold=['b']\n"
    )
    dataset = load_dataset(name, write_folder(videos), mirror=mirror.url, sources=mirror.pin())
    assert [split.ids.tolist() for split in dataset.splits.values()] == [["c[0]"], ["b[0]"], ["a[0]"]]
    assert dataset.splits["test"].labels[0, :3].tolist() == expected
    assert "none of the standard folds: d[0]" in caplog.text
    assert not (tmp_path / "ran").exists()


def test_the_real_label_file_gives_the_published_segments(real_data, tmp_path, write_h5):
    folder = shutil.copytree(real_data / "csd", tmp_path / "csd")
    folder.chmod(0o755)
    with (real_data / "mosi/segments.csv").open() as file:
        published = {row["sdk_id"]: (row["split"], float(row["label"])) for row in csv.DictReader(file)}
    parts = {"intervals": [[0, 1e4]], "features": [[1.0]]}
    videos = {key.partition("[")[0] for key in published}
    write_h5(folder / "COVAREP.csd", {f"c/data/{v}/{key}": parts[key] for v in videos for key in parts})
    dataset = load_dataset("mosi", folder)
    assert [len(split) for split in dataset.splits.values()] == [1284, 229, 686]
    for name, split in dataset.splits.items():
        assert {published[key][0] for key in split.ids} == {name}
        np.testing.assert_allclose(split.labels[:, 0], [published[key][1] for key in split.ids], atol=1e-6)
    with h5py.File(folder / "CMU_MOSI_Opinion_Labels.csd") as file:
        entries = dict(file["Opinion Segment Labels/data"])
        subset = {
            v: {"labels": (entries[v]["intervals"], entries[v]["features"])} for v in sorted(videos)[50:64]
        }
        for video in subset.values():
            video["glove"] = tuple(parts.values())
        for name, split in load_dataset("mosi", as_mmdataset(subset)).splits.items():
            assert {published[key][0] for key in split.ids} == {name}


def test_memory_is_the_output_and_about_one_video(write_folder):
    audio = np.ones((10_000, 50), np.float32)
    video = {
        "labels": ([[0, 100]], [[1.0]]),
        "words": (ticks(20, 5), [["w"]] * 20),
        "COVAREP": (ticks(10_000, 0.01), audio),
    }
    folder = write_folder({f"v{number}": video for number in range(12)})
    read(folder, max_steps=1)  # Imports happen here.
    tracemalloc.start()
    read(folder)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * audio.nbytes


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (
            {"Other_COVAREP": ([[0, 1]], [[1.0]])},
            {},
            "could each be the audio; choose with dataset.sequences",
        ),
        ({"CMU_COVAREP": ([[0, 1]], [[1.0], [2.0]])}, {}, r"CMU_COVAREP: v has 2 rows, but intervals"),
        ({}, {"sequences": {"video": "facet"}}, "must match exactly one"),
        ({}, {"sequences": {"text": "phones"}}, "holds strings, so it cannot be the text"),
        ({}, {"modalities": ["smell"]}, "no modality 'smell'; the data has text, audio, video"),
        ({}, {"max_steps": 0}, "max_steps must be greater than or equal to 1"),
    ],
)
def test_errors_name_the_cause(write_folder, change, settings, message):
    with pytest.raises(DlmfError, match=message):
        read(write_folder({"v": one_video() | change}), **settings)


def test_a_bad_file_among_good_ones_is_named(write_folder):
    folder = write_folder({"v": one_video()})
    (folder / "._CMU_Labels.csd").write_bytes(b"left by macOS")
    with pytest.raises(DlmfError, match="not MOSI's videos"):
        load_dataset("mosi", folder)
    path = folder / "CMU_Labels.csd"
    for content, cause in ((path.read_bytes()[:900], "truncated"), (b"<html>404", "HTML page")):
        path.write_bytes(content)
        with pytest.raises(DlmfError, match=rf"CMU_Labels\.csd.*{cause}"):
            read(folder)
