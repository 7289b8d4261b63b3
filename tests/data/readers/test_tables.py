import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dlmf.data.readers.tables import is_id_name, read_table, to_numbers
from dlmf.errors import DlmfError


def read(folder, text):
    (folder / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(folder / "table.csv")


@pytest.mark.parametrize(
    "text",
    [
        'id,class,score,said\n007,NA,1.5,"Well, no; never"\n1.10,None,-1234.25,né\n',
        '\ufeffid;class;score;said\r\n007;NA;1,5;"Well, no; never"\r\n;;;\r\n1.10;None;-1.234,25;né\r\n;;;',
        "id\tclass\tscore\tsaid\n\n007\tNA\t1,5\tWell, no; never\n1.10\tNone\t\u22121234,25\tné",
        'Our study,,,\n,,,\nid,class,score,said\n007,NA,1.5,"Well, no; never"\n1.10,None,"-1,234.25",né\n',
        'sep=,\n# a, b\nid, class, score, said,\n007, NA, 1.5, "Well, no; never",\n1.10,None,-1234.25,né,',
        ',id,class,score,said\n,007,NA,1.5,"Well, no; never"\n,1.10,None,-1234.25,né\n\n,Checked by us,,,\n',
    ],
)
def test_a_table_reads_the_same_however_it_is_saved(tmp_path, text):
    table = read(tmp_path, text)
    assert table.drop(columns="score").to_dict("list") == {
        "id": ["007", "1.10"],
        "class": ["NA", "None"],
        "said": ["Well, no; never", "né"],
    }
    assert to_numbers(table[["score"]], "table.csv")["score"].tolist() == [1.5, -1234.25]


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("said\nIt was fine\nNot at all\n", {"said": ["It was fine", "Not at all"]}),
        ("id,moods\na,glad|calm\nb,sad|cross\n", {"id": ["a", "b"], "moods": ["glad|calm", "sad|cross"]}),
        ("id,label\na,1\nb,\n", {"id": ["a", "b"], "label": ["1", ""]}),
        (",label\na,1\nb,2\n", {"": ["a", "b"], "label": ["1", "2"]}),
        ('id,said\na,"one\ntwo"\nid,said\nb,x\n', {"id": ["a", "b"], "said": ["one\ntwo", "x"]}),
        ("name;F0\n'unknown';1.5e+01\n", {"name": ["'unknown'"], "F0": ["1.5e+01"]}),
    ],
)
def test_nothing_is_taken_for_a_delimiter_a_title_or_a_note(tmp_path, text, columns):
    assert read(tmp_path, text).to_dict("list") == columns


@given(
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ",")]),
    st.lists(st.text('ab7 ,;"é', min_size=1).map(lambda text: f"x{text}x"), min_size=1, max_size=6),
    st.integers(0, 1000),
)
def test_what_pandas_writes_is_read_back(tmp_path_factory, marks, texts, seed):
    values = np.random.default_rng(seed).normal(size=(len(texts), 2)) * 10.0 ** (seed % 9 - 4)
    frame = pd.DataFrame(values, pd.Index(texts, name="said"), ["u", "v"])
    table = read(tmp_path_factory.mktemp("csv"), frame.to_csv(sep=marks[0], decimal=marks[1]))
    assert table["said"].tolist() == texts
    np.testing.assert_array_equal(to_numbers(table[["u", "v"]], "table.csv"), values)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("id,x\n", "no rows"),
        ("id,x,x\na,1,2\n", "two columns are named 'x'"),
        ("id,x,y\na,1,2\nb,3\n", "line 3: 2 cells, where other lines have 3"),
        ("id,x\na,1\nb,3,4\nc,5\n", "line 3: 3 cells, where other lines have 2"),
        ('id,x\na,"1\nb,2\n', "quotation marks"),
        ("id,x\nä,1\n".encode("cp1252"), "UTF-8"),
        ("id,x\na,1\n".encode("utf-16"), "UTF-8"),
        ("id,x\na,1\n\nb,1_0\n", "line 4, column x: '1_0' is not a number"),
        ("id\tx\na\t1,234\n", "could be a fraction"),
    ],
)
def test_a_broken_table_is_located(tmp_path, text, message):
    with pytest.raises(DlmfError, match=message):
        to_numbers(read(tmp_path, text)[["x"]], "table.csv")


def test_names_of_id_columns():
    assert all(map(is_id_name, ["id", "clip_id", "PatientID", "Sample no.", "subject"]))
    assert not any(map(is_id_name, ["lipid", "acid", "casein", "250"]))
