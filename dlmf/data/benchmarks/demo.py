"""Generated data whose label needs the right step of each modality."""

from collections.abc import Sequence

import numpy as np

from dlmf.data.benchmarks.custom import Custom
from dlmf.data.benchmarks.sources import Locate
from dlmf.data.dataset import MultimodalDataset, Split

SIZES = {"train": 1000, "valid": 200, "test": 400}
STEPS = {"text": 10, "audio": 12, "video": 8}
WIDTH = 4
VALUE, SALIENCE = 0, 1


def planted_steps(split: Split, modality: str) -> np.ndarray:
    """The step of each sample that its label depends on: the real step of highest salience."""
    values, mask = split.features[modality].padded()
    return np.where(mask, values[:, :, SALIENCE], -np.inf).argmax(1)


def _generate_split(name: str, samples: int, random: np.random.Generator) -> Split:
    features, masks, planted = {}, {}, {}
    everyone = np.arange(samples)
    for modality, steps in STEPS.items():
        lengths = random.integers(steps // 2, steps + 1, samples)
        peak = random.integers(lengths)
        values = random.normal(size=(samples, steps, WIDTH))
        # Each sample has its own level of salience, so a step is best judged beside the sample's others.
        values[:, :, SALIENCE] = random.uniform(-1.5, 1.5, (samples, 1)) + random.uniform(
            0, 0.3, (samples, steps)
        )
        values[everyone, peak, SALIENCE] += 3
        # Padded to one length, so that the models that need aligned steps run on it too.
        values = np.pad(values, ((0, 0), (0, max(STEPS.values()) - steps), (0, 0)))
        masks[modality] = np.arange(values.shape[1]) < lengths[:, None]
        features[modality] = (values * masks[modality][:, :, None]).astype(np.float32)
        planted[modality] = values[everyone, peak, VALUE]
    labels = planted["text"] * (1 + 0.5 * planted["audio"]) + 0.7 * planted["audio"] + 0.7 * planted["video"]
    labels += random.normal(scale=0.1, size=samples)
    return Split.from_padded(
        features, masks, labels[:, None], np.array([f"{name}_{number}" for number in everyone])
    )


def generate_demo() -> MultimodalDataset:
    """label = t (1 + a / 2) + 0.7 a + 0.7 v + noise, the same data every time.

    t, a and v are feature `VALUE` at each modality's planted step. The other steps hold distractors from the
    same distribution, which a mean over time mixes in and attention can leave out.
    """
    random = np.random.default_rng(0)
    splits = {name: _generate_split(name, samples, random) for name, samples in SIZES.items()}
    return MultimodalDataset(splits, ("score",))


class _Demo(Custom):
    def download(self, modalities: Sequence[str] | None, fetch: Locate) -> MultimodalDataset:
        return generate_demo()


BENCHMARK = _Demo("demo")
