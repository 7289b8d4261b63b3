"""Encoders that give one vector per sample: (batch, steps, dim) and its mask give (batch, width)."""

from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor, nn

from dlmf.errors import DlmfError
from dlmf.modules.dropout import SequenceDropout
from dlmf.modules.encoders import WIDE
from dlmf.modules.lstm import MaskedLSTM
from dlmf.modules.parts import BidirectionalLSTM, dropout_layers, for_modality, hidden_sizes, last_real


def text_first(names: Iterable[str]) -> list[str]:
    """For methods that are led by language. Without text, the first modality leads."""
    return sorted(names, key=lambda name: name != "text")


def sides(labels: Tensor) -> Tensor:
    """From (..., targets) to (..., 2 targets): ones where a label is positive, then where it is negative."""
    return torch.cat([labels > 0, labels < 0], -1).to(labels.dtype)


def mean_of(steps: Tensor, mask: Tensor) -> Tensor:
    """`masked_mean` in one pass over the steps, which must be finite."""
    shares = mask.to(steps.dtype) / mask.sum(1, keepdim=True).clamp(min=1)
    return (shares.unsqueeze(1) @ steps).squeeze(1)


def first_real(steps: Tensor, mask: Tensor) -> Tensor:
    return mean_of(steps, mask & (mask.long().cumsum(1) == 1))


POOLINGS = {"mean": mean_of, "first": first_real}


class ProjectedLSTM(nn.Module):
    """A linear layer on the last state of an LSTM, or on those of both its directions."""

    def __init__(self, dim: int, hidden: int, bidirectional: bool = False) -> None:
        super().__init__()
        self.lstm = (BidirectionalLSTM if bidirectional else MaskedLSTM)(dim, hidden)
        self.width, self.project = hidden, nn.Linear((1 + bidirectional) * hidden, hidden)
        self.finish = both_ends if bidirectional else last_real

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        return self.project(self.finish(self.lstm(steps, mask), mask))


class StackedLSTM(nn.Module):
    """The last states of both directions of two LSTM layers, with a layer norm between the layers."""

    def __init__(self, dim: int, hidden: int) -> None:
        super().__init__()
        self.width, self.norm = 4 * hidden, nn.LayerNorm(2 * hidden)
        self.lower, self.upper = BidirectionalLSTM(dim, hidden), BidirectionalLSTM(2 * hidden, hidden)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        lower = self.lower(steps, mask)
        return torch.cat([both_ends(lower, mask), both_ends(self.upper(self.norm(lower), mask), mask)], 1)


def both_ends(states: Tensor, mask: Tensor) -> Tensor:
    """Where each direction of a `BidirectionalLSTM` ends."""
    onward, reverse = states.chunk(2, 2)
    return torch.cat([last_real(onward, mask), first_real(reverse, mask)], 1)


class Summaries(nn.Module):
    """A vector per modality, the text's first.

    Args:
        lstm: makes a modality's encoder from its `dim` and `hidden`.
        summary: "lstm", "mean" or "first" (step). "auto" takes the mean of text as wide as a pretrained
            encoder's, whose steps have already read each other, and an LSTM for all else.
        hidden, dropout: of the LSTM, and on the features. Like `summary`, one value or one per modality.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        lstm: Callable[[int, int], ProjectedLSTM | StackedLSTM],
        summary: str | Mapping[str, str],
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
    ) -> None:
        super().__init__()
        self.names = text_first(dims)
        self.dropouts = dropout_layers(dropout, self.names, SequenceDropout)
        self.kinds, self.widths, self.lstms = [], [], nn.ModuleList()
        for name, size in zip(self.names, hidden_sizes(hidden, self.names), strict=True):
            if (kind := for_modality(summary, name)) not in (choices := ("auto", "lstm", *POOLINGS)):
                raise DlmfError(f"no summary {kind!r}; choose from {', '.join(choices)}")
            if kind == "auto":
                kind = "mean" if name == "text" and dims[name] >= WIDE else "lstm"
            if kind == "lstm":
                self.lstms.append(encoder := lstm(dims[name], size))
            self.kinds.append(kind)
            self.widths.append(encoder.width if kind == "lstm" else dims[name])

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> list[Tensor]:
        lstms, vectors = iter(self.lstms), []
        for name, kind, dropout in zip(self.names, self.kinds, self.dropouts, strict=True):
            if kind == "lstm":
                vectors.append(next(lstms)(dropout(features[name]), masks[name]))
            else:
                # The same features drop out at every step, so it is enough to drop them once.
                vectors.append(dropout(POOLINGS[kind](features[name], masks[name]).unsqueeze(1)).squeeze(1))
        return vectors
