import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dlmf.report.document import MODEL_NAMES
from dlmf.report.paper.published import BENCHMARKS

REPOSITORY = Path(__file__).parents[2]
TINY = ["trainer.max_epochs=1", "trainer.batch_size=256", "search.concurrency=1"]


def make(*arguments):
    environment = ["-o", ".venv/installed", f"BIN={Path(sys.executable).parent}"]
    done = subprocess.run(["make", *environment, *arguments], cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def read_table(folder, name):
    with (folder / f"tables/{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def finish_times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("[!.]*/**/metrics.json")}


@pytest.fixture
def own_file(tmp_path):
    random = np.random.default_rng(0)
    features = {name: random.normal(size=(60, steps, 2)) for name, steps in [("text", 3), ("audio", 4)]}
    np.savez(tmp_path / "youtube.npz", **features, labels=random.integers(-1, 2, 60))
    return tmp_path / "youtube.npz"


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
def test_make_paper_runs_every_target_on_the_demo(tmp_path, cli):
    folder = tmp_path / "Ann's results, (new)"
    arguments = [*TINY, "step_sizes=[1,4]", "ranks=[1,4]"]
    done = make("paper", "DATA=demo", "TRIALS=1", "SEEDS=1", f"OUT={folder}", f"ARGS={' '.join(arguments)}")
    assert done.stderr.index("Estimated time") < done.stderr.index("Search 1 of")

    scores = read_table(folder, "demo_scores")
    assert {row["model"] for row in scores} == {"Constant", *map(MODEL_NAMES.get, BENCHMARKS["mosi"].figures)}
    assert not any(row["quoted_from_paper"] for row in scores)
    assert len(read_table(folder, "demo_figure5")) == len(read_table(folder, "demo_figure6")) == 4
    assert [row["verdict"] for row in read_table(folder, "claims")] == ["undecided"] * 4 + ["supported"]
    costs = {row["model"]: row for row in read_table(folder, "table4_resources")}
    assert float(costs["FT-LMF"]["peak_megabytes"]) > float(costs["LMF"]["peak_megabytes"])
    # Weights, gradients and Adam's two moments, four bytes each.
    assert all(float(row["peak_megabytes"]) > 16e-6 * int(row["parameters"]) for row in costs.values())
    if shutil.which("pdflatex"):
        subprocess.run(["pdflatex", "-halt-on-error", "report.tex"], cwd=folder, check=True, input=b"")

    again = cli(
        "paper", "data=demo", "trials=1", "seeds=1", f'hydra.run.dir="{folder}"', "dry_run=true", *arguments
    )
    assert "All 19 cells are finished" in again.err


@pytest.mark.skipif(not shutil.which("make"), reason="needs make")
@pytest.mark.parametrize("target", ["table1", "table2", "table3", "table4", "figure5", "figure6"])
def test_each_make_target_asks_for_its_own_part(target):
    command = make("--dry-run", target, "TRIALS=7", "DATASET=mosi").stdout
    assert {f"'targets=[{target}]'", "trials=7", "dataset=mosi"} <= set(command.split())


def test_a_model_that_refuses_the_data_is_named_and_the_others_run(cli, own_file, tmp_path):
    arguments = ["paper", "targets=[table2]", f"data={own_file}", "trials=1", "seeds=1", *TINY]
    with pytest.raises(SystemExit, match="aligned step by step"):
        cli(*arguments, "models=[marn]")
    cli(*arguments, "models=[marn,svm]")
    scores = read_table(tmp_path / "outputs/paper", "youtube_scores")
    quoted = {row["model"]: row["quoted_from_paper"] for row in scores if row["metric"] == "acc3"}
    assert quoted == {"Constant": "", "SVM": "42.4"}
    assert {row["paper_setting"] for row in scores} == {"False"}
    assert "youtube/marn cannot run" in (tmp_path / "outputs/paper/report.html").read_text("utf-8")


def test_a_rerun_does_only_what_is_missing_or_stale(cli, own_file, tmp_path):
    folder = tmp_path / "outputs/paper"

    def run(*arguments):
        before = finish_times(folder)
        cli("paper", "targets=[table2]", f"data={own_file}", "trials=1", "seeds=1", *TINY, *arguments)
        changed = [path for path, time in finish_times(folder).items() if before.get(path) != time]
        return {path.relative_to(folder).parts[1] for path in changed}

    assert run("models=[lmf]") == {"lmf"}
    assert run("models=[lmf,tfn]") == {"tfn"}
    assert run("models=[lmf]", "trials=2") == {"lmf"}
    assert json.loads((folder / "youtube/lmf/sweep.json").read_text())["trials"] == 2
    assert not (folder / ".stale").exists()
    arrays = dict(np.load(own_file))
    np.savez(own_file, **arrays | {"text": arrays["text"] + 1})
    assert run("models=[tfn]") == {"tfn"}
    assert len(list(folder.glob(".stale/youtube/tfn-*/metrics.json"))) == 1


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("trials=0", "trials must be a whole number"),
        ("targets=[table9]", "no target 'table9'"),
        ("ranks=4", "ranks must be a list"),
        ("models=[lfm]", "no model 'lfm'"),
    ],
)
def test_bad_settings_fail_even_a_dry_run(cli, setting, message):
    with pytest.raises(SystemExit, match=message):
        cli("paper", "targets=[table1]", "data=demo", "dry_run=true", setting)
