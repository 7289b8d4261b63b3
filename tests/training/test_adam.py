import copy

import pytest
import torch
from torch import nn

from dlmf.training.adam import Stepper


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW, torch.optim.SGD])
@pytest.mark.parametrize("skipped", [(), (0, 3)])
def test_the_steps_are_torchs_own_to_the_last_bit(kind, skipped):
    """Two groups, a schedule, and a layer that sometimes has no gradient."""
    torch.manual_seed(0)
    start, batches, ends = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3)), torch.randn(7, 5, 3), []
    for make in (Stepper, lambda optimizer: optimizer.step):
        model = copy.deepcopy(start)
        groups = [{"params": model[0].parameters(), "lr": 0.01}, {"params": model[1].parameters()}]
        optimizer = kind(groups, lr=0.1, weight_decay=0.1, fused=True)
        schedule, step = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8), make(optimizer)
        for number, batch in enumerate(batches):
            optimizer.zero_grad()
            (model[0] if number in skipped else model)(batch).square().sum().backward()
            step()
            schedule.step()
        ends.append((model.state_dict(), optimizer.state_dict()["state"]))
    torch.testing.assert_close(*ends, rtol=0, atol=0)
