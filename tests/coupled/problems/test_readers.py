import h5py
import numpy as np
import pytest
import scipy.io

from dlmf.coupled.problems.readers import read_array
from dlmf.coupled.problems.schema import FileSpec
from dlmf.errors import DlmfError

VALUES = np.random.default_rng(0).normal(size=(3, 1, 4))


@pytest.fixture
def read(tmp_path):
    np.save(tmp_path / "y.npy", VALUES)
    np.savez(tmp_path / "y.npz", y=VALUES, other=[1, 2])
    scipy.io.savemat(tmp_path / "y.mat", {"eem": {"data": VALUES, "note": "text"}})
    for name, values in (("y.h5", VALUES), ("v73.mat", VALUES.T)):
        with h5py.File(tmp_path / name, "w", userblock_size=512) as file:
            file["eem/data"] = values
    for suffix in ("npy", "npz", "mat", "h5"):
        (tmp_path / f"cut.{suffix}").write_bytes((tmp_path / f"y.{suffix}").read_bytes()[:180])
    return lambda file, key=None: read_array(FileSpec(file=file, key=key), tmp_path).values


@pytest.mark.parametrize(
    "source",
    [("y.npy",), ("y.npz", "y"), ("y.mat",), ("y.mat", "eem.data"), ("y.h5", "/eem/data"), ("v73.mat",)],
)
def test_every_format_gives_the_same_array(read, source):
    np.testing.assert_array_equal(read(*source), VALUES, strict=True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (("y.npz",), "needs a key; its numeric arrays are: y, other"),
        (("y.mat", "X"), "has no array X; its numeric arrays are: eem.data"),
        (("absent.npy",), "no such file"),
        *(((f"cut.{suffix}",), f"cut.{suffix}") for suffix in ("npy", "npz", "mat", "h5")),
    ],
)
def test_trouble_names_the_file(read, source, message):
    with pytest.raises(DlmfError, match=message):
        read(*source)
