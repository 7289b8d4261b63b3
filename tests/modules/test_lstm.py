import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from dlmf.modules import compiled_lstm, lstm_kernels, products
from dlmf.modules.lstm import MaskedLSTM
from dlmf.modules.shared_rows import share_rows
from dlmf.runtime import using_threads


def each_alone(masked, steps, mask):
    return torch.cat([masked.lstm(x[real])[0] for x, real in zip(steps, mask, strict=True) if real.any()])


def with_gradients(states, leaves):
    return states, *torch.autograd.grad(states.square().sum(), leaves)


@pytest.mark.parametrize("path", ["on_real_steps", "in_fixed_shape"])
@pytest.mark.parametrize("words", [None, 1, 5])
@given(
    st.integers(1, 11),
    st.integers(1, 8),
    st.sampled_from([1, 4, 7, 18]),
    st.sampled_from([0.0, 0.3, 0.6, 1.0]),
    st.booleans(),
    st.integers(0, 999),
)
def test_states_and_gradients_are_those_of_each_sequence_alone(
    path, words, batch, length, hidden, share, of_steps, seed
):
    torch.manual_seed(seed)
    masked, mask = MaskedLSTM(3, hidden), torch.rand(batch, length) < share
    steps = torch.randn(words, 3)[torch.randint(words, mask.shape)] if words else torch.randn(*mask.shape, 3)
    leaves = [*masked.parameters(), *[steps.requires_grad_(of_steps)] * of_steps]
    states = getattr(masked, path)(steps, mask)
    assert states.isfinite().all()
    with torch.no_grad():
        assert_close(getattr(masked, path)(steps, mask), states)
    if mask.any():
        alone = each_alone(masked, steps, mask)
        assert_close(*(with_gradients(y, leaves) for y in (states[mask], alone)), rtol=1e-4, atol=1e-5)
    else:
        assert not any(part.any() for part in with_gradients(states[mask], leaves))


def sentences(hidden=32):
    torch.manual_seed(0)
    mask = torch.arange(20) < torch.randint(1, 21, (37, 1))
    return MaskedLSTM(300, hidden), torch.randn(90, 300)[torch.randint(90, mask.shape)], mask


@pytest.mark.parametrize("of_steps", [False, True])
def test_products_in_bfloat16_stay_within_a_hundredth(monkeypatch, of_steps):
    monkeypatch.setattr(products, "has_fast_bfloat16", lambda device: True)
    masked, steps, mask = sentences()
    leaves = [*masked.parameters(), *[steps.requires_grad_(of_steps)] * of_steps]
    with products.bfloat16_products(True):
        short = with_gradients(masked(steps, mask)[mask], leaves)
    for found, exact in zip(short, with_gradients(each_alone(masked, steps, mask), leaves), strict=True):
        assert 1e-5 < (found - exact).norm() / exact.norm() < 1e-2


def test_threads_do_not_change_the_states(monkeypatch):
    monkeypatch.setattr(compiled_lstm, "WORK_PER_THREAD", 1)
    masked, steps, mask = sentences()
    with using_threads(3):
        found = with_gradients(masked(steps, mask), list(masked.parameters()))
    assert_close(found, with_gradients(masked(steps, mask), list(masked.parameters())), rtol=1e-4, atol=1e-4)


def test_a_long_sequence_with_huge_inputs_agrees_with_float64():
    torch.manual_seed(0)
    masked, mask = MaskedLSTM(4, 8), torch.ones(2, 3000, dtype=torch.bool)
    steps = torch.randn(2, 3000, 4) * 10.0 ** torch.randint(-3, 9, (2, 3000, 1))
    exact = copy.deepcopy(masked).double()(steps.double(), mask)
    assert_close(masked(steps, mask), exact.float(), rtol=0, atol=1e-4)


def test_padding_is_never_read_and_a_real_nan_is_not_hidden():
    masked, steps, mask = sentences()
    steps[~mask] = torch.nan
    assert all(part.isfinite().all() for part in with_gradients(masked(steps, mask), [*masked.parameters()]))
    steps[3, 0, 0] = torch.nan
    assert masked(steps, mask).isnan().any((1, 2)).nonzero().tolist() == [[3]]


def test_a_mask_of_another_shape_is_refused():
    masked, steps, mask = sentences()
    with pytest.raises(ValueError, match=r"shape \(37, 5, 300\) and a mask of \(37, 20\)"):
        masked(steps[:, :5], mask)


def test_tanh_is_numpys_to_rounding():
    points = np.concatenate([np.linspace(-12, 12, 4001), [1e-20, 1e30, -np.inf]], dtype=np.float32)
    np.testing.assert_allclose([lstm_kernels.tanh(x) for x in points], np.tanh(points), rtol=6e-7)


@given(st.lists(st.lists(st.integers(0, 2), min_size=2, max_size=2), min_size=1, max_size=40))
def test_only_equal_steps_are_merged(vectors):
    bits = np.array(vectors, np.float32).view(np.uint32)
    places, rows, distinct = (np.arange(len(bits)) for _ in range(3))
    count = lstm_kernels.find_repeats(bits, places, rows, distinct)
    assert (bits[distinct[:count][rows]] == bits).all()


def test_most_repeated_words_are_found():
    _, steps, mask = sentences()
    cells = compiled_lstm._Cells(steps.flatten(0, 1).numpy(), mask.numpy(), merges=True)
    assert len(cells.distinct) < 1.3 * 90 < len(cells.places) / 3


def test_a_model_without_an_lstm_does_not_load_numba():
    code = "import sys, dlmf.models.baselines; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@given(st.lists(st.integers(0, 30), min_size=1, max_size=40))
def test_sequences_that_share_a_row_keep_a_step_apart(lengths):
    rows, columns, width = share_rows(lengths)
    cells = [
        (row, column + step)
        for row, column, length in zip(rows, columns, lengths, strict=True)
        for step in range(length + 1 if length else 0)
    ]
    assert len(set(cells)) == len(cells)
    assert all(column <= width for _, column in cells)
