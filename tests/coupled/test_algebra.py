import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from dlmf.coupled.solver.algebra import DimensionTree, reconstruct
from tests.coupled.helpers import full


@given(st.lists(st.integers(1, 5), min_size=2, max_size=5), st.integers(1, 4), st.booleans())
def test_products_equal_those_of_the_full_tensor(shape, rank, shared):
    random = np.random.default_rng(0)
    tensors = random.normal(size=(1 if shared else 3, *shape))
    factors = [torch.tensor(random.normal(size=(3, rank, rows))) for rows in shape]
    tree = DimensionTree(torch.tensor(tensors))
    for mode in range(len(shape)):
        result = tree.mttkrp(factors, mode)
        for start in range(3):
            own = [factor[start].T.clone().requires_grad_() for factor in factors]
            (full(own) * torch.tensor(tensors[0 if shared else start])).sum().backward()
            torch.testing.assert_close(result[start].T, own[mode].grad)
            torch.testing.assert_close(reconstruct(factors)[start], full(own).detach())
        # The tree must notice that a factor has changed.
        factors[mode] = torch.tensor(random.normal(size=factors[mode].shape))
