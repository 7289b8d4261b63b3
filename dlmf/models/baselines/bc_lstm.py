"""BC-LSTM: bidirectional LSTMs that read each utterance in the context of its video."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dlmf.errors import require_positive_integers
from dlmf.fusion.steps import front_places, masked_mean, move_steps, zero_padding
from dlmf.models.base import Model, Output
from dlmf.modules.parts import BidirectionalLSTM, dropout_layers, hidden_sizes


class ContextLayer(nn.Module):
    """A bidirectional LSTM and a dense layer, giving (batch, steps, hidden) that is zero at absent steps."""

    def __init__(self, dim: int, hidden: int, dropout: nn.Module) -> None:
        super().__init__()
        self.dropout = dropout
        self.lstm = BidirectionalLSTM(dim, hidden)
        self.dense = nn.Linear(2 * hidden, hidden)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        return zero_padding(self.dense(self.lstm(self.dropout(steps), mask)).tanh(), mask)


class BCLSTM(Model):
    """A context layer per modality, then one over their concatenation, and a prediction per utterance.

    Given groups, (groups, samples, steps, dim), the sequence is a group's samples, each averaged over time.
    Given plain samples, it is a sample's real steps, and the last layer is averaged over them.

    Args:
        hidden, dropout: of each modality's layer and its input; one value, or one per modality.
        joint_hidden: the width of the layer over all modalities.
    """

    batched_by = "group"

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
        joint_hidden: int,
    ) -> None:
        super().__init__()
        require_positive_integers(joint_hidden=joint_hidden)
        self.names = list(dims)
        sizes = hidden_sizes(hidden, dims)
        self.layers = nn.ModuleList(map(ContextLayer, dims.values(), sizes, dropout_layers(dropout, dims)))
        self.joint = ContextLayer(sum(sizes), joint_hidden, nn.Identity())
        self.head = nn.Linear(joint_hidden, out_dim)

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        layers = list(zip(self.names, self.layers, strict=True))
        if masks[self.names[0]].dim() == 3:
            present = [masks[name].any(2) for name in self.names]
            states = [
                layer(masked_mean(features[name], masks[name]), mask)
                for (name, layer), mask in zip(layers, present, strict=True)
            ]
            return Output(self.head(self.joint(torch.cat(states, 2), torch.stack(present).any(0))))

        # The n-th real steps of the modalities meet, so their lengths and padding may differ.
        length = max(masks[name].shape[1] for name in self.names)
        states = []
        for name, layer in layers:
            in_front = move_steps(layer(features[name], masks[name]), front_places(masks[name]))
            states.append(nn.functional.pad(in_front, (0, 0, 0, length - in_front.shape[1])))
        counts = torch.stack([masks[name].sum(1, keepdim=True) for name in self.names]).amax(0)
        mask = torch.arange(length, device=counts.device) < counts
        return Output(self.head(masked_mean(self.joint(torch.cat(states, 2), mask), mask)))
