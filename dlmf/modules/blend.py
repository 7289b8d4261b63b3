"""A weighted sum of several heads' outputs, with weights that are fitted on the validation split."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.tasks import Task

# The pull of each log-weight towards an even share, in samples' losses. It matters on small splits.
PULL = 1.0
ITERATIONS = 20


@torch.enable_grad()
def _fit_weights(outputs: Tensor, targets: Tensor, task: Task) -> Tensor:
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


class Blend(nn.Module):
    """From (batch, heads, out_dim) to (batch, out_dim). Training calls `fit` after each epoch.

    On the training split, a head that has memorised noise looks as good as any, so gradients cannot tell.

    Args:
        heads: each head's source, such as a modality, and its own name.
        even: keep the weights equal.
    """

    weights: Tensor

    def __init__(self, heads: Sequence[tuple[str | None, str]], even: bool = False) -> None:
        super().__init__()
        self.heads, self.even = list(heads), even
        self.register_buffer("weights", torch.full((len(heads),), 1 / len(heads)))

    def forward(self, outputs: Tensor) -> Tensor:
        return (self.weights.unsqueeze(1) * outputs).sum(-2)

    def fit(self, outputs: np.ndarray, labels: np.ndarray, task: Task) -> None:
        """To the validation split's outputs and labels. The task must be on the CPU."""
        if not self.even:
            targets = torch.tensor(task.targets(labels)).float()
            self.weights.copy_(_fit_weights(torch.tensor(outputs).float(), targets, task))
