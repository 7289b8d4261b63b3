"""Fine-tuning: an encoder's upper layers, trained with the model on the cached output of its lower ones."""

import os
from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from dlmf.data.dataset import MultimodalDataset
from dlmf.errors import DlmfError
from dlmf.fusion.steps import zero_padding
from dlmf.models import DirectModel, Model, Output
from dlmf.modules.dropout import Dropout
from dlmf.modules.lstm import share_rows
from dlmf.pretrained.settings import TEXT
from dlmf.pretrained.text import PretrainedEncoder
from dlmf.pretrained.text_features import EncodedDataset

DROPOUT = 0.1


def limit_kernel_caches() -> None:
    """Call before torch computes anything, since it reads these once.

    On the CPU, torch keeps kernels and buffers for its last 1,024 shapes. Shared rows give almost every batch
    a new shape, so fine-tuning would grow by gigabytes. An LSTM is faster with the large caches.
    """
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "64")
    os.environ.setdefault("LRU_CACHE_CAPACITY", "64")


class TransformerLayer(nn.Module):
    """BERT's layer, which RoBERTa and DistilBERT share. Its parts are in the order of theirs.

    It stands in for the library's, so that it can skip padding, be captured, and load from a checkpoint.
    """

    def __init__(self, width: int, heads: int, inner_width: int, epsilon: float) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))
        self.attention_norm = nn.LayerNorm(width, epsilon)
        self.widen, self.narrow = nn.Linear(width, inner_width), nn.Linear(inner_width, width)
        self.output_norm = nn.LayerNorm(width, epsilon)
        self.dropout = Dropout(DROPOUT)

    def forward(self, tokens: Tensor, visible: Tensor) -> Tensor:
        """(rows, tokens, width) to the same. Token i reads token j where `visible[row, i, j]`."""
        query, key, value = (
            part(tokens).unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (self.query, self.key, self.value)
        )
        read = nn.functional.scaled_dot_product_attention(query, key, value, visible.unsqueeze(1))
        tokens = self.attention_norm(tokens + self.dropout(self.merge(read.transpose(1, 2).flatten(2))))
        return self.output_norm(tokens + self.dropout(self.narrow(nn.functional.gelu(self.widen(tokens)))))


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


