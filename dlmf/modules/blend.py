"""A weighted sum of several heads' outputs, with weights that are fitted on the validation split."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.tasks import Task

# The pull of each log-weight towards an even share, in samples' losses. It matters on small splits.
PULL = 0.2
ITERATIONS = 20
# Standard errors by which a head must agree with the labels, to count as informative.
SIGNIFICANT = 3.0


@torch.enable_grad()
def fit_weights(outputs: Tensor, targets: Tensor, task: Task) -> Tensor:
    """The positive weights, (heads), that give (samples, heads, out_dim) outputs the least loss."""
    logs = torch.zeros(outputs.shape[1], requires_grad=True)
    # Rprop needs only the gradient's signs, so neither the loss's scale nor its corners matter.
    optimizer = torch.optim.Rprop([logs], lr=0.2, step_sizes=(1e-3, 0.5))
    for _ in range(ITERATIONS):
        optimizer.zero_grad()
        loss = task.loss(logs.exp() @ outputs / len(logs), targets)
        (loss + PULL * logs.square().sum() / len(targets)).backward()
        optimizer.step()
    return logs.detach().exp() / len(logs)


@torch.enable_grad()
def _agrees(outputs: Tensor, targets: Tensor, task: Task) -> Tensor:
    """Per head, the score test of whether a little of its output improves on a constant."""
    constant = torch.zeros_like(outputs[:, 0], requires_grad=True)
    (slopes,) = torch.autograd.grad(task.loss(constant, targets), constant)
    gains = -((outputs - outputs.mean(0)) * (slopes - slopes.mean(0)).unsqueeze(1)).sum(2)
    return gains.sum(0) > SIGNIFICANT * gains.square().sum(0).sqrt()


class Blend(nn.Module):
    """From (batch, heads, out_dim) to (batch, out_dim). Training calls `fit` after each epoch.

    On the training split, a head that has memorised noise looks as good as any, so gradients cannot tell.

    Args:
        heads: each head's source, such as a modality, and its own name.
        even: keep the weights equal.

    Attributes:
        informative: per head, whether it has yet done better than chance on validation.
    """

    weights: Tensor
    informative: Tensor

    def __init__(self, heads: Sequence[tuple[str | None, str]], even: bool = False) -> None:
        super().__init__()
        self.heads, self.even = list(heads), even
        self.register_buffer("weights", torch.full((len(heads),), 1 / len(heads)))
        self.register_buffer("informative", torch.zeros(len(heads), dtype=torch.bool))

    def forward(self, outputs: Tensor) -> Tensor:
        return (self.weights.unsqueeze(1) * outputs).sum(-2)

    def fit(self, outputs: np.ndarray, labels: np.ndarray, task: Task) -> None:
        """To the validation split's outputs and labels. The task must be on the CPU."""
        if not self.even:
            split = torch.tensor(outputs), torch.tensor(task.targets(labels)).float(), task
            self.weights.copy_(fit_weights(*split))
            self.informative |= _agrees(*split).to(self.informative.device)
