"""The LightningModule. Its losses and scores are the only ones, whatever drives it."""

import operator
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor

from dlmf.config.keywords import compose_keywords
from dlmf.config.run import TRAINERS_OWN, RunSettings
from dlmf.data.batches import FILLER, Batch, Inputs, in_row_order
from dlmf.data.membership import record_splits
from dlmf.errors import DlmfError
from dlmf.lightning.data import EvaluationBatch, TrainingData
from dlmf.lightning.datamodule import DATA_SETTINGS, MultimodalDataModule
from dlmf.lightning.optimizers import build_optimizer, build_schedule
from dlmf.models import DirectModel, Model
from dlmf.modules.blend import Blend
from dlmf.modules.modality_dropout import drop_modalities
from dlmf.modules.products import bfloat16_products
from dlmf.passwords import without_secrets
from dlmf.recipes import apply_recipe
from dlmf.runs.checkpoints import load_checkpoint, stamped
from dlmf.runs.predictor import Predictor
from dlmf.runtime import epoch_seeds
from dlmf.tasks import Task

# The samples' numbers, their labels, and the model's `unblended` outputs for them.
Predicted = tuple[np.ndarray, np.ndarray, np.ndarray]


def total(losses: dict[str, Any]) -> Any:
    return reduce(operator.add, losses.values())


def each_sample_once(predicted: Sequence[Predicted]) -> tuple[np.ndarray, np.ndarray]:
    """The labels and the outputs, in the split's order."""
    rows, labels, outputs = map(list, zip(*predicted, strict=True))
    return in_row_order(rows, np.concatenate(labels)), in_row_order(rows, np.concatenate(outputs))


