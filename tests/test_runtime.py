from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from dlmf.config.composing import compose
from dlmf.config.run import RunSettings
from dlmf.data.loading import load_dataset
from dlmf.errors import DlmfError
from dlmf.memory import available_memory
from dlmf.runtime import choose_device
from dlmf.search.hardware import plan_workers


def listed_gpus(count=1, available=True, capability=(9, 0)):
    return mock.patch.multiple(
        torch.cuda,
        device_count=lambda: count,
        is_available=lambda: available,
        get_device_capability=lambda index: capability,
        get_arch_list=lambda: ["sm_75", "sm_80", "sm_90", "compute_100"],
        mem_get_info=mock.Mock(side_effect=AssertionError("this would open a context")),
    )


@pytest.mark.parametrize(
    ("gpu", "cause"), [({"available": False}, "driver"), ({"capability": (6, 1)}, "sm_61")]
)
def test_a_gpu_that_torch_cannot_use_is_passed_over(gpu, cause, caplog):
    with listed_gpus(**gpu):
        assert choose_device("auto").type == "cpu" and cause in caplog.text
        with pytest.raises(DlmfError, match=cause):
            choose_device("cuda")


@pytest.mark.parametrize("capability", [(7, 5), (8, 6), (12, 0)])
def test_a_gpu_that_torch_has_kernels_for_is_chosen(capability):
    with listed_gpus(capability=capability):
        assert choose_device("auto") == torch.device("cuda:0")


def test_lanes_are_shared_out_over_gpus_and_direct_fits_stay_on_the_cpu(small_arrays):
    trainer, dataset = RunSettings.read(compose("train", [])).trainer, load_dataset("custom", small_arrays)
    with listed_gpus(count=2):
        assert [lanes for _, lanes in plan_workers(trainer, dataset, None)] == [30, 30]
        assert [lanes for _, lanes in plan_workers(trainer, dataset, None, most=11)] == [6, 5]
        assert plan_workers(trainer, dataset, 3, bytes_to_fit=0) == [(torch.device("cpu"), 1)] * 3


@pytest.mark.parametrize(
    ("line", "limit"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job/step", "memory/job/memory.limit_in_bytes")],
)
def test_free_memory_keeps_within_a_control_groups_limit(tmp_path, monkeypatch, line, limit):
    monkeypatch.setattr("psutil.Process.memory_info", lambda self: SimpleNamespace(rss=100))
    for name, text in {"proc/self/cgroup": line, f"sys/fs/cgroup/{limit}": "1000\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert available_memory(tmp_path) == 900
