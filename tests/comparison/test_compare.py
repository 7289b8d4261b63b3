import json

import numpy as np
import pandas as pd
import pytest

import dlmf
from dlmf.errors import DlmfError
from dlmf.fusion import LMF

QUICK = {"max_epochs": 2, "concurrency": 1, "seeds": 2}
TYPED = ["dataset=custom", "dataset.path=mine.npz", "trainer.max_epochs=1", "search.concurrency=1"]


class Mine(LMF):
    pass


@pytest.fixture
def data(tmp_path, monkeypatch):
    """Only the audio tells the label."""
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    arrays = {name: random.normal(size=(90, steps, 2)) for name, steps in [("audio", 3), ("video", 4)]}
    arrays |= {"labels": arrays["audio"].mean((1, 2)), "groups": np.arange(90) % 15}
    np.savez("mine.npz", **arrays)
    return arrays


def finish_times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("[!.]*/**/metrics.json")}


def test_a_row_is_what_train_gives_for_those_seeds(data):
    result = dlmf.compare("mine.npz", models=[Mine, "tfn"], **QUICK)
    scores = result.tables["scores"].set_index(["model", "split", "metric"])["mean"]
    alone = [
        dlmf.train("mine.npz", model="tfn", max_epochs=2, seed=seed).metrics["test"]["mae"] for seed in (1, 2)
    ]
    assert scores["TFN", "test", "mae"] == pytest.approx(np.mean(alone))
    assert set(result.tables["differences"]["first"]) == {"Mine"}
    assert result.folder.parts[-3:] == ("outputs", "compare", "mine")


def test_folds_test_each_sample_once_and_ablation_finds_the_modality_that_matters(data):
    result = dlmf.compare(data, models=["svm"], folds=3, ablate=True, **QUICK)
    runs = [pd.read_csv(path) for path in result.folder.glob("svm/fold_*/*/predictions.csv")]
    tested = pd.concat(runs).query("split == 'test'")
    assert len(runs) == 3 and len(tested) == tested["id"].nunique() == 90
    errors = result.tables["modalities"].query("metric == 'mae'").set_index("modalities")["mean"]
    assert errors["audio + video"] == pytest.approx((tested["label"] - tested["prediction"]).abs().mean())
    assert list(errors.index) == ["audio + video", "audio", "video"]
    assert errors["audio"] < errors["video"] / 2
    (result.folder / "tables/mine.tex").touch()
    dlmf.compare(data, models=["svm"], folds=3, **QUICK)
    assert {path.stem for path in result.folder.glob("tables/*")} == {
        "custom_scores",
        "custom_differences",
        "mine",
    }


def test_a_rerun_keeps_finished_cells_and_reports_only_what_was_asked(data, cli, tmp_path):
    folder = tmp_path / "outputs/compare/mine"
    (tmp_path / "mine.yaml").write_text("defaults: [lmf, _self_]\nname: my/../model\nfusion: {rank: 2}\n")

    def run(*arguments):
        before = finish_times(folder)
        cli("compare", *TYPED, *arguments)
        changed = [path for path, time in finish_times(folder).items() if before.get(path) != time]
        return {path.parent.relative_to(folder).as_posix() for path in changed}

    assert run("models=[mine.yaml]", "seeds=1") == {"my____model/seed_1"}
    assert run("models=[mine.yaml,lmf]", "seeds=2") == {"my____model/seed_2", "lmf/seed_1", "lmf/seed_2"}
    assert run("models=[lmf]", "seeds=1", "trainer.learning_rate=0.1") == {"lmf/seed_1"}
    scores = pd.read_csv(folder / "tables/custom_scores.csv")
    assert set(scores["model"]) == {"Constant", "LMF"} and scores["seeds"].max() == 1
    cli("report", f"runs={folder}", "hydra.run.dir=report")
    assert "paper" not in (tmp_path / "report/report.md").read_text("utf-8")


def test_every_model_gets_the_same_search_in_each_fold_and_a_refusal_is_named(data, cli, tmp_path):
    settings = ["models=[lmf,tfn,marn]", "trials=2", "seeds=1", "folds=2", "trainer.batch_size=64"]
    printed = cli("compare", *TYPED, *settings, "hydra.run.dir=here")
    records = [json.loads(path.read_text()) for path in tmp_path.glob("here/*/fold_*/search/sweep.json")]
    assert [record["trials"] for record in records] == [2] * 4
    assert not any("trainer.batch_size" in record["best"]["parameters"] for record in records)
    assert "mine.npz, 2 folds" in printed.out
    assert (tmp_path / "here/report.md").read_text("utf-8").count("cannot run") == 1
    again = ["compare", *TYPED, *settings, "hydra.run.dir=here", "dry_run=true"]
    assert "All 4 cells are finished" in cli(*again).err
    assert "4 of 4 cells to run" in cli(*again, "search.reruns=3").err


def test_a_dry_run_trains_nothing(data, tmp_path):
    assert dlmf.compare(data, models=["lmf"], dry_run=True).tables == {}
    assert not list(tmp_path.rglob("run.json"))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": "lmf"}, "models must be a list"),
        ({"models": ["lfm"]}, "no model 'lfm'"),
        ({"models": ["lmf", "lmf"]}, "two of the models are named lmf"),
        ({"model": "tfn"}, "models as a list"),
        ({"reference": "tfn"}, "not one of the models"),
        ({"ablate": [["sound"]]}, "'sound', but the modalities are audio, video"),
        ({"folds": 1}, "folds must be"),
        ({"folds": 3, "fold": 1}, "give one of the two"),
        ({"models": ["marn"]}, "aligned step by step"),
    ],
)
def test_bad_settings_name_their_cause(data, settings, message):
    with pytest.raises(DlmfError, match=message):
        dlmf.compare(data, **{"models": ["lmf"]} | settings)
