"""Folds, modalities and classes, on planted runs of a classification."""

import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from dlmf.config.values import with_settings, write_config
from dlmf.data.dataset import Split
from dlmf.files import write_json
from dlmf.report.comparisons import holm
from dlmf.report.document import Notice, Table
from dlmf.report.outline import find, outline
from dlmf.runs.predictions import write_predictions
from dlmf.tasks import fit_task

LABELS = np.random.default_rng(0).choice(["angry", "calm", "sad"], (120, 1), p=[0.2, 0.6, 0.2])
WIDTHS = {"audio": 3, "video": 2}


@pytest.fixture
def folds(tmp_path, default_config):
    """Writes a model's runs on some of four folds, and returns each seed's predictions."""
    random = np.random.default_rng(1)

    def write(model, skill, numbers=range(4), modalities=tuple(WIDTHS), data="", seeds=2):
        predictions = []
        for fold, seed in ((fold, seed) for seed in range(seeds) for fold in numbers):
            rows = np.arange(30 * fold, 30 * fold + 30)
            test, train = LABELS[rows], np.delete(LABELS, rows, 0)
            task = fit_task("classification", ["class"], train)
            outputs = skill * (test == task.classes) + random.normal(size=(30, 3))
            run = tmp_path / f"{model}{data}/{'+'.join(modalities)}/fold{fold}/seed{seed}"
            dataset = {"name": "custom", "fold": fold, "folds": 4, "modalities": list(modalities)}
            chosen = {f"dataset.{key}": value for key, value in dataset.items()}
            write_config(run / "config.yaml", with_settings(default_config, {"model.name": model, **chosen}))
            facts = {"hash": f"{data}{fold}{modalities}", "samples": {"train": 80, "valid": 10, "test": 30}}
            facts["shapes"] = {name: [5, WIDTHS[name]] for name in modalities}
            record = {"version": 1, "seed": seed, "device": "cpu", "task": task.describe(), "data": facts}
            write_json(
                run / "run.json",
                record | {"floor": dict.fromkeys(("valid", "test"), task.floor(test, train))},
            )
            split = Split({}, test, rows.astype(str))
            write_predictions(run / "predictions.csv", task, {"test": split}, {"test": outputs})
            write_json(run / "metrics.json", dict.fromkeys(("valid", "test"), task.evaluate(test, outputs)))
            predictions.append(task.decide(outputs))
        return np.concatenate(predictions).reshape(seeds, -1)

    return write


def blocks(folder, kind):
    return [
        block for section in outline(find([folder])) for block in section.blocks if isinstance(block, kind)
    ]


def tables(folder):
    return {table.name.removeprefix("custom_"): table for table in blocks(folder, Table)}


def record(table, **wanted):
    (found,) = (one for one in table.records if wanted.items() <= one.items())
    return found


def test_folds_make_one_row_scored_on_all_their_predictions(folds, tmp_path):
    seeds = folds("lmf", 1.5)
    table = tables(tmp_path)["scores"]
    assert [row[0].text for row in table.entries] == ["Constant", "LMF"]
    assert all(entry.interval for row in table.entries for entry in row[1:])
    expected = [100 * metrics.f1_score(LABELS[:, 0], seed, average="macro") for seed in seeds]
    found = record(table, model="LMF", metric="f1_macro")
    assert (found["mean"], found["sd"]) == pytest.approx((np.mean(expected), np.std(expected, ddof=1)))
    assert record(table, model="Constant", metric="acc", split="test")["mean"] == pytest.approx(
        100 * np.mean(LABELS == "calm")
    )


