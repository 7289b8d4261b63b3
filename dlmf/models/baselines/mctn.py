"""MCTN: a representation of one modality, learnt by translating it into the others."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from dlmf.errors import require_positive_integers, require_weights
from dlmf.fusion.steps import mask_scores, masked_mean, zero_padding
from dlmf.models.base import Model, Output
from dlmf.modules.dropout import SequenceDropout
from dlmf.modules.lstm import MaskedLSTM
from dlmf.modules.parts import BidirectionalLSTM, common_length
from dlmf.modules.summaries import text_first


def attend(scores: Tensor, states: Tensor, mask: Tensor) -> Tensor:
    """Weigh the real (batch, steps, dim) states by a softmax of (batch, queries, steps) scores."""
    return mask_scores(scores, mask.unsqueeze(1)).softmax(2) @ zero_padding(states, mask)


class AttentionDecoder(nn.Module):
    """From an encoder's (batch, steps, 2 × width) states to (batch, steps, width).

    An LSTM reads the states, and each of its own then attends over them all. It is never shown its target,
    which it could copy where a one-step modality repeats, so it needs no loop over steps.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = MaskedLSTM(2 * width, width)
        self.query = nn.Linear(width, 2 * width, bias=False)
        self.mix = nn.Linear(3 * width, width)

    def forward(self, encoded: Tensor, mask: Tensor) -> Tensor:
        states = self.lstm(encoded, mask)
        context = attend(self.query(states) @ encoded.mT, encoded, mask)
        return self.mix(torch.cat([states, context], 2)).tanh()


def translation_error(translation: Tensor, mask: Tensor, target: Tensor, target_mask: Tensor) -> Tensor:
    """The mean squared error where both are real. A one-step source is translated to the target's mean."""
    if mask.shape[1] == 1:
        target, target_mask = masked_mean(target, target_mask).unsqueeze(1), target_mask.any(1, keepdim=True)
    both = mask & target_mask
    errors = nn.functional.mse_loss(translation, target.expand_as(translation), reduction="none").mean(2)
    return torch.where(both, errors, 0).sum() / both.sum().clamp(min=1)


class MCTN(Model):
    """Predicts from the source alone: text, or else the first modality. The others only train it.

    The first encoder and decoder translate the source to the next modality and, with the same weights, back.
    If there are more modalities, a second pair translates the first encoder's states to them. An LSTM with
    attention pooling predicts from the last encoder. The auxiliary loss is the sum of those mean squared
    errors, times `translation_weight`. A lone modality is translated to itself.

    Args:
        width: of every LSTM, and of the space into which a linear layer maps each side of the cycle.
        source_dropout: on the source's features.
    """

    needs_aligned_steps = True

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        width: int,
        source_dropout: float,
        translation_weight: float,
    ) -> None:
        super().__init__()
        require_positive_integers(width=width)
        require_weights(translation_weight=translation_weight)
        self.translation_weight = translation_weight
        self.source, *others = text_first(dims)
        self.target, *self.further = others or [self.source]

        self.dropout = SequenceDropout(source_dropout)
        self.from_source = nn.Linear(dims[self.source], width)
        self.to_source = nn.Linear(width, dims[self.source])
        self.from_target = nn.Linear(dims[self.target], width)
        self.to_target = nn.Linear(width, dims[self.target])
        self.encoder = BidirectionalLSTM(width, width)
        self.decoder = AttentionDecoder(width)
        if self.further:
            self.second_encoder = BidirectionalLSTM(2 * width, width)
            self.second_decoder = AttentionDecoder(width)
            self.to_further = nn.ModuleList(nn.Linear(width, dims[name]) for name in self.further)
        self.reader = MaskedLSTM(2 * width, width)
        self.salience = nn.Linear(width, 1, bias=False)
        self.head = nn.Linear(width, out_dim)

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        mask = masks[self.source]
        first = self.encoder(self.from_source(self.dropout(zero_padding(features[self.source], mask))), mask)
        last = self.second_encoder(first, mask) if self.further else first
        states = self.reader(last, mask)
        prediction = self.head(attend(self.salience(states).mT, states, mask).squeeze(1))
        if not self.training:
            return Output(prediction)
        return Output(prediction, self.translation_weight * self._errors(first, last, features, masks))

    def _errors(
        self, first: Tensor, last: Tensor, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]
    ) -> Tensor:
        common_length(masks)
        mask = masks[self.source]

        def error(translation: Tensor, name: str) -> Tensor:
            return translation_error(
                translation, mask, zero_padding(features[name], masks[name]), masks[name]
            )

        there = self.to_target(self.decoder(first, mask))
        back = self.to_source(self.decoder(self.encoder(self.from_target(there), mask), mask))
        total = error(there, self.target) + error(back, self.source)
        if self.further:
            decoded = self.second_decoder(last, mask)
            for name, layer in zip(self.further, self.to_further, strict=True):
                total = total + error(layer(decoded), name) / len(self.further)
        return total
