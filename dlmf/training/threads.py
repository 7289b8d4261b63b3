"""How many CPU threads help one run."""

import os

from loky import cpu_count

from dlmf.models import DirectModel
from dlmf.training.loop import Loop

# The multiplications in a forward pass that keep one more thread busy for longer than it takes to wake it.
WORK_PER_THREAD = 120_000_000


def training_threads(loop: Loop) -> int:
    """From sizes and never from a clock, so that a run on one machine always gives the same digits."""
    settings = loop.settings
    if settings.threads or settings.devices > 1 or loop.lane.device.type != "cpu":
        return settings.threads or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    cores = int(limit) if limit.isdecimal() else cpu_count(only_physical_cores=True)
    return max(1, min(int(_work(loop) // WORK_PER_THREAD), cores))


def _work(loop: Loop) -> float:
    model, split = loop.module.model, loop.samples.split
    if isinstance(model, DirectModel):
        # Each number of a kernel matrix takes many multiplications, so this errs on the low side.
        return model.bytes_to_fit(len(split))
    # Most weights meet each step of a sequence, and the shortest sequence keeps this from promising too much.
    steps = min((one.lengths.mean() for one in split.features.values() if one.length > 1), default=1)
    weights = sum(weight.numel() for weight in model.parameters())
    return weights * steps * min(loop.settings.batch_size, len(split))
