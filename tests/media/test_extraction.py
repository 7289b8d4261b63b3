import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

from dlmf.errors import DlmfError
from dlmf.media import extraction
from dlmf.media.catalogue import Catalogue
from dlmf.media.decoding import Clip
from dlmf.media.extraction import Extractor
from dlmf.media.settings import MediaSettings

CPU = torch.device("cpu")


@pytest.fixture
def decoded(monkeypatch):
    """The names of the files whose sound has been read."""
    names, read = [], extraction.read_sound
    monkeypatch.setattr(extraction, "read_sound", lambda clip: names.append(clip.path.name) or read(clip))
    return names


def audio_of(paths, cache, **settings):
    extractor = Extractor(MediaSettings(**{"audio_model": "log_mel"} | settings), cache, CPU)
    return extractor.audio(Catalogue.of([Clip(path) for path in paths], cache))


def test_log_mel_steps_come_at_the_stated_rate_and_follow_the_sound(record, tone, tmp_path):
    path = record(tmp_path / "a.wav", np.r_[tone(1, 200), tone(1, 4000)])
    steps, times = audio_of([path], None, audio_rate=5)[0]
    assert times == pytest.approx(np.arange(0.1, 2, 0.2))
    assert steps.shape == (10, 80) and (steps.argmax(1) > 40).tolist() == [False] * 5 + [True] * 5


def test_a_clip_is_cached_by_its_content_and_the_models_files(record, tone, media, tiny, decoded, tmp_path):
    first, second = record(tmp_path / "a.wav", tone(1)), record(tmp_path / "b.wav", tone(1, 200))
    settings = {"audio_model": media["audio_model"], "audio_layer": 1}
    before = audio_of([first, second], tmp_path, **settings)
    moved = settings | {"audio_model": str(shutil.copytree(media["audio_model"], tmp_path / "moved"))}
    after = audio_of([second, shutil.copy(first, tmp_path / "c.wav")], tmp_path, **moved)
    assert decoded == ["a.wav", "b.wav"]
    np.testing.assert_array_equal(after[1].steps, before[0].steps)

    status = second.stat()
    os.utime(record(second, tone(1, 900)), ns=(status.st_atime_ns, status.st_mtime_ns))
    audio_of([first, second], tmp_path, **settings)
    for change in [{"audio_layer": 2}, {"audio_rate": 5}, {"audio_model": tiny("whisper", seed=1)}]:
        audio_of([first], tmp_path, **settings | change)
    assert decoded[2:] == ["b.wav", "a.wav", "a.wav", "a.wav"]


def test_a_kill_in_the_middle_of_a_write_loses_only_that_batch(record, tone, decoded, tmp_path):
    paths = [record(tmp_path / f"{n}.wav", tone(1 + n / 10)) for n in range(6)]
    code = """
import os, sys
from pathlib import Path
import numpy as np, torch
from dlmf.media import catalogue, decoding, extraction, settings
catalogue.SECONDS_PER_BATCH = 2
clips = catalogue.Catalogue.of([decoding.Clip(path) for path in sorted(Path().glob("*.wav"))], Path())
def die(path, **arrays):
    path.write_bytes(b"PK")
    os.kill(os.getpid(), 9)
writers = iter([np.savez, np.savez, die])
np.savez = lambda path, **arrays: next(writers)(path, **arrays)
extraction.Extractor(settings.MediaSettings(audio_model="log_mel"), Path(), torch.device("cpu")).audio(clips)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -signal.SIGKILL
    resumed = audio_of(paths, tmp_path)
    assert decoded == ["4.wav", "5.wav"]
    for place, (steps, _) in audio_of(paths, None).items():
        np.testing.assert_array_equal(resumed[place].steps, steps)


def test_work_done_before_a_damaged_file_is_kept(record, tone, decoded, tmp_path, monkeypatch):
    monkeypatch.setattr("dlmf.media.catalogue.SECONDS_PER_BATCH", 1)
    good, bad = record(tmp_path / "good.wav", tone(1)), record(tmp_path / "bad.flac", tone(6))
    bad.write_bytes(bad.read_bytes()[: bad.stat().st_size // 2])
    with pytest.raises(DlmfError, match=r"bad\.flac is damaged"):
        audio_of([bad, good], tmp_path)
    audio_of([good], tmp_path)
    assert decoded == ["good.wav", "bad.flac"]


def test_a_word_is_the_mean_of_its_tokens(media):
    (tokens,) = Extractor(MediaSettings(**media), None, CPU).text(["very bad films"])
    words, blank = Extractor(MediaSettings(**media, by_word=True), None, CPU).text(["VERY  BAD FILMS", " "])
    np.testing.assert_allclose(words, [tokens[1], tokens[2], tokens[3:5].mean(0)], atol=1e-6)
    assert not len(blank)
