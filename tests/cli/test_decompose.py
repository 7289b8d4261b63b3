import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dlmf.coupled import Coupling, coupled_cp, load_fit
from tests.coupled.helpers import coupled_pair, full

PROBLEM = """
datasets:
  cube: {file: cube.npy, modes: [sample, time, {name: $x^$, start: 0, step: 2}]}
  table: {file: tables/table.csv}
rank: 2
couplings:
  - {modes: {cube: sample, table: 0}, sigma: 1e-3}
"""


@pytest.fixture
def data(tmp_path):
    """A problem in its own folder, away from the current one."""
    (cube, table), _ = coupled_pair(shapes=[(6, 7, 9), (5, 9)], noise=(0.05, 0.05), positive=True)
    cube, table = np.abs(cube.T), np.abs(table.T)
    (tmp_path / "mine/tables").mkdir(parents=True)
    np.save(tmp_path / "mine/cube.npy", cube)
    np.savetxt(tmp_path / "mine/tables/table.csv", table, delimiter=",")
    (tmp_path / "mine/my.yaml").write_text(PROBLEM)
    return cube, table


@pytest.fixture
def decompose(cli):
    def run(*arguments):
        cli("decompose", *arguments, "hydra.run.dir=run")
        return json.loads(Path("run/metrics.json").read_text()), dict(np.load("run/factors.npz"))

    return run


def test_the_example_runs(decompose):
    metrics, arrays = decompose("problem=demo", "starts=2")
    assert metrics["converged"] and metrics["datasets"]["field"]["noise"] == pytest.approx(0.15, rel=0.03)
    peaks = arrays["field/coordinates_1"][arrays["field/factor_1"].argmax(0)]
    assert sorted(peaks[:3]) == [310, 350, 385] and peaks[3] == pytest.approx(430, abs=5)
    assert all(
        Path("run", name).stat().st_size
        for name in ("factors.png", "objective.png", "diagnostics.png", "config.yaml")
    )


@pytest.mark.parametrize("path", ["mine/my.yaml", "./mine/../mine/my.yaml", "{root}/mine/my.yaml"])
def test_own_file_gives_what_the_library_gives(decompose, data, tmp_path, path):
    metrics, arrays = decompose(f"problem={path.format(root=tmp_path)}")
    fit = coupled_cp(list(data), 2, couplings=[Coupling({0: 0, 1: 0}, 1e-3)])
    assert metrics["objective"] == pytest.approx(fit.objective)
    model = full([arrays["table/factor_0"] * arrays["table/weights"], arrays["table/factor_1"]])
    np.testing.assert_allclose(model, fit.reconstruct(1))


def test_a_spreadsheets_csv_gives_the_same_factors(decompose, data):
    _, clean = decompose("problem=mine/my.yaml")
    frame = pd.DataFrame(data[1], pd.Index(range(101, 110), name="ID"), list("abcde"))
    frame.to_csv("mine/tables/table.csv", sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n")
    _, saved = decompose("problem=mine/my.yaml")
    np.testing.assert_array_equal(saved["table/factor_0"], clean["table/factor_0"])
    assert saved["table/labels_0"][0] == "101"


def test_the_command_line_overrides_the_file(decompose, data):
    metrics, arrays = decompose(
        "problem=mine/my.yaml",
        "select.ranks=[1,2]",
        "sigma=0",
        "nonnegative=true",
        "smooth={1:1e-4}",
        "starts=2",
    )
    assert metrics["selection"]["rank"] == 2 and Path("run/selection.png").exists()
    np.testing.assert_allclose(arrays["cube/factor_0"], arrays["table/factor_0"], atol=1e-8)
    assert arrays["table/factor_1"].min() >= 0


def test_a_tweedie_problem(decompose, data):
    text = PROBLEM.replace("{file", "{power: 1, file").replace("sigma: 1e-3", "dispersion: 1")
    Path("mine/my.yaml").write_text(text)
    metrics, arrays = decompose("problem=mine/my.yaml", "starts=1", "tolerance=1e-4")
    np.testing.assert_allclose(arrays["cube/factor_1"].sum(0), 1)
    assert metrics["datasets"]["cube"]["explained"] > 0.99


def test_a_dataset_is_coupled_on_its_samples(cli, decompose):
    metrics, arrays = decompose("dataset=demo", "rank=2", "starts=1", "max_iterations=20")
    first, *others = (arrays[f"{name}/factor_0"] for name in metrics["datasets"])
    cli("decompose", "dataset=demo", "splits=[test]", "project=run", "hydra.run.dir=scored")
    assert set(pd.read_csv("scored/samples.csv", dtype=str).id).isdisjoint(arrays["text/labels_0"])
    assert len(others) == 2 and len(first) == len(arrays["text/labels_0"])
    for other in others:
        np.testing.assert_allclose(other, first, atol=1e-5)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("table: 0", "table: 1", "mode 0 of dataset cube has 9 rows but mode 1 of dataset table has 5"),
        ("cube: sample", "cube: smaple", "no mode smaple of dataset cube"),
        ("rank: 2", "rnak: 2", "rnak is not a setting"),
        ("rank: 2", "rank: two", "rank should be a valid integer"),
        ("rank: 2", "", "dataset cube needs a rank"),
        ("rank: 2", "rank: [2", "line"),
        ("  table:", "  cube:", "cube appears twice"),
        ("file: cube.npy, ", "", "datasets.cube lacks file"),
        ("cube.npy", "gone.npy", "no such file"),
        ("sample, time,", "sample,", "but 2 modes are listed"),
        ("sigma: 1e-3", "dispersion: 1", "needs a Tweedie power"),
        ("rank: 2", "rank: !!python/object/apply:os.getcwd []", "constructor"),
        (PROBLEM, "", "should hold settings"),
    ],
)
def test_a_mistake_in_the_file_is_named(decompose, data, old, new, message):
    Path("mine/my.yaml").write_text(PROBLEM.replace(old, new))
    with pytest.raises(SystemExit, match=message):
        decompose("problem=mine/my.yaml")


