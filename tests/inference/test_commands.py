import numpy as np
import pandas as pd
import pytest


def test_predict_writes_the_runs_own_file(cli, labelled, tmp_path):
    np.savez("data.npz", **labelled()["train"])
    cli("train", "dataset=custom", "dataset.path=data.npz", "trainer.max_epochs=1", "hydra.run.dir=run")
    command = ["predict", "checkpoint=run/best.ckpt", "dataset.path=data.npz"]
    shown = cli(*command, "split=test", "hydra.run.dir=out").out
    header, *rows = (tmp_path / "run/predictions.csv").read_text().splitlines()
    expected = [header, *(row for row in rows if row.startswith("test"))]
    assert (tmp_path / "out/predictions.csv").read_text().splitlines() == expected
    assert "mae" in shown
    with pytest.raises(SystemExit, match="the results of dlmf train"):
        cli(*command, "hydra.run.dir=run")


def test_explain_writes_plots_and_tables(cli, trained, arrays, tmp_path):
    data = arrays(3) | {"ids": ["../a", "=1+1", "7"]}
    np.savez("data.npz", **data)
    command = ["explain", f"checkpoint={trained(kind='scores').folder}", "dataset.path=data.npz"]
    cli(*command, "samples=[../a,7]", "plots=1", "target=warm", "hydra.run.dir=out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "modalities.csv",
        "sample_1.png",
        "steps.csv",
    ]
    assert len(pd.read_csv("out/modalities.csv")) == 2 * 3 * 2
    sums = pd.read_csv("out/steps.csv").groupby(["id", "target", "modality"]).attention.sum()
    np.testing.assert_allclose(sums, 1, atol=1e-5)
    with pytest.raises(SystemExit, match="no target 'loud'; choose from calm, warm"):
        cli(*command, "target=loud")


@pytest.mark.parametrize("command", ["predict", "explain", "export"])
def test_a_bad_checkpoint_is_named(command, cli, tmp_path):
    (tmp_path / "cut.ckpt").write_bytes(b"PK\x03\x04")
    for settings, message in [
        ([], "give checkpoint="),
        (["checkpoint=none.ckpt"], "no checkpoint at"),
        (["checkpoint=cut.ckpt"], "damaged"),
    ]:
        with pytest.raises(SystemExit, match=message):
            cli(command, *settings)


@pytest.mark.parametrize(
    ("command", "setting", "message"),
    [
        ("predict", "+batch=3", "no setting 'batch'"),
        ("predict", "make_splits=3", "make_splits must be"),
        ("explain", "plots=-1", "plots must be"),
        ("export", "masks=perhaps", "masks must be"),
    ],
)
def test_a_bad_setting_is_named(command, setting, message, cli):
    with pytest.raises(SystemExit, match=message):
        cli(command, "checkpoint=none.ckpt", setting)
