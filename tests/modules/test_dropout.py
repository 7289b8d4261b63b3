import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from dlmf.errors import DlmfError
from dlmf.modules.dropout import Dropout


@pytest.mark.parametrize("chance", [0.001, 0.15, 0.5, 0.9])
def test_each_of_the_four_values_of_a_draw_is_dropped_independently_at_the_given_rate(chance):
    torch.manual_seed(0)
    output = Dropout(chance)(torch.ones(200_000, 4))
    dropped = output == 0
    for count in dropped.sum(0).tolist():
        assert stats.binomtest(count, len(dropped), chance).pvalue > 1e-4
    assert (torch.corrcoef(dropped.T.float()) - torch.eye(4)).abs().max() < 0.01
    assert output.max().item() == pytest.approx(1 / (1 - chance), rel=1e-3)


@given(
    st.lists(st.integers(0, 5), max_size=3),
    st.floats(0, 1, exclude_max=True),
    st.sampled_from([torch.float32, torch.float64, torch.bfloat16]),
)
def test_the_gradient_is_the_mask_and_the_seed_fixes_it(shape, chance, dtype):
    layer, values = Dropout(chance), torch.ones(shape, dtype=dtype, requires_grad=True)
    torch.manual_seed(1)
    output = layer(values)
    output.sum().backward()
    torch.manual_seed(1)
    assert output.dtype == dtype and output.isfinite().all()
    assert torch.equal(values.grad, output) and torch.equal(layer(values), output)
    assert torch.equal(layer.eval()(values), values)


@pytest.mark.parametrize("chance", [1, -0.1, "0.1", None])
def test_a_bad_chance_is_refused(chance):
    with pytest.raises(DlmfError, match="dropout must be"):
        Dropout(chance)
