"""What users stored with commit 9227165 opens whole. make_archive.py wrote the files, with that commit."""

import io
import json
import sys
import tarfile
from pathlib import Path

import pandas as pd
import pytest

import dlmf

MODELS = ["tfn", "lmf", "ft_lmf", "dual_lmf", "df", "mv_lstm", "bc_lstm", "marn", "mctn", "svm", "constant"]
VARIANTS = ["classes", "svm_classes", "targets", "groups", "frozen", "tuned", "own", "demo"]
RUNS = [f"runs/{name}" for name in MODELS + VARIANTS]
SWEEPS = ["sweeps/named", "outputs/sweep/tfn"]
# Another CPU adds in another order, and training carries the difference along.
PREDICTED, TRAINED = 1e-4, 1e-3
# Fine-tuning is in bfloat16 on some CPUs, and in float32 on others.
FINE_TUNED = 2e-2


@pytest.fixture
def stored(cli, tmp_path, monkeypatch, users_recipe):
    """Unpacks the user's folder where `cli` runs, and gives each result's command and outcome."""
    with tarfile.open(Path(__file__).with_name("9227165.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.syspath_prepend(tmp_path)
    yield json.loads((tmp_path / "expected.json").read_bytes())
    sys.modules.pop("own_fusion", None)


def assert_same_table(table, expected, tolerance):
    pd.testing.assert_frame_equal(
        table[expected.columns].head(len(expected)), expected, check_dtype=False, atol=tolerance, rtol=0
    )


def assert_same_predictions(checkpoint, result, tolerance, **options):
    moved = {"text_model": "encoder"} if result["data"] == "spoken.npz" else {}
    model = dlmf.load(checkpoint, device="cpu", **moved, **options)
    table = model.predict(result["data"], make_splits=True, split="test")
    assert_same_table(table, pd.DataFrame(result["predictions"]), tolerance)


def results_in(folder):
    """The content and time of each file that holds a result."""
    names = ("metrics.json", "best.ckpt", "predictions.csv", "trials.csv")
    paths = [path for path in Path(folder).rglob("*") if path.name in names]
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


def reported(folder):
    """The rows of test MAE in a report's tables of scores."""
    scores = pd.concat(map(pd.read_csv, Path(folder).glob("tables/*_scores.csv")))
    return scores.query("metric == 'mae' and split == 'test'")


@pytest.mark.parametrize("name", RUNS + SWEEPS)
def test_a_checkpoint_predicts_the_same(stored, name):
    assert_same_predictions(stored[name]["folder"], stored[name], PREDICTED, trust=["own_fusion"])


@pytest.mark.parametrize("name", [*RUNS, *SWEEPS, "paper"])
def test_its_own_command_finds_a_result_finished(stored, cli, name):
    before = results_in(".")
    cli(*stored[name]["command"])
    assert results_in(".") == before


@pytest.mark.parametrize("name", ["custom", "demo", "tuned"])
def test_an_interrupted_run_resumes(stored, cli, name):
    result = stored[f"interrupted/{name}"]
    assert "Resuming" in cli(*result["command"]).err
    assert_same_predictions(result["folder"], result, FINE_TUNED if name == "tuned" else TRAINED)
    assert list(pd.read_csv(f"{result['folder']}/metrics.csv")["epoch"].unique()) == [1, 2, 3, 4]


@pytest.mark.parametrize("name", ["interrupted/sweep", "outputs/sweep/dual_lmf", "interrupted/paper"])
def test_an_interrupted_search_resumes(stored, cli, name):
    result = stored[name]
    studies = {path: path.read_bytes() for path in Path(result["folder"]).rglob("study.log")}
    cli(*result["command"])
    assert studies and result["trials"]
    for path, before in studies.items():
        assert path.read_bytes().startswith(before)
    for path, trials in result["trials"].items():
        assert_same_table(pd.read_csv(path), pd.read_csv(io.StringIO(trials)), TRAINED)
    for path, metrics in result["metrics"].items():
        mae = json.loads(Path(path).read_bytes())["test"]["mae"]
        assert mae == pytest.approx(metrics["test"]["mae"], abs=TRAINED)


@pytest.mark.parametrize("name", ["dual_lmf", "mctn", "svm", "classes", "groups", "frozen", "demo"])
def test_a_runs_config_repeats_it(stored, cli, name):
    cli("train", f"experiment=runs/{name}/config.yaml", "hydra.run.dir=again")
    assert_same_predictions("again", stored[f"runs/{name}"], TRAINED)


def test_a_sweeps_best_settings_repeat_its_best_trial(stored):
    run = dlmf.train(experiment="sweeps/named/best.yaml")
    best = pd.read_csv("sweeps/named/trials.csv").query("state == 'COMPLETE'")["value"].min()
    assert run.metrics["valid"]["mae"] == pytest.approx(best, abs=TRAINED)


def test_python_reads_a_finished_run_and_sweep(stored):
    common = {"model": "lmf", "max_epochs": 4, "device": "cpu", "hidden": {"text": 3, "audio": 3, "video": 3}}
    before = results_in(".")
    run = dlmf.train("arrays.h5", folder="runs/lmf", learning_rate=0.02, **common)
    sweep = dlmf.sweep("arrays.h5", folder="sweeps/named", trials=5, final_seeds=2, concurrency=1, **common)
    assert results_in(".") == before
    assert run.metrics == stored["runs/lmf"]["metrics"]["runs/lmf/metrics.json"]
    assert sweep.metrics == stored["sweeps/named"]["metrics"]["sweeps/named/metrics.json"]
    assert (len(run.predictions), len(sweep.trials), len(sweep.runs)) == (24, 5, 2)
    assert "model.fusion.rank" in sweep.best


def test_a_report_shows_every_result_and_pools_old_and_new_seeds(stored, cli):
    cli(*stored["runs/marn"]["command"][:-1], "seed=2", "recipe=paper", "hydra.run.dir=runs/new")
    cli("report", "runs=[runs,sweeps,outputs,interrupted]", "hydra.run.dir=report")

    def mae(folder):
        return json.loads(Path(folder, "metrics.json").read_bytes())["test"]["mae"]

    rows = reported("report")
    assert list(rows.query("model == 'MARN'")["mean"]) == pytest.approx(
        [(mae("runs/marn") + mae("runs/new")) / 2]
    )
    for name in {*RUNS, *SWEEPS} - {"runs/marn", "runs/classes", "runs/svm_classes"}:
        assert (rows["mean"] - mae(stored[name]["folder"])).abs().min() < 1e-9, name
    assert "interrupted/custom" in Path("report/report.md").read_text(encoding="utf-8")
