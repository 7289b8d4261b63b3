"""Digests of the code behind a run's classes, so that an edit never meets the results from before it."""

import hashlib
import json
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

PACKAGE = Path(__file__).parents[1]
MODEL_PACKAGES = ("fusion", "modules", "models")
# The digest of each file in those packages, as released. `make pin` rewrites it.
PINS = Path(__file__).with_name("model_files.json")
LIBRARIES = ("dlmf", "torch", "pytorch_lightning")
INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def file_digests() -> dict[str, str]:
    """Of dlmf's own model code, by module."""
    paths = sorted(path for name in MODEL_PACKAGES for path in (PACKAGE / name).rglob("[!_]*.py"))
    names = (".".join(("dlmf", *path.relative_to(PACKAGE).with_suffix("").parts)) for path in paths)
    return {name: _short_hash(path.read_text("utf-8")) for name, path in zip(names, paths, strict=True)}


def code_digests(classes: Iterable[type]) -> dict[str, str]:
    """`own` covers the user's code that the classes reach, and `built_in` the files of ours that were edited.

    Each is absent where there is none. The user's code counts as it was loaded, without its comments, so a
    class in a notebook counts too, and the rest of a script may change.
    """
    walk = _Walk(list(classes))
    pins = json.loads(PINS.read_bytes())
    edited = [item for item in file_digests().items() if item[0] in walk.modules and item not in pins.items()]
    return {name: _short_hash(repr(seen)) for name, seen in (("own", walk.own), ("built_in", edited)) if seen}


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


class _Walk:
    """Follows classes and functions to all that they refer to, and stops at libraries.

    Attributes:
        modules: the names of those that it reached.
        own: a description of each piece of the user's code, and of each value that it reads.
    """

    def __init__(self, classes: list[type]) -> None:
        self.own_packages = {found.__module__.partition(".")[0] for found in classes} - set(LIBRARIES)
        self.modules: set[str] = set()
        self.own: list[Any] = []
        self.seen: dict[int, Any] = {}
        for found in classes:
            self.visit(found, noting=False)

    def is_own(self, module: str) -> bool:
        package, file = module.partition(".")[0], getattr(sys.modules.get(module), "__file__", None)
        is_installed = package in LIBRARIES or not file or file.startswith(INSTALLED)
        return package in self.own_packages or not is_installed

    def visit(self, value: Any, noting: bool) -> None:
        """`noting` says that the user's code refers to the value."""
        note = self.own.append if noting else lambda _: None
        if isinstance(value, str | bytes | int | float | None):
            note(value)
        elif isinstance(value, set | frozenset):
            note(sorted(map(repr, value)))
        elif self.seen.get(id(value)) is not value:
            self.seen[id(value)] = value
            if isinstance(value, type | FunctionType):
                note(value.__qualname__)
                self.visit_definition(value)
            for part in _parts(value):
                self.visit(part, noting)

    def visit_definition(self, value: Any) -> None:
        # A decorator's wrapper takes the name of the function's module, but keeps the globals of its own.
        module = str(
            value.__globals__.get("__name__") if isinstance(value, FunctionType) else value.__module__
        )
        is_own = self.is_own(module)
        if not is_own and not module.startswith(tuple(f"dlmf.{name}." for name in MODEL_PACKAGES)):
            return
        self.modules.add(module)
        for part in self.class_parts(value) if isinstance(value, type) else self.function_parts(value):
            self.visit(part, is_own)

    def class_parts(self, value: type) -> Iterator[Any]:
        yield from value.__bases__
        for name, item in sorted(vars(value).items()):
            if isinstance(item, FunctionType) or not name.startswith(("__", "_abc_")):
                yield from (name, item)

    def function_parts(self, function: FunctionType) -> Iterator[Any]:
        yield from (function.__defaults__, function.__kwdefaults__)
        yield [cell.cell_contents for cell in function.__closure__ or ()]
        for code in _nested(function.__code__):
            yield from (code.co_code, code.co_names)
            yield [item for item in code.co_consts if item is not function.__doc__ or item is None]
            # A name may also be that of a module which the function imports.
            for found in (function.__globals__.get(name, sys.modules.get(name)) for name in code.co_names):
                if not isinstance(found, ModuleType):
                    yield found
                elif self.is_own(found.__name__):
                    yield [vars(found).get(name) for name in code.co_names]


def _parts(value: Any) -> Iterable[Any]:
    """What a container or a wrapper holds."""
    if isinstance(value, Mapping):
        return [list(item) for item in value.items()]
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, type):
        return ()
    if hasattr(type(value), "tolist"):
        return [repr(value.tolist())]
    inner = (getattr(value, name, None) for name in ("__wrapped__", "fget"))
    return [type(value), *filter(callable, inner)]
