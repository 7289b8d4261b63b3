"""How many jobs to run at once, and where."""

import psutil
import torch
from loky import cpu_count

from dlmf.data.dataset import MultimodalDataset
from dlmf.training.settings import TrainerSettings, choose_device

# torch has 32 streams per device, and lanes must not share one.
MAX_LANES_PER_GPU = 30
BYTES_PER_JOB = 2**29
# A trial's activations and gradients, as a multiple of the features in a batch of 128.
BYTES_PER_SAMPLE_BYTE = 128 * 32


def _bytes_per_job(dataset: MultimodalDataset) -> int:
    sample = sum(values[0].nbytes for values in dataset.splits["train"].features.values())
    return BYTES_PER_JOB + BYTES_PER_SAMPLE_BYTE * sample


def plan_workers(
    settings: TrainerSettings, dataset: MultimodalDataset, concurrency: int | None, extra_bytes: int = 0
) -> list[tuple[torch.device, int]]:
    """Each worker process's device and number of lanes: one lane per CPU core, and many per GPU.

    Args:
        extra_bytes: the host memory that a job takes beyond the usual.
    """
    device = choose_device(settings.device)
    if device.type == "cpu":
        fitting = psutil.virtual_memory().available // (_bytes_per_job(dataset) + extra_bytes)
        return [(device, 1)] * (concurrency or max(1, min(cpu_count() // settings.threads, fitting)))

    indices = [device.index] if ":" in settings.device else list(range(torch.cuda.device_count()))
    if concurrency is None:
        resident = sum(
            values.nbytes for split in dataset.splits.values() for values in split.features.values()
        )
        free = [torch.cuda.mem_get_info(index)[0] - resident for index in indices]
        lanes = [max(1, room // _bytes_per_job(dataset)) for room in free]
    else:
        lanes = [len(range(place, concurrency, len(indices))) for place in range(len(indices))]
    return [
        (torch.device("cuda", index), min(count, MAX_LANES_PER_GPU))
        for index, count in zip(indices, lanes, strict=True)
        if count
    ]
