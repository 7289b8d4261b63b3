import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import yaml

import dlmf
from dlmf.build import build_dataset
from dlmf.config.values import CONFIG_FOLDER
from dlmf.errors import DlmfError
from dlmf.media.settings import MediaSettings

QUICK = {"model": "lmf", "max_epochs": 2}
LOG_MEL = {"audio_model": "log_mel", "transcribe": "never"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, record, tone, portrait):
    """Twelve clips. The first three lack a picture, a sound and a face, and the last a transcript."""
    folder, rows = tmp_path_factory.mktemp("recordings"), []
    for n in range(12):
        frames = [] if n == 0 else [np.roll(portrait, n, 1) * (n != 2)] * 6
        record(folder / f"clips/clip{n}.mp4", None if n == 1 else tone(0.55, 200 + 100 * n), frames=frames)
        text = "bad " * 7 if n == 0 else ["good films", "very bad"][n % 2] * (n < 11)
        rows.append({"id": f"clip{n}", "text": text, "label": n / 4})
    pd.DataFrame(rows[::-1]).to_csv(folder / "labels.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def run(folder, media, tmp_path_factory):
    root = tmp_path_factory.mktemp("run")
    return dlmf.train(folder, folder=root / "run", root=root, **QUICK, **media)


@pytest.fixture
def read(tmp_path):
    def load(path, media=LOG_MEL, **settings):
        section = {"name": "custom", "path": str(path), "root": str(tmp_path / "data"), "media": media}
        return build_dataset(section | settings, make_splits=False).splits["test"]

    return load


def test_the_documented_defaults_are_the_settings_own():
    assert (
        yaml.safe_load((CONFIG_FOLDER / "_dataset.yaml").read_bytes())["media"]
        == MediaSettings().model_dump()
    )


def test_what_a_clip_lacks_is_missing_and_counted(folder, media, read, caplog):
    split = read(folder, media)
    lengths = {
        name: dict(zip(split.ids, steps.lengths, strict=True)) for name, steps in split.features.items()
    }
    assert [lengths["video"][f"clip{n}"] for n in range(4)] == [0, 2, 0, 2]
    assert [lengths["audio"][f"clip{n}"] for n in range(3)] == [6, 0, 6]
    assert [lengths["text"][f"clip{n}"] for n in (0, 1, 11)] == [9, 4, 8]
    for what, name in {"picture": "clip0", "sound": "clip1", "face": "clip2"}.items():
        assert any(line.startswith(f"1 clip(s) have no {what}") and name in line for line in caplog.messages)


def test_a_clips_file_predicts_as_it_did_in_the_run(run, folder, cli, tmp_path):
    expected = run.predictions.set_index("id").prediction
    table = dlmf.load(run.checkpoint).predict(folder, root=tmp_path / "other").set_index("id").prediction
    np.testing.assert_allclose(table[expected.index], expected, atol=1e-5)
    # Whisper transcribes clip11 again, and clip3's transcript lies beside it.
    (tmp_path / "clip3.txt").write_text("\ufeffvery bad\r\n", encoding="utf-8")
    for name in ("clip3", "clip11"):
        shutil.copy(folder / f"clips/{name}.mp4", tmp_path)
        cli(
            "predict", f"checkpoint={run.folder}", f"dataset.path={name}.mp4", f"hydra.run.dir=outputs/{name}"
        )
        ((found, value),) = pd.read_csv(f"outputs/{name}/predictions.csv")[["id", "prediction"]].to_numpy()
        assert (found, value) == (name, pytest.approx(table[name], abs=1e-5))
    assert list(dlmf.load(run.checkpoint).predict(tmp_path).id) == ["clip11", "clip3"]
    assert np.isfinite(dlmf.load(run.checkpoint).predict(folder / "clips/clip0.mp4").prediction).all()


def test_extracted_features_train_the_same_model_which_still_reads_clips(run, folder, media, cli):
    given = [f"dataset.media.{name}={value}" for name, value in media.items()]
    cli("extract", f"dataset.path={folder}", "hydra.run.dir=made", *given)
    sources = pd.read_csv("made/transcripts.csv", index_col="id").source
    assert sources["clip11"].startswith("model-made") and set(sources.drop("clip11")) == {"given"}
    with h5py.File("made/features.h5") as file:
        assert json.loads(file.attrs["media"])["model_made"] == 1
    again = dlmf.train("made/features.h5", **QUICK)
    pd.testing.assert_frame_equal(again.predictions, run.predictions, atol=1e-5)
    tables = [dlmf.load(own.checkpoint).predict(folder / "clips/clip5.mp4") for own in (run, again)]
    pd.testing.assert_frame_equal(*tables, atol=1e-5)
    cli("extract", f"dataset.path={folder}", "hydra.run.dir=other", *given, "dataset.media.audio_rate=5")
    with pytest.raises(DlmfError, match="audio_rate=10"):
        dlmf.load(run.checkpoint).predict("other/features.h5")


def test_a_models_encoders_may_move_but_its_features_may_not_change(run, folder, media, tiny, tmp_path):
    def predict(**changes):
        return dlmf.load(run.checkpoint).predict(folder / "clips/clip5.mp4", root=tmp_path, media=changes)

    moved = str(shutil.copytree(media["video_model"], tmp_path / "moved"))
    pd.testing.assert_frame_equal(predict(video_model=moved), predict())
    for changes, message in [
        ({"video_model": tiny("image", seed=1)}, "are not those of the image encoder"),
        ({"frame_rate": 9}, "trained with dataset.media.frame_rate=3"),
        ({"audio_model": "log_mel"}, "trained with dataset.media.audio_model"),
    ]:
        with pytest.raises(DlmfError, match=message):
            predict(**changes)


def test_an_explanation_lies_along_the_clips_time(run, folder, cli):
    cli(
        "explain",
        f"checkpoint={run.folder}",
        f"dataset.path={folder}",
        "samples=[clip4,clip1]",
        "plots=1",
        "hydra.run.dir=why",
    )
    steps = pd.read_csv("why/steps.csv").query("id == 'clip4'").set_index("modality")
    assert steps.start["audio"].tolist() == pytest.approx(np.arange(6) / 10)
    assert steps.end["video"].tolist() == [0.333, 0.667]
    text = steps.loc["text"].dropna(subset="start")
    assert list(text.word) == ["good", "film", "s"]
    assert text.start.is_monotonic_increasing and text.end.max() < 0.7
    assert Path("why/sample_1_timeline.png").stat().st_size


def test_aligned_to_words_every_modality_has_a_step_per_word(folder, media, tmp_path):
    run = dlmf.train(
        folder, folder=tmp_path / "run", root=tmp_path, **QUICK | {"model": "mv_lstm"}, **media, by_word=True
    )
    (explanation,) = dlmf.load(run.checkpoint).explain(folder, ["clip4"], root=tmp_path)
    assert [len(part.steps) for part in explanation.modalities.values()] == [2, 2, 2]
    assert explanation.modalities["text"].words == explanation.timeline.words == ["good", "films"]


def test_a_text_encoder_is_tuned_on_the_transcripts_alone(folder, media, tmp_path):
    text = {
        "text_encoder": "roberta",
        "text_encoder.model": media["text_model"],
        "layer": 2,
        "tuned_layers": 1,
    }
    settings = {"modalities": ["text"], "transcriber": media["transcriber"], **QUICK, **text}
    run = dlmf.train(folder, folder=tmp_path / "run", root=tmp_path, **settings)
    (explanation,) = dlmf.load(run.checkpoint).explain(folder, ["clip3"], root=tmp_path)
    assert list(explanation.timeline.spans) == ["text"]
    assert {path.name.partition("-")[0] for path in (tmp_path / "prepared").iterdir()} >= {
        "text",
        "transcripts",
    }


def test_rows_may_be_parts_of_a_recording_which_then_form_a_group(record, tone, read, tmp_path):
    sound = tone(4)
    record(tmp_path / "tapes/di\u0301a 1.flac", sound)
    record(tmp_path / "tapes/day 2.wav", sound[16_000:40_000])
    rows = [
        "file;start;end;label",
        "tapes\\día 1.flac;0:03;;1",
        "tapes\\día 1.flac;1;2,5;2",
        "day 2;;;3",
        "day 3;;;4",
    ]
    (tmp_path / "labels.csv").write_text("\r\n".join(rows))
    split = read(tmp_path)
    assert split.ids.tolist() == ["día 1_3", "día 1_1", "day 2_0"]
    assert split.groups.tolist() == ["día 1", "día 1", "day 2"] and split.positions[1] < split.positions[0]
    audio = split.features["audio"]
    assert audio.lengths.tolist() == [10, 15, 15]
    np.testing.assert_allclose(audio[1], audio[2], atol=0.05)


def test_row_numbers_are_not_taken_for_numbered_recordings(record, tone, read, tmp_path):
    for n in (1, 2):
        record(tmp_path / f"tapes/{n}.wav", tone(n))
    (tmp_path / "run").mkdir()
    (tmp_path / "run/predictions.csv").write_text("id,prediction\n1,0\n")
    for rows, lengths in [("1,2.wav,1\n2,1.wav,2", [20, 10]), ("1,2,1\n2,2,1\n3,1,2", [20, 20, 10])]:
        (tmp_path / "labels.csv").write_text(f"id,tape,label\n{rows}\n")
        assert read(tmp_path).features["audio"].lengths.tolist() == lengths
    (tmp_path / "labels.csv").write_text("id,tape,label\n1,2,1\n2,1,2\n")
    with pytest.raises(DlmfError, match="id and tape both name"):
        read(tmp_path)


def test_recordings_give_the_modalities_that_features_beside_them_lack(record, tone, read, tmp_path):
    (tmp_path / "video").mkdir()
    for n in (1, 2):
        record(tmp_path / f"clips/talk/{n}.wav", tone(n))
        np.save(tmp_path / f"video/talk_{n}.npy", np.full((3, 2), n))
    (tmp_path / "labels.csv").write_text("video_id,clip_id,label\ntalk,2,0.5\ntalk,1,1\n")
    split = read(tmp_path / "labels.csv")
    assert split.features["audio"].lengths.tolist() == [20, 10] and split.features["video"][0][0, 0] == 2
    (tmp_path / "clips").rename(tmp_path / "originals")
    assert list(read(tmp_path, media={}).features) == ["video"]


def test_sound_and_picture_may_lie_in_files_of_their_own(record, tone, portrait, media, read, tmp_path):
    record(tmp_path / "sounds/a.wav", tone(1))
    record(tmp_path / "films/a.mkv", frames=[portrait] * 10)
    split = read(tmp_path, LOG_MEL | {"video_model": media["video_model"], "crop": "none"})
    assert {name: steps.lengths.tolist() for name, steps in split.features.items()} == {
        "audio": [10],
        "video": [3],
    }


def test_a_table_of_features_is_not_taken_for_recordings_that_lie_near_it(record, tone, read, tmp_path):
    record(tmp_path / "song.mp3", tone(1))
    (tmp_path / "flat.csv").write_text("id,audio_1,audio_2,label\na,1,2,0\nb,3,4,1\n")
    assert read(tmp_path / "flat.csv", media={}).features["audio"].width == 2
    with pytest.raises(DlmfError, match="audio_model is for recordings"):
        read(tmp_path / "flat.csv")


def test_bad_input_is_named_before_any_model_is_loaded(record, tone, small_file, cli, tmp_path):
    record(tmp_path / "own/clips/a.wav", tone(1))
    with pytest.raises(DlmfError, match="training needs labels"):
        dlmf.train("own")
    for table, message in [
        ("id,label\nb,1\n", "no row of .* names a recording"),
        ("id,start,label\na,soon,1\n", "start holds 'soon'"),
        ("id,start,end,label\na,0,900,1\n", "runs past"),
    ]:
        (tmp_path / "own/labels.csv").write_text(table)
        with pytest.raises(DlmfError, match=message):
            dlmf.train("own")
    with pytest.raises(DlmfError, match="not trained on recordings"):
        dlmf.load(dlmf.train(small_file, **QUICK).checkpoint).predict("own/clips/a.wav")
    with pytest.raises(SystemExit, match="nothing to extract"):
        cli("extract", f"dataset.path={small_file}")
