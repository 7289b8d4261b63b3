"""The optimizer and the schedule that a run's settings describe."""

import inspect
import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from dlmf.build import Factory, factory
from dlmf.config.run import RunSettings
from dlmf.errors import DlmfError
from dlmf.tasks import higher_is_better


class Schedule(NamedTuple):
    scheduler: LRScheduler
    interval: Literal["step", "epoch"]


def _accepted(make: Factory, **offered: Any) -> dict[str, Any]:
    """Those of the offered arguments that the class takes, and that its settings leave open."""
    names = inspect.signature(make.func).parameters.keys() - make.keywords.keys()
    return {name: value for name, value in offered.items() if name in names}


def build_optimizer(
    settings: RunSettings, groups: Iterable[dict[str, Any]], fused: bool, capturable: bool = False
) -> Optimizer:
    """`fused` and `capturable` hold where the class has them."""
    make, trainer = factory(settings.optimizer, Optimizer), settings.trainer
    for name, ours in (("lr", "learning_rate"), ("weight_decay", "weight_decay")):
        if name in make.keywords:
            raise DlmfError(f"no setting 'optimizer.{name}'; use trainer.{ours}")
    if not (decay := _accepted(make, weight_decay=trainer.weight_decay)) and trainer.weight_decay:
        raise DlmfError(f"{make.func.__name__} has no weight decay; set trainer.weight_decay=0")
    speed = _accepted(make, fused=fused or None, capturable=capturable)
    return make(groups, lr=trainer.learning_rate, **decay, **speed)


def build_schedule(settings: RunSettings, optimizer: Optimizer, steps: float, epochs: int) -> Schedule | None:
    """`steps` and `epochs` are the most that training may take. A scheduler gets its own as `total_steps`."""
    section = dict(settings.scheduler)
    if section == {"name": "none"}:
        return None
    if (interval := section.pop("interval", "epoch")) not in ("step", "epoch"):
        raise DlmfError(f"scheduler.interval must be step or epoch, not {interval!r}")
    make = factory(section, LRScheduler)
    offered = _accepted(make, total_steps=steps if interval == "step" else epochs)
    if not all(0 < total < math.inf for total in offered.values()):
        raise DlmfError(f"{make.func.__name__} needs to know when training ends; give the Trainer max_epochs")
    if ReduceLROnPlateau in inspect.getmro(make.func):  # type: ignore[arg-type]
        if interval == "step":
            raise DlmfError("a scheduler that follows a metric needs scheduler.interval=epoch")
        offered |= _accepted(make, mode="max" if higher_is_better(settings.trainer.monitor) else "min")
    return Schedule(make(optimizer, **offered), interval)
