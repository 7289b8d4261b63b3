import numpy as np
import pytest
import torch

import dlmf
from dlmf.training import loop, threads


@pytest.mark.parametrize(
    ("settings", "variable", "expected"),
    [
        ({"model.hidden.text": 8}, None, 1),
        ({}, None, 3),
        ({}, "2", 2),
        ({"threads": 1}, None, 1),
    ],
)
def test_only_a_large_model_takes_more_cores(monkeypatch, tmp_path, settings, variable, expected):
    seen, step = set(), loop.GradientLoop.step
    monkeypatch.setattr(loop.GradientLoop, "step", lambda *a: (seen.add(torch.get_num_threads()), step(*a)))
    monkeypatch.setattr(threads, "cpu_count", lambda only_physical_cores: 3)
    monkeypatch.setattr(threads, "WORK_PER_THREAD", 500_000)
    monkeypatch.setenv("OMP_NUM_THREADS", variable or "")
    random = np.random.default_rng(0)
    data = {"text": random.normal(size=(60, 6, 5)), "labels": random.normal(size=60)}
    dlmf.train(data, max_epochs=1, folder=tmp_path, **settings)
    assert seen == {expected} and torch.get_num_threads() == 1