@pytest.mark.parametrize("mode", ["sample", "{name: person, coordinates: labels}"])
def test_files_are_joined_on_their_ids(decompose, mode):
    random = np.random.default_rng(0)
    scores, ids = random.normal(size=(12, 2)), pd.Index(random.choice(900, 12, replace=False), name="patient")
    for name, rows in {"a": slice(10), "b": slice(None, 1, -1)}.items():
        frame = pd.DataFrame(scores @ random.normal(size=(2, 4)), ids, list("wxyz"))
        frame.iloc[rows].to_csv(f"{name}.csv")
    datasets = "".join(f"  {name}: {{file: {name}.csv, modes: [{mode}, assay]}}\n" for name in "ab")
    Path("p.yaml").write_text(f"datasets:\n{datasets}couplings: [{{modes: {{a: 0, b: 0}}}}]")
    _, arrays = decompose("problem=p.yaml", "rank=2")
    model = load_fit("run").reconstruct("b")
    np.testing.assert_allclose(model, frame.loc[arrays["b/labels_0"].astype(int)], atol=1e-3)
    assert model.shape == (12, 4)


def test_a_saved_fit_scores_new_files_and_starts_new_fits(cli, decompose, data):
    metrics, arrays = decompose(
        "problem=mine/my.yaml", "centre=true", "scale=true", "split_half=true", "starts=2"
    )
    assert (
        metrics["datasets"]["cube"]["split_half"] > 0.8
        and metrics["datasets"]["cube"]["core_consistency"] > 90
    )
    fitted = pd.read_csv("run/samples.csv").query("dataset == 'cube'")
    np.testing.assert_allclose(fitted[["score_0", "score_1"]], arrays["cube/factor_0"])
    np.save("few.npy", data[0][:3])
    Path("new.yaml").write_text("datasets: {cube: {file: few.npy}}")
    for _ in range(2):
        cli("decompose", "problem=new.yaml", "project=run", "hydra.run.dir=scored")
    columns = ["score_0", "score_1", "leverage"]
    np.testing.assert_allclose(pd.read_csv("scored/samples.csv")[columns], fitted[columns][:3], atol=0.02)
    with pytest.raises(SystemExit, match="rank has no effect"):
        cli("decompose", "problem=new.yaml", "project=run", "rank=3", "hydra.run.dir=other")
    cli("decompose", "problem=new.yaml", "init=run", "fixed=[1,2]", "rank=2", "hydra.run.dir=held")
    np.testing.assert_allclose(load_fit("held").factor("cube", 1), arrays["cube/factor_1"])


def test_the_problem_file_and_factors_of_the_first_release_still_open(cli, decompose):
    folder = Path(__file__).parents[1] / "coupled/released"
    decompose(f"problem={folder}/problem.yaml")
    old, new = load_fit(folder), load_fit("run")
    for name in ("cube", "assays"):
        np.testing.assert_allclose(new.reconstruct(name), old.reconstruct(name), atol=1e-4)
    cli("decompose", f"problem={folder}/problem.yaml", f"project={folder}", "hydra.run.dir=scored")
    scored = pd.read_csv("scored/samples.csv").query("dataset == 'cube'").set_index("id")
    np.testing.assert_allclose(scored.filter(like="score"), old.factor("cube").loc[scored.index], atol=0.02)


@pytest.mark.parametrize("arguments", [[], ["problem=absent.yaml"], ["problem=demo", "dataset=demo"]])
def test_the_choice_of_problem_is_explained(decompose, arguments):
    with pytest.raises(SystemExit, match="demo, fluorescence"):
        decompose(*arguments)


def test_other_results_are_never_overwritten(cli, small_file, tmp_path):
    cli("train", f"dataset.path={small_file}", "trainer.max_epochs=1", "hydra.run.dir=trained")
    for _ in range(2):
        cli("decompose", "problem=demo", "starts=1", "hydra.run.dir=fitted")
        # As a release without this setting would have saved it.
        saved = tmp_path / "fitted/config.yaml"
        saved.write_text(saved.read_text().replace("unimodal: null\n", ""))
    for folder, owner in {"trained": "dlmf train", "fitted": "another command"}.items():
        before = (tmp_path / folder / "metrics.json").read_bytes()
        with pytest.raises(SystemExit, match=f"holds the results of {owner}"):
            cli("decompose", "problem=demo", "starts=2", f"hydra.run.dir={folder}")
        assert (tmp_path / folder / "metrics.json").read_bytes() == before
