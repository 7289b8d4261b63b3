"""What a run keeps between epochs: its best weights, and in last.ckpt all that resuming needs."""

import time
from pathlib import Path
from typing import Any

from torch import Tensor

from dlmf.lightning.module import FusionModule
from dlmf.runs.checkpoints import load_checkpoint, save_checkpoint
from dlmf.training.history import History

KIND = "run in progress"
# An epoch on a GPU can be quicker than saving it.
SECONDS_BETWEEN_SAVES = 2.0
# These belong to the device in hand, and not to the run.
NOT_SAVED = ("params", "fused", "capturable", "foreach")


def _from_version_1(saved: dict[str, Any], module: FusionModule) -> dict[str, Any]:
    old = saved["learner"]
    losses = zip(old["train_losses"], old["valid_losses"], strict=True)
    rows = [module.as_logged({"task": train}) | {"valid_loss": valid} for train, valid in losses]
    kept = {"model": old["model"], "best_weights": saved["best_weights"], "moments": old["optimizer"]}
    return kept | {"rows": rows, "stopped": False, "training_state": {}, "groups": [], "others": {}}


class RunState:
    """`others` are whatever else has a state_dict, by name: a scheduler, callbacks, a gradient scaler."""

    def __init__(self, path: Path, module: FusionModule, history: History) -> None:
        self.path, self.module, self.history = path, module, history
        self.best_weights: dict[str, Tensor] = {}
        self.saved_at = -float("inf")

    def keep_if_best(self) -> None:
        if self.history.best_epoch == self.history.epochs:
            weights = self.module.model.state_dict()
            self.best_weights = {name: values.clone() for name, values in weights.items()}

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self.saved_at >= SECONDS_BETWEEN_SAVES

    def save(self, optimizer: Any, others: dict[str, Any]) -> None:
        optimized = optimizer.state_dict() if optimizer else {"state": {}, "param_groups": []}
        content = {
            "model": self.module.model.state_dict(),
            "training_state": self.module.training_state(),
            "best_weights": self.best_weights,
            "rows": self.history.rows,
            "stopped": self.history.stopped,
            "moments": optimized["state"],
            "groups": [
                {k: v for k, v in group.items() if k not in NOT_SAVED} for group in optimized["param_groups"]
            ],
            "others": {name: other.state_dict() for name, other in others.items()},
        }
        save_checkpoint(self.path, KIND, content)
        self.saved_at = time.monotonic()

    def restore(self, optimizer: Any, others: dict[str, Any]) -> None:
        """From the file, if there is one."""
        if not self.path.exists():
            return
        saved = load_checkpoint(self.path, KIND)
        saved = _from_version_1(saved, self.module) if saved["version"] == 1 else saved
        self.module.model.load_state_dict(saved["model"])
        self.module.load_training_state(saved["training_state"])
        self.best_weights, self.history.rows = saved["best_weights"], saved["rows"]
        self.history.stopped = saved["stopped"]
        if optimizer:
            groups = list(optimizer.param_groups)
            optimizer.load_state_dict(optimizer.state_dict() | {"state": saved["moments"]})
            # Loading replaces the groups, to which the loop holds on.
            optimizer.param_groups = groups
            for group, values in zip(groups, saved["groups"], strict=False):
                group.update(values)
        for name, other in others.items():
            other.load_state_dict(saved["others"][name])
