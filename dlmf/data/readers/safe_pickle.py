"""An unpickler that builds only NumPy arrays and plain containers, so that a file cannot run code.

NumPy's own constructors are not exposed either: given a forged type, they read raw bytes as pointers.
"""

import math
import pickle
from collections import OrderedDict, defaultdict
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from dlmf.data.naming import as_text
from dlmf.errors import DlmfError


class _DataType:
    """Stands in for `numpy.dtype`, and takes only the byte order from the pickled state."""

    def __init__(self, code: str | bytes, *_: object) -> None:
        self.dtype = np.dtype(as_text(code))
        if self.dtype.kind not in "biufcSUO":
            raise pickle.UnpicklingError(f"it holds an array of type {self.dtype}, not of numbers or text")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(as_text(state[1]))  # type: ignore[arg-type]


class _Array(np.ndarray):
    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, data_type, fortran_order, content = state[-4:]
        dtype = _unwrap(data_type)
        if len(content) != math.prod(shape) * (1 if dtype.hasobject else dtype.itemsize) or self.size:
            raise pickle.UnpicklingError("an array's content does not match its shape")
        super().__setstate__((1, shape, dtype, fortran_order, content))


def _unwrap(data_type: object) -> np.dtype[Any]:
    if type(data_type) is not _DataType:
        raise pickle.UnpicklingError("an array has no valid type")
    return data_type.dtype


def _new_array(*_: object) -> _Array:
    return np.empty(0).view(_Array)


def _refuse_call(*_: object) -> None:
    raise pickle.UnpicklingError("it calls numpy.ndarray directly")


def _from_buffer(content: bytes, data_type: object, shape: Any, order: Any, axes: Any = None) -> NDArray[Any]:
    if not isinstance(content, bytes | bytearray):
        raise pickle.UnpicklingError("an array's content is not bytes")
    values = np.frombuffer(content, _unwrap(data_type))
    # As an _Array, it cannot be given a forged state afterwards.
    return (values.reshape(shape).transpose(axes) if axes else values.reshape(shape, order=order)).view(
        _Array
    )


def _scalar(data_type: object, content: bytes = b"") -> Any:
    dtype = _unwrap(data_type)
    return np.frombuffer(bytes(memoryview(content)), dtype)[0].item() if dtype.itemsize else ""


def _latin1_bytes(text: str = "", _encoding: object = None) -> bytes:
    """Protocols 0 to 2 spell bytes as a call."""
    return str.encode(text, "latin-1")


_CONTAINERS = {kind.__name__: kind for kind in (dict, list, tuple, set, frozenset)}
_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _DataType,
    ("numpy", "ndarray"): _refuse_call,
    ("numpy.core.multiarray", "_reconstruct"): _new_array,
    ("numpy.core.multiarray", "scalar"): _scalar,
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): _latin1_bytes,
    ("builtins", "bytes"): _latin1_bytes,
    ("collections", "OrderedDict"): OrderedDict,
    ("collections", "defaultdict"): defaultdict,
    **{("builtins", name): kind for name, kind in _CONTAINERS.items()},
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        known = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if (known, name) not in _ALLOWED:
            raise pickle.UnpicklingError(
                f"it names {module}.{name}, and loading that could run code, so it is refused. "
                "Only NumPy arrays, numbers, strings, lists and dicts are read"
            )
        allowed = _ALLOWED[known, name]
        if name in _CONTAINERS or module == "collections":
            return allowed
        # A pickle can set attributes on what it names, so it gets a wrapper of its own.
        return lambda *arguments: allowed(*arguments)


def load_pickle(file: IO[bytes], name: object) -> Any:
    """The content of a pickle from Python 2 or 3. Python 2's strings come back as bytes."""
    try:
        return _Unpickler(file, encoding="bytes").load()
    except Exception as error:  # A damaged pickle can raise almost anything.
        truncated = isinstance(error, EOFError) or "truncated" in str(error)
        reason = "it is truncated" if truncated else str(error) or type(error).__name__
        raise DlmfError(f"cannot read the pickle {name}: {reason}") from error
