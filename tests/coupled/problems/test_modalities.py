import numpy as np

from dlmf.coupled.problems.modalities import modalities_problem
from dlmf.coupled.problems.problem import solve
from dlmf.coupled.problems.schema import FitSettings
from dlmf.data.dataset import MultimodalDataset, Split


def test_padding_is_missing_and_only_the_training_split_is_used():
    random = np.random.default_rng(0)

    def split(count):
        features = {"text": random.normal(5, 3, (count, 4, 3)), "audio": random.normal(size=(count, 1, 2))}
        masks = {name: np.ones(values.shape[:2], bool) for name, values in features.items()}
        masks["text"][0, :2], features["text"][0, :2], features["audio"][1, 0, 0] = False, 99, -np.inf
        return Split.from_padded(
            {k: v.astype(np.float32) for k, v in features.items()}, masks, None, np.arange(count).astype(str)
        )

    dataset = MultimodalDataset({"train": split(6), "test": split(3)}, ())
    before = dataset.splits["train"].padded()[0]["text"].copy()
    problem = modalities_problem(dataset)
    text, audio = (problem.datasets[name].values for name in ("text", "audio"))
    assert text.shape == (6, 4, 3) and audio.shape == (6, 2)
    assert np.isnan(text[0, :2]).all() and np.isnan(text).sum() == 6 and np.isnan(audio[1, 0])
    offset, scale = solve(problem, FitSettings(rank=1, starts=1)).fit.treatments[0].scaling
    np.testing.assert_allclose(offset.flatten(), np.nanmean(text, (0, 1)), rtol=1e-5)
    np.testing.assert_allclose(scale.flatten(), np.nanstd(text, (0, 1)), rtol=1e-5)
    np.testing.assert_array_equal(dataset.splits["train"].padded()[0]["text"], before)
    assert problem.couplings[0].modes == {"text": 0, "audio": 0}
    assert len(modalities_problem(dataset, ["train", "test"]).datasets["audio"].values) == 9
