"""Fine-tuning: an encoder's upper layers, trained with the model on the cached output of its lower ones."""

from collections.abc import Mapping
from typing import Any, Self

import torch
from torch import Tensor, nn

from dlmf.data.batches import Batch
from dlmf.data.dataset import MultimodalDataset
from dlmf.errors import DlmfError, require_extra
from dlmf.fusion.steps import zero_padding
from dlmf.models import DirectModel, Model, Output
from dlmf.modules.dropout import Dropout
from dlmf.modules.shared_rows import SharedRows
from dlmf.pretrained.hub import layer_stack
from dlmf.pretrained.settings import TEXT
from dlmf.pretrained.text import TextEncoder
from dlmf.pretrained.text_features import EncodedDataset
from dlmf.runtime import has_fast_bfloat16
from dlmf.tasks import Task

DROPOUT = 0.1
# The layers of these need nothing but the tokens and a mask, so samples can share a row.
FAMILIES = ("bert", "camembert", "data2vec-text", "distilbert", "electra", "ernie", "roberta", "xlm-roberta")


def _require_family(family: str) -> None:
    if family not in FAMILIES:
        raise DlmfError(
            f"only layers like BERT's can be fine-tuned ({', '.join(FAMILIES)}), not those of {family}; "
            "set text_encoder.tuned_layers=0"
        )


def _rename_old_weights(layers: nn.Module, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """The first release stored the same weights in the same order, under other names."""
    if f"{prefix}layers.0.query.weight" in state:
        weights = [state.pop(name) for name in list(state) if name.startswith(prefix)]
        state.update(zip(layers.state_dict(prefix=prefix), weights, strict=False))


class TunedLayers(nn.Module):
    """Layers of a transformers model, from (batch, steps, width) and its mask to the same shape.

    Absent steps become zero. The weights are unset until some are loaded, as `copy_of` does.
    """

    def __init__(
        self,
        count: int,
        width: int,
        heads: int,
        inner_width: int,
        epsilon: float,
        family: str = "bert",
        activation: str = "gelu",
    ) -> None:
        super().__init__()
        _require_family(family)
        require_extra("text", "transformers")
        from transformers import AutoConfig, AutoModel

        shape = {"width": width, "heads": heads, "inner_width": inner_width, "epsilon": epsilon}
        self.description = {"count": count, **shape, "family": family, "activation": activation}
        config = AutoConfig.for_model(family)
        config.update({"num_hidden_layers": count, "hidden_size": width, "num_attention_heads": heads})
        config.update({"intermediate_size": inner_width, "hidden_act": activation, "layer_norm_eps": epsilon})
        config.update({"hidden_dim": inner_width, "activation": activation})  # DistilBERT's names.
        # Dropping attention weights would take attention off its fused kernel.
        config.update({"attention_probs_dropout_prob": 0.0, "attention_dropout": 0.0})
        with torch.device("meta"):
            layers = layer_stack(AutoModel.from_config(config, attn_implementation="sdpa"))
        self.layers = layers.to_empty(device="cpu")
        for name, part in list(self.named_modules()):
            if isinstance(part, nn.Dropout) and part.p:
                self.set_submodule(name, Dropout(DROPOUT))
        self.register_load_state_dict_pre_hook(_rename_old_weights)

    @classmethod
    def copy_of(cls, encoder: TextEncoder) -> Self:
        originals, config = encoder.layers_to_tune, encoder.network.config
        _require_family(
            f"{config.model_type} as a decoder" if getattr(config, "is_decoder", False) else config.model_type
        )
        copy = cls(
            len(originals),
            config.hidden_size,
            config.num_attention_heads,
            inner_width=getattr(config, "intermediate_size", None) or config.hidden_dim,
            epsilon=next(part.eps for part in originals.modules() if isinstance(part, nn.LayerNorm)),
            family=config.model_type,
            activation=getattr(config, "hidden_act", None) or config.activation,
        )
        copy.layers.load_state_dict(originals.state_dict())
        return copy

    def forward(self, steps: Tensor, mask: Tensor) -> Tensor:
        if steps.is_cpu and not torch.compiler.is_exporting():
            return self.in_shared_rows(steps, mask)
        return self.in_fixed_shape(steps, mask)

    def in_fixed_shape(self, steps: Tensor, mask: Tensor) -> Tensor:
        return zero_padding(self._run(steps, mask.long()), mask)

    def in_shared_rows(self, steps: Tensor, mask: Tensor) -> Tensor:
        """Compute on little but the real tokens, by letting several samples share a row."""
        rows = SharedRows(mask)
        tokens = self._run(rows.pack(steps).transpose(0, 1).contiguous(), rows.owners.T)
        return zero_padding(rows.unpack(tokens.transpose(0, 1)), mask)

    def _run(self, tokens: Tensor, owners: Tensor) -> Tensor:
        """Each token reads those of its row that have the same owner."""
        visible, dtype = owners[:, None, :, None] == owners[:, None, None, :], tokens.dtype
        # Predictions stay in float32, so that they do not depend on the machine or the rest of the batch.
        fast = self.training and has_fast_bfloat16(tokens.device)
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

    def losses(self, batch: Batch, task: Task) -> dict[str, Tensor]:
        return self.model.losses(batch._replace(features=self.encode_text(batch.features, batch.masks)), task)

    def prepare(self, targets: Tensor, task: Task) -> None:
        self.model.prepare(targets, task)

    def step_attention(
        self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]
    ) -> list[Tensor] | None:
        return self.model.step_attention(self.encode_text(features, masks), masks)


def is_fine_tuned(dataset: MultimodalDataset) -> bool:
    return isinstance(dataset, EncodedDataset) and dataset.encoder.settings.tuned_layers > 0


def with_text_layers(model: Model, dataset: MultimodalDataset) -> Model:
    """`model`, behind whatever layers of the dataset's text encoder are to be trained with it."""
    if not isinstance(dataset, EncodedDataset):
        return model
    others = [steps for name, steps in dataset.splits["train"].features.items() if name != TEXT]
    if model.needs_aligned_steps and any(steps.length > 1 for steps in others):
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
