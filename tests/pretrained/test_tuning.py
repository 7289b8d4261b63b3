import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
import transformers

import dlmf
from dlmf.errors import DlmfError
from dlmf.inference.robustness import measure_run
from dlmf.models.tuned_text import FAMILIES, TunedLayers
from dlmf.pretrained.settings import TextSettings
from dlmf.pretrained.text import TextEncoder


@pytest.fixture
def train(roberta, spoken, tmp_path):
    def run(name="run", data=spoken, **settings):
        text = {"text_encoder": "roberta", "text_encoder.model": roberta, "layer": 3}
        return dlmf.train(data, folder=tmp_path / name, root=tmp_path, **text | {"max_epochs": 2} | settings)

    return run


def encoder_in(folder):
    return TextEncoder(TextSettings(model=str(folder), layer=3, max_tokens=32, tuned_layers=2))


@pytest.mark.parametrize(
    ("family", "changes"), [(name, {}) for name in FAMILIES] + [("bert", {"hidden_act": "relu"})]
)
def test_frozen_then_tuned_layers_are_the_librarys_model(family, changes, tiny_model):
    folder = tiny_model(family, **changes)
    encoder = encoder_in(folder)
    ids, mask = torch.randint(5, 12, (5, 9)), torch.arange(9) < torch.tensor([[9], [2], [3], [0], [4]])
    expected = transformers.AutoModel.from_pretrained(folder)(ids, mask.long()).last_hidden_state
    layers, steps = TunedLayers.copy_of(encoder).eval(), encoder.hidden_states(ids, mask)[-1]
    for found in (layers.in_shared_rows(steps, mask), layers.in_fixed_shape(steps, mask)):
        torch.testing.assert_close(found, expected * mask[..., None], atol=1e-4, rtol=0)
    assert not layers(steps, torch.zeros_like(mask)).any()


@pytest.mark.parametrize(
    ("family", "changes"), [("gpt2", {}), ("albert", {}), ("mpnet", {}), ("bert", {"is_decoder": True})]
)
def test_other_layers_are_refused(family, changes, tiny_model):
    with pytest.raises(DlmfError, match="only layers like BERT's"):
        TunedLayers.copy_of(encoder_in(tiny_model(family, **changes)))


def test_tuned_layers_move_at_their_own_rate_and_without_decay(train, roberta):
    start = TunedLayers.copy_of(encoder_in(roberta)).state_dict()
    run = train(tuned_layers=2, max_epochs=1, batch_size=64, **{"text_encoder.learning_rate": 1e-5})
    predictor = dlmf.load(run.checkpoint).predictor
    end = predictor.members[0].layers.state_dict()
    # Adam's first step is at most the learning rate.
    assert max((end[name] - start[name]).abs().max() for name in start) == pytest.approx(1e-5, rel=0.05)
    assert (predictor.standardiser.scalers["text"].gain == 1).all()
    with pytest.raises(DlmfError, match=r"text_encoder\.learning_rate"):
        train(tuned_layers=2, max_epochs=1, batch_size=64, **{"text_encoder.learning_rate": 1e-4})


@pytest.mark.parametrize(("name", "tuned_layers"), [("dual_lmf", 0), ("dual_lmf", 2), ("bc_lstm", 1)])
def test_a_checkpoint_predicts_and_explains_from_transcripts(name, tuned_layers, train, spoken, monkeypatch):
    run = train(model=name, tuned_layers=tuned_layers)
    monkeypatch.setattr("dlmf.inference.trained.MAX_EVALUATION_SAMPLES", 7)
    model, expected = dlmf.load(run.checkpoint), run.predictions.query("split == 'test'").prediction
    np.testing.assert_allclose(model.predict(spoken["test"]).prediction, expected, atol=1e-5)
    explanation = model.explain(spoken["test"], samples=1)[0]
    assert explanation.values[0] == pytest.approx(expected.iloc[0], abs=1e-5)
    assert explanation.modalities["text"].words[1:-1] == spoken["test"]["transcripts"][0].split()
    table = pd.read_csv(measure_run(run.folder, spoken)).query("level == '0' and metric == 'mae'")
    assert table.value.tolist() == pytest.approx([run.metrics["test"]["mae"]] * 2)
    with pytest.raises(DlmfError, match="needs transcripts"):
        model.predict({"audio": spoken["test"]["audio"]})


