from itertools import product

import numpy as np
import pytest
import torch

import dlmf
from dlmf.data.benchmarks.demo import generate_demo, planted_steps
from dlmf.errors import DlmfError
from dlmf.fusion import FTLMF


def test_attention_finds_the_demos_planted_steps(tmp_path):
    run = dlmf.train("demo", folder=tmp_path, model="dual_lmf")
    explanations, test = (
        dlmf.load(run.checkpoint).explain("demo", samples=100),
        generate_demo().splits["test"],
    )
    for name in test.features:
        parts = [explanation.modalities[name] for explanation in explanations]
        found = [part.steps[part.attention.argmax()] for part in parts]
        assert np.mean(found == planted_steps(test, name)[:100]) >= 0.9


@pytest.mark.parametrize("name", ["dual_lmf", "ft_lmf", "lmf", "bc_lstm", "marn"])
def test_changes_are_those_of_predicting_again(name, trained, labelled):
    model, data = dlmf.load(trained(name).checkpoint), labelled()["test"]
    (explanation,) = model.explain(data, samples=["5"])
    audio, before = explanation.modalities["audio"], model.predict(data).prediction[5]
    assert explanation.values[0] == pytest.approx(before, abs=1e-5)
    assert audio.steps.tolist() == np.flatnonzero(data["audio"][5].any(1)).tolist()
    for steps, change in [(slice(None), audio.change), *zip(audio.steps, audio.step_changes, strict=True)]:
        cut = data["audio"].copy()
        cut[5, steps] = 0
        assert model.predict(data | {"audio": cut}).prediction[5] - before == pytest.approx(
            change[0], abs=1e-5
        )
    if name in ("dual_lmf", "ft_lmf"):
        assert audio.attention.sum() == pytest.approx(1)
    else:
        assert audio.attention is None


@pytest.mark.parametrize("lengths", [(3,), (2, 3), (2, 3, 4), (3, 2, 4, 2)])
@torch.no_grad()
def test_ft_lmfs_attention_is_the_marginal_of_its_softmax(lengths):
    torch.manual_seed(0)
    fusion = FTLMF({str(number): 3 for number in range(len(lengths))}, out_dim=2)
    steps, masks = fusion.prepare({str(number): torch.randn(1, t, 3) for number, t in enumerate(lengths)})
    factors, scores = fusion.factors(values[0] for values in steps), torch.empty(lengths)
    for group in product(*map(range, lengths)):
        chosen = torch.stack([factor[step] for factor, step in zip(factors, group, strict=True)])
        scores[group] = fusion.scorer(chosen.prod(0).sum(1))
    weights = scores.exp() / scores.exp().sum()
    for axis, found in enumerate(fusion.attention(steps, masks)):
        torch.testing.assert_close(found[0], torch.stack([part.sum() for part in weights.unbind(axis)]))


def test_words_are_shown_only_where_they_fit_the_steps(trained, arrays):
    data = arrays(3) | {"transcripts": ["a $b$ c", "one unknown three", "far too many words for it"]}
    data["text"] = np.ones((3, 4, 5)) * np.array([[0, 1, 1, 1], [0, 1, 0, 1], [1, 1, 1, 1]])[:, :, None]
    explanations = dlmf.load(trained().checkpoint).explain(data)
    assert [each.modalities["text"].words for each in explanations] == [
        ["a", "$b$", "c"],
        ["one", "three"],
        None,
    ]
    labels = explanations[0].plot().axes[0].get_xticklabels()
    assert [(label.get_text(), label.get_parse_math()) for label in labels][1] == ("$b$", False)


def test_a_class_is_explained_by_its_probability_and_an_empty_modality_changes_nothing(trained, arrays):
    model, data = dlmf.load(trained(kind="classes").checkpoint), arrays(1) | {"video": np.zeros((1, 4, 2))}
    (explanation,), row = model.explain(data), model.predict(data).iloc[0]
    assert explanation.targets == [row.prediction]
    assert explanation.values[0] == pytest.approx(row[f"probability_{row.prediction}"], abs=1e-6)
    assert explanation.modalities["video"].change[0] == pytest.approx(0, abs=1e-6)
    assert "it has none" in explanation.plot().axes[-1].get_title("left")
    with pytest.raises(DlmfError, match="no sample 'x'"):
        model.explain(data, samples=["x"])
