import tracemalloc
import wave
from fractions import Fraction

import numpy as np
import pytest

from dlmf.errors import DlmfError
from dlmf.media.catalogue import Catalogue
from dlmf.media.decoding import Clip, read_frames, read_header, read_sound
from dlmf.media.faces import face_crops


def greys(levels):
    return [np.full((32, 48, 3), level, np.uint8) for level in levels]


def shown(clip, rate):
    times, images = zip(*read_frames(clip, rate), strict=True)
    return list(times), [np.mean(image) for image in images]


@pytest.mark.parametrize(
    ("name", "rate", "channels"),
    [
        ("a.wav", 16_000, 1),
        ("a.WAV", 44_100, 2),
        ("a.flac", 8_000, 2),
        ("a.mp3", 48_000, 2),
        ("a.mp4", 44_100, 1),
        ("http: a, b.mov", 22_050, 2),
        ("a.mkv", 96_000, 1),
    ],
)
def test_any_format_rate_and_layout_gives_the_same_sound(name, rate, channels, record, tone, tmp_path):
    gains = [[1]] if channels == 1 else [[1.2], [0.8]]
    path = record(tmp_path / name, gains * tone(4, rate=rate), rate)
    for start, end in [(0, None), (0.25, 1), (2.5, 3.5)]:
        sound, expected = (
            read_sound(Clip(path, start, end)),
            tone(4)[int(start * 16_000) : int((end or 4) * 16_000)],
        )
        # AAC fills its last packet, and Matroska rounds times to a millisecond.
        assert 0 <= len(sound) - len(expected) <= (800 if end is None else 0)
        shifts = range(-8, 9) if name.endswith("mkv") else [0]
        assert min(np.std(np.roll(sound, shift)[: len(expected)] - expected) for shift in shifts) < 0.03


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_frames_are_those_on_screen_at_a_variable_frame_rate(suffix, record, tmp_path):
    times = [0, 0.05, 0.1, 0.9, 1.0, 1.02, 1.3, 2.6, 3.0]
    path = record(tmp_path / f"a{suffix}", frames=greys(range(20, 200, 20)), times=times)
    found, levels = shown(Clip(path), 2)
    assert found == [0, 0.5, 1, 1.5, 2, 2.5, 3]
    assert levels == pytest.approx([20, 60, 100, 140, 140, 140, 180], abs=3)
    assert shown(Clip(path, 0.95, 1.9), 4)[1] == pytest.approx([80, 120, 140, 140], abs=3)


@pytest.mark.parametrize(
    ("degrees", "mirrored"), [(90, False), (180, False), (-90, False), (0, True), (90, True)]
)
def test_phone_video_is_turned_upright(degrees, mirrored, record, portrait, tmp_path):
    stored = np.rot90(portrait[:, ::-1] if mirrored else portrait, -degrees // 90)
    path = record(
        tmp_path / "a.mov",
        frames=[stored],
        prepare=lambda video: video.set_display_rotation(degrees, mirrored),
    )
    ((_, image),) = read_frames(Clip(path), 1)
    assert np.abs(np.asarray(image, float) - portrait).mean() < 5


def test_pixels_that_are_not_square_are_made_so(record, tmp_path):
    def widen(video):
        video.codec_context.sample_aspect_ratio = Fraction(2)

    ((_, image),) = read_frames(Clip(record(tmp_path / "a.mp4", frames=greys([9]), prepare=widen)), 1)
    assert image.size == (96, 32)


def test_the_largest_face_is_followed_and_frames_without_one_are_left_out(record, portrait, tmp_path):
    def scene(left):
        frame = np.full((160, 320, 3), 128, np.uint8)
        frame[:75, 256:] = portrait[::2, ::2]
        frame[5:155, left : left + 128] = portrait
        return frame

    blank = np.full_like(scene(0), 128)
    path = record(
        tmp_path / "a.mp4", frames=[blank, scene(10), scene(30), blank, blank], times=[0, 1, 2, 3, 4]
    )
    crops = dict(face_crops(read_frames(Clip(path), 1)))
    assert list(crops) == [1, 2, 3]
    ((_, alone),) = face_crops(read_frames(Clip(record(tmp_path / "b.mp4", frames=[portrait])), 1))
    for time in (1, 2):
        small = [np.ravel(image.reduce(32)) for image in (crops[time], alone)]
        assert np.corrcoef(small)[0, 1] > 0.85


def test_a_missing_or_silent_track_gives_nothing(record, tone, tmp_path):
    mute, blind = record(tmp_path / "a.mp4", frames=greys([9] * 5)), record(tmp_path / "b.mp4", tone(0.5))
    assert read_header(mute)[1:] == (False, True) and read_header(blind)[1:] == (True, False)
    assert not len(read_sound(Clip(mute))) and not list(read_frames(Clip(blind), 3))
    assert not len(read_sound(Clip(record(tmp_path / "c.wav", np.zeros(8000)))))


def test_damaged_files_and_playlists_are_named_together(record, tone, tmp_path):
    good = record(tmp_path / "good.mp4", tone(1))
    contents = {
        "empty.wav": b"",
        "cut.mp4": good.read_bytes()[:2000],
        "list.mp4": b"ffconcat version 1.0\nfile good.mp4\n",
        "list.m3u8": b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\ngood.mp4\n#EXT-X-ENDLIST\n",
    }
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DlmfError) as caught:
        Catalogue.of([Clip(good), *(Clip(tmp_path / name) for name in contents)], None)
    assert [line.split()[0] for line in str(caught.value).splitlines()] == [
        str(tmp_path / n) for n in contents
    ]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.flac"])
def test_a_file_cut_short_behind_a_whole_header_is_refused(name, record, tmp_path):
    noise, options = np.random.default_rng(0).normal(0, 0.1, 96_000), {"movflags": "faststart"}
    path = record(tmp_path / name, noise, options=options if name == "a.mp4" else None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DlmfError, match=f"{name} is damaged"):
        read_sound(Clip(path))


def test_bad_times_and_long_clips_are_refused(record, tone, tmp_path):
    path = record(tmp_path / "a.wav", tone(3))
    for times, message in [
        ((2, 1), "is empty"),
        ((0, 2500), "are seconds"),
        ((4,), "runs past"),
        ((), "over 2 s"),
    ]:
        with pytest.raises(DlmfError, match=message):
            Catalogue.of([Clip(path, *times, max_seconds=2)], None)
    # A file may not state its length.
    with pytest.raises(DlmfError, match="over 2 s"):
        read_sound(Clip(path, max_seconds=2))


def test_a_clip_of_a_long_recording_takes_only_its_own_memory(tmp_path):
    with wave.open(str(path := tmp_path / "long.wav"), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(np.repeat(np.arange(600, dtype=np.int16), 16_000).tobytes())
    tracemalloc.start()
    sound = read_sound(Clip(path, 500, 502))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (sound * 2**15).tolist() == [500] * 16_000 + [501] * 16_000
    assert peak < 2e6