def test_without_seeds_a_pooled_difference_is_the_paired_t_test_over_folds_widened(folds, tmp_path):
    scores = [
        100 * (guess == LABELS[:, 0]).reshape(4, 30).mean(1) for guess in (folds("svm", 2, seeds=1), "calm")
    ]
    found = record(tables(tmp_path)["differences"], metric="acc")
    mean, error = np.mean(scores[0] - scores[1]), 1.5**0.5 * stats.sem(scores[0] - scores[1])
    low, high = stats.t.interval(0.95, 3, mean, error)
    assert (found["low"], found["high"]) == pytest.approx((low, high), abs=0.03 * (high - low))
    assert found["p"] == pytest.approx(2 * stats.t.sf(mean / error, 3), rel=0.2)
    folds("lmf", 0)
    family = [one for one in tables(tmp_path)["differences"].records if one["metric"] == "acc"]
    assert min(one["p_holm"] for one in family) == pytest.approx(2 * min(one["p"] for one in family))


def test_a_model_that_lacks_a_fold_is_named_and_not_compared(folds, tmp_path):
    folds("lmf", 1.5)
    folds("tfn", 1.5, numbers=[0, 1, 3])
    assert [row[0].text for row in tables(tmp_path)["scores"].entries] == ["Constant", "LMF"]
    assert blocks(tmp_path, Notice) == [Notice("TFN on custom, 4 folds has no seed that ran on every fold.")]
    shutil.rmtree(tmp_path / "lmf")
    assert outline(find([tmp_path]))[0].title == "custom, 3 of 4 folds"


def test_folds_of_data_that_changed_are_not_pooled(folds, tmp_path):
    folds("lmf", 1.5, numbers=[0, 1])
    folds("lmf", 1.5, numbers=[1], data="edited")
    assert sum(name.endswith("scores") for name in tables(tmp_path)) == 3


def test_modality_subsets_share_one_table_and_are_compared_with_the_whole(folds, tmp_path):
    whole, audio = folds("lmf", 3), folds("lmf", 0.3, modalities=["audio"])
    folds("lmf", 3, modalities=["video"])
    folds("tfn", 3)
    found = tables(tmp_path)
    assert sum(name.endswith("scores") for name in found) == 1
    assert found["modalities"].header == ["Modalities", "TFN", "LMF"]
    assert [row[0].text for row in found["modalities"].entries] == ["audio + video", "audio", "video"]
    assert found["modalities"].entries[1][1].text == "–"
    gain = 100 * (np.mean(whole == LABELS[:, 0]) - np.mean(audio == LABELS[:, 0]))
    assert record(found["modality_differences"], second="audio")["difference"] == pytest.approx(gain)
    assert [row[2].tone for row in found["modality_differences"].entries] == ["supported", "undecided"]


def test_classes_match_scikit_learn_and_nothing_speaks_of_the_paper(folds, tmp_path):
    seeds = folds("dual_lmf", 1.5)
    found = tables(tmp_path)
    expected = np.mean([metrics.confusion_matrix(LABELS[:, 0], seed) for seed in seeds], 0)
    assert [one["count_per_seed"] for one in found["confusion"].records] == expected.ravel().tolist()
    recall = 100 * np.mean([metrics.recall_score(LABELS[:, 0], seed, average=None) for seed in seeds], 0)
    sad = record(found["per_class"], metric="recall", **{"class": "sad"})
    assert sad["low"] < sad["mean"] == pytest.approx(recall[2])
    assert "paper" not in repr(outline(find([tmp_path]))).replace(str(tmp_path), "")


def test_the_constant_has_every_metric_that_its_floor_has(plant):
    run = next(iter(find([plant("lmf", 1.0)]).results[0].runs.values()))
    (table,) = (table for table in blocks(plant.root, Table) if table.name == "mosi_scores")
    found = {
        one["metric"]: one["mean"] for one in table.records if one["model"] == "Constant" and "low" in one
    }
    assert found == pytest.approx(run.record["floor"]["test"])
    assert not any(entry.quoted for row in table.entries for entry in row)


@given(st.lists(st.floats(0, 1), max_size=8), st.floats(0.001, 0.5))
def test_holm_rejects_what_the_step_down_procedure_does(p_values, level):
    rejected = 0
    for p_value in sorted(p_values):
        if p_value * (len(p_values) - rejected) > level:
            break
        rejected += 1
    assert sorted(np.array(p_values)[holm(p_values) <= level]) == sorted(p_values)[:rejected]
