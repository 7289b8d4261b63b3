import torch
from torch.utils.flop_counter import FlopCounterMode

from dlmf.fusion import FTLMF, LMF, TFN, DualLMF
from dlmf.paper.flops import count_flops


def test_counts_equal_those_worked_out_by_hand():
    means = 3 * (20 * 32 + 32)
    assert count_flops(TFN, 3) == means + 33**2 + 33**3 + 2 * 33**3 + 1
    assert count_flops(LMF, 3) == means + 3 * 4 * (2 * 32 + 1) + 2 * 4 + 4 + 1
    project, score, softmax, attend = 20 * 4 * 65, 20 * 4 * (9 + 1 + 8), 3 * 20 * 4, 2 * 20 * 16
    assert count_flops(DualLMF, 3) == 3 * (project + score + softmax + attend) + 2 * 16 + 16 + 1 + 1


def test_ft_lmf_counts_the_matrix_products_that_torch_sees_on_real_numbers_and_a_few_more_per_cell():
    features = {name: torch.randn(1, 20, 32) for name in "abc"}
    with FlopCounterMode(display=False) as counter:
        FTLMF(dict.fromkeys(features, 32), 1)(features)
    assert 0 < count_flops(FTLMF, 3) - counter.get_total_flops() < 9 * 20**3
