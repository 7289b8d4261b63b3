"""MARN: LSTMs that share a memory, which several attentions over their states write."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dlmf.errors import require_positive_integers
from dlmf.fusion.steps import zero_padding
from dlmf.models.base import Model, Output
from dlmf.modules.dropout import SequenceDropout
from dlmf.modules.parts import block_mask, dropout_layers, hidden_sizes, real_moments, two_layers
from dlmf.modules.recurrence import Recurrence


class MARN(Model):
    """Predicts from the last hidden states h = (h_1, …, h_M), of H units in all, and the last memory z.

    At each step, modality m's LSTM gates are W_m x_m + U_m h_m + V_m z + b_m. Then, for k = 1…K,
    a_k = H softmax(A_k(h)), s_m = relu(C_m (modality m's units of every a_k ⊙ h)), z = tanh(G (s_1, …, s_M)).
    The factor H keeps an even attention from shrinking h. The modalities' U_m and C_m are blocks of one
    matrix each, so a step takes as many operations for any number of modalities.

    Args:
        hidden, dropout: of each modality's LSTM and its input; one value, or one per modality.
        attentions: K.
        memory: the width of z, of each s_m, and of the hidden layers of A and the head.
    """

    needs_aligned_steps = True
    recurrent_mask: Tensor
    reduction_mask: Tensor

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
        attentions: int,
        memory: int,
    ) -> None:
        super().__init__()
        require_positive_integers(attentions=attentions, memory=memory)
        sizes = hidden_sizes(hidden, dims)
        self.names, self.units, self.memory = list(dims), sum(sizes), memory
        self.dropouts = dropout_layers(dropout, dims, SequenceDropout)
        self.inputs = nn.ModuleList(
            nn.Linear(dim, 4 * size) for dim, size in zip(dims.values(), sizes, strict=True)
        )
        self.recurrent = nn.Linear(self.units + memory, 4 * self.units, bias=False)
        self.attention = two_layers(self.units, memory, attentions * self.units)
        self.reduction = nn.Linear(attentions * self.units, len(dims) * memory)
        self.writer = nn.Linear(len(dims) * memory, memory)
        self.head = two_layers(self.units + memory, memory, out_dim)

        recurrent = nn.functional.pad(block_mask(sizes, sizes), (0, memory), value=1).repeat(4, 1)
        reduction = block_mask([memory] * len(dims), sizes).repeat(1, attentions)
        self.register_buffer("recurrent_mask", recurrent, persistent=False)
        self.register_buffer("reduction_mask", reduction, persistent=False)

    def _gate_inputs(
        self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor], length: int
    ) -> Tensor:
        """W x + b at every step, (batch, steps, 4 H), in the order input, forget, output, candidate."""
        gates = [
            layer(dropout(zero_padding(features[name], masks[name]))).expand(-1, length, -1)
            for name, dropout, layer in zip(self.names, self.dropouts, self.inputs, strict=True)
        ]
        return torch.cat([part.unflatten(2, (4, -1)) for part in gates], 3).flatten(2)

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        moments = real_moments(masks)
        loop = Recurrence(moments)
        inputs = loop.pack(self._gate_inputs(features, masks, moments.shape[1]))
        recurrent = (self.recurrent.weight * self.recurrent_mask).T
        reduction = (self.reduction.weight * (self.units * self.reduction_mask)).T

        def advance(state: Tensor, cell: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
            gates, candidate = torch.addmm(step, state, recurrent).split(3 * self.units, 1)
            admit, keep, emit = gates.sigmoid().chunk(3, 1)
            cell = torch.addcmul(keep * cell, admit, candidate.tanh())
            hidden = emit * cell.tanh()
            attended = self.attention(hidden).unflatten(1, (-1, self.units)).softmax(2) * hidden.unsqueeze(1)
            reduced = torch.addmm(self.reduction.bias, attended.flatten(1), reduction).relu()
            return torch.cat([hidden, self.writer(reduced).tanh()], 1), cell

        states, _ = loop.run(advance, [self.units + self.memory, self.units], inputs)
        return Output(self.head(loop.last(states)))