@pytest.mark.parametrize("tuned_layers", [0, 1])
def test_a_checkpoint_gives_text_its_context_again(tuned_layers, train, spoken, monkeypatch, caplog):
    with pytest.raises(DlmfError, match="context needs"):
        train(context_before=2)
    for part in spoken.values():
        part["positions"] = np.arange(len(part["labels"]))[::-1]
    run = train(tuned_layers=tuned_layers, context_before=2, context_after=1)
    monkeypatch.setattr("dlmf.inference.trained.MAX_EVALUATION_SAMPLES", 3)
    model, expected = dlmf.load(run.checkpoint), run.predictions.query("split == 'test'").prediction
    np.testing.assert_allclose(model.predict(spoken["test"]).prediction, expected, atol=1e-5)
    assert model.explain(spoken["test"], samples=1)[0].values[0] == pytest.approx(expected.iloc[0], abs=1e-5)
    alone = model.predict({name: spoken["test"][name] for name in ("transcripts", "audio")}).prediction
    assert not np.allclose(alone, expected, atol=1e-5) and "without context" in caplog.text


def test_text_alone_is_learnt_and_the_encoder_may_move_but_not_change(train, roberta, tiny_model, tmp_path):
    copy = shutil.copytree(roberta, tmp_path / "copy")
    trainer = {"max_epochs": 50, "patience": 20, "batch_size": 16, "weight_decay": 1e-3}
    run = train(modalities=["text"], layer=1, **trainer, **{"text_encoder.model": copy})
    assert run.metrics["test"]["mae"] < 0.6 * run.record["floor"]["test"]["mae"]
    shutil.rmtree(copy)
    data = {"transcripts": ["good good good", "bad film", ""]}
    predictions = dlmf.load(run.checkpoint, text_model=roberta).predict(data).prediction
    assert predictions[0] > predictions[1]
    for moved, message in [(None, "no text encoder at"), (tiny_model(seed=1), "are not those")]:
        with pytest.raises(DlmfError, match=message):
            dlmf.load(run.checkpoint, text_model=moved).predict(data)


def test_a_sweep_fine_tunes_in_spawned_workers_and_saves_an_ensemble(roberta, spoken, tmp_path, monkeypatch):
    monkeypatch.setattr("dlmf.training.processes._can_fork", lambda threads: False)
    text = {"text_encoder": "roberta_tuned", "text_encoder.model": roberta, "layer": 2, "tuned_layers": 1}
    search = {"trials": 1, "final_seeds": 2, "concurrency": 1, "max_epochs": 1}
    sweep = dlmf.sweep(spoken, folder=tmp_path / "sweep", root=tmp_path, **text, **search)
    table = dlmf.load(sweep.checkpoint).predict(spoken["test"])
    error = (table.label - table.prediction).abs().mean()
    assert error == pytest.approx(sweep.metrics["test_ensemble"]["mae"], abs=1e-5)


def test_models_that_cannot_use_the_encoder_are_refused(train):
    with pytest.raises(DlmfError, match="tokens are not"):
        train(model="mv_lstm")
    with pytest.raises(DlmfError, match="no gradient steps"):
        train(model="svm", tuned_layers=1)


def test_the_exported_graph_reads_token_ids(train, spoken, roberta, tmp_path):
    model, data = dlmf.load(train(tuned_layers=1, layer=2).checkpoint), spoken["test"]
    session = onnxruntime.InferenceSession(model.export(tmp_path / "model.onnx"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(roberta)
    tokens = tokenizer(data["transcripts"], padding=True, return_tensors="np")
    inputs = {"text": tokens.input_ids, "text_mask": tokens.attention_mask == 1, "audio": data["audio"]}
    np.testing.assert_allclose(session.run(None, inputs)[0][:, 0], model.predict(data).prediction, atol=1e-4)


@pytest.mark.cuda
def test_fine_tuning_with_modality_dropout_is_captured(train, caplog):
    train(tuned_layers=2, modality_dropout=0.2, device="cuda", max_epochs=3)
    assert "cannot be captured" not in caplog.text


def test_memory_stays_flat_while_batches_change_shape():
    code = """
import psutil, torch
from dlmf.models.tuned_text import TunedLayers
from dlmf.runtime import limit_kernel_caches
limit_kernel_caches()
torch.set_num_threads(1)
torch.manual_seed(0)
layers = TunedLayers(1, width=256, heads=4, inner_width=1024, epsilon=1e-5)
for weight in layers.parameters():
    torch.nn.init.normal_(weight, std=0.02)
for step in range(121):
    mask = torch.arange(100) < torch.empty(32, 1).log_normal_(2.4, 0.6).clamp(min=2)
    layers(torch.ones(32, 100, 256), mask).sum().backward()
    if step in (20, 120):
        print(psutil.Process().memory_info().rss)
"""
    early, late = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert late - early < 100e6


def test_training_goes_on_where_the_cache_cannot_be_written(train, tmp_path, caplog):
    (tmp_path / "prepared").touch()
    assert train().finished
    assert "was not cached" in caplog.text
