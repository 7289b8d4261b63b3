import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from hypothesis import given
from hypothesis import strategies as st

from dlmf.coupled import Coupling, coupled_cp, load_fit
from dlmf.errors import DlmfError
from tests.coupled.helpers import full

RANDOM = np.random.default_rng(0)
SCORES, IDS = RANDOM.normal(size=(12, 2)), pd.Index([f"s{i}" for i in range(12)], name="sample")
A, B = (pd.DataFrame(SCORES @ RANDOM.normal(size=(2, 4)), IDS, list(names)) for names in ("abcd", "wxyz"))


def couple(a, b, **options):
    return coupled_cp([a, b], 2, couplings=[Coupling({0: 0, 1: 0}, **options)], noise=1, starts=2)


@given(st.permutations(range(12)), st.integers(0, 3), st.integers(0, 3))
def test_rows_are_joined_on_the_union_of_their_ids(order, first_lacks, second_lacks):
    fit = couple(A.drop(IDS[order[:first_lacks]]), B.iloc[order[: 12 - second_lacks]])
    for k, whole in enumerate((A, B)):
        pd.testing.assert_frame_equal(fit.reconstruct(k).loc[IDS], whole, atol=0.02, check_names=False)
    assert set(fit.factor(1, "sample").index) == set(IDS)


def test_ids_are_found_in_a_column_or_in_row_numbers():
    numbered = [frame.set_axis(pd.Index(range(100, 112), name="patient")).reset_index() for frame in (A, B)]
    fit = couple(numbered[0], numbered[1][::-1].reset_index(drop=True))
    assert list(fit.factor(0, 1).index) == list("abcd") and fit.explained.min() > 0.9999
    assert couple(A.reset_index(drop=True), B.reset_index(drop=True)[::-2]).explained.min() > 0.9999
    assert couple(A, B.set_axis(IDS + "x"), by_position=True).explained.min() > 0.9999


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (B.set_axis(IDS + "x"), "shares no id"),
        (B.rename({"s3": "S3"}), "spells the id"),
        (B.rename({"s3": "s4"}), "has s4 twice"),
        (B.rename({"s3": None}), "has no id"),
        (B.assign(patient=range(12)), "'patient' of dataset 1 looks like ids"),
        (B.assign(note="text"), "'note' of dataset 1 holds"),
    ],
)
def test_doubtful_ids_are_refused(other, message):
    with pytest.raises(DlmfError, match=message):
        couple(A, other)


def test_a_bare_array_is_not_coupled_to_tables_that_disagree():
    with pytest.raises(DlmfError, match="dataset 2 has no ids"):
        coupled_cp([A, B[::-1], A.to_numpy()], 2, couplings=[Coupling({0: 0, 1: 0, 2: 0})])


def test_xarray_labels_go_in_and_come_out(tmp_path):
    xarray = pytest.importorskip("xarray")
    values = full([RANDOM.random((5, 2)), SCORES, RANDOM.random((3, 2))])
    cube = xarray.DataArray(values, {"nm": np.arange(5) * 2.5, "sample": IDS}, ["nm", "sample", "day"])
    fit = coupled_cp(
        {"cube": cube, "table": A[::-1]},
        2,
        couplings=[Coupling({"cube": "sample", "table": "sample"})],
        nonnegative=["nm", False],
    )
    xarray.testing.assert_allclose(fit.reconstruct("cube"), cube, atol=1e-4)
    fit.save(tmp_path / "fit.npz")
    turned = cube.isel(nm=[4, 2, 3, 0], sample=[7, 1]).transpose("day", "nm", "sample")
    for its in (fit, load_fit(tmp_path / "fit.npz")):
        scores = its.project(turned, "cube", "sample")
        pd.testing.assert_frame_equal(scores, fit.factor("cube", "sample").iloc[[7, 1]], atol=1e-4)


@pytest.mark.parametrize(
    "convert", [scipy.sparse.csr_matrix, scipy.sparse.coo_array, lambda y: torch.tensor(y).to_sparse()]
)
def test_sparse_input_is_fitted_with_its_zeros(convert):
    matrix = A.to_numpy().clip(min=0)
    np.testing.assert_allclose(
        coupled_cp(convert(matrix), 2).reconstruct(), coupled_cp(matrix, 2).reconstruct()
    )


def test_a_huge_sparse_input_is_refused():
    with pytest.raises(DlmfError, match="drop its emptiest rows"):
        coupled_cp(scipy.sparse.eye_array(100_000), 2)
