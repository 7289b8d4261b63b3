"""The settings of one training run. conf/ holds their defaults, and docs/training.md describes them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from dlmf.config.settings import Amount, Chance, Count, Settings
from dlmf.config.values import with_settings

Section = dict[str, Any]

ADAM = {"name": "adam", "_target_": "torch.optim.Adam", "betas": [0.9, 0.999], "eps": 1e-8}
# These decide where and how fast a run goes, not which run it is.
HARDWARE_SETTINGS = {"device", "threads", "capture", "strategy"}
# A Lightning Trainer takes these itself, in its own terms.
_OF_A_TRAINER = (
    "max_epochs",
    "patience",
    "accumulate_grad_batches",
    "gradient_clip_val",
    "precision",
    "device",
)
TRAINERS_OWN = ("callbacks", "logger", *(f"trainer.{name}" for name in (*_OF_A_TRAINER, *HARDWARE_SETTINGS)))


class TrainerSettings(Settings):
    max_epochs: Count
    patience: Count
    batch_size: Count
    learning_rate: Amount
    weight_decay: Amount
    modality_dropout: Chance
    unstandardised: list[str]
    device: str
    threads: Count | None
    capture: bool
    monitor: str = "loss"
    loss: str | None = None
    class_weights: Literal["balanced"] | dict[str | int, Amount] | None = None
    label_smoothing: Chance = 0.0
    gradient_clip_val: Amount | None = None
    accumulate_grad_batches: Count = 1
    precision: Literal["32-true", "bf16-mixed", "16-mixed"] = "32-true"
    bfloat16_products: bool = True
    devices: Count = 1
    strategy: Literal["auto", "ddp"] = "auto"

    @field_validator("precision", mode="before")
    @classmethod
    def _short_precision(cls, value: Any) -> Any:
        return {"32": "32-true", "bf16": "bf16-mixed", "16": "16-mixed"}.get(str(value), value)

    @model_validator(mode="after")
    def _ddp_needs_devices(self) -> Self:
        if self.strategy == "ddp" and self.devices == 1:
            raise ValueError("trainer.strategy=ddp needs a number of processes, as in trainer.devices=2")
        return self

    @property
    def loss_settings(self) -> tuple[Any, ...]:
        """The arguments of `Task.with_loss`."""
        return self.loss, self.class_weights, self.label_smoothing

    @property
    def followed(self) -> list[str]:
        """What is scored on the validation split after each epoch."""
        return list(dict.fromkeys(["loss", self.monitor]))


class LoggerSettings(Settings):
    name: Literal["csv", "wandb", "tensorboard"]
    project: str | int | None = None
    entity: str | int | None = None
    group: str | int | None = None
    mode: str | None = None


class RunSettings(Settings):
    """A `Section` is checked by the class that is built from it; see dlmf/build.py."""

    seed: Annotated[int, Field(ge=0, lt=2**63)]
    recipe: Literal["paper", "auto"] = "paper"
    model: Section
    dataset: Section
    trainer: TrainerSettings
    text_encoder: Section
    optimizer: Section = Field(ADAM)
    scheduler: Section = Field({"name": "none"})
    callbacks: dict[str, Section | None] = Field({})
    logger: LoggerSettings = LoggerSettings(name="csv")
    # Whose code a user trusts is not for a saved file to say.
    trust: list[str] = Field([], exclude=True)

    @field_validator("recipe", mode="before")
    @classmethod
    def _no_recipe_applied(cls, value: Any) -> Any:
        """conf/ holds the paper's settings until `apply_recipe` changes them."""
        return value or "paper"

    def plain(self) -> dict[str, Any]:
        """As config.yaml holds them."""
        return self.model_dump() | {"logger": self.logger.model_dump(exclude_unset=True)}

    def changed(self, values: Mapping[str, Any]) -> Self:
        """A copy with values set by dotted name."""
        return self.read(with_settings(self.plain(), values))

    def among_others(self) -> Self:
        """For a run that shares the cores, where one thread each is the fastest."""
        return self if self.trainer.threads else self.changed({"trainer.threads": 1})

    @property
    def needs_trainer(self) -> str | None:
        """The setting, if there is one, that only a Lightning Trainer can honour."""
        needs = {
            "callbacks": any(self.callbacks.values()),
            "trainer.devices": self.trainer.devices > 1,
            "trainer.precision=16-mixed": self.trainer.precision == "16-mixed",
        }
        return next((name for name, needed in needs.items() if needed), None)
