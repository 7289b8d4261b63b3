"""Adam's step on the CPU without torch's Python around its kernel, which for a small model takes longer."""

from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, AdamW, Optimizer


class Stepper:
    """`optimizer.step()`, to the last bit. Restore the optimizer's state before the first call."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer, groups = optimizer, optimizer.param_groups
        self.weights = [weight for group in groups for weight in group["params"]]
        self.is_plain = (
            type(optimizer) in (Adam, AdamW)
            and all(group["params"] and group["fused"] and not group["amsgrad"] for group in groups)
            and all(weight.is_cpu and weight.dtype == torch.float32 for weight in self.weights)
        )
        self.states: list[list[list[Tensor]]] = []
        self.one = torch.ones(())

    def __call__(self) -> None:
        is_plain = self.is_plain and all(weight.grad is not None for weight in self.weights)
        if is_plain and self.states:
            for group, state in zip(self.optimizer.param_groups, self.states, strict=True):
                self._step(group, *state)
            return
        self.optimizer.step()
        if is_plain:
            known, names = self.optimizer.state, ("exp_avg", "exp_avg_sq", "step")
            self.states = [
                [[known[weight][name] for weight in group["params"]] for name in names]
                for group in self.optimizer.param_groups
            ]

    @torch.no_grad()
    def _step(self, group: dict[str, Any], means: list[Tensor], squares: list[Tensor], steps: Any) -> None:
        weights, (beta1, beta2) = group["params"], group["betas"]
        kernel = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
        settings = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
        torch._foreach_add_(steps, [self.one] * len(steps))
        gradients = [weight.grad for weight in weights]
        kernel(weights, gradients, means, squares, [], steps, beta1=beta1, beta2=beta2, **settings)
