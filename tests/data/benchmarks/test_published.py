import csv
import json
import shutil
from unittest.mock import patch

import h5py
import numpy as np
import pytest

from dlmf.data.benchmarks.mosi import describe_rows
from dlmf.data.benchmarks.pom import POM_TRAITS
from dlmf.data.benchmarks.registry import SOURCES
from dlmf.data.dataset import SPLITS
from dlmf.data.loading import load_dataset
from dlmf.errors import DlmfError


@pytest.fixture
def mosi(mirror, write_h5):
    """Stand-ins in the published layout: 93 videos of two segments."""
    random = np.random.default_rng(0)
    arrays = {}
    for split, videos in zip(SPLITS, (52, 10, 31), strict=True):
        arrays[split] = random.normal(size=(2 * videos, 4, 325))
        arrays[split][::2, :2] = 0
        write_h5(mirror.folder / f"data/X_{split}.h5", {"data": arrays[split]})
        write_h5(mirror.folder / f"data/y_{split}.h5", {"data": random.uniform(-3, 3, 2 * videos)})
    rows = [f'"video{v:02}_{n}","SAID, {v} {n}","93","1"\n' for v in range(93) for n in (1, 2)]
    (mirror.folder / "data/transcripts.csv").write_text("".join(rows))
    return arrays


def test_mosi_downloads_with_ids_groups_and_transcripts(mosi, mirror):
    dataset = load_dataset("mosi", mirror=mirror.url, sources=mirror.pin())
    valid = dataset.splits["valid"]
    assert dataset.dims == {"text": 300, "audio": 5, "video": 20}
    joined = np.concatenate(list(valid.padded()[0].values()), axis=2)
    np.testing.assert_array_equal(joined, mosi["valid"].astype(np.float32))
    assert valid.masks["audio"][:2].tolist() == [[False, False, True, True], [True] * 4]
    first = (valid.ids[1], valid.groups[1], valid.positions[1], valid.transcripts[1])
    assert first == ("video52_2", "video52", 2, "said, 52 2")
    assert load_dataset("mosi", mirror.folder).fingerprint == dataset.fingerprint
    assert load_dataset("mosi", mirror.folder / "data").fingerprint == dataset.fingerprint


def test_mosi_trains_from_a_mirror(mosi, mirror, cli, tmp_path):
    with patch.dict(SOURCES, mirror.pin()):
        cli(
            "train",
            "dataset=mosi",
            f"dataset.mirror={mirror.url}",
            "trainer.max_epochs=1",
            "hydra.run.dir=run",
        )
    assert "acc7" in json.loads((tmp_path / "run/metrics.json").read_text())["test"]
    assert "test,video92_2," in (tmp_path / "run/predictions.csv").read_text()


@pytest.mark.parametrize(("name", "metric"), [("youtube", "acc3"), ("mmmo", "acc2")])
def test_real_audio_and_video_train(real_data, mirror, cli, tmp_path, name, metric):
    shutil.copytree(real_data / "mfn/new_data" / name, mirror.folder / "new_data" / name)
    settings = (f"dataset={name}", f"dataset.mirror={mirror.url}", "dataset.modalities=[audio,video]")
    cli("train", *settings, "trainer.max_epochs=1", "hydra.run.dir=run")
    assert 0 < json.loads((tmp_path / "run/metrics.json").read_text())["test"][metric] < 100


def test_stand_ins_do_not_pass_for_the_real_files(mosi, mirror):
    with pytest.raises(DlmfError, match="wrong hash"):
        load_dataset("mosi", mirror=mirror.url)


def test_a_folder_needs_no_transcripts_but_all_of_its_arrays(mosi, mirror):
    (mirror.folder / "data/transcripts.csv").unlink()
    assert load_dataset("mosi", mirror.folder, ["audio"]).splits["test"].groups is None
    (mirror.folder / "data/X_valid.h5").unlink()
    with pytest.raises(DlmfError, match=r"lacks X_valid\.h5"):
        load_dataset("mosi", mirror.folder)


def test_real_mosi_rows_get_their_ids(real_data):
    with (real_data / "mosi/segments.csv").open() as file:
        expected = [(row["split"], row["id"], row["transcript"]) for row in csv.DictReader(file)]
    tables = describe_rows(real_data / "mosi/transcripts.csv")
    found = [
        (s, *row) for s in SPLITS for row in zip(tables[s]["ids"], tables[s]["transcripts"], strict=True)
    ]
    assert found == expected


