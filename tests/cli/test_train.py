import json
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

from dlmf.runs.results import Run

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def small(small_file):
    # With its mask stated, reading the file has nothing to log.
    with h5py.File(small_file, "a") as file:
        for split in file.values():
            split["masks/text"] = split["text"][:].any(2)
    return "dataset=custom", f"dataset.path={small_file}", "trainer.max_epochs=2"


def test_train_py_prints_no_framework_noise(small, tmp_path):
    command = [sys.executable, REPOSITORY / "train.py", *small, "recipe=paper", "hydra.run.dir='my runs/é'"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert [line.split()[0] for line in done.stderr.splitlines()] == ["Data:", "Training"]
    assert f"{Run(tmp_path / 'my runs/é').metrics['test']['mae']:.3f}" in done.stdout


def test_a_multirun_pools_its_seeds(cli, small):
    table = cli("train", "-m", *small, "model=lmf,dual_lmf", "seed=1,2", "hydra.sweep.dir=m").out.split(
        "4 runs"
    )[1]
    for jobs in ("01", "23"):
        errors = [Run(Path("m", job)).metrics["test"]["mae"] for job in jobs]
        assert f"{np.mean(errors):.3f} ±" in table


def test_a_saved_config_repeats_its_run(cli, small):
    cli("train", *small, "model=lmf", "model.fusion.rank=2", "seed=0", "hydra.run.dir=a")
    cli("train", "experiment=a/config.yaml", "hydra.run.dir=b")
    assert Run(Path("a")).metrics == Run(Path("b")).metrics
    cli("train", "experiment=a/config.yaml", "model=tfn", "seed=4", "hydra.run.dir=c")
    config = Run(Path("c")).config
    assert (config["model"]["name"], config["seed"], config["trainer"]["max_epochs"]) == ("tfn", 4, 2)


def test_each_job_gets_its_own_wandb_run(cli, small, monkeypatch, tmp_path):
    for folder in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"WANDB_{folder}_DIR", str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    cli("train", "-m", *small, "seed=1,2", "logger=wandb", "logger.mode=offline", "hydra.sweep.dir=m")
    files = sorted(Path("m").glob("*/wandb/offline-run-*/*.wandb"))
    assert [file.parts[1] for file in files] == ["0", "1"] and files[0].name != files[1].name
    assert all(b"valid_loss" in file.read_bytes() and b"test/mae" in file.read_bytes() for file in files)


def test_tensorboard(cli, small):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    cli("train", *small, "logger=tensorboard", "hydra.run.dir=a")
    assert len(EventAccumulator("a/tensorboard").Reload().Scalars("valid_loss")) == 2


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trainer.max_epoch=3", "did you mean trainer.max_epochs?"),
        ("model.rank=3", "did you mean model.fusion.rank?"),
        ("modle=lmf", "did you mean model?"),
        ("model=dual-lmf", "choose from"),
        ("+model.fusion.rnak=2", "rnak"),
        ("+trainer.lr=2", "'trainer.lr'"),
        ("trainer.batch_size=0", "trainer.batch_size must be"),
        ("trainer.learning_rate=fast", "trainer.learning_rate must be"),
        ("trainer.unstandardised=[txet]", "txet"),
        ("model.dropout.text=1.5", "dropout must be"),
        ("trainer.device=cuda:99", "no device"),
        ("seed=1,2", "-m"),
        ("seed=-1", "seed must be"),
        ("seed", "seed"),
        ("experiment=gone.yaml", "gone.yaml"),
        ("dataset.path=gone.h5", "gone.h5"),
    ],
)
def test_bad_settings_give_one_line(cli, small, capsys, override, message):
    with pytest.raises(SystemExit) as stop:
        cli("train", *small, override)
    assert message in stop.value.code and "\n" not in stop.value.code
    assert capsys.readouterr().err == ""


def test_ft_lmf_past_its_limit(cli):
    with h5py.File("long.h5", "w") as file:
        file.update({name: np.ones((12, 500, 1)) for name in ("a", "b", "c")} | {"labels": np.arange(12.0)})
    with pytest.raises(SystemExit, match=r"500 × 500 × 500 steps .* past the limit"):
        cli("train", "model=ft_lmf", "dataset=custom", "dataset.path=long.h5")


def test_the_libraries_load_no_framework():
    code = "import json, sys, dlmf.fusion, dlmf.coupled, dlmf.models; print(json.dumps(list(sys.modules)))"
    loaded = json.loads(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert not {"pytorch_lightning", "hydra", "omegaconf", "optuna"} & set(loaded)


def test_a_typed_experiment_file(cli, small):
    Path("My Run.YAML").write_bytes(b"\xef\xbb\xbfmodel: lmf\r\ntrainer:\r\n  learning_rate: 1e-2\r\n")
    cli("train", *small, "experiment=My Run.YAML", "hydra.run.dir=a")
    config = Run(Path("a")).config
    assert (config["model"]["name"], config["trainer"]["learning_rate"]) == ("lmf", 0.01)
    for text, message in [
        ("", "must hold settings"),
        ("trainer.patience: 3", "'trainer.patience' at its top"),
    ]:
        Path("bad.yaml").write_text(text)
        with pytest.raises(SystemExit, match=message):
            cli("train", *small, "experiment=bad.yaml")


@pytest.mark.parametrize("name", ["mes données", "copy (1)", "Ann's [old]", "数据", "lr=0.1", "2024"])
def test_paths_need_no_quotes_beyond_the_shells(cli, small_file, name):
    small_file.rename(f"{name}.h5")
    cli("train", "model=constant", "dataset=custom", f"dataset.path={name}.h5", f"hydra.run.dir={name}")
    assert Run(Path(name)).finished
