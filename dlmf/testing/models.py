"""Tests that any model should pass. Subclass `ModelTests` in a pytest file, and name your class.

class TestMine(ModelTests):
    model = MyModel
    settings = {"hidden": 8}
"""

from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from dlmf.data.batches import Batch, Inputs
from dlmf.fusion.steps import zero_padding
from dlmf.models import DirectModel, Model
from dlmf.tasks import Task, fit_task
from dlmf.testing.tools import nudge, random_inputs, require_close

SAMPLES, GROUP_SIZE = 24, 3


def _changed(inputs: Inputs, change: Callable[[Tensor], Tensor]) -> Inputs:
    """Apply to features and masks alike a function of (..., steps, dim)."""
    features = {name: change(steps) for name, steps in inputs.features.items()}
    return Inputs(features, {name: change(mask[..., None])[..., 0] for name, mask in inputs.masks.items()})


def _padded(steps: Tensor) -> Tensor:
    """Here and in `_with_gaps`, a lone step stays as it is, since an aligned model repeats it."""
    return nn.functional.pad(steps, (0, 0, 0, 3)) if steps.shape[-2] > 1 else steps


def _with_gaps(steps: Tensor) -> Tensor:
    return torch.stack([torch.zeros_like(steps), steps], -2).flatten(-3, -2) if steps.shape[-2] > 1 else steps


def _alone(inputs: Inputs, row: int, aligned: bool) -> Inputs:
    """One sample or group, without the padding that only the others needed."""
    lengths = {name: int(mask[row].sum(-1).max()) for name, mask in inputs.masks.items()}
    lengths = dict.fromkeys(lengths, max(lengths.values())) if aligned else lengths
    return Inputs(
        {name: steps[[row], ..., : lengths[name], :] for name, steps in inputs.features.items()},
        {name: mask[[row], ..., : lengths[name]] for name, mask in inputs.masks.items()},
    )


def _without(inputs: Inputs, names: list[str], where: Any) -> Inputs:
    features, masks = _changed(inputs, torch.clone)
    for name in names:
        features[name][where], masks[name][where] = 0, False
    return Inputs(features, masks)


def _attributes(model: Model) -> dict[str, Any]:
    """The numbers and tensors that the model's parts hold, by name."""
    return {
        f"{path}.{name}".lstrip("."): value
        for path, part in model.named_modules()
        for name, value in (vars(part) | part._buffers | part._parameters).items()
        if isinstance(value, int | float | Tensor)
    }


