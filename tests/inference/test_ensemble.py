import numpy as np
import pandas as pd
import pytest

import dlmf
from dlmf.errors import DlmfError


def test_the_prediction_is_the_mean_and_the_spread_the_sd(trained, arrays):
    paths = [trained(name).checkpoint for name in ("dual_lmf", "lmf", "svm")]
    each = np.array([dlmf.load(path).predict(arrays(7)).prediction for path in paths])
    table = dlmf.load(paths).predict(arrays(7))
    np.testing.assert_allclose(table.prediction, each.mean(0), atol=1e-6)
    np.testing.assert_allclose(table.spread, each.std(0, ddof=1), atol=1e-6)


def test_for_classes_the_spread_is_of_the_chosen_probability(trained, arrays):
    paths = [trained(name, "classes").checkpoint for name in ("dual_lmf", "lmf")]
    each = [dlmf.load(path).predict(arrays(7)) for path in paths]
    for number, row in dlmf.load(paths).predict(arrays(7)).iterrows():
        chosen = [table[f"probability_{row.prediction}"][number] for table in each]
        assert row.spread == pytest.approx(np.std(chosen, ddof=1))


def test_models_with_other_preprocessing_are_refused(trained):
    for other, what in [(trained(kind="classes"), "labels"), (trained("bc_lstm"), "batching")]:
        with pytest.raises(DlmfError, match=what):
            dlmf.load([trained().checkpoint, other.checkpoint])


def test_a_sweep_saves_its_final_seeds_as_one_checkpoint(labelled, tmp_path):
    sweep = dlmf.sweep(labelled(), folder=tmp_path, trials=1, final_seeds=2, max_epochs=1, concurrency=1)
    each = np.array([run.predictions.query("split == 'test'").prediction for run in sweep.runs])
    table = dlmf.load(sweep.checkpoint).predict(labelled(), split="test")
    np.testing.assert_allclose(table.prediction, each.mean(0), atol=1e-6)
    saved = pd.read_csv(tmp_path / "ensemble_predictions.csv").query("split == 'test'")
    np.testing.assert_allclose(saved.spread, each.std(0, ddof=1), atol=1e-6)
    assert sweep.metrics["test_ensemble"]["mae"] == pytest.approx(
        (table.label - table.prediction).abs().mean()
    )
    assert sweep.metrics["test"]["mae"] == pytest.approx(np.abs(each - table.label.to_numpy()).mean())