class TunedLayers(nn.Module):
    """From (batch, steps, width) and its mask to the same shape, with absent steps zero."""

    def __init__(self, count: int, **shape: Any) -> None:
        super().__init__()
        self.description = {"count": count, **shape}
        self.layers = nn.ModuleList(TransformerLayer(**shape) for _ in range(count))

    @classmethod
    def copy_of(cls, encoder: PretrainedEncoder) -> Self:
        originals, config = encoder.layers_to_tune, encoder.network.config
        weights = [weight for layer in originals for weight in layer.parameters()]
        norm = next((part for part in encoder.network.modules() if isinstance(part, nn.LayerNorm)), None)
        if weights and norm is not None:
            copy = cls(
                len(originals),
                width=config.hidden_size,
                heads=config.num_attention_heads,
                inner_width=max(len(weight) for weight in weights),
                epsilon=norm.eps,
            )
            if [weight.shape for weight in copy.parameters()] == [weight.shape for weight in weights]:
                copy.load_state_dict(dict(zip(copy.state_dict(), weights, strict=True)))
                if copy._computes_as(originals):
                    return copy
        raise DlmfError(
            f"only layers like BERT's can be fine-tuned, and those of {encoder.source} differ; "
            "set text_encoder.tuned_layers=0"
        )

    @torch.no_grad()
    def _computes_as(self, originals: list[nn.Module]) -> bool:
        expected = tokens = torch.randn(1, 5, self.description["width"])
        try:
            for layer in originals:
                result = layer.eval()(expected)
                expected = result[0] if isinstance(result, tuple) else result
        except (TypeError, AttributeError):
            return False
        return torch.allclose(self.eval()(tokens, torch.ones(1, 5, dtype=torch.bool)), expected, atol=1e-3)

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        if steps.is_cpu and not torch.compiler.is_exporting():
            return self.in_shared_rows(steps, mask)
        return self.in_fixed_shape(steps, mask)

    def in_fixed_shape(self, steps: Tensor, mask: Tensor) -> Tensor:
        return zero_padding(self._run(steps, mask.long()), mask)

    def in_shared_rows(self, steps: Tensor, mask: Tensor) -> Tensor:
        """Compute on little but the real tokens, by letting several samples share a row."""
        rows, columns, length = share_rows(mask.sum(1).tolist())
        row_count = max(rows) + 1
        sample, step = mask.nonzero().unbind(1)
        cells = (torch.tensor(rows) * length + torch.tensor(columns))[sample] + mask.cumsum(1)[mask] - 1
        tokens = steps.new_zeros(row_count * length, steps.shape[2]).index_copy(0, cells, steps[mask])
        owners = sample.new_full((row_count * length,), -1).index_copy(0, cells, sample)
        tokens = self._run(tokens.unflatten(0, (row_count, length)), owners.view(row_count, length))
        return torch.zeros_like(steps).index_put((sample, step), tokens.flatten(0, 1)[cells])

    def _run(self, tokens: Tensor, owners: Tensor) -> Tensor:
        """Each token reads those of its row that have the same owner."""
        visible, dtype = owners.unsqueeze(2) == owners.unsqueeze(1), tokens.dtype
        # Predictions stay in float32, so that they do not depend on the machine or the rest of the batch.
        fast = self.training and _has_fast_bfloat16(tokens.device)
        with torch.autocast(tokens.device.type, torch.bfloat16, enabled=fast, cache_enabled=False):
            for layer in self.layers:
                tokens = layer(tokens, visible)
        return tokens.to(dtype)


class TunedTextModel(Model):
    """Any model, reading its text through layers that are trained at their own `learning_rate`."""

    def __init__(self, model: Model, layers: TunedLayers, learning_rate: float) -> None:
        super().__init__()
        self.model, self.layers, self.learning_rate = model, layers, learning_rate
        self.batched_by, self.needs_aligned_steps = model.batched_by, model.needs_aligned_steps
        self.capturable = model.capturable

    def parameter_groups(self) -> list[dict[str, Any]]:
        # Adam's weight decay would pull the pretrained weights to zero at the full learning rate.
        tuned = {"params": list(self.layers.parameters()), "lr": self.learning_rate, "weight_decay": 0.0}
        return [*self.model.parameter_groups(), tuned]

    def encode_text(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> dict[str, Tensor]:
        text = self.layers(features[TEXT].flatten(0, -3), masks[TEXT].flatten(0, -2))
        return {**features, TEXT: text.view_as(features[TEXT])}

    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        return self.model(self.encode_text(features, masks), masks)


def is_fine_tuned(dataset: MultimodalDataset) -> bool:
    return isinstance(dataset, EncodedDataset) and dataset.encoder.settings.tuned_layers > 0


def with_text_layers(model: Model, dataset: MultimodalDataset) -> Model:
    """`model`, behind whatever layers of the dataset's text encoder are to be trained with it."""
    if not isinstance(dataset, EncodedDataset):
        return model
    others = [mask for name, mask in dataset.splits["train"].masks.items() if name != TEXT]
    if model.needs_aligned_steps and any(mask.shape[1] > 1 for mask in others):
        raise DlmfError(
            "this model needs the modalities aligned step by step, and an encoder's tokens are not"
        )
    if not is_fine_tuned(dataset):
        return model
    if isinstance(model, DirectModel):
        raise DlmfError(
            "this model takes no gradient steps to fine-tune with; set text_encoder.tuned_layers=0"
        )
    return TunedTextModel(model, TunedLayers.copy_of(dataset.encoder), dataset.encoder.settings.learning_rate)
