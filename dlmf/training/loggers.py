"""Where a run's losses are logged: always metrics.csv, and W&B or TensorBoard on request."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from dlmf.config.run import LoggerSettings, RunSettings
from dlmf.errors import DlmfError, require_extra
from dlmf.passwords import without_secrets

LogValues = Callable[[Mapping[str, float], int], None]


@contextmanager
def wandb_run(settings: LoggerSettings, folder: Path, **fields: Any) -> Iterator[Any]:
    """A W&B run of its own, finished on leaving. Lightning's logger would reuse a live one for every job."""
    require_extra("wandb", "wandb")
    import wandb

    options: dict[str, Any] = {key: value and str(value) for key, value in settings if key != "name"} | fields
    try:
        run = wandb.init(
            dir=folder, reinit="create_new", settings=wandb.Settings(silent=True, console="off"), **options
        )
    except wandb.Error as error:
        raise DlmfError(f"W&B did not start ({error}); logger.mode=offline needs no account") from None
    with run:
        yield run


@contextmanager
def open_logger(settings: RunSettings, folder: Path) -> Iterator[LogValues]:
    """A function that sends values, with their epoch, to the run's logger."""
    if settings.logger.name == "wandb":
        name = f"{settings.model.get('name')}-{settings.dataset['name']}-seed{settings.seed}"
        with wandb_run(settings.logger, folder, name=name, config=without_secrets(settings.plain())) as run:
            run.define_metric("*", step_metric="epoch")
            yield lambda values, epoch: run.log({"epoch": epoch, **values})
    elif settings.logger.name == "tensorboard":
        require_extra("tensorboard", "tensorboard")
        from torch.utils.tensorboard import SummaryWriter

        def add_scalars(values: Mapping[str, float], epoch: int) -> None:
            for name, value in values.items():
                writer.add_scalar(name, value, epoch)

        with closing(SummaryWriter(folder / "tensorboard")) as writer:
            yield add_scalars
    else:
        yield lambda values, epoch: None
