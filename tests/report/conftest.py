import numpy as np
import pytest

from dlmf.config.composing import compose
from dlmf.config.values import with_settings, write_config
from dlmf.data.dataset import Split
from dlmf.files import write_json
from dlmf.runs.predictions import write_predictions
from dlmf.tasks import fit_task
from dlmf.training.outputs import write_groups

SHAPES = {"text": [20, 300], "audio": [20, 5], "video": [20, 20]}
SAMPLES = {"train": 1284, "valid": 229, "test": 686}


@pytest.fixture(scope="session")
def default_config():
    return compose("train", [])


@pytest.fixture
def plant(tmp_path, default_config):
    """Writes run folders shaped like MOSI's, which predict the labels plus noise of a chosen size."""
    random = np.random.default_rng(0)
    labels = {name: random.uniform(-3, 3, (count, 1)) for name, count in SAMPLES.items()}
    splits = {
        name: Split({}, labels[name], np.arange(count).astype(str), (np.arange(count) % 31).astype(str))
        for name, count in SAMPLES.items()
        if name != "train"
    }
    task = fit_task("mosi", ["sentiment"], labels["train"])
    floor = {name: task.floor(labels[name], labels["train"]) for name in splits}

    def write(model, noise, seeds=3, data="hash", shapes=SHAPES, folder=None, valid_noise=None, **settings):
        folder = tmp_path / "runs" / (folder or f"result{random.integers(10**9)}")
        for seed in range(1, seeds + 1):
            run = folder / f"seed_{seed}"
            sizes = {"valid": valid_noise or noise, "test": noise}
            outputs = {
                name: task.targets(labels[name] + random.normal(0, sizes[name], labels[name].shape))
                for name in splits
            }
            chosen = {key.replace("__", "."): value for key, value in settings.items()}
            write_config(
                run / "config.yaml",
                with_settings(default_config, {"model.name": model, "seed": seed, **chosen}),
            )
            record = {"version": 1, "seed": seed, "device": "cpu", "task": task.describe(), "floor": floor}
            record["batched_by"] = "group"
            write_json(
                run / "run.json", record | {"data": {"hash": data, "samples": SAMPLES, "shapes": shapes}}
            )
            write_predictions(run / "predictions.csv", task, splits, outputs)
            write_groups(run / "groups.csv", splits)
            write_json(
                run / "metrics.json", {name: task.evaluate(labels[name], outputs[name]) for name in splits}
            )
        return folder

    write.root = tmp_path / "runs"
    return write
