from functools import partial

import pytest
import torch
from torch import nn

import dlmf
from dlmf.errors import DlmfError
from dlmf.modules.foreign import ForeignEncoder


class Mean(nn.Module):
    def __init__(self, dim, hidden):
        super().__init__()
        self.layer = nn.Linear(dim, hidden)

    def forward(self, steps, mask):
        return self.layer(steps.sum(1) / mask.sum(1, keepdim=True).clamp(min=1))


class EveryOther(nn.Module):
    def forward(self, steps, mask):
        return steps[:, ::2], mask[:, ::2]


def test_any_module_is_an_encoder_and_its_checkpoint_predicts_the_same(small_arrays, tmp_path, caplog):
    gru = {"_target_": "torch.nn.GRU", "input_size": 3, "hidden_size": 5, "batch_first": True}
    for name, audio in {"mean": Mean, "fewer": EveryOther}.items():
        run = dlmf.train(
            small_arrays, folder=tmp_path / name, encoder={"text": gru, "audio": audio}, max_epochs=1
        )
        model, tested = dlmf.load(run.checkpoint), run.predictions.query("split == 'test'")
        assert model.predict(small_arrays, split="test").prediction.tolist() == pytest.approx(
            list(tested.prediction)
        )
        assert len(model.explain(small_arrays, 1)) == 1
    assert "reads padding" not in caplog.text


def test_the_wrapper_gives_the_modules_own_output():
    encoder, steps = ForeignEncoder(partial(nn.LazyLinear, 7), 3, 99, 0.0), torch.randn(2, 4, 3)
    assert encoder.width == 7
    assert encoder(steps, torch.ones(2, 4, dtype=torch.bool))[0].equal(encoder.module(steps))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (partial(nn.GRU, 3, 4), "batch_first"),
        (partial(nn.Conv1d, 3, 4, 1), "cannot read"),
        (partial(nn.AvgPool2d, (2, 1)), "with their mask"),
    ],
)
def test_a_module_that_would_misread_a_batch_is_refused(make, message):
    with pytest.raises(DlmfError, match=message):
        ForeignEncoder(make, 3, 4, 0.0)


def test_a_module_that_reads_padding_is_pointed_out(caplog):
    ForeignEncoder(partial(nn.GRU, 3, 4, batch_first=True, bidirectional=True), 3, 4, 0.0)
    assert "reads padding" in caplog.text
