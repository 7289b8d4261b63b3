import json
import shutil
import statistics

import pytest
from omegaconf import OmegaConf

from dlmf.cli import report
from dlmf.errors import DlmfError
from dlmf.files import write_csv, write_json
from dlmf.report.document import Notice, Table
from dlmf.report.outline import find
from dlmf.report.paper.claims import OTHER_BASELINES, growth
from dlmf.report.paper.outline import paper_outline


def outline(folders, reference=None, **settings):
    return paper_outline(find(folders, reference), reference, **settings)


def tables(*folders, **settings):
    blocks = [block for section in outline(folders, **settings) for block in section.blocks]
    return {block.name: block for block in blocks if isinstance(block, Table)}


def notices(folder):
    return [block.text for part in outline([folder]) for block in part.blocks if isinstance(block, Notice)]


def verdicts(folder, **settings):
    return {record["claim"]: record["verdict"] for record in tables(folder, **settings)["claims"].records}


def labels(table):
    return [row[0].text for row in table.entries]


def as_search(folder, trials, seeds=3):
    """Turn planted runs into the final runs of a sweep."""
    (folder / "final").mkdir()
    for run in list(folder.glob("seed_*")):
        run.rename(folder / "final" / run.name)
    write_json(folder / "sweep.json", {"version": 1, "trials": trials, "final_seeds": [*range(1, seeds + 1)]})
    write_json(folder / "metrics.json", {})


def test_a_cell_is_the_mean_and_sd_over_seeds_beside_the_quoted_figure(plant):
    folder = plant("lmf", 1.0)
    errors = [json.loads(path.read_text())["test"]["mae"] for path in folder.glob("*/metrics.json")]
    table = tables(plant.root)["mosi_scores"]
    constant, lmf = (row[table.header.index("MAE ↓")] for row in table.entries)
    assert labels(table) == ["Constant", "LMF"]
    assert lmf.text == f"{statistics.mean(errors):.3f} ± {statistics.stdev(errors):.3f}"
    assert (lmf.quoted, constant.quoted) == ("0.912", None)
    assert float(constant.text) == pytest.approx(1.5, abs=0.1)
    assert notices(plant.root) == []


def test_other_data_is_labelled_and_kept_apart(plant):
    plant("lmf", 1.0)
    plant("dual_lmf", 0.1, data="other", shapes={"text": [20, 300], "audio": [1, 73]})
    plant("tfn", 1.0, data="mine", dataset__name="custom", dataset__path="/somewhere/mine.npz")
    titles = [section.title for section in outline([plant.root])]
    assert titles == ["CMU-MOSI", "CMU-MOSI, text and audio only", "mine.npz", "Method"]
    found = tables(plant.root)
    assert labels(found["mosi-2_scores"]) == ["Constant", "Dual-LMF"]
    assert "not comparable" in found["mosi-2_scores"].caption
    assert not any(entry.quoted for row in found["custom_scores"].entries for entry in row)
    assert "there is no video; audio is 1 × 73" in notices(plant.root)[0]


def test_only_runs_that_differ_in_seed_alone_are_pooled(plant):
    first = plant("lmf", 1.0, trainer__learning_rate=0.1)
    plant("lmf", 1.0, seeds=2, trainer__learning_rate=0.2)
    shutil.copytree(first, plant.root / "copy")
    (plant.root / "loop").symlink_to(plant.root)
    rows = tables(plant.root, first)["mosi_scores"].entries[1:]
    assert [(row[0].text, row[-1].text) for row in rows] == [
        ("LMF (learning_rate=0.1)", "3"),
        ("LMF (learning_rate=0.2)", "2"),
    ]


def test_a_search_counts_its_own_final_seeds_and_unfinished_work_is_named(plant):
    as_search(plant("lmf", 1.0), trials=7, seeds=2)
    unfinished = plant("tfn", 1.0)
    as_search(unfinished, trials=7)
    (unfinished / "metrics.json").unlink()
    plant("df", 1.0, folder=".stale")
    table = tables(plant.root)["mosi_scores"]
    assert labels(table) == ["Constant", "LMF"]
    assert "Trials per model: 7. Seeds per model: 2." in table.caption
    assert notices(plant.root) == [f"{unfinished} is unfinished."]


@pytest.mark.parametrize(
    ("noise", "expected"), [(0.5, "supported"), (1.0, "undecided"), (2.0, "contradicted")]
)
def test_claims_follow_the_planted_ranking(plant, noise, expected):
    for model in ("tfn", "lmf", *OTHER_BASELINES):
        plant(model, 1.0, seeds=1 if model == "svm" else 3)
    for model in ("ft_lmf", "dual_lmf"):
        plant(model, noise)
    assert verdicts(plant.root) == {1: expected, 2: expected, 3: "undecided", 4: "undecided", 5: "undecided"}


