"""Drives a `FusionModule` as a Trainer would, without a Trainer's cost per step."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.optim.lr_scheduler import ReduceLROnPlateau

from dlmf.config.run import RunSettings
from dlmf.data.training_set import Units
from dlmf.lightning.data import TrainingData
from dlmf.lightning.module import DirectFitModule, FusionModule, total
from dlmf.lightning.optimizers import Schedule, build_optimizer, build_schedule
from dlmf.models import DirectModel
from dlmf.runtime import epoch_seeds
from dlmf.training.adam import Stepper
from dlmf.training.graphs import Graphs, State
from dlmf.training.history import History
from dlmf.training.lanes import Lane

STEPS_PER_TURN = 4


class Loop:
    """Fits a module in one call on the whole training split. `GradientLoop` takes steps instead.

    An epoch's randomness follows from the seed and the epoch's number alone.
    """

    optimizer: Any = None
    schedule: Schedule | None = None

    def __init__(self, module: FusionModule, data: TrainingData, lane: Lane) -> None:
        self.module, self.lane, self.settings = module, lane, module.settings.trainer
        self.history = History(1, 1, self.settings.monitor)
        self.samples = data.training_set(module.predictor.layout, lane.device)
        self.valid_batches = data.batches("valid", module.predictor.layout, lane.device)
        captures = self.settings.capture and module.model.capturable and self.samples.held
        self.graphs = Graphs(module.model, lane, captures)
        self.loss_sums: dict[str, Tensor] = {}
        with lane.active():
            module.to(lane.device)

    def epoch(self) -> Iterator[None]:
        """Train, validate and add to the history. It yields wherever another model may take a turn."""
        self.module.train()
        yield from self._train(*epoch_seeds(self.module.settings.seed, self.history.epochs))
        self.module.eval()
        with self.lane.active():
            sums = self.lane.send_to_host(torch.stack(list(self.loss_sums.values())))
            outputs = self.lane.send_to_host(self.graphs.call(self._validate, [], list))
        while not self.lane.is_idle():
            yield
        losses = dict(zip(self.loss_sums, (sums.double() / len(self.samples)).tolist(), strict=True))
        rows, labels = self.valid_batches.rows, self.valid_batches.labels
        with self.lane.active():
            predicted = self.module.blended([(rows, labels, outputs.numpy())], fit=True)
        scores = self.module.scores("valid", *predicted, self.settings.followed)
        self.history.record(self.module.as_logged(losses) | scores)

    def _train(self, dropout_seed: int, order_seed: int) -> Iterator[None]:
        self.lane.generator.manual_seed(dropout_seed)
        with self.lane.active():
            model = self.module.model
            assert isinstance(model, DirectModel)
            losses = self.module.losses(self.samples.whole(model.shorten))
            self.loss_sums = {name: loss.detach() * len(self.samples) for name, loss in losses.items()}
        yield

    @torch.no_grad()
    def _validate(self) -> Tensor:
        return torch.cat([self.module.unblended(batch.inputs) for batch in self.valid_batches])


class GradientLoop(Loop):
    def __init__(self, module: FusionModule, data: TrainingData, lane: Lane) -> None:
        super().__init__(module, data, lane)
        self.history = History.of(self.settings)
        self.batch_size = self.samples.units_for(self.settings.batch_size)
        on_gpu, groups = lane.device.type == "cuda", module.model.parameter_groups()
        self.optimizer = build_optimizer(module.settings, groups, fused=True, capturable=on_gpu)
        self.update_weights = Stepper(self.optimizer)
        self.weights = self.update_weights.weights
        updates = math.ceil(
            self.samples.count_batches(self.batch_size) / self.settings.accumulate_grad_batches
        )
        epochs = self.settings.max_epochs
        self.schedule = build_schedule(module.settings, self.optimizer, updates * epochs, epochs)
        with lane.active():
            self.clock = torch.zeros((), dtype=torch.long, device=lane.device)
            # A graph would keep the rate that it was captured with, so it reads each from a tensor.
            scheduled = self.optimizer.param_groups if on_gpu and self.schedule else []
            self.rates = [(group, torch.zeros((), device=lane.device)) for group in scheduled]

    def epoch(self) -> Iterator[None]:
        yield from super().epoch()
        self._advance_schedule("epoch")

    def _train(self, dropout_seed: int, order_seed: int) -> Iterator[None]:
        self.lane.generator.manual_seed(dropout_seed)
        with self.lane.active():
            self.clock.fill_(self.history.epochs)
            for running_sum in self.loss_sums.values():
                running_sum.zero_()
            batches = self.samples.shuffled_batches(self.batch_size, order_seed)
        for first in range(0, len(batches), STEPS_PER_TURN):
            with self.lane.active():
                for count, units in enumerate(batches[first : first + STEPS_PER_TURN], first + 1):
                    self.step(
                        units, count % self.settings.accumulate_grad_batches == 0 or count == len(batches)
                    )
            yield

    def step(self, units: Units, updates: bool = True) -> None:
        """One batch. Call it inside `lane.active`."""
        for group, rate in self.rates:
            rate.fill_(group["lr"])
        self.graphs.call(
            self._update if updates else self._backward, [units.numbers], self._state, bucket=units.bucket
        )
        if updates:
            self._advance_schedule("step")

    def _backward(self, units: Tensor, bucket: int) -> None:
        mixed = self.settings.precision == "bf16-mixed"
        with torch.autocast(self.lane.device.type, torch.bfloat16, enabled=mixed, cache_enabled=False):
            losses = self.module.losses(self.samples.take(Units(units, bucket), self.clock))
        for name, loss in losses.items():
            if name not in self.loss_sums:
                self.loss_sums[name] = torch.zeros((), device=self.lane.device)
            self.loss_sums[name].add_(loss.detach(), alpha=len(units))
        loss, parts = total(losses), self.settings.accumulate_grad_batches
        (loss if parts == 1 else loss / parts).backward()

    def _update(self, units: Tensor, bucket: int) -> None:
        self._backward(units, bucket)
        if self.settings.gradient_clip_val:
            torch.nn.utils.clip_grad_norm_(self.weights, self.settings.gradient_clip_val, foreach=True)
        with self._rates_as_tensors():
            self.update_weights()
        # Graphs that add to each other's gradients need those to stay in one place.
        self.optimizer.zero_grad(set_to_none=self.settings.accumulate_grad_batches == 1)

    @contextmanager
    def _rates_as_tensors(self) -> Iterator[None]:
        plain = [group["lr"] for group, _ in self.rates]
        for group, rate in self.rates:
            group["lr"] = rate
        try:
            yield
        finally:
            for (group, _), rate in zip(self.rates, plain, strict=True):
                group["lr"] = rate

    def _advance_schedule(self, interval: str) -> None:
        if self.schedule is None or self.schedule.interval != interval:
            return
        before, scheduler = [group | {"lr": None} for group, _ in self.rates], self.schedule.scheduler
        if isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step(self.history.rows[-1][f"valid_{self.settings.monitor}"])
        else:
            scheduler.step()
        if before != [group | {"lr": None} for group, _ in self.rates]:
            self.graphs.give_up("its scheduler changes more than the learning rate")

    def _state(self) -> State:
        moments = [value for state in self.optimizer.state.values() for value in state.values()]
        return [
            self.weights,
            [weight.grad for weight in self.weights if weight.grad is not None],
            [value for value in moments if isinstance(value, Tensor) and not value.is_cpu],
            list(self.module.model.buffers()),
            list(self.loss_sums.values()),
        ]


@contextmanager
def open_loop(settings: RunSettings, data: TrainingData, lane: Lane) -> Iterator[Loop]:
    """A new module with its loop. However the block ends, their graphs are freed at once."""
    module = FusionModule.build(settings, data)
    loop = (Loop if isinstance(module, DirectFitModule) else GradientLoop)(module, data, lane)
    try:
        yield loop
    finally:
        loop.graphs.close()
