import numpy as np
import pytest
import torch

import dlmf
from dlmf.data.batches import Inputs
from dlmf.errors import DlmfError
from dlmf.modules.modality_dropout import drop_modalities


@pytest.mark.parametrize("leading", [(6000,), (100, 60)])
def test_modalities_go_whole_at_the_given_rate_and_one_always_stays(leading):
    torch.manual_seed(0)
    masks = {name: torch.ones(*leading, 2, dtype=torch.bool) for name in "abc"}
    masks["c"][:] = False
    features, kept = drop_modalities(
        Inputs({name: mask[..., None] * 2.0 for name, mask in masks.items()}, masks), 0.4
    )
    assert (kept["a"] | kept["b"]).all()
    assert not kept["c"].any()
    for name in "ab":
        assert torch.equal(kept[name][..., 0], kept[name][..., 1])
        assert torch.equal(features[name][..., 0], kept[name] * 2.0)
        assert kept[name].float().mean() == pytest.approx(1 - 0.4 + 0.4**2 / 2, abs=0.02)


def test_it_teaches_a_model_to_do_without_a_modality(tmp_path):
    random = np.random.default_rng(0)
    labels = random.normal(size=400)
    data = {name: labels + random.normal(0, 0.3, 400) for name in ("audio", "video")} | {"labels": labels}
    errors = []
    for chance in (0, 0.4):
        settings = {
            "modality_dropout": chance,
            "dropout": 0.0,
            "max_epochs": 25,
            "trainer.learning_rate": 0.01,
        }
        run = dlmf.train(data, folder=tmp_path / str(chance), model="lmf", **settings)
        table = dlmf.load(run.checkpoint).predict(data, modalities=["video"], make_splits=True, split="test")
        errors.append((table.label - table.prediction).abs().mean())
    assert errors[1] < 0.6 * errors[0]
    with pytest.raises(DlmfError, match="modality_dropout must be"):
        dlmf.train(data, folder=tmp_path / "bad", modality_dropout=1)