class ModelTests:
    """Checks a model's predictions, losses and state on small random data, for numbers and for classes.

    It follows the model's own `batched_by`, `needs_aligned_steps` and `capturable`, and fits a `DirectModel`
    first. To leave out a test that does not apply, set its name to None.

    Attributes:
        model: the class, or any function of `dims` and `out_dim` that makes one.
        settings: its other arguments.
        dims: the modalities to test with.
        tasks: the kinds of label to test with; "multilabel" is another.
    """

    model: ClassVar[Callable[..., Model]]
    settings: ClassVar[Mapping[str, Any]] = {}
    dims: ClassVar[Mapping[str, int]] = {"text": 4, "audio": 3, "video": 2}
    tasks: ClassVar[tuple[str, ...]] = ("regression", "classification")

    def build(self, out_dim: int) -> Model:
        return type(self).model(dims=dict(self.dims), out_dim=out_dim, **self.settings).eval()

    def make(self, task_name: str) -> tuple[Model, Task, Tensor]:
        """A model that is ready to predict or train, its task, and the training targets, one of them missing.

        Its weights are moved off their start, where a fault could hide behind a zero.
        """
        torch.manual_seed(0)
        classes = np.arange(SAMPLES)[:, None] % 3.0
        kinds = {"classification": classes, "multilabel": 1.0 * (classes > np.arange(2))}
        labels = kinds.get(task_name, torch.randn(SAMPLES, 2).double().numpy())
        labels[1, 0] = np.nan
        task = fit_task(task_name, ["first", "second"][: labels.shape[1]], labels)
        targets = torch.from_numpy(task.targets(task.read_labels(labels))).float()
        model = nudge(self.build(task.out_dim), 0.05)
        if isinstance(model, DirectModel):
            leading = self.leading_axes(model, SAMPLES)[-1]
            model.fit(*self.inputs(model, leading), targets.unflatten(0, leading), task.predicts_classes)
        else:
            model.prepare(targets, task)
        return model, task, targets

    def leading_axes(self, model: Model, samples: int) -> list[tuple[int, ...]]:
        """A model batched by group gets plain samples too, from data without groups."""
        grouped = (-(-samples // GROUP_SIZE), min(samples, GROUP_SIZE))
        return [(samples,), grouped] if model.batched_by == "group" else [(samples,)]

    def inputs(
        self, model: Model, leading: tuple[int, ...], steps: int = 4, one_step: bool = False
    ) -> Inputs:
        """As training gives them: real steps in front, then zeros. The last modality may have one step."""
        lengths = [steps + index * (not model.needs_aligned_steps) for index in range(len(self.dims))]
        lengths[-1] = 1 if one_step else lengths[-1]
        features, masks = random_inputs(self.dims, leading, lengths)
        for name, mask in masks.items():
            masks[name] = mask.sort(descending=True).values
            features[name] = zero_padding(features[name], masks[name])
        return Inputs(features, masks)

    def predictions(self) -> Iterator[tuple[Model, Inputs, Tensor]]:
        """A model, inputs and its prediction, for each layout that it may meet."""
        model, _, _ = self.make(self.tasks[0])
        for leading in self.leading_axes(model, 6):
            for one_step in (False, True):
                inputs = self.inputs(model, leading, one_step=one_step)
                yield model, inputs, model(*inputs).prediction

    def batches(self, samples: int = 12) -> Iterator[tuple[Model, Task, Batch]]:
        """A model in training, its task and a batch, for each task and layout. None for a `DirectModel`."""
        for task_name in self.tasks:
            model, task, targets = self.make(task_name)
            for leading in [] if isinstance(model, DirectModel) else self.leading_axes(model, samples):
                rows = torch.arange(samples).view(leading)
                yield (
                    model.train(),
                    task,
                    Batch(*self.inputs(model, leading), targets[rows], rows, torch.tensor(0)),
                )

    def run_steps(self, model: Model, task: Task, batch: Batch, epochs: int = 3) -> None:
        """A step in each of several epochs, since a loss may begin late. Gradients add up."""
        for _ in range(epochs):
            losses = model.losses(batch, task)
            assert "task" in losses, f"the losses {list(losses)} lack the prediction's own, named 'task'"
            for name, loss in losses.items():
                assert loss.dim() == 0, (
                    f"the loss {name!r} has shape {tuple(loss.shape)}; it must be a scalar"
                )
                assert loss.is_meta or loss.isfinite(), f"the loss {name!r} is {loss}"
            torch.stack(list(losses.values())).sum().backward()
            batch.epoch.add_(1)
        for name, weight in model.named_parameters():
            assert weight.grad is None or weight.is_meta or weight.grad.isfinite().all(), (
                f"the gradient of {name} holds NaN or infinity"
            )

    def test_shapes(self) -> None:
        for task_name in self.tasks:
            model, task, _ = self.make(task_name)
            for samples, steps in ((1, 1), (6, 7)):
                for leading in self.leading_axes(model, samples):
                    shape = model(*self.inputs(model, leading, steps)).prediction.shape
                    expected = (*leading, task.out_dim)
                    assert shape == expected, f"the prediction has shape {tuple(shape)}, not {expected}"

    def test_the_amount_of_padding_does_not_matter(self) -> None:
        for model, inputs, expected in self.predictions():
            found = model(*_changed(inputs, _padded)).prediction
            require_close(found, expected, "padding changes the prediction; use the masks")
            if expected.dim() == 3:
                filled = _changed(inputs, lambda x: nn.functional.pad(x, (0, 0, 0, 0, 0, 2)))
                require_close(
                    model(*filled).prediction[:, :-2], expected, "filler samples change the prediction"
                )

    def test_the_place_of_padding_does_not_matter(self) -> None:
        """An exported model gets its steps as the caller has them: padded on the left, or with gaps."""
        for model, inputs, expected in self.predictions():
            spread = _changed(inputs, _with_gaps)
            require_close(
                model(*spread).prediction, expected, "absent steps before real ones change the prediction"
            )

    def test_a_sample_or_group_alone_gives_the_same(self) -> None:
        for model, inputs, together in self.predictions():
            for row, expected in enumerate(together):
                found = model(*_alone(inputs, row, model.needs_aligned_steps)).prediction[0]
                require_close(found, expected, "a prediction depends on the rest of the batch")

    def test_predicting_again_gives_the_same(self) -> None:
        for model, inputs, expected in self.predictions():
            require_close(
                model(*inputs).prediction,
                expected,
                "predicting is random, or changes the model or its inputs",
            )

    def test_empty_modalities_give_finite_values_and_gradients(self) -> None:
        """Each modality in turn, then all: missing from the first sample or group, then from every one."""
        gaps = [
            (names, where)
            for names in [*([name] for name in self.dims), list(self.dims)]
            for where in (0, ...)
        ]
        for model, inputs, _ in self.predictions():
            for names, where in gaps:
                prediction = model(*_without(inputs, names, where)).prediction
                assert prediction.isfinite().all(), f"NaN or infinity without {' and '.join(names)}"
        for model, task, batch in self.batches():
            for names, where in gaps:
                self.run_steps(
                    model, task, Batch(*_without(Inputs(*batch[:2]), names, where), *batch[2:]), epochs=1
                )

    def test_losses_are_named_finite_scalars(self) -> None:
        """Also for the lone sample that can end an epoch, and for a batch without a known label."""
        for samples in (12, 1):
            for model, task, batch in self.batches(samples):
                self.run_steps(model, task, batch)
                self.run_steps(model, task, batch._replace(targets=batch.targets * torch.nan))

    def test_every_parameter_is_trained(self) -> None:
        for model, task, batch in self.batches():
            self.run_steps(model, task, batch)
            grouped = [weight for group in model.parameter_groups() for weight in group["params"]]
            for name, weight in model.named_parameters():
                if weight.requires_grad:
                    assert weight.grad is not None and weight.grad.any(), f"{name} gets no gradient"
                    count = sum(weight is other for other in grouped)
                    assert count == 1, f"{name} is in {count} of the parameter_groups, not in one"

    def test_every_weight_is_saved(self) -> None:
        """A checkpoint is loaded into a new model, which is neither prepared nor fitted."""
        for model, inputs, expected in self.predictions():
            other = self.build(expected.shape[-1])
            unknown = other.load_state_dict(model.state_dict(), strict=False).unexpected_keys
            assert not unknown, f"a new model lacks {unknown}; in prepare, register with persistent=False"
            fault = "some weights are not in the state_dict; use nn.ModuleList, nn.Parameter and buffers"
            require_close(other(*inputs).prediction, expected, fault)

    def test_state_changes_only_in_place(self) -> None:
        """A captured graph repeats only what was done to tensors, and a resumed run restores only buffers."""
        for model, task, batch in self.batches():
            before = _attributes(model)
            self.run_steps(model, task, batch)
            after = _attributes(model)
            for name, old in before.items():
                new = after.get(name)
                same = new is old if isinstance(old, Tensor) else new == old
                assert same or not model.capturable, f"a step replaces {name}; change a buffer in place"
            for name, buffer in model.named_buffers():
                assert not buffer.requires_grad, (
                    f"the buffer {name} keeps a step's graph; detach what it stores"
                )

    def test_a_capturable_step_reads_nothing_back(self) -> None:
        """Tensors on the meta device have no values, so what would wait for a GPU fails on them."""
        for model, task, batch in self.batches():
            if model.capturable:
                inputs = _changed(Inputs(*batch[:2]), lambda x: x.to("meta"))
                moved = Batch(*inputs, *(part.to("meta") for part in batch[2:]))
                try:
                    self.run_steps(deepcopy(model).to("meta"), deepcopy(task).to("meta"), moved, epochs=1)
                except (RuntimeError, TypeError) as error:
                    raise AssertionError(
                        "the step reads a value back or uses a CPU tensor; if it must, set capturable = False"
                    ) from error
