import csv
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt

import dlmf

MODEL = r"=SUM(A1) <b>&amp;</b> \input{x} $\frac$ 5% #1 _a_ [l](u) | ~^`--é中"
DATASET = "../<script>alert(1)</script>\n{"


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.addresses = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture
def report(plant, cli, tmp_path):
    for size in (1, 2):
        plant(MODEL, 1.0, seeds=2, dataset__name=DATASET, model__fusion__step_size=size)
    printed = cli("report", f"runs={plant.root}", "hydra.run.dir=report").out
    assert "report.html" in printed
    return tmp_path / "report"


def test_names_stay_text_in_html_markdown_and_csv(report):
    label = f"{MODEL} (step_size=1)"
    page = Page((report / "report.html").read_text("utf-8"))
    assert {label, DATASET.replace("\n", " ")} <= set(page.texts)
    assert not page.tags & {"script", "b", "link"}
    assert all(address.startswith(("#", "data:image/png")) for address in page.addresses)

    rendered = Page(
        MarkdownIt("commonmark").enable("table").render((report / "report.md").read_text("utf-8"))
    )
    assert label in rendered.texts
    assert not rendered.tags & {"script", "b", "a", "code"}
    assert all((report / address).read_bytes().startswith(b"\x89PNG") for address in rendered.addresses)

    (scores,) = report.glob("tables/*_scores.csv")
    with scores.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert f"'{label}" in {row["model"] for row in rows}
    assert {row["data"] for row in rows} == {DATASET}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_with_names_as_text(report):
    inputs = "".join(rf"\input{{tables/{path.name}}}" for path in report.glob("tables/*.tex"))
    (report / "mine.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs,graphicx}}\begin{{document}}{inputs}\end{{document}}"
    )
    for name in ("report.tex", "mine.tex"):
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", name], cwd=report, capture_output=True
        )
        assert done.returncode == 0, done.stdout[-1000:]
    if shutil.which("pdftotext"):
        text = subprocess.check_output(["pdftotext", report / "mine.pdf", "-"], text=True)
        assert r"=SUM(A1) <b>&amp;</b> \input{x} $\frac$ 5% #1" in " ".join(text.split())


def test_real_classification_runs_and_their_robustness(cli, tmp_path):
    random = np.random.default_rng(0)
    audio = random.normal(size=(300, 3, 2))
    classes = np.where(audio[:, :, 0].mean(1) > 0.2, "NA", "=yes")
    np.savez(tmp_path / "mine.npz", audio=audio, video=random.normal(size=(300, 2, 2)), labels=classes)
    settings = {"task": "classification", "model": "lmf", "max_epochs": 8, "learning_rate": 0.03}
    runs = [dlmf.train("mine.npz", seed=seed, **settings) for seed in (1, 2)]
    cli("report", "robustness=true", "hydra.run.dir=report")

    with (tmp_path / "report/tables/custom_differences.csv").open() as file:
        gains = {row["metric"]: row for row in csv.DictReader(file)}
    for metric in ("acc", "f1"):
        gain = (
            np.mean([run.metrics["test"][metric] for run in runs]) - runs[0].record["floor"]["test"][metric]
        )
        assert float(gains[metric]["difference"]) == pytest.approx(gain)
        assert 0 < float(gains[metric]["low"]) < gain
    assert "missing audio" in (tmp_path / "report/report.html").read_text("utf-8")
    assert (tmp_path / "report/figures/custom_robustness.pdf").read_bytes().startswith(b"%PDF")
