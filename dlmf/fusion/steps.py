"""Operations on padded sequences: steps are (batch, steps, dim), and a mask (batch, steps) is true if real.

None reads a value back or has a shape that depends on the data, so all can be captured and exported.
"""

import torch
from torch import Tensor, nn


def zero_padding(steps: Tensor, mask: Tensor) -> Tensor:
    """Set absent steps to zero, whatever they held."""
    return torch.where(mask.unsqueeze(-1), steps, 0)


def masked_mean(steps: Tensor, mask: Tensor) -> Tensor:
    """The mean of the real steps, (batch, dim); zero where there is none."""
    return zero_padding(steps, mask).sum(-2) / mask.sum(-1, keepdim=True).clamp(min=1)


def mask_scores(scores: Tensor, mask: Tensor) -> Tensor:
    """Make scores so low outside the mask that a softmax gives them no weight. Finite, to keep out NaN."""
    return torch.where(mask, scores, torch.finfo(scores.dtype).min)


def front_places(mask: Tensor) -> Tensor:
    """Where each step goes, (batch, steps), when the real ones move to the front in their order."""
    real_so_far = mask.long().cumsum(1)
    absent_so_far = (~mask).long().cumsum(1)
    return torch.where(mask, real_so_far, real_so_far[:, -1:] + absent_so_far) - 1


def move_steps(steps: Tensor, places: Tensor) -> Tensor:
    """Put step l at `places[:, l]`."""
    return torch.empty_like(steps).scatter(1, places.unsqueeze(-1).expand_as(steps), steps)


def restore_steps(steps: Tensor, places: Tensor) -> Tensor:
    """Undo `move_steps`."""
    return steps.gather(1, places.unsqueeze(-1).expand_as(steps))


def pool_steps(steps: Tensor, mask: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Average each `size` real steps in turn, giving ceil(steps / size) windows and their mask.

    Windows count real steps from the first, so they do not depend on where the padding is.
    """
    if size == 1:
        return steps, mask
    spare = (size - mask.shape[1] % size) % size
    steps = nn.functional.pad(move_steps(steps, front_places(mask)), (0, 0, 0, spare))
    mask = torch.arange(steps.shape[1], device=mask.device) < mask.sum(1, keepdim=True)
    window_masks = mask.unflatten(1, (-1, size))
    return masked_mean(steps.unflatten(1, (-1, size)), window_masks), window_masks.any(2)
