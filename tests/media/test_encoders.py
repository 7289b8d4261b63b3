from itertools import groupby, product

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from dlmf.errors import DlmfError
from dlmf.media.transcribing import Transcriber
from dlmf.media.words import WordAligner, average_over, best_path
from dlmf.pretrained.images import ImageEncoder
from dlmf.pretrained.speech import SpeechEncoder, windows

CPU = torch.device("cpu")


@pytest.fixture
def float32(monkeypatch):
    """As on a GPU, where inputs share a padded batch."""
    monkeypatch.setattr("dlmf.pretrained.base.has_fast_bfloat16", lambda device: False)


@pytest.mark.filterwarnings("ignore:Support for mismatched key_padding_mask")
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"do_stable_layer_norm": True, "feat_extract_norm": "layer"},
        {"family": "hubert"},
        {"family": "wavlm"},
    ],
)
def test_wav2vec_features_are_the_librarys_for_each_sound_alone(changes, tiny, tone, float32):
    folder, sounds = tiny("wav2vec", **changes), [tone(1), tone(0.85, 200), tone(0.1)]
    network, extractor = (
        transformers.AutoModel.from_pretrained(folder),
        transformers.Wav2Vec2FeatureExtractor(),
    )
    for sound, steps in zip(sounds, SpeechEncoder(folder, 1).encode(sounds, CPU), strict=True):
        inputs = extractor(sound, sampling_rate=16_000, return_tensors="pt")
        expected = network(**inputs, output_hidden_states=True).hidden_states[1][0]
        np.testing.assert_allclose(steps, expected.detach(), atol=1e-4)


def test_whisper_features_are_those_of_the_library_built_for_each_length(media, tone, float32):
    folder, sounds = media["audio_model"], [tone(1), tone(0.84, 200)]
    for sound, steps in zip(sounds, SpeechEncoder(folder, 1).encode(sounds, CPU), strict=True):
        encoder, length = transformers.WhisperModel.from_pretrained(folder).encoder, len(sound) // 320
        encoder.config.max_source_positions = encoder.embed_positions.num_embeddings = length
        inputs = transformers.WhisperFeatureExtractor()(sound, max_length=len(sound), return_tensors="pt")
        expected = encoder(inputs.input_features, output_hidden_states=True).hidden_states[1][0]
        np.testing.assert_allclose(steps, expected.detach(), atol=2e-3)


@pytest.mark.parametrize("family", ["vit", "dinov2", "resnet"])
def test_image_features_are_the_mean_of_the_librarys(family, tiny, portrait, float32):
    folder, images = tiny("image", family=family), [portrait, portrait[:, :70]]
    network = transformers.AutoModel.from_pretrained(folder)
    for image, step in zip(images, ImageEncoder(folder).encode(images, CPU), strict=True):
        outputs = network(
            **transformers.ViTImageProcessorPil.from_pretrained(folder)(image, return_tensors="pt")
        )
        expected = (
            outputs.pooler_output.flatten(1) if family == "resnet" else outputs.last_hidden_state.mean(1)
        )
        np.testing.assert_allclose(step, expected.detach(), atol=1e-4)


def test_in_bfloat16_features_are_close_and_the_batch_changes_no_bit(media, tone, portrait, monkeypatch):
    for make, inputs in [
        (lambda: SpeechEncoder(media["audio_model"], 1), [tone(0.9), tone(1, 200)]),
        (lambda: SpeechEncoder(media["aligner"], 1), [tone(0.9), tone(1, 200)]),
        (lambda: ImageEncoder(media["video_model"]), [portrait, 255 - portrait]),
    ]:
        monkeypatch.setattr("dlmf.pretrained.base.has_fast_bfloat16", lambda device: False)
        (exact,) = make().encode(inputs[:1], CPU)
        monkeypatch.setattr("dlmf.pretrained.base.has_fast_bfloat16", lambda device: True)
        (alone,), (shared, _) = make().encode(inputs[:1], CPU), make().encode(inputs, CPU)
        np.testing.assert_array_equal(alone, shared)
        assert 0 < np.linalg.norm(alone - exact) < 0.1 * np.linalg.norm(exact)


