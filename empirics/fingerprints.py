"""Hashes of arrays, settings and code, by which a sweep recognises the runs that it has saved."""

import dis
import hashlib
import sys
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backdoor_theory.errors import InputError
from backdoor_theory.validation import as_array

#: The version number stands for these packages, unless the function that is hashed belongs to one of them.
OUR_PACKAGES = ("backdoor_theory", "verification", "empirics")


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:24]


def of_array(array: NDArray[Any]) -> str:
    """The type, shape and SHA-256 of an array."""
    if array.dtype.hasobject:
        raise InputError("data must be arrays of numbers or text, not of objects")
    content = np.ascontiguousarray(array).view(np.uint8).data
    return f"{array.dtype.str} {array.shape} {hashlib.sha256(content).hexdigest()}"


def of_value(value: object) -> str:
    """A hash that tells types apart, such as a list and an array with the same entries."""
    return _Hasher(package="", with_data=True).hash(value)


def of_code(function: Callable[..., Any], with_data: bool = True) -> str:
    """A hash of a function as it is loaded, and of the functions, classes and global variables that it names.

    It follows names through the function's own package and the user's other modules, but not into installed libraries.
    Comments, and code that the function cannot reach, do not count. Without `with_data`, neither do global variables.
    """
    return _Hasher(_package(function.__module__), with_data).hash(function)


class _Hasher:
    def __init__(self, package: str, with_data: bool) -> None:
        self.package, self.with_data = package, with_data
        self.seen: dict[int, tuple[object, str]] = {}  # It holds each object, so that no id is used twice.

    def hash(self, value: object) -> str:
        if value is None or isinstance(value, int | float | complex | str | bytes):
            return digest(f"{type(value).__name__} {value!r}")
        if id(value) not in self.seen:
            self.seen[id(value)] = value, "a cycle"
            self.seen[id(value)] = value, digest(" ".join([type(value).__name__, *map(self.hash, self._parts(value))]))
        return self.seen[id(value)][1]

    def _parts(self, value: Any) -> list[object]:
        """The values that determine `value`."""
        if isinstance(value, ModuleType):
            return [value.__name__]
        if isinstance(value, FunctionType | type) and not self._follows(value.__module__):
            return [value.__module__, value.__qualname__, getattr(value, "__wrapped__", None)]
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            named = [item for item in self._named(value) if self.with_data or callable(item)]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, *cells, *named]
        if isinstance(value, CodeType):
            return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
        if isinstance(value, type):
            members = {name: item for name, item in vars(value).items() if callable(item) or name[:2] != "__"}
            return [*value.__bases__, sorted(members.items())]
        if isinstance(value, property | cached_property):
            return [value.fget if isinstance(value, property) else value.func]
        if isinstance(value, dict | list | tuple):
            return list(value.items() if isinstance(value, dict) else value)
        if isinstance(value, set | frozenset):
            return [*sorted(map(self.hash, value))]
        if isinstance(value, np.ndarray) or hasattr(type(value), "detach"):
            array = as_array("a tensor", value)
            return array.tolist() if array.dtype.hasobject else [of_array(array)]
        if (callable(value) and hasattr(value, "__wrapped__")) or isinstance(value, classmethod):
            return [value.__wrapped__]
        try:
            recipe = value.__reduce_ex__(4)  # how pickle would rebuild it
        except Exception:  # A lock or an open file has no content to compare.
            return []
        return [list(part) if isinstance(part, Iterator) else part for part in recipe]

    def _named(self, function: FunctionType) -> list[object]:
        """The global variables that a function names, and the attributes that it names in the user's modules."""
        steps = list(_instructions(function.__code__))
        named = [function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"]
        imports = [step.argval for step in steps if step.opname == "IMPORT_NAME"]
        named += [import_module(name) for name in imports if self._follows(name)]
        attributes = sorted({step.argval for step in steps if step.opcode in dis.hasname and step.argval[:2] != "__"})
        modules = [item for item in named if isinstance(item, ModuleType)]
        for module in modules:  # The list grows by the submodules that are named.
            if self._follows(module.__name__):
                members = [getattr(module, name) for name in attributes if hasattr(module, name)]
                modules += [item for item in members if isinstance(item, ModuleType) and item not in modules]
                named += [item for item in members if not isinstance(item, ModuleType)]
        return named

    def _follows(self, module: str | None) -> bool:
        """Whether a module is in the function's own package, or is one of the user's."""
        package = _package(module)
        if package in (self.package, "__main__"):
            return True
        if package in OUR_PACKAGES or package in sys.stdlib_module_names:
            return False
        spec = getattr(sys.modules[package], "__spec__", None) if package in sys.modules else find_spec(package)
        places = [spec.origin or "", *(spec.submodule_search_locations or ())] if spec else []
        return bool(places) and not any({"site-packages", "dist-packages"} & set(Path(p).parts) for p in places)


def _package(module: str | None) -> str:
    """Code that was run by `exec` or by a doctest has no module, and counts as the user's script."""
    return (module or "__main__").partition(".")[0]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Those of `code`, and of the functions and comprehensions inside it."""
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
