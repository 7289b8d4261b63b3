import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from dlmf.modules.lstm import MaskedLSTM, stretch_for
from dlmf.modules.shared_rows import share_rows


@pytest.mark.parametrize("path", ["in_shared_rows", "in_fixed_shape"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@given(st.integers(1, 9), st.integers(1, 8), st.sampled_from([0.0, 0.3, 0.6, 1.0]), st.integers(0, 999))
def test_states_and_gradients_are_those_of_each_sequence_alone(path, dtype, batch, length, share, seed):
    torch.manual_seed(seed)
    masked = MaskedLSTM(3, 4).to(dtype)
    steps = torch.randn(batch, length, 3, dtype=dtype, requires_grad=True)
    mask = torch.rand(batch, length) < share
    states = getattr(masked, path)(steps, mask)
    assert states.isfinite().all()
    if mask.any():
        alone = torch.cat(
            [masked.lstm(x[real])[0] for x, real in zip(steps, mask, strict=True) if real.any()]
        )
        assert_close(states[mask], alone)
        leaves = [steps, *masked.parameters()]
        assert_close(*(torch.autograd.grad(y.square().sum(), leaves) for y in (states[mask], alone)))


@given(st.lists(st.integers(0, 30), min_size=1, max_size=40), st.floats(1, 3))
def test_sequences_that_share_a_row_keep_a_step_apart(lengths, stretch):
    rows, columns, width = share_rows(lengths, stretch)
    cells = [
        (row, column + step)
        for row, column, length in zip(rows, columns, lengths, strict=True)
        for step in range(length + 1 if length else 0)
    ]
    assert len(set(cells)) == len(cells)
    assert all(column <= width for _, column in cells)


@given(st.integers(9, 200), st.integers(1, 500))
def test_unpadded_sequences_take_no_more_cells_than_their_steps(count, length):
    rows, _, width = share_rows([length] * count, stretch_for([length] * count))
    assert (max(rows) + 1) * width == count * length
