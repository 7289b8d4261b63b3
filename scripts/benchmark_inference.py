"""Measures predict, explain and export on the demo, and prints the table of docs/using-models.md."""

import logging
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import onnxruntime

import dlmf
from dlmf.data.benchmarks.demo import generate_demo, planted_steps
from dlmf.inference.trained import TrainedModel

FUSIONS = ("tfn", "lmf", "ft_lmf", "dual_lmf")
MANY = 100_000


def random_data(model: TrainedModel, samples: int, lengths: tuple[int, ...]) -> dict[str, np.ndarray]:
    random = np.random.default_rng(0)
    return {
        name: random.standard_normal((samples, steps, width), np.float32)
        * (random.random((samples, steps, 1)) < 0.8)
        for (name, width), steps in zip(model.dims.items(), lengths, strict=True)
    }


def onnx_error(model: TrainedModel, path: Path) -> float:
    session = onnxruntime.InferenceSession(model.export(path))
    cases = [random_data(model, *size) for size in ((1, (1, 1, 1)), (7, (50, 3, 20)), (300, (5, 30, 9)))]
    return max(
        np.abs(session.run(None, data)[0][:, 0] - model.predict(data).prediction).max() for data in cases
    )


def planted_shares(model: TrainedModel) -> str:
    """How often, per modality, the step of most attention is the planted one."""
    test = generate_demo().splits["test"]
    explanations, shares = model.explain("demo", samples=len(test)), []
    for name in model.dims:
        parts = [explanation.modalities[name] for explanation in explanations]
        found = [part.steps[part.attention.argmax()] for part in parts if part.attention is not None]
        if not found:
            return "no attention"
        shares.append(f"{np.mean(found == planted_steps(test, name)):.0%}")
    return " / ".join(shares)


def cost_of_many(model: TrainedModel) -> str:
    data = random_data(model, MANY, (12, 12, 12))
    started = time.process_time()
    model.predict(data)
    seconds = time.process_time() - started
    tracemalloc.start()
    model.predict(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{seconds:.1f} s, {peak / 1e6:.0f} MB"


def main() -> None:
    logging.disable(logging.INFO)
    print(f"| Model | `predict` − run | ONNX − `predict` | Planted step found | {MANY:,} samples |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name in FUSIONS:
            run = dlmf.train("demo", model=name, folder=Path(scratch, name), device="cpu")
            model, own = dlmf.load(run.checkpoint, device="cpu"), run.predictions.query("split == 'test'")
            difference = np.abs(
                model.predict("demo", split="test").prediction - own.prediction.to_numpy()
            ).max()
            error = onnx_error(model, run.folder / "model.onnx")
            cells = f"{difference:.0g}", f"{error:.0e}", planted_shares(model), cost_of_many(model)
            print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
