import re

import numpy as np
import pytest
from matplotlib.image import imread


def rows(output):
    return [re.split(r"\s{2,}", line.strip()) for line in output.splitlines()]


def test_inspect_counts_what_is_in_the_file(cli, tmp_path):
    audio = np.ones((4, 4, 2))
    audio[0] = 0
    audio[1, :2] = 0
    audio[2, 1] = np.nan
    audio[3, 0, 0] = -np.inf
    arrays = {"test/audio": audio, "test/[b]$\\x$": np.ones((4, 3)), "test/groups": list("aabc")}
    np.savez(tmp_path / "x.npz", **arrays, **{"test/labels": ["[red]", "[red]", "[red]", "calm"]})
    table = rows(cli("inspect", "dataset=custom", "dataset.path=x.npz", "hydra.run.dir=out").out)
    assert ["test", "4", "3", "0", "no"] in table
    assert ["audio", "test", "4", "2", "1 (25%)", "2", "1"] in table
    assert ["audio", "test", "▄▂▆▆", "2.2", "left", "1"] in table
    assert ["[b]$\\x$", "test", "█", "1.0", "none", "0"] in table
    assert ["label", "[red]", "3 (75%)"] in table
    assert imread(tmp_path / "out/steps.png").std() > 0.1


def test_inspect_shows_youtubes_empty_modalities(cli, real_data):
    settings = ("dataset=youtube", f"dataset.mirror={real_data}/mfn", "dataset.modalities=[audio,video]")
    table = rows(cli("inspect", *settings).out)
    assert ["audio", "train", "20", "74", "125 (72%)", "0", "0"] in table
    assert any(row[-1] == "27 (45%)" for row in table)


@pytest.mark.parametrize(
    ("setting", "message"),
    [("dataset.path=absent.pkl", "no such file or folder: absent.pkl"), ("dataset.fold=7", "from 0 to 4")],
)
def test_bad_input_is_one_line(cli, setting, message):
    with pytest.raises(SystemExit, match=rf"^error: .*{message}.*$"):
        cli("inspect", "dataset=custom", setting)