def test_a_model_of_the_wrong_kind_or_depth_is_refused(media, tone, portrait):
    with pytest.raises(DlmfError, match=r"layer is 7, but .* has 2"):
        SpeechEncoder(media["audio_model"], 7).encode([tone(1)], CPU)
    with pytest.raises(DlmfError, match=r"not Whisper|cannot load"):
        SpeechEncoder(media["text_model"], 1).encode([tone(1)], CPU)
    with pytest.raises(DlmfError, match="does not read images"):
        ImageEncoder(media["text_model"]).encode([portrait], CPU)


def test_long_sound_is_cut_in_its_pauses(tone):
    sound = tone(70)
    sound[27 * 16_000 : 27 * 16_000 + 3200] = 0
    parts = windows(sound)
    np.testing.assert_array_equal(np.concatenate(parts), sound)
    assert len(parts[0]) / 16_000 == pytest.approx(27.1, abs=0.1)
    assert len(parts) == 3 and max(map(len, parts)) <= 30 * 16_000


@pytest.mark.parametrize("language", ["de", None])
def test_transcripts_are_the_librarys_and_do_not_depend_on_the_batch(language, media, tone, float32):
    folder, noise = media["transcriber"], np.float32(np.random.default_rng(0).normal(0, 0.1, 16_000))
    transcriber, sounds = Transcriber(folder, language), [tone(1), noise, tone(0), tone(26, 100), tone(31)]
    texts = transcriber.transcribe(sounds, CPU)
    assert texts[:2] == [transcriber.transcribe([sound], CPU)[0] for sound in sounds[:2]]
    assert [len(text.split()) for text in texts] == [6, 6, 0, 6, 12] and len(set(texts)) > 3
    processor = transformers.AutoProcessor.from_pretrained(folder)
    tokens = transformers.WhisperForConditionalGeneration.from_pretrained(folder).generate(
        **processor(sounds[3], return_tensors="pt"), language=language, task="transcribe", max_new_tokens=6
    )
    assert texts[3] == processor.decode(tokens[0], skip_special_tokens=True).strip()


@given(st.lists(st.integers(1, 2), min_size=1, max_size=4), st.integers(1, 6), st.integers(0, 999))
def test_the_best_path_is_the_best_of_all_that_spell_the_letters(letters, frames, seed):
    scores = np.random.default_rng(seed).normal(size=(frames, 3))
    spellings = [
        path
        for path in product(range(3), repeat=frames)
        if [key for key, _ in groupby(path) if key] == letters
    ]
    states = best_path(scores, letters, blank=0)
    if not spellings:
        assert states is None
    else:
        best = max(spellings, key=lambda path: scores[range(frames), path].sum())
        assert tuple(letters[state // 2] if state % 2 else 0 for state in states) == best


def test_words_lie_where_their_letters_are_heard(media, tone, monkeypatch):
    aligner, heard = WordAligner(media["aligner"]), "__hhi||___two__|no_o"
    assert aligner.word_spans(tone(0.05), ["far", "too", "long"], CPU)[:, 0] == pytest.approx(
        [0, 0.05 / 3, 0.1 / 3]
    )
    scores = 9.0 * np.eye(29)[[aligner.alphabet.get(letter, 0) for letter in heard]]
    monkeypatch.setattr(aligner, "encode", lambda *_: [scores])
    spans = aligner.word_spans(tone(2), ["Hi,", "2", "NOO!"], CPU)
    np.testing.assert_allclose(spans, [[0.2, 0.5], [1.0, 1.3], [1.6, 2.0]])


def test_a_span_gets_the_mean_of_its_steps_or_the_nearest():
    steps, times = np.float32([[1], [3], [8]]), np.array([0.1, 0.5, 2])
    assert average_over(np.array([[0, 1], [1.5, 1.7], [0.6, 0.7]]), steps, times).tolist() == [[2], [8], [3]]
