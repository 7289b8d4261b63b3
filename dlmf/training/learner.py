"""The one training step and epoch, which the LightningModule and sweeps both drive."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dlmf.data.batches import in_row_order
from dlmf.errors import DlmfError
from dlmf.models import DirectModel, Model
from dlmf.models.tuned_text import with_text_layers
from dlmf.tasks import Classification
from dlmf.training.data import TrainingData
from dlmf.training.lanes import Lane
from dlmf.training.modality_dropout import drop_modalities
from dlmf.training.settings import TrainerSettings
from dlmf.training.stopping import StoppingRule


@contextmanager
def reproducible_torch(threads: int) -> Iterator[None]:
    """Fix what changes the order of sums, and give the caller's settings and random state back afterwards."""
    before = torch.get_num_threads(), torch.backends.cudnn.deterministic
    torch.set_num_threads(threads)
    torch.backends.cudnn.deterministic = True
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.set_num_threads(before[0])
        torch.backends.cudnn.deterministic = before[1]


class Learner:
    """One model being trained. An epoch is `start_epoch`, `step` per batch, `validate`, then `finish_epoch`.

    Only the last waits for the device. An epoch's randomness follows from the seed and the epoch's number
    alone, so a resumed run needs no saved generator.
    """

    def __init__(
        self,
        make_model: Callable[..., Model],
        data: TrainingData,
        settings: TrainerSettings,
        seed: int,
        lane: Lane,
    ) -> None:
        self.data, self.seed, self.lane = data, seed, lane
        # Weights start on the CPU, so that a seed gives the same ones on any device.
        torch.default_generator.manual_seed(seed)
        self.model = with_text_layers(
            make_model(dims=data.dataset.dims, out_dim=data.task.out_dim), data.dataset
        )
        self.modality_dropout = settings.modality_dropout
        self.layout = data.layout_for(self.model)
        self.train_set, self.valid_batches = data.tensors(self.layout)
        with lane.active():
            self.model.to(lane.device)
            self.loss_sum = torch.zeros((), device=lane.device)

        captured = settings.capture and self.model.capturable and lane.device.type == "cuda"
        self.optimizer = None
        if isinstance(self.model, DirectModel):
            self.batch_size, self.stopping = len(self.train_set), StoppingRule(1, 1)
        else:
            # Whole groups that hold about this many samples, so that every model gets as many updates.
            self.batch_size = -(-settings.batch_size * len(self.train_set) // len(data.labels["train"]))
            self.stopping = StoppingRule(settings.max_epochs, settings.patience)
            self.optimizer = torch.optim.Adam(
                self.model.parameter_groups(),
                lr=settings.learning_rate,
                weight_decay=settings.weight_decay,
                fused=True,
                capturable=captured,
            )
        self.batch_count = -(-len(self.train_set) // self.batch_size)

        accelerate = lane.accelerate if captured else lambda plain: plain
        self._step = accelerate(self._plain_step)
        self._valid_outputs = accelerate(self._plain_valid_outputs)

    def _plain_step(self, units: Tensor) -> None:
        direct = self.model if isinstance(self.model, DirectModel) else None
        inputs, targets = self.train_set.take(units) if direct is None else self.train_set.whole()
        if self.modality_dropout:
            inputs = drop_modalities(inputs, self.modality_dropout)
        if direct is not None:
            direct.fit(*inputs, targets, isinstance(self.data.task, Classification))
        prediction, auxiliary_loss = self.model(*inputs)
        if prediction.shape != (*targets.shape[:-1], self.data.task.out_dim):
            raise DlmfError(
                f"the model's prediction has shape {tuple(prediction.shape)}, "
                f"not {(*targets.shape[:-1], self.data.task.out_dim)}"
            )
        loss = self.data.task.loss(prediction, targets)
        self.loss_sum.add_(loss.detach(), alpha=len(units))
        if self.optimizer is not None:
            (loss if auxiliary_loss is None else loss + auxiliary_loss).backward()
            self.optimizer.step()
            self.optimizer.zero_grad()

    @torch.no_grad()
    def _plain_valid_outputs(self) -> Tensor:
        return torch.cat([self.model(*inputs).prediction.flatten(0, -2) for _, inputs in self.valid_batches])

    def start_epoch(self) -> tuple[Tensor, ...]:
        """The epoch's batches, for `step`."""
        seeds = np.random.SeedSequence([self.seed, self.stopping.epochs]).generate_state(2).tolist()
        self.model.train()
        self.lane.seed(seeds[0])
        with self.lane.active():
            self.loss_sum.zero_()
            return self.train_set.shuffled_batches(self.batch_size, seeds[1])

    def step(self, *batches: Tensor) -> None:
        with self.lane.active():
            for units in batches:
                self._step(units)

    def validate(self) -> None:
        self.model.eval()
        with self.lane.active():
            self._pending = (
                self.lane.send_to_host(self.loss_sum),
                self.lane.send_to_host(self._valid_outputs()),
            )

    def finish_epoch(self) -> None:
        """Give the epoch's losses to the stopping rule."""
        self.lane.wait()
        loss_sum, outputs = self._pending
        in_order = in_row_order([rows for rows, _ in self.valid_batches], outputs.numpy())
        valid_loss = self.data.task.validation_loss(self.data.labels["valid"], in_order)
        self.stopping.record(loss_sum.item() / len(self.train_set), valid_loss)

    def close(self) -> None:
        """Free the graphs now. They refer back to the learner, and would wait for the garbage collector."""
        self.lane.wait()
        del self._step, self._valid_outputs

    def state_dict(self) -> dict[str, Any]:
        """All that the next epoch depends on. Call it between epochs."""
        return {
            "model": self.model.state_dict(),
            "optimizer": self.optimizer and self.optimizer.state_dict()["state"],
            "train_losses": self.stopping.train_losses,
            "valid_losses": self.stopping.valid_losses,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        with self.lane.active():
            self.model.load_state_dict(state["model"])
            if self.optimizer is not None:
                # The groups are this learner's own, since they say whether the device captures steps.
                self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state["optimizer"]})
        self.stopping.train_losses = state["train_losses"]
        self.stopping.valid_losses = state["valid_losses"]
