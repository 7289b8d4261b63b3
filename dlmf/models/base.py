"""What training, sweeps and export need from a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from torch import Tensor, nn

from dlmf.data.batches import Batch
from dlmf.tasks import Task


class Output(NamedTuple):
    """A prediction of shape (batch, out_dim), and any scalar to add to the training loss."""

    prediction: Tensor
    auxiliary_loss: Tensor | None = None


class Model(nn.Module, ABC):
    """A model is built with `dims` (the feature width per modality), `out_dim` and its own settings.

    It reads standardised features whose absent steps are zero. The task shifts and scales its prediction, so
    that zero means the training median, or the training class frequencies.

    Attributes:
        batched_by: with "group", and data that has groups, a batch holds whole groups in order of position,
            and every tensor has the leading axes (groups, samples) in place of (batch). Filler samples
            follow the real ones, and have no real step.
        needs_aligned_steps: step l of every modality must stay the same moment. Otherwise each modality's
            real steps move to the front on their own.
        capturable: whether a CUDA graph may replay the forward pass. Set it to False if Python code in it
            must run at every step.
    """

    batched_by: Literal["sample", "group"] = "sample"
    needs_aligned_steps = False
    capturable = True

    @abstractmethod
    def forward(self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]) -> Output:
        """Predict from (batch, steps, dim) features and (batch, steps) masks per modality."""

    def losses(self, batch: Batch, task: Task) -> dict[str, Tensor]:
        """A training step's losses by name, already weighted. Their sum is minimised, and each is logged.

        "task" is the loss of the prediction itself, which is logged as `train_loss`. A second head adds its
        own like this:

            def losses(self, batch, task):
                joint, audio = self.both_heads(batch.features, batch.masks)
                return {"task": task.loss(joint, batch.targets), "audio": task.loss(audio, batch.targets) / 3}
        """
        prediction, auxiliary_loss = self(batch.features, batch.masks)
        losses = {"task": task.loss(prediction, batch.targets)}
        return losses if auxiliary_loss is None else losses | {"auxiliary": auxiliary_loss}

    def prepare(self, targets: Tensor, task: Task) -> None:
        """Called once before training, with the (samples, targets) that `Batch.rows` indexes.

        Register here, with `persistent=False`, any buffer that only training needs, and let `losses` change
        it in place. An interrupted run keeps such buffers, and best.ckpt leaves them out.
        """

    def step_attention(
        self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor]
    ) -> list[Tensor] | None:
        """For `dlmf explain`: each modality's step weights, (batch, steps), summing to one, or None."""
        return None

    def parameter_groups(self) -> list[dict[str, Any]]:
        """The optimizer's groups. One without `lr` or `weight_decay` of its own takes the trainer's."""
        return [{"params": list(self.parameters())}]


class DirectModel(Model):
    """A model that is fitted in one call on the whole training split, not by gradient steps."""

    capturable = False

    @abstractmethod
    def fit(
        self, features: Mapping[str, Tensor], masks: Mapping[str, Tensor], targets: Tensor, classify: bool
    ) -> None:
        """Fit (samples, targets) scaled labels, or class numbers if `classify`. NaN is a missing label."""

    def shorten(self, steps: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Fewer (batch, steps, dim) steps, and their mask, that this model cannot tell from the given ones.

        `fit` gets all samples padded to the longest. With this, one long clip need not cost memory for all.
        """
        return steps, mask

    def bytes_to_fit(self, samples: int) -> int:
        """Any large amount of memory that `fit` takes, so that a sweep runs no more at once than fit."""
        return 0
