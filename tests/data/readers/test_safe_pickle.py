import io
import os
import pickle
from collections import OrderedDict, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from dlmf.data.loading import load_dataset
from dlmf.data.readers.safe_pickle import load_pickle
from dlmf.errors import DlmfError

dtypes = arrays.floating_dtypes() | arrays.integer_dtypes() | arrays.boolean_dtypes()
dtypes |= arrays.byte_string_dtypes() | arrays.unicode_string_dtypes(endianness="=")


def load(content):
    return load_pickle(io.BytesIO(content), "x.pkl")


class Call:
    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


@settings(max_examples=100)
@given(arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0)), st.integers(0, 5), st.data())
def test_arrays_come_back_under_every_protocol(array, protocol, data):
    array = array.transpose(data.draw(st.permutations(range(array.ndim))))
    np.testing.assert_array_equal(np.asarray(load(pickle.dumps(array, protocol))), array)


@pytest.mark.parametrize("protocol", range(6))
def test_plain_containers_come_back(protocol):
    content = OrderedDict(a=defaultdict(list, b=[{1}, (b"", b"\xff", None)]), c=[np.float32(2), np.str_("é")])
    assert load(pickle.dumps(content, protocol)) == content
    ragged = load(pickle.dumps(np.array([np.ones(2), np.ones(3)], dtype=object), protocol))
    assert [row.tolist() for row in ragged] == [[1, 1], [1, 1, 1]]


def test_a_python_2_pickle():
    values = np.array([-1.5, 200.25])
    content = (
        b"\x80\x02}U\x03caf" + b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
        b"(K\x01K\x02\x85cnumpy\ndtype\nU\x02f8K\x00K\x01\x87R(K\x03U\x01<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\x00tb"
        b"\x89U\x10" + values.tobytes() + b"tbs."
    )  # fmt: skip
    np.testing.assert_array_equal(
        pickle.loads(content.replace(b".core", b"._core"), encoding="bytes")[b"caf"], values
    )
    np.testing.assert_array_equal(load(content)[b"caf"], values)


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize(
    "call", [(os.mkdir, ("ran",)), (eval, ("open('ran', 'w')",)), (np.save, ("ran", 1)), (getattr, ("", "a"))]
)
def test_any_other_callable_is_refused_and_nothing_runs(tmp_path, call, protocol):
    (tmp_path / "x.pkl").write_bytes(pickle.dumps({"train": {"audio": Call(*call)}}, protocol))
    np.savez(tmp_path / "x.npz", audio=np.array([Call(*call)]), labels=[1])
    for name in ("x.pkl", "x.npz"):
        with pytest.raises(DlmfError, match=rf"names .*{call[0].__name__}.*refused"):
            load_dataset("custom", tmp_path / name)
    assert not list(tmp_path.glob("ran*"))


def test_bytes_are_never_read_as_objects():
    reconstruct, arguments, _ = np.zeros(1).__reduce__()
    for forged in (
        Call(np.ndarray, ((1,), "O", b"\x01" * 8)),
        Call(reconstruct, arguments, (1, (8,), np.dtype("O"), False, b"\x01" * 8)),
        Call(reconstruct, arguments, (1, (1000,), np.dtype("O"), False, [])),
    ):
        with pytest.raises(DlmfError, match="cannot read the pickle"):
            load(pickle.dumps(forged))


def test_every_truncation_is_a_short_error():
    content = pickle.dumps({"a": np.arange(3)})
    for length in range(len(content)):
        with pytest.raises(DlmfError, match="truncated"):
            load(content[:length])
