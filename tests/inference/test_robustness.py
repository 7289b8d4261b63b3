import numpy as np
import pandas as pd
import pytest

import dlmf
from dlmf.data.loading import load_dataset
from dlmf.errors import DlmfError
from dlmf.inference.robustness import feature_spreads, measure_run, with_dropped_steps, with_noise


@pytest.mark.parametrize("model", ["dual_lmf", "bc_lstm", "mv_lstm"])
def test_the_table_agrees_with_the_run_and_with_predict(model, trained, labelled):
    run = trained(model)
    table = pd.read_csv(measure_run(run.folder, labelled()))
    assert list(table) == ["perturbation", "level", "metric", "value"]
    mae = table.query("metric == 'mae'").set_index(["perturbation", "level"]).value
    assert mae["noise", "0"] == mae["dropped_steps", "0"] == pytest.approx(run.metrics["test"]["mae"])
    test = labelled()["test"]
    silent = dlmf.load(run.checkpoint).predict(test | {"audio": 0 * test["audio"]})
    assert mae["missing", "audio"] == pytest.approx((silent.label - silent.prediction).abs().mean())
    assert mae["noise"].nunique() == mae["dropped_steps"].nunique() == 5


def test_the_perturbations_have_the_stated_size(arrays):
    split = load_dataset("custom", arrays(2000), make_splits=False).splits["test"]
    mask, original = split.masks["text"], split.padded()[0]["text"].copy()
    kept = with_dropped_steps(split, 0.25).masks["text"]
    assert not (kept & ~mask).any()
    assert kept.sum() / mask.sum() == pytest.approx(0.75, abs=0.02)
    noise = with_noise(split, feature_spreads(split), 0.5).padded()[0]["text"] - original
    np.testing.assert_allclose(noise[mask].std(0), 0.5 * 2, rtol=0.05)
    assert not noise[~mask].any()
    np.testing.assert_array_equal(split.padded()[0]["text"], original)


def test_data_is_rebuilt_from_the_settings_and_must_be_unchanged(labelled, trained, tmp_path):
    path, data = tmp_path / "data.npz", labelled()["train"]
    np.savez(path, **data)
    run = dlmf.train(path, folder=tmp_path / "run", model="constant")
    assert measure_run(run.folder) == run.folder / "robustness.csv"
    np.savez(path, **data | {"audio": data["audio"] * 2})
    with pytest.raises(DlmfError, match="the data has changed"):
        measure_run(run.folder)
    with pytest.raises(DlmfError, match="in memory"):
        measure_run(trained().folder)
    with pytest.raises(DlmfError, match="no finished training run"):
        measure_run(tmp_path)
