import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlmf.coupled.problems.spreadsheet import read_spreadsheet
from dlmf.errors import DlmfError

VALUES = np.array([[1.5, -2, 1234.25], [0.125, np.nan, 3e-7], [4, 5.5, 0]])


def read(tmp_path, text, **options):
    (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_spreadsheet(tmp_path / "table.csv", **options)


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,1234.25\n0.125,,3e-7\n4,5.5,0\n",
        "\ufeffid;a;b;c\r\ns1;1,5;-2;1234,25\r\ns2;0,125;;3E-07\r\ns3;4;5,5;0\r\n;;;\r\n",
        "Probe;250;252,5;255\n7;1,5;-2;1.234,25\n3;0,125;#N/A;3e-7\n9;4;5,5;0",
        "Sample;a;b;c\n1;1,5;-2;1 234,25\n2;0,125;NA;3e-7\n3;4;5,5;0",
        'sep=,\nMy table,,\n\n"a; b",c,d\n1.5,\u22122,"1,234.25"\n0.125,NaN,3e-7\n4,5.5,0\n',
        "# a comment\n 1.5  -2  1234.25\n 0.125  nan  3e-7\n 4  5.5  0\n",
        "a\tb\tc\nx\t1,5\t-2\t1234,25\ny\t0,125\t\t3e-7\nz\t4\t5,5\t0\n",
        "id,a,b,c\n,nm,-,mg\nx,1.5,-2,1234.25\ny,0.125,,3e-7\nz,4,5.5,0\n",
        "id,a,b,c\n,-,-,-\nx,1.5,-2,1234.25\ny,0.125,,3e-7\nz,4,5.5,0\n",
        "NO,b,c\n1.5,-2,1234.25\n0.125,,3e-7\n4,5.5,0\n",
        "id,a,b,c\nx,1.5,-2,1234.25\n,,,\nid,a,b,c\ny,0.125,,3e-7\nz,4,5.5,0\n",
        "x,1.5,-2,1234.25,\ny,0.125,,3e-7,\nz,4,5.5,0,\n",
        "id;µ;b;c\nä;1,5;-2;1234,25\nö;0,125;;3e-7\nz;4;5,5;0\n".encode("cp1252"),
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, text):
    np.testing.assert_array_equal(read(tmp_path, text).values, VALUES)


@given(
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ",")]),
    st.sampled_from([None, "numbers", "names"]),
    st.booleans(),
    st.integers(0, 1000),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, marks, ids, header, seed):
    values = np.random.default_rng(seed).normal(size=(6, 5)) * 10.0 ** (seed % 7 - 3)
    frame = pd.DataFrame(values, [f"s{i}" for i in range(6)] if ids == "names" else None, list("abcde"))
    text = frame.to_csv(
        sep=marks[0], decimal=marks[1], index=ids is not None, header=header or ids == "numbers"
    )
    np.testing.assert_array_equal(read(tmp_path_factory.mktemp("csv"), text).values, values)


@pytest.mark.parametrize(
    ("text", "message", "option", "shape"),
    [
        ("1,.5,7\n2,.1,3\n3,.9,4\n4,.2,1\n", "first column could be ids", {"id_column": True}, (4, 2)),
        ("250,252,254,256,258\n.3,.1,.9,.2,.4\n", "first row could be an axis", {"header": True}, (1, 5)),
        ("a,patient,b\n.1,17,.5\n.2,4,.3\n", "'patient' looks like ids", {"id_column": "patient"}, (2, 2)),
        (",patient,b\n0,17,.5\n1,4,.3\n", "'patient' looks like ids", {"id_column": "patient"}, (2, 1)),
        (
            "mouse,b\n" + "".join(f"{n * n},.5\n" for n in range(9)),
            "could be ids",
            {"id_column": False},
            (9, 2),
        ),
        ("1,234\t5,678\n2,345\t1,111\n", "could be a fraction", {"decimal": ","}, (2, 2)),
    ],
)
def test_what_is_ambiguous_is_asked(tmp_path, text, message, option, shape):
    with pytest.raises(DlmfError, match=message):
        read(tmp_path, text)
    assert read(tmp_path, text, **option).values.shape == shape


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,3\n4,5x,6\n", "line 2, column 2: '5x'"),
        ("1x,2,3\n4,5,6\n", "line 1, column 1: '1x'"),
        ("#DIV/0!,2,3\n4,5,6\n", "line 1, column 1"),
        ("1,2,3\n4,5\n", "line 2: 2 cells"),
        ("1,2\n,\n4,5\n", "line 2 is empty"),
        ("id,a,b\nx,1,2\nTotal,1,2\n", "summary"),
        ("a,b\n", "no numbers"),
        ("1,2\n3,4".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_broken_table_is_located(tmp_path, text, message):
    with pytest.raises(DlmfError, match=message):
        read(tmp_path, text)