class FusionModule(LightningModule):
    """Any of dlmf's models, or your own, with its task, optimizer and schedule. `for_data` makes one.

    It logs `train_loss`, `train_NAME` for each further loss of the model, and `valid_` and `test_` followed
    by `loss` and by each of the task's metrics. Its checkpoints open with `dlmf.load` too.
    """

    def __init__(self, predictor: Predictor, settings: RunSettings) -> None:
        super().__init__()
        self.predictor, self.settings = predictor.train(), settings
        self.predicted: list[Predicted] = []
        self.fits_one_device = False
        if (monitor := settings.trainer.monitor) not in (choices := ["loss", *self.task.metric_names]):
            raise DlmfError(f"no metric {monitor!r} for trainer.monitor; choose from {', '.join(choices)}")

    @classmethod
    def for_data(cls, data: MultimodalDataModule, **settings: Any) -> "FusionModule":
        """A new model, sized for the data.

            module = FusionModule.for_data(data, model="dual_lmf", rank=8, optimizer="adamw")

        `settings` are those of `dlmf.train`, less the data's and those that a Trainer takes itself. `seed`
        fixes the weights, the batches and dropout. By default it is that of `seed_everything`, or else 1.
        """
        settings = {"seed": int(os.environ.get("PL_GLOBAL_SEED", 1))} | settings
        config, given, _ = compose_keywords("train", data.source, data.keywords | settings)
        for name, value in given.typed.items():
            if name.startswith(TRAINERS_OWN + DATA_SETTINGS) and (name, value) not in data.given.items():
                owner = "Trainer" if name.startswith(TRAINERS_OWN) else "MultimodalDataModule"
                raise DlmfError(f"{name} is not the module's; set that on the {owner}")
        module = cls.build(RunSettings.read(apply_recipe(config, given)), data.data)
        module.predictor.split_records = [record_splits(data.data.dataset)]
        data.serve(module.predictor, module.settings.seed)
        return module

    @classmethod
    def build(cls, settings: RunSettings, data: TrainingData) -> "FusionModule":
        predictor = data.new_predictor(settings)
        is_direct = isinstance(predictor.members[0], DirectModel)
        module = (DirectFitModule if is_direct else cls)(predictor, settings)
        constants = len(module.training_state())
        module.model.prepare(torch.from_numpy(data.task.targets(data.labels["train"])).float(), module.task)
        module.fits_one_device = is_direct or len(module.training_state()) > constants
        return module

    @property
    def model(self) -> Model:
        return self.predictor.members[0]

    @property
    def task(self) -> Task:
        return self.predictor.task

    def forward(self, inputs: Inputs) -> Tensor:
        """(samples, out_dim) outputs from standardised inputs. They are float32 under any precision."""
        with torch.autocast(self.device.type, enabled=False):
            return self.model(*inputs).prediction.flatten(0, -2)

    @property
    def blend(self) -> Blend | None:
        """The model's last layer, if that is a blend of heads."""
        return next((part for part in self.model.modules() if isinstance(part, Blend)), None)

    def unblended(self, inputs: Inputs) -> Tensor:
        """What the blend is given, (samples, heads, out_dim). Without one, the same as `forward`."""
        if (blend := self.blend) is None:
            return self(inputs)
        seen: list[Tensor] = []
        with blend.register_forward_pre_hook(lambda _, arguments: seen.extend(arguments)):
            self(inputs)
        return seen[0].flatten(0, -3)

    def augment(self, batch: Batch) -> Batch:
        if chance := self.settings.trainer.modality_dropout:
            return batch._replace(**drop_modalities(Inputs(batch.features, batch.masks), chance)._asdict())
        return batch

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The training step: a batch's losses by name."""
        with bfloat16_products(self.settings.trainer.bfloat16_products):
            return self.model.losses(self.augment(batch), self.task)

    def as_logged(self, losses: dict[str, Any]) -> dict[str, Any]:
        """Under their names in the log, with the task's own in the units of `valid_loss`."""
        others = {f"train_{name}": loss for name, loss in losses.items() if name != "task"}
        return {"train_loss": self.task.in_label_units(losses.get("task", total(losses)))} | others

    def blended(self, predicted: Sequence[Predicted], fit: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each sample's labels and outputs. With `fit`, any blend is first fitted to them."""
        labels, outputs = each_sample_once(predicted)
        if (blend := self.blend) is None:
            return labels, outputs
        if fit:
            blend.fit(outputs, labels, self.unsmoothed_task)
        return labels, blend.weights.cpu().numpy() @ outputs

    @property
    def unsmoothed_task(self) -> Task:
        """On the CPU."""
        return self.task.with_loss(self.settings.trainer.loss, self.settings.trainer.class_weights)

    def scores(
        self, split: str, labels: np.ndarray, outputs: np.ndarray, names: Sequence[str]
    ) -> dict[str, float]:
        """The named metrics, or "loss", over all samples at once."""
        return {
            f"{split}_{name}": self.task.metric(
                self.task.loss_name if name == "loss" else name, labels, outputs
            )
            for name in names
        }

    @LightningModule.trainer.setter  # type: ignore[attr-defined]
    def trainer(self, trainer: Any) -> None:
        """A Trainer with no limit would stretch the schedule over 1,000 epochs, so it gets the recipe's."""
        vars(LightningModule)["trainer"].fset(self, trainer)
        is_scheduled = self.settings.scheduler != {"name": "none"}
        if trainer and is_scheduled and trainer.max_epochs is None and trainer.max_steps == -1:
            trainer.fit_loop.max_epochs = self.settings.trainer.max_epochs

    def setup(self, stage: str) -> None:
        if stage == "fit" and self.fits_one_device and self.trainer.world_size > 1:
            raise DlmfError(
                "this model is fitted directly, or keeps state per sample, so it needs one device"
            )

    def on_train_epoch_start(self) -> None:
        torch.manual_seed(epoch_seeds(self.settings.seed, self.current_epoch)[0] + self.global_rank)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        losses = self.losses(batch)
        logged = self.as_logged({name: loss.detach() for name, loss in losses.items()})
        self.log_dict(logged, on_step=False, on_epoch=True, sync_dist=True, batch_size=len(batch.rows))
        return total(losses)

    def validation_step(self, batch: EvaluationBatch, batch_idx: int) -> None:
        self.predicted.append((batch.rows, batch.labels, self.unblended(batch.inputs).cpu().numpy()))

    test_step = validation_step

    def predict_step(self, batch: EvaluationBatch, batch_idx: int) -> dict[str, np.ndarray]:
        """`rows` has the samples' numbers in their split."""
        real, outputs = batch.rows != FILLER, self(batch.inputs).cpu().numpy()
        return {"rows": batch.rows[real], "predictions": self.task.decide(outputs[real])}

    def on_validation_epoch_end(self) -> None:
        self._log_scores("valid")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _log_scores(self, split: str) -> None:
        shares, self.predicted = [self.predicted] * self.trainer.world_size, []
        if len(shares) > 1:
            torch.distributed.all_gather_object(shares, shares[0])
        fitting = self.trainer.state.fn == "fit" and not self.trainer.sanity_checking
        predicted = self.blended([batch for share in shares for batch in share], fit=fitting)
        for name in ("loss", *self.task.metric_names):
            # A metric towards which no label counts is left out.
            with suppress(DlmfError):
                self.log_dict(self.scores(split, *predicted, [name]), prog_bar=name == "loss", sync_dist=True)

    def configure_optimizers(self) -> Any:
        trainer = self.trainer
        # Under mixed precision, Lightning cannot clip the gradients of a fused optimizer.
        fused = not ("mixed" in trainer.precision and trainer.gradient_clip_val)
        optimizer = build_optimizer(self.settings, self.model.parameter_groups(), fused)
        steps, epochs = trainer.estimated_stepping_batches, trainer.max_epochs or 0
        if (schedule := build_schedule(self.settings, optimizer, steps, epochs)) is None:
            return optimizer
        monitor = f"valid_{self.settings.trainer.monitor}"
        return {"optimizer": optimizer, "lr_scheduler": schedule._asdict() | {"monitor": monitor}}

    def training_state(self) -> dict[str, Tensor]:
        """The buffers that the state_dict leaves out. Resuming needs them, and predicting does not."""
        saved = self.model.state_dict()
        return {name: buffer for name, buffer in self.model.named_buffers() if name not in saved}

    def load_training_state(self, state: dict[str, Tensor]) -> None:
        for name, values in state.items():
            owner, _, leaf = name.rpartition(".")
            self.model.get_submodule(owner).register_buffer(leaf, values.to(self.device), persistent=False)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        ours = {"settings": without_secrets(self.settings.plain()), "training_state": self.training_state()}
        checkpoint |= stamped("trained model", self.predictor.describe() | ours)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.load_training_state(checkpoint["training_state"])

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: Any, map_location: Any = "cpu", trust: Sequence[str] = ()
    ) -> "FusionModule":
        """From a file that a Trainer saved. `trust` is that of `dlmf.load`."""
        content = load_checkpoint(Path(checkpoint_path), "trained model")
        predictor, settings = (
            Predictor.load(Path(checkpoint_path), trust),
            RunSettings.read(content["settings"]),
        )
        predictor.task = predictor.task.with_loss(*settings.trainer.loss_settings)
        module = (DirectFitModule if isinstance(predictor.members[0], DirectModel) else cls)(
            predictor, settings
        )
        module.on_load_checkpoint(content)
        return module.to(map_location)


class DirectFitModule(FusionModule):
    """A `DirectModel` is fitted on one batch, the whole training split, and has no optimizer."""

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        batch, model = self.augment(batch), self.model
        assert isinstance(model, DirectModel)
        model.fit(batch.features, batch.masks, batch.targets, self.task.predicts_classes)
        return model.losses(batch, self.task)

    def configure_optimizers(self) -> None:
        self.automatic_optimization = False

    def on_train_epoch_end(self) -> None:
        self.trainer.should_stop = True
