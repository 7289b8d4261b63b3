"""Small recordings, and tiny models with random weights."""

import json
import string
from fractions import Fraction

import av
import numpy as np
import pytest
import torch
import transformers
from matplotlib import cbook
from PIL import Image

SOUND_CODECS = {".wav": "pcm_s16le", ".flac": "flac", ".mp3": "mp3", ".mkv": "flac"}
SIZES = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2, "num_attention_heads": 2}
WORDS = ["good", "bad", "film", "very", "##s"]


def _record(path, sound=None, rate=16_000, frames=(), times=None, prepare=None, options=None):
    """`sound` is (samples,) or (channels, samples). `frames` come 10 a second, or at `times`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w", options=options) as container:
        packets = []
        if len(frames):
            video = container.add_stream(
                "h264", rate=10, options={"preset": "ultrafast", "crf": "10", "g": "10"}
            )
            codec = video.codec_context
            codec.height, codec.width = frames[0].shape[:2]
            codec.time_base = Fraction(1, 1000)
            if prepare:
                prepare(video)
        if sound is not None:
            sound = np.atleast_2d(sound).astype(np.float32)
            layout = ["mono", "stereo"][len(sound) - 1]
            audio = container.add_stream(
                SOUND_CODECS.get(path.suffix.lower(), "aac"), rate=rate, layout=layout
            )
            whole = av.AudioFrame.from_ndarray(np.ascontiguousarray(sound), "fltp", layout)
            whole.sample_rate, whole.pts = rate, 0
            packets += audio.encode(whole) + audio.encode()
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
            frame.pts = round(1000 * (number / 10 if times is None else times[number]))
            frame.time_base = codec.time_base
            packets += video.encode(frame)
        packets += video.encode() if len(frames) else []
        container.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * (packet.time_base or 1)))
    return path


@pytest.fixture(scope="session")
def record():
    return _record


@pytest.fixture(scope="session")
def tone():
    def make(seconds, pitch=440, rate=16_000):
        """A rising tone, so that no two moments sound alike."""
        time = np.arange(round(seconds * rate)) / rate
        return np.float32(0.3 * np.sin(2 * np.pi * (pitch + 20 * time) * time))

    return make


@pytest.fixture(scope="session")
def portrait():
    """Matplotlib's photograph of Grace Hopper, (150, 128, 3). The face's centre is near x = 66, y = 55."""
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        return np.asarray(Image.open(file).resize((128, 150)))


def _save_whisper(folder):
    specials = ["endoftext", "startoftranscript", "en", "de", "translate", "transcribe", "notimestamps"]
    names = [f"Ġ{word}" for word in WORDS[:4]] + [f"<|{name}|>" for name in specials]
    tokens = {name: number for number, name in enumerate(names)}
    tokenizer = transformers.WhisperTokenizer(tokens, [], additional_special_tokens=names[5:])
    transformers.WhisperProcessor(transformers.WhisperFeatureExtractor(), tokenizer).save_pretrained(folder)
    ends = {"pad_token_id": 4, "bos_token_id": 4, "eos_token_id": 4, "decoder_start_token_id": 5}
    sizes = {
        f"{half}_{name}": size
        for half in ("encoder", "decoder")
        for name, size in {"layers": 2, "attention_heads": 2, "ffn_dim": 24}.items()
    }
    config = transformers.WhisperConfig(
        vocab_size=len(tokens), d_model=16, max_target_positions=14, init_std=0.5, **sizes, **ends
    )
    transformers.WhisperForConditionalGeneration(config).save_pretrained(folder)
    generation = {
        "is_multilingual": True,
        "lang_to_id": {"<|en|>": 6, "<|de|>": 7},
        "task_to_id": {"translate": 8, "transcribe": 9},
        "no_timestamps_token_id": 10,
        "suppress_tokens": list(range(4, 11)),
    }
    (folder / "generation_config.json").write_text(json.dumps(ends | generation))


def _save_wav2vec(folder, family="wav2vec2", **changes):
    letters = {name: number for number, name in enumerate(["<pad>", "<unk>", "|", *string.ascii_uppercase])}
    (folder / "vocab.json").write_text(json.dumps(letters))
    transformers.Wav2Vec2CTCTokenizer(folder / "vocab.json").save_pretrained(folder)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(folder)
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(letters), conv_dim=[8] * 7, num_conv_pos_embedding_groups=2, **SIZES | changes
    )
    transformers.AutoModelForCTC.from_config(config).save_pretrained(folder)


def _save_image_model(folder, family="vit"):
    transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    sizes = {"embedding_size": 8, "hidden_sizes": [16], "depths": [1]} if family == "resnet" else SIZES
    config = transformers.AutoConfig.for_model(family, image_size=32, patch_size=8, **sizes)
    transformers.AutoModel.from_config(config).save_pretrained(folder)


def _save_bert(folder):
    tokens = {word: n for n, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS])}
    transformers.BertTokenizer(tokens).save_pretrained(folder)
    transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **SIZES)).save_pretrained(folder)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Saves a model of a kind, and returns its folder."""
    savers = {
        "whisper": _save_whisper,
        "wav2vec": _save_wav2vec,
        "image": _save_image_model,
        "bert": _save_bert,
    }

    def make(kind, seed=0, **changes):
        torch.manual_seed(seed)
        savers[kind](folder := tmp_path_factory.mktemp(kind), **changes)
        return str(folder)

    return make


@pytest.fixture(scope="session")
def media(tiny):
    """`dataset.media` settings that name only tiny models."""
    whisper = tiny("whisper")
    models = {"audio_model": whisper, "transcriber": whisper, "video_model": tiny("image")}
    return models | {
        "text_model": tiny("bert"),
        "aligner": tiny("wav2vec"),
        "audio_layer": 1,
        "text_layer": 1,
    }
