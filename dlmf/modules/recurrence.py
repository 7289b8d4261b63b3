"""A loop over steps, for recurrences that no fused kernel covers."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch._higher_order_ops.scan import scan

from dlmf.fusion.steps import front_places, move_steps, zero_padding

Parts = tuple[Tensor, ...]


class Recurrence:
    """Runs a function over each sample's real steps, given their (batch, steps) mask.

    It works on packed steps, (cells, dim): every sample's first step, then every second one, and so on.
    Layers that need no loop can be applied to those at once. On a CPU, the longest samples come first and
    the padding is left out. Elsewhere it stays, since a captured or exported graph cannot follow the data.
    """

    def __init__(self, mask: Tensor) -> None:
        self.places, self.present = front_places(mask), mask.any(1)
        (self.batch, self.length), lengths = mask.shape, mask.sum(1).clamp(min=1)
        self.cells: Tensor | None = None
        if mask.is_cpu and not torch.compiler.is_exporting():
            order = lengths.argsort(descending=True, stable=True)
            running = torch.arange(int(lengths.max())).unsqueeze(1) < lengths[order]
            step, rank = running.nonzero().unbind(1)
            self.cells = order[rank] * self.length + self.places.argsort(1)[order[rank], step]
            counts = running.sum(1)
            self.counts, starts = counts.tolist(), counts.cumsum(0) - counts
            self.ends = starts[lengths - 1] + order.argsort()
            self.earlier = (starts[step - 1] + rank)[self.batch :]
        else:
            self.ends = (lengths - 1) * self.batch + torch.arange(self.batch, device=mask.device)

    def pack(self, steps: Tensor) -> Tensor:
        """From (batch, steps, dim) to (cells, dim). A lone step is repeated."""
        steps = steps.expand(-1, self.length, -1)
        if self.cells is None:
            return move_steps(steps, self.places).transpose(0, 1).flatten(0, 1)
        return steps.flatten(0, 1).index_select(0, self.cells)

    def last(self, packed: Tensor) -> Tensor:
        """Each sample's last real step, (batch, dim); zero where it has none."""
        return zero_padding(packed.index_select(0, self.ends), self.present)

    def run(self, advance: Callable[..., Parts], widths: list[int], *inputs: Tensor) -> Parts:
        """Every step's state, packed, from `state = advance(*state, *inputs at that step)`.

        The state starts as zeros, a (batch, width) tensor for each of `widths`.
        """
        state = tuple(inputs[0].new_zeros(self.batch, width) for width in widths)
        if torch.compiler.is_exporting():

            def combine(state: Parts, step: Parts) -> tuple[Parts, Parts]:
                state = advance(*state, *step)
                return state, tuple(part.clone() for part in state)

            steps = tuple(part.unflatten(0, (self.length, self.batch)) for part in inputs)
            return tuple(part.flatten(0, 1) for part in scan(combine, state, steps)[1])
        states, sizes = [], self.batch if self.cells is None else self.counts
        for step in zip(*(part.split(sizes) for part in inputs), strict=True):
            if len(step[0]) < len(state[0]):
                state = tuple(part[: len(step[0])] for part in state)
            state = advance(*state, *step)
            states.append(state)
        return tuple(torch.cat(parts) for parts in zip(*states, strict=True))

    def previous(self, packed: Tensor) -> Tensor:
        """Each cell's values at the step before; zero at the first."""
        if self.cells is None:
            return nn.functional.pad(packed, (0, 0, self.batch, 0))[: packed.shape[0]]
        return nn.functional.pad(packed.index_select(0, self.earlier), (0, 0, self.batch, 0))
