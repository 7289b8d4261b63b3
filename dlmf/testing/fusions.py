"""Tests that any fusion should pass. Subclass `FusionTests` in a pytest file, and name your class.

class TestMine(FusionTests):
    fusion = MyFusion
    settings = {"rank": 2}
"""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch
from torch import Tensor

from dlmf.fusion import Fusion
from dlmf.testing.tools import Named, nudge, random_inputs, require_close


class FusionTests:
    """Checks a fusion's shapes, masks and gradients, on small random inputs.

    Attributes:
        fusion: the class, or any function of `dims` and `out_dim` that makes one.
        settings: its other arguments.
        dims: the modalities to test with.
    """

    fusion: ClassVar[Callable[..., Fusion]]
    settings: ClassVar[Mapping[str, Any]] = {}
    dims: ClassVar[Mapping[str, int]] = {"text": 4, "audio": 3, "video": 2}

    def make(self, out_dim: int = 2) -> Fusion:
        """The fusion with its weights moved off their start, where a fault could hide behind a zero."""
        torch.manual_seed(0)
        return nudge(type(self).fusion(dims=dict(self.dims), out_dim=out_dim, **self.settings).eval(), 0.2)

    def inputs(self, batch: int = 4, steps: int = 4) -> tuple[Named, Named]:
        """Each modality has its own length, and absent steps at any place."""
        return random_inputs(self.dims, (batch,), range(steps, steps + len(self.dims)))

    def test_shapes(self) -> None:
        for out_dim, batch, steps in ((1, 1, 1), (3, 5, 2), (2, 2, 7)):
            fusion = self.make(out_dim)
            shape, expected = fusion(*self.inputs(batch, steps)).shape, (batch, fusion.heads, out_dim)
            assert shape == expected, f"K has shape {tuple(shape)}, not (batch, heads, out_dim) = {expected}"

    def test_values_at_absent_steps_do_not_matter(self) -> None:
        fusion, (features, masks) = self.make(), self.inputs()
        spoilt = {name: steps.where(masks[name].unsqueeze(2), torch.nan) for name, steps in features.items()}
        require_close(fusion(spoilt, masks), fusion(features, masks), "K reads the values of absent steps")

    def test_side_and_amount_of_padding_do_not_matter(self) -> None:
        fusion, (features, masks) = self.make(), self.inputs()
        for sides in ((3, 0), (0, 3)):
            padded = {
                name: torch.nn.functional.pad(steps, (0, 0, *sides)) for name, steps in features.items()
            }
            longer = {name: torch.nn.functional.pad(mask, sides) for name, mask in masks.items()}
            require_close(fusion(padded, longer), fusion(features, masks), "padding changes K; use the masks")

    def test_a_sample_alone_and_unpadded_gives_the_same(self) -> None:
        fusion, (features, masks) = self.make(), self.inputs()
        for row, expected in enumerate(fusion(features, masks)):
            alone = {name: steps[row][masks[name][row]].unsqueeze(0) for name, steps in features.items()}
            require_close(fusion(alone)[0], expected, "K depends on gaps or on the rest of the batch")

    def test_an_empty_modality_gives_finite_values_and_gradients(self) -> None:
        for name in self.dims:
            fusion, (features, masks) = self.make(), self.inputs()
            masks[name][0] = False
            fused = fusion(features, masks)
            fused.sum().backward()
            found = [fused, *(weight.grad for weight in fusion.parameters() if weight.grad is not None)]
            assert all(values.isfinite().all() for values in found), f"NaN or infinity where {name} is empty"

    def test_every_parameter_gets_a_gradient(self) -> None:
        fusion = self.make()
        fusion(*self.inputs()).square().sum().backward()
        for name, weight in fusion.named_parameters():
            assert not weight.requires_grad or (weight.grad is not None and weight.grad.any()), (
                f"{name} gets no gradient, so it is never trained"
            )

    def test_every_weight_is_saved_and_trained(self) -> None:
        """A plain list of layers, or a plain tensor, never reaches the optimizer or the checkpoint."""
        fusion, inputs = self.make(), self.inputs()
        other = type(self).fusion(dims=dict(self.dims), out_dim=2, **self.settings).eval()
        other.load_state_dict(fusion.state_dict())
        fault = "some weights are not in the state_dict; use nn.ModuleList and nn.Parameter"
        require_close(other(*inputs), fusion(*inputs), fault)

    def test_gradients_match_finite_differences(self) -> None:
        fusion, (features, masks) = self.make().double(), self.inputs(batch=2, steps=2)
        tensors = tuple(steps.double().requires_grad_() for steps in features.values())

        def fuse(*steps: Tensor) -> Tensor:
            return fusion(dict(zip(features, steps, strict=True)), masks)

        assert torch.autograd.gradcheck(fuse, tensors, raise_exception=False), (
            "the gradient for the steps is wrong; is something detached?"
        )

    def test_any_attention_is_a_distribution_over_real_steps(self) -> None:
        fusion = self.make()
        steps, masks = fusion.prepare(*self.inputs())
        attention = fusion.attention(steps, masks)
        for weights, mask in () if attention is None else zip(attention, masks, strict=True):
            assert weights.shape == mask.shape, f"attention has shape {weights.shape}, not {mask.shape}"
            require_close(weights, weights.abs() * mask, "attention is negative, or falls on absent steps")
            require_close(weights.sum(1), torch.ones(len(mask)), "attention does not sum to one")
