import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from dlmf.data.loading import load_dataset
from dlmf.errors import DlmfError
from dlmf.pretrained.settings import TextSettings
from dlmf.pretrained.text import TextEncoder
from dlmf.pretrained.text_features import encode_dataset

TRANSCRIPTS = ["a very good film", "bad plots", " ", "the film " * 5, "good", "a very bad bad film"]


def encode(folder, cache, layer=2, transcripts=TRANSCRIPTS, max_tokens=32):
    data = {"audio": np.ones((len(transcripts), 2)), "transcripts": transcripts}
    encoder = TextEncoder(TextSettings.read({"model": str(folder), "layer": layer, "max_tokens": max_tokens}))
    return encode_dataset(
        load_dataset("custom", data, make_splits=False), encoder, cache, torch.device("cpu")
    )


@pytest.mark.parametrize(
    ("family", "layer"),
    [("roberta", 0), ("roberta", 2), ("bert", 3), ("distilbert", 1), ("gpt2", 2), ("albert", 2)],
)
def test_features_are_the_layers_output_for_each_transcript_alone(family, layer, tiny_model, tmp_path):
    folder = tiny_model(family)
    split = encode(folder, tmp_path, layer).splits["test"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    network = transformers.AutoModel.from_pretrained(folder).requires_grad_(False)
    assert list(split.features) == ["text", "audio"]
    for text, steps, mask in zip(TRANSCRIPTS, split.padded()[0]["text"], split.masks["text"], strict=True):
        ids = tokenizer(text, return_tensors="pt").input_ids
        expected = network(ids, output_hidden_states=True).hidden_states[layer][0]
        np.testing.assert_allclose(steps[mask], expected if text.strip() else expected[:0], atol=1e-4)


def test_the_cache_is_used_and_follows_all_that_decides_the_features(roberta, tiny_model, tmp_path):
    first, again = encode(roberta, tmp_path), encode(shutil.copytree(roberta, tmp_path / "moved"), tmp_path)
    assert "_parts" in vars(first.encoder)
    assert "_parts" not in vars(again.encoder)
    assert again.fingerprint == first.fingerprint

    next(tmp_path.glob("text-*/*.npz")).write_bytes(b"PK\x03\x04 cut short")
    mended = encode(roberta, tmp_path)
    np.testing.assert_array_equal(
        mended.splits["test"].padded()[0]["text"], again.splits["test"].padded()[0]["text"]
    )

    others = [
        encode(roberta, tmp_path, layer=1),
        encode(roberta, tmp_path, max_tokens=5),
        encode(roberta, tmp_path, transcripts=TRANSCRIPTS[::-1]),
        encode(tiny_model(seed=1), tmp_path),
    ]
    assert len({dataset.fingerprint for dataset in [first, *others]}) == 5
    assert ["_parts" in vars(dataset.encoder) for dataset in others] == [True, True, False, True]


def test_a_checkpoint_finds_its_revision_after_the_name_has_moved_on(
    roberta, tiny_model, tmp_path, monkeypatch
):
    repository = tmp_path / "models--someone--model"
    commits = {"a" * 40: roberta, "b" * 40: tiny_model(seed=1)}
    for commit, folder in commits.items():
        shutil.copytree(folder, repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    (repository / "refs/main").write_text("a" * 40)
    stored = encode("someone/model", tmp_path).encoder.describe()
    (repository / "refs/main").write_text("b" * 40)
    assert encode("someone/model", tmp_path).encoder.files.digest != stored["digest"]
    assert TextEncoder.restore(stored).files.folder.name == "a" * 40


@given(st.integers(0, 3), st.integers(0, 3), st.permutations(range(6)))
def test_context_is_the_mean_of_a_groups_nearest_segments(roberta, tmp_path_factory, before, after, order):
    cache, groups = tmp_path_factory.getbasetemp() / "context", np.array(list("aaaabb"))
    data = {
        "audio": np.ones((6, 2)),
        "transcripts": TRANSCRIPTS,
        "groups": groups,
        "positions": 10 * np.array(order),
    }
    settings = TextSettings(
        model=str(roberta), layer=2, max_tokens=32, context_before=before, context_after=after
    )
    dataset = load_dataset("custom", data, make_splits=False)
    found = encode_dataset(dataset, TextEncoder(settings), cache, torch.device("cpu")).splits["test"]
    plain = encode(roberta, cache).splits["test"].features["text"]
    for row in range(6):
        group = sorted(np.flatnonzero(groups == groups[row]), key=order.__getitem__)
        near = [other for place, other in enumerate(group) if -before <= place - group.index(row) <= after]
        means = [plain[other].mean(0) for other in near if other != row and len(plain[other])]
        shift = 0.3 * (np.mean(means, 0) - plain[row].mean(0)) if means and len(plain[row]) else 0
        np.testing.assert_allclose(found.features["text"][row], plain[row] + shift, atol=1e-5)


def test_tokens_are_cut_to_what_the_model_holds_and_text_stays_text(roberta, tmp_path, caplog):
    dataset = encode(roberta, tmp_path, transcripts=["good " * 100, "BAD  PLOTS [PAD]"], max_tokens=128)
    assert dataset.splits["test"].masks["text"].sum(1).tolist() == [38, 8]
    assert "1 transcripts" in caplog.text
    assert dataset.encoder.words("BAD  PLOTS [PAD]") == [
        "[CLS]",
        "bad",
        "plot",
        "s",
        "[",
        "pad",
        "]",
        "[SEP]",
    ]


def test_bad_encoders_are_refused(roberta, tmp_path):
    def changed(name, **settings):
        folder = shutil.copytree(roberta, tmp_path / name)
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(config | settings))
        return folder

    (changed("cut") / "model.safetensors").write_bytes(b"12345678")
    for path in changed("mute").glob("tokenizer*"):
        path.unlink()
    for folder, layer, message in [
        (tmp_path / "nowhere", 1, "no text encoder at"),
        (tmp_path, 1, "needs a config.json"),
        (roberta, 4, "layer is 4, but .* has 3"),
        (roberta, -1, "layer must be"),
        (tmp_path / "cut", 1, "cannot load"),
        (tmp_path / "mute", 1, "vocabulary|cannot load"),
        (changed("deeper", num_hidden_layers=4), 1, "lack weights"),
        (changed("code", auto_map={"AutoModel": "mine.Model"}), 1, "brings its own code"),
    ]:
        with pytest.raises(DlmfError, match=message):
            encode(folder, tmp_path / "cache", layer)
