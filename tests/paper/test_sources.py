import pytest

from dlmf.errors import DlmfError
from dlmf.paper.sources import locate_data

TARGETS = ["table1", "table2", "table3", "figure5"]


def test_without_data_each_target_downloads_its_own():
    assert locate_data(TARGETS, None, None) == {
        "table1": {"mosi": None, "pom": None},
        "table2": {"mmmo": None, "youtube": None},
        "figure5": {"mosi": None},
    }
    assert locate_data(["table2"], "demo", None) == {"table2": {"demo": None}}


@pytest.mark.parametrize(
    ("file", "chosen", "name"),
    [("CMU-MOSI_50.pkl", None, "mosi"), ("osmosis.npz", None, "custom"), ("mosi.h5", "mosei", "mosei")],
)
def test_one_file_serves_every_target(tmp_path, file, chosen, name):
    (path := tmp_path / file).touch()
    assert locate_data(["table2", "figure6"], path, chosen) == {
        "table2": {name: path},
        "figure6": {name: path},
    }


def test_a_folder_has_an_entry_per_dataset(tmp_path, caplog):
    (tmp_path / "pom").mkdir()
    (tmp_path / "mosi_a.h5").touch()
    (tmp_path / "._mosi_a.h5").touch()
    found = locate_data(TARGETS, tmp_path, None)
    assert found["table1"] == {"mosi": tmp_path / "mosi_a.h5", "pom": tmp_path / "pom"}
    assert found["table2"] == {} and "Going on without youtube" in caplog.text
    with pytest.raises(DlmfError, match="none of the datasets of table2"):
        locate_data(["table2"], tmp_path, None)
    (tmp_path / "mosi_b.h5").touch()
    with pytest.raises(DlmfError, match=r"mosi_a\.h5 or mosi_b\.h5"):
        locate_data(TARGETS, tmp_path, None)
    with pytest.raises(DlmfError, match="does not exist"):
        locate_data(TARGETS, tmp_path / "nowhere", None)