@pytest.mark.parametrize(
    ("flaw", "evidence"),
    [("seed", "needs more seeds"), ("model", "no runs of TFN"), ("budget", "unequal search budgets")],
)
def test_a_flawed_comparison_supports_nothing(plant, flaw, evidence):
    for model in ("lmf", "tfn")[: 1 if flaw == "model" else 2]:
        plant(model, 2.0)
    plant("ft_lmf", 0.2, seeds=1 if flaw == "seed" else 3)
    dual = plant("dual_lmf", 0.2)
    if flaw == "budget":
        as_search(dual, trials=50)
    claim = tables(plant.root)["claims"].records[0]
    assert claim["verdict"] == "undecided"
    assert evidence in claim["evidence"]


def test_a_models_row_is_chosen_on_validation_not_on_test(plant):
    plant("dual_lmf", 0.2, valid_noise=2.0, trainer__patience=1)
    plant("dual_lmf", 2.0, valid_noise=0.2, trainer__patience=2)
    plant("lmf", 1.0)
    records = tables(plant.root)["mosi_differences"].records
    assert {record["first"] for record in records} == {"Dual-LMF (patience=2)"}
    assert tables(plant.root, reference="lmf")["mosi_differences"].records[0]["first"] == "LMF"


@pytest.mark.parametrize(("coarse", "expected"), [(2.0, "supported"), (0.5, "contradicted")])
def test_step_sizes_make_figure_5(plant, coarse, expected):
    for model in ("ft_lmf", "dual_lmf"):
        for size, noise in {1: 1.0, 4: 1.0, 20: coarse}.items():
            plant(model, noise, model__fusion__step_size=size)
    as_search(plant("dual_lmf", 1.0), trials=3)
    found = tables(plant.root)
    assert found["mosi_figure5"].header == ["Step size", "1", "4", "20"]
    assert labels(found["mosi_scores"]) == ["Constant", "Dual-LMF"]
    assert verdicts(plant.root)[3] == expected


def test_ranks_make_figure_6_and_the_margin_decides(plant):
    for rank, temporal, noise in [(1, 1, 1.3), (1, 8, 1.0), (8, 8, 1.0)]:
        plant("dual_lmf", noise, model__fusion__rank=rank, model__fusion__temporal_rank=temporal)
    assert tables(plant.root)["mosi_figure6"].entries[1][1].text == "–"
    found = [verdicts(plant.root, rank_margin=margin)[4] for margin in (0.03, 0.3, 0.6)]
    assert found == ["contradicted", "undecided", "supported"]


def test_growth_tells_linear_polynomial_and_exponential_apart():
    counts = range(2, 7)
    assert growth([5 + 3 * count for count in counts]) == "linear"
    assert growth([1000 * count + 20**count for count in counts]) == "exponential"
    assert {growth([count**power for count in counts]) for power in (2, 3, 5)} == {"neither"}


def test_robustness_is_the_mean_and_sd_of_the_seeds_that_have_it(plant):
    folder = plant("lmf", 1.0)
    plant("tfn", 1.0)
    for seed in (1, 2):
        rows = [("missing", "NA", "mae", seed), ("noise", 0, "mae", 9), ("noise", 0.5, "mae", 2 * seed)]
        rows += [("noise", 0.5, "corr", None)]
        write_csv(folder / f"seed_{seed}/robustness.csv", ["perturbation", "level", "metric", "value"], rows)
    table = tables(plant.root)["mosi_robustness"]
    assert table.header == ["Damage", "Constant", "LMF"]
    assert labels(table) == ["none", "missing NA", "noise 0.5"]
    assert [row[2].text for row in table.entries[1:]] == ["1.500 ± 0.707", "3.000 ± 1.414"]


@pytest.mark.parametrize("file", ["run.json", "config.yaml", "metrics.json", "predictions.csv", "groups.csv"])
@pytest.mark.parametrize("share", [0, 0.4])
def test_a_truncated_file_is_named(plant, file, share):
    path = plant("lmf", 1.0, seeds=1) / "seed_1" / file
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(DlmfError, match=r"seed_1.* is damaged"):
        outline([plant.root])


def test_sorted_predictions_are_refused_since_they_would_pair_wrongly(plant):
    path = plant("lmf", 1.0) / "seed_2/predictions.csv"
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([header, *sorted(rows)]))
    with pytest.raises(DlmfError, match="edited or sorted"):
        outline([plant.root])


SETTINGS = {
    "runs": 2024,
    "title": 1,
    "reference": None,
    "paper": None,
    "rank_margin": 0.1,
    "robustness": False,
    "trust": [],
}


def test_bad_settings_name_their_cause(plant, tmp_path):
    with pytest.raises(DlmfError, match="no finished run"):
        outline([tmp_path])
    with pytest.raises(DlmfError, match="nowhere is not a folder"):
        outline([tmp_path / "nowhere"])
    plant("lmf", 1.0)
    with pytest.raises(DlmfError, match="choose from lmf"):
        outline([plant.root], reference="lfm")
    for name, value in {"rank_margin": 3, "robustness": "maybe", "titel": "Mine"}.items():
        with pytest.raises(DlmfError, match=name):
            report.run(OmegaConf.create(SETTINGS | {name: value}))
