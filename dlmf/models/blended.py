"""The network of `recipe=auto`: a fusion, and heads that each read one modality, blended on validation."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from dlmf.data.batches import Batch, Inputs
from dlmf.errors import require_positive_integers
from dlmf.fusion import Fusion
from dlmf.models.base import Model, Output
from dlmf.modules.blend import Blend
from dlmf.modules.branch import HEADS, Branch, PlainEncoder, Reading
from dlmf.modules.parts import for_modality
from dlmf.modules.summaries import mean_of
from dlmf.tasks import Task

FUSIONS = ("fusion", "plain fusion")


def _projection(dim: int, width: int) -> nn.Module:
    return nn.Identity() if dim == width else nn.Linear(dim, width)


class BlendedNetwork(Model):
    """Predicts a `Blend` of each modality's heads and of two fusions. Each has its own loss; see `Branch`.

    A head's loss keeps other modalities from crowding its own out. But where modalities say nothing alone,
    that loss is noise, and drowns what they say together. So a second fusion reads steps that no head trains.

    Args:
        encoder, hidden, dropout: as for `FusionNetwork`.
        steps, time_crop: those of `Windows`. Like the above, each is one value or one per modality.
        fusion: as for `FusionNetwork`. Without one, this is late fusion: the plain mean of the heads.
        fused_width: the fusion's d_h. A linear layer follows, so that the cost is linear in `out_dim`.
    """

    def __init__(
        self,
        dims: Mapping[str, int],
        out_dim: int,
        encoder: Any,
        hidden: int | Mapping[str, int],
        dropout: float | Mapping[str, float],
        steps: int | Mapping[str, int],
        time_crop: float | Mapping[str, float],
        fusion: Callable[..., Fusion] | None = None,
        fused_width: int = 16,
    ) -> None:
        super().__init__()
        require_positive_integers(fused_width=fused_width)
        settings: tuple[Any, ...] = encoder, hidden, dropout, steps, time_crop
        branches = {
            name: Branch(dim, out_dim, *(for_modality(setting, name) for setting in settings))
            for name, dim in dims.items()
        }
        self.names, self.branches = list(dims), nn.ModuleList(branches.values())
        heads: list[tuple[str | None, str]] = [(name, head) for name in dims for head in HEADS]
        self.plain, self.readouts = nn.ModuleList(), nn.ModuleList()
        self.fusions: Any = nn.ModuleList()
        self.projections: Any = nn.ModuleList()
        if fusion is not None:
            narrow = {name: max(4, for_modality(hidden, name) // 2) for name in dims}
            both = {name: branches[name].width + narrow[name] for name in dims}
            self.plain.extend(PlainEncoder(dims[name], narrow[name]) for name in dims)
            # A function or a plain module may stand for a fusion, and then has no limit to state.
            afford = getattr(getattr(fusion, "func", fusion), "affordable_widths", Fusion.affordable_widths)
            for widths in (both, narrow):
                fitting = afford(widths, fused_width)
                self.projections.append(nn.ModuleList(map(_projection, widths.values(), fitting.values())))
                self.fusions.append(fusion(dims=fitting, out_dim=fused_width))
            self.readouts.extend(nn.Linear(fused_width, out_dim) for _ in FUSIONS)
            heads += [(None, head) for head in FUSIONS]
        self.blend = Blend(heads, even=fusion is None)

    def _read(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> dict[str, Reading]:
        pairs = zip(self.names, self.branches, strict=True)
        return {name: branch(features[name], masks[name]) for name, branch in pairs}

    def _to_fuse(self, features: Mapping[str, Tensor], readings: Mapping[str, Reading]) -> list[Inputs]:
        """What each fusion reads: the encoded steps with the plain ones beside them, and the plain alone."""
        if not self.fusions:
            return []
        both, plain = Inputs({}, {}), Inputs({}, {})
        for (name, reading), encoder in zip(readings.items(), self.plain, strict=True):
            plain.features[name], plain.masks[name] = encoder(features[name], reading.windows), reading.real
            beside = plain.features[name].detach()
            if reading.mask.shape != reading.real.shape:
                beside = mean_of(beside, reading.real).unsqueeze(1).expand(-1, reading.mask.shape[1], -1)
            both.features[name], both.masks[name] = torch.cat([reading.encoded, beside], 2), reading.mask
        for inputs, layers in zip((both, plain), self.projections, strict=True):
            for name, layer in zip(self.names, layers, strict=True):
                inputs.features[name] = layer(inputs.features[name])
        return [both, plain]

    def heads(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Tensor:
        """Every head's output, (batch, heads, out_dim), in the order of `blend.heads`."""
        readings = self._read(features, masks)
        outputs = [output for reading in readings.values() for output in reading.outputs]
        for fusion, readout, inputs in zip(
            self.fusions, self.readouts, self._to_fuse(features, readings), strict=True
        ):
            outputs.append(readout(fusion(*inputs).mean(1)))
        return torch.stack(outputs, 1)

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        return Output(self.blend(self.heads(features, masks)))

    def losses(self, batch: Batch, task: Task) -> dict[str, Tensor]:
        """The blend's own loss is only logged.

        Validation first fits the blend after an epoch. Until then, the batch's best head stands for it, so
        that the training and the validation loss are those of much the same predictor.
        """
        outputs, count = self.heads(batch.features, batch.masks), len(self.blend.heads)
        targets, shown = batch.targets.unsqueeze(1).expand(-1, count, -1), outputs.detach()
        prediction = self.blend(shown)
        if not self.blend.even:
            each = (task.losses(shown.float(), targets.nan_to_num()) * ~targets.isnan()).sum((0, 2))
            best = shown.index_select(1, each.argmin(0, keepdim=True)).squeeze(1)
            prediction = prediction.where(batch.epoch > 0, best)
        return {"task": task.loss(prediction, batch.targets), "heads": count * task.loss(outputs, targets)}

    def step_attention(
        self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]
    ) -> list[Tensor] | None:
        """That of the course heads and of any fusion that has some, in proportion to their weights."""
        readings, weights = (
            self._read(features, masks),
            dict(zip(self.blend.heads, self.blend.weights, strict=True)),
        )
        if any(reading.mask.shape != reading.real.shape for reading in readings.values()):
            return None
        sums = [weights[name, "course"] * reading.attention for name, reading in readings.items()]
        for head, fusion, inputs in zip(
            FUSIONS, self.fusions, self._to_fuse(features, readings), strict=False
        ):
            if attention := fusion.attention(*fusion.prepare(*inputs)):
                sums = [
                    total + weights[None, head] * part for total, part in zip(sums, attention, strict=True)
                ]
        return [
            (total.unsqueeze(1) @ reading.windows).squeeze(1) / total.sum(1, keepdim=True)
            for total, reading in zip(sums, readings.values(), strict=True)
        ]