@pytest.mark.parametrize(
    ("name", "sizes"), [("youtube", [173, 36, 60]), ("mmmo", [220, 40, 80]), ("pom", [600, 100, 203])]
)
def test_real_audio_and_video_pass_the_real_hashes(real_data, mirror, name, sizes):
    shutil.copytree(real_data / "mfn/new_data" / name, mirror.folder / "new_data" / name)
    dataset = load_dataset(name, modalities=["video", "audio"], mirror=mirror.url)
    assert [len(split) for split in dataset.splits.values()] == sizes
    assert list(dataset.dims) == ["audio", "video"]
    assert len(mirror.requests) == 9
    labels = dataset.splits["test"].labels
    if name == "youtube":
        with h5py.File(mirror.folder / "new_data/youtube/y_test.h5") as file:
            np.testing.assert_array_equal(labels[:, 0], file["d1"][()].argmax(axis=1) - 1)
    elif name == "mmmo":
        assert (labels > 3.5).mean() == 0.6375
    else:
        assert dataset.label_names == POM_TRAITS
        error = np.abs(labels - dataset.splits["train"].labels.mean(axis=0)).mean()
        assert error == pytest.approx(0.887, abs=5e-4)
    own_copy = load_dataset(name, mirror.folder / "new_data" / name, ["audio", "video"])
    assert own_copy.fingerprint == dataset.fingerprint


def test_a_missing_file_is_named(real_data):
    with pytest.raises(DlmfError, match=r"lacks text_train_emb\.h5; dataset.modalities=\[audio,video\]"):
        load_dataset("mmmo", real_data / "mfn/new_data/mmmo")
    with pytest.raises(DlmfError, match=r"cannot download text_train_emb\.h5 from .*mfn"):
        load_dataset("mmmo", mirror=real_data / "mfn")


@pytest.fixture
def pom(real_data, mirror):
    """Real transcripts and audio. The validation split stands in for training, and the vectors are random."""
    arrays, text = mirror.folder / "new_data/pom", mirror.folder / "pom"
    shutil.copytree(real_data / "mfn/new_data/pom", arrays, copy_function=shutil.copyfile)
    shutil.copytree(real_data / "pom_transcripts", text, copy_function=shutil.copyfile)
    for path in [*arrays.glob("*valid*"), *text.glob("*valid*")]:
        shutil.copyfile(path, path.with_name(path.name.replace("valid", "train")))
    np.save(text / "glove.pom.npy", np.random.default_rng(0).normal(size=(7763, 6)))
    return text


def test_pom_text_is_the_mean_vector_of_each_sentence(pom, mirror):
    dataset = load_dataset("pom", mirror=mirror.url, sources=mirror.pin())
    assert dataset.dims == {"text": 6, "audio": 43, "video": 41}
    vectors = np.load(pom / "glove.pom.npy")
    words = {index: word for word, index in json.loads((pom / "glove_mappings.pom.json").read_text()).items()}
    for steps, tokens in zip(
        dataset.splits["test"].padded()[0]["text"], np.load(pom / "pom_test_ids.npy"), strict=True
    ):
        sentences = [[]]
        for token in tokens[tokens > 0]:
            if words[token] in (".", "?", "!"):
                sentences.append([])
            elif any(map(str.isalnum, words[token])):
                sentences[-1].append(vectors[token])
        expected = [np.zeros(6)] * 20 + [np.mean(sentence, axis=0) for sentence in sentences if sentence]
        np.testing.assert_allclose(steps, expected[-20:], atol=1e-6)
    assert load_dataset("pom", mirror.folder).fingerprint == dataset.fingerprint


def test_pom_trains_on_three_modalities(pom, mirror, cli, tmp_path):
    cli("train", "dataset=pom", f"dataset.path={mirror.folder}", "trainer.max_epochs=1", "hydra.run.dir=run")
    assert 0 < json.loads((tmp_path / "run/metrics.json").read_text())["test"]["mae"] < 2


def test_pom_transcripts_in_another_order_are_refused(pom, mirror):
    np.save(pom / "pom_train_ids.npy", np.load(pom / "pom_train_ids.npy")[::-1])
    with pytest.raises(DlmfError, match=r"pom_train_ids\.npy are not in the audio's row order"):
        load_dataset("pom", mirror.folder)
