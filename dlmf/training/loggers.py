"""Where a run's losses are logged: always metrics.csv, and W&B or TensorBoard on request."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dlmf.errors import DlmfError, require_extra


@contextmanager
def wandb_run(settings: dict[str, Any], folder: Path, **fields: Any) -> Iterator[Any]:
    """A W&B run of its own, finished on leaving. Lightning's logger would reuse a live one for every job."""
    require_extra("wandb", "wandb")
    import wandb

    options = {key: settings[key] for key in ("project", "entity", "group", "mode")} | fields
    try:
        run = wandb.init(
            dir=folder, reinit="create_new", settings=wandb.Settings(silent=True, console="off"), **options
        )
    except wandb.Error as error:
        raise DlmfError(f"W&B did not start ({error}); logger.mode=offline needs no account") from None
    with run:
        yield run


@contextmanager
def open_loggers(config: dict[str, Any], folder: Path) -> Iterator[list[Any]]:
    """Lightning loggers for one run, the CSV one first."""
    from pytorch_lightning.loggers import CSVLogger, TensorBoardLogger, WandbLogger

    # A resumed run logs its earlier epochs again, so the file starts afresh.
    (folder / "metrics.csv").unlink(missing_ok=True)
    csv = CSVLogger(folder, name="", version="", flush_logs_every_n_steps=10)
    settings = config["logger"]
    if settings["name"] == "wandb":
        name = f"{config['model']['name']}-{config['dataset']['name']}-seed{config['seed']}"
        with wandb_run(settings, folder, name=name, config=config) as run:
            yield [csv, WandbLogger(experiment=run)]
    elif settings["name"] == "tensorboard":
        require_extra("tensorboard", "tensorboard")
        board = TensorBoardLogger(folder, name="tensorboard", version="", default_hp_metric=False)
        yield [csv, board]
        board.finalize("success")
    else:
        yield [csv]
