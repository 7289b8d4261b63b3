"""How many jobs to run at once, and where."""

import numpy as np
import torch
from loky import cpu_count

from dlmf.config.run import TrainerSettings
from dlmf.data.dataset import MultimodalDataset
from dlmf.memory import available_memory
from dlmf.runtime import choose_device, usable_gpus

# torch has 32 streams per device, and lanes must not share one.
MAX_LANES_PER_GPU = 30
BYTES_PER_JOB = 2**29
# A trial's activations and gradients, as a multiple of the features in a batch of 128.
BYTES_PER_SAMPLE_BYTE = 128 * 32

# Each worker process's device and number of lanes.
WorkerPlan = list[tuple[torch.device, int]]


def _bytes_per_job(dataset: MultimodalDataset) -> int:
    features = dataset.splits["train"].features.values()
    # The few longest clips come in small batches of their own.
    sample = sum(4 * int(np.quantile(steps.lengths, 0.99) + 1) * steps.width for steps in features)
    return BYTES_PER_JOB + BYTES_PER_SAMPLE_BYTE * sample


def lanes_that_fit(device: torch.device, dataset: MultimodalDataset) -> int:
    """Only the GPU's own worker may ask, since asking opens a context there."""
    resident = sum(values.nbytes for split in dataset.splits.values() for values in split.features.values())
    return max(1, (torch.cuda.mem_get_info(device)[0] - resident) // _bytes_per_job(dataset))


def plan_workers(
    settings: TrainerSettings,
    dataset: MultimodalDataset,
    concurrency: int | None,
    most: int = 2**16,
    bytes_to_fit: int | None = None,
) -> WorkerPlan:
    """One lane per CPU core, and many per GPU.

    Args:
        concurrency: the lanes in all. None chooses, up to `most`.
        bytes_to_fit: for a model that is fitted directly, the memory that this takes. It goes on the CPU.
    """
    device = choose_device(settings.device)
    if device.type == "cpu" or bytes_to_fit is not None:
        fitting = available_memory() // (_bytes_per_job(dataset) + (bytes_to_fit or 0))
        count = concurrency or max(1, min(cpu_count() // (settings.threads or 1), fitting, most))
        return [(torch.device("cpu"), 1)] * count
    gpus = [device] if ":" in settings.device else usable_gpus()
    shares = [len(range(place, concurrency or most, len(gpus))) for place in range(len(gpus))]
    return [(gpu, min(share, MAX_LANES_PER_GPU)) for gpu, share in zip(gpus, shares, strict=True) if share]
