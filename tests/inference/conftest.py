import numpy as np
import pytest

import dlmf

WIDTHS = {"text": 5, "audio": 3, "video": 2}


@pytest.fixture(scope="session")
def arrays():
    """Makes unlabelled features, far from standardised, with absent steps at any place."""

    def make(samples, steps=(6, 6, 6), seed=0):
        random = np.random.default_rng(seed)
        return {
            name: np.float32(
                random.normal(3, 2, (samples, length, width)) * (random.random((samples, length, 1)) < 0.7)
            )
            for (name, width), length in zip(WIDTHS.items(), steps, strict=True)
        }

    return make


@pytest.fixture(scope="session")
def labelled(arrays):
    """Makes three splits with groups, and labels of the kind "score", "scores" or "classes"."""

    def make(kind="score"):
        data = {}
        for seed, (name, samples) in enumerate({"train": 40, "valid": 12, "test": 14}.items()):
            split = arrays(samples, seed=seed)
            scores = split["text"].mean(1)[:, :2]
            classes = np.array(["low", "mid", "high"])[np.digitize(scores[:, 0], [1.7, 2.5])]
            split["labels"] = {"score": scores[:, 0], "scores": scores, "classes": classes}[kind]
            split["groups"] = np.array([f"{name}{row % 4}" for row in range(samples)])
            split["positions"] = np.arange(samples)[::-1]
            data[name] = split | ({"label_names": ["calm", "warm"]} if kind == "scores" else {})
        return data

    return make


@pytest.fixture(scope="session")
def trained(labelled, tmp_path_factory):
    """Trains a model for two epochs, once for each choice of settings."""
    runs = {}

    def train(model="dual_lmf", kind="score", **settings):
        key = model, kind, repr(settings)
        if key not in runs:
            task = "classification" if kind == "classes" else "regression"
            options = {
                "model": model,
                "task": task,
                "max_epochs": 2,
                "trainer.learning_rate": 0.01,
                **settings,
            }
            runs[key] = dlmf.train(labelled(kind), folder=tmp_path_factory.mktemp("run"), **options)
        return runs[key]

    return train
