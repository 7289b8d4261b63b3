"""MFN: an LSTM per modality, and a gated memory of how their cells change together (Zadeh et al. 2018)."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError, require_positive_integers
from dlmf.models.base import Model, Output
from dlmf.modules.dropout import Dropout, SequenceDropout
from dlmf.modules.parts import dropout_layers, hidden_sizes, real_moments
from dlmf.modules.recurrence import Recurrence
from dlmf.modules.summaries import text_first
from dlmf.modules.transformer import feed_forward
from dlmf.modules.windows import window_weights


def stretch(steps: Tensor, mask: Tensor, moments: Tensor) -> Tensor:
    """Spread a sample's real steps evenly over its real `moments`, which average what falls on them."""
    ends = moments.long().cumsum(1) * mask.sum(1, keepdim=True) / moments.sum(1, keepdim=True).clamp(min=1)
    return window_weights(mask, nn.functional.pad(ends, (1, 0))).to(steps.dtype) @ steps


class MFN(Model):
    """Predicts from the LSTMs' last hidden states and the last memory u.

    With c the cells of all LSTMs at this step and the one before, ĉ = softmax(A(c)) ⊙ c, and
    u ← σ(G₁(ĉ, u)) ⊙ u + σ(G₂(ĉ, u)) ⊙ tanh(U(ĉ)). The LSTMs never read u, so they run first, and all that
    depends only on c is computed for every step at once.

    Args:
        hidden, dropout: of each modality's LSTM and its input; one value, or one per modality.
        memory: the width of u.
        inner, inner_dropout: of the hidden layer of A, G₁, G₂, U and the head.
        aligned: whether step l of every modality is the same moment. If not, each is stretched to the length
            of the text, or else of the first modality.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
        memory: int,
        inner: int,
        inner_dropout: float,
        aligned: bool,
    ) -> None:
        super().__init__()
        require_positive_integers(memory=memory, inner=inner)
        if not isinstance(aligned, bool):
            raise DlmfError(f"aligned must be true or false, not {aligned!r}")
        self.needs_aligned_steps = aligned
        self.names, self.sizes, self.memory = list(dims), hidden_sizes(hidden, dims), memory
        units = sum(self.sizes)
        self.dropouts = dropout_layers(dropout, dims, SequenceDropout)
        # Each LSTM's gates are in the order input, forget, candidate, output.
        self.inputs = nn.ModuleList(
            nn.Linear(dim, 4 * size) for dim, size in zip(dims.values(), self.sizes, strict=True)
        )
        self.recurrent = nn.ModuleList(nn.Linear(size, 4 * size, bias=False) for size in self.sizes)
        self.attention = feed_forward(2 * units, inner, 2 * units, inner_dropout)
        self.proposal = feed_forward(2 * units, inner, memory, inner_dropout)
        # The hidden layers of G₁ and G₂, side by side.
        self.gates_from_cells = nn.Linear(2 * units, 2 * inner)
        self.gates_from_memory = nn.Linear(memory, 2 * inner, bias=False)
        self.gate_dropout = Dropout(inner_dropout)
        self.retain, self.update = nn.Linear(inner, memory), nn.Linear(inner, memory)
        self.head = feed_forward(units + memory, inner, out_dim, inner_dropout)

    def _side_by_side(self, gates: list[Tensor]) -> Tensor:
        """From each LSTM's (samples, 4 × its units) to (samples, 4, all units)."""
        return torch.cat([part.unflatten(1, (4, -1)) for part in gates], 2)

    def _advance_lstms(self, hidden: Tensor, cell: Tensor, inputs: Tensor) -> tuple[Tensor, Tensor]:
        own = zip(self.recurrent, hidden.split(self.sizes, 1), strict=True)
        gates = inputs + self._side_by_side([layer(part) for layer, part in own])
        admit, keep, candidate, emit = gates.unbind(1)
        cell = torch.addcmul(keep.sigmoid() * cell, admit.sigmoid(), candidate.tanh())
        return emit.sigmoid() * cell.tanh(), cell

    def _advance_memory(
        self, memory: Tensor, from_cells: Tensor, kept: Tensor, proposal: Tensor
    ) -> tuple[Tensor]:
        retain, update = ((from_cells + self.gates_from_memory(memory)).relu() * kept).chunk(2, 1)
        return (
            torch.addcmul(self.retain(retain).sigmoid() * memory, self.update(update).sigmoid(), proposal),
        )

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        if self.needs_aligned_steps:
            moments = real_moments(masks)
        else:
            leader = text_first(self.names)[0]
            # A sample that lacks the leader still gets one moment, if it has anything.
            moments = real_moments(
                {name: mask if name == leader else mask.any(1, keepdim=True) for name, mask in masks.items()}
            )
            features = {
                name: steps if name == leader else stretch(steps, masks[name], moments)
                for name, steps in features.items()
            }
        loop = Recurrence(moments)
        inputs = [
            layer(loop.pack(dropout(features[name])))
            for name, dropout, layer in zip(self.names, self.dropouts, self.inputs, strict=True)
        ]
        hidden, cells = loop.run(self._advance_lstms, [sum(self.sizes)] * 2, self._side_by_side(inputs))
        window = torch.cat([loop.previous(cells), cells], 1)
        attended = self.attention(window).softmax(1) * window
        from_cells = self.gates_from_cells(attended)
        kept = self.gate_dropout(torch.ones_like(from_cells))
        (memory,) = loop.run(
            self._advance_memory, [self.memory], from_cells, kept, self.proposal(attended).tanh()
        )
        return Output(self.head(torch.cat([loop.last(hidden), loop.last(memory)], 1)))
