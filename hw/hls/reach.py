"""What a user's function can reach: its helpers, and the data in their globals, closures and objects."""

import inspect
import pickle
import random
import sys
import sysconfig
import zlib
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tailrace.hw.hls.values import Value

TRACED = "a traced value"
# A larger array counts as constant.
MOST_BYTES = 1 << 24

# The names and values of what an object refers to.
_Parts: TypeAlias = Iterator[tuple[str, Any]]

_OURS = ("tailrace", "numpy", "scipy", "mpmath")
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic)
_GENERATORS = (np.random.BitGenerator, np.random.RandomState, random.Random)
_MISSING = object()


class RandomState(NamedTuple):
    """The token of a generator of random numbers."""

    checksum: Hashable


class Reach:
    """A snapshot. Only the globals and attributes whose names the user's code mentions are followed.

    `state` has a token for each datum, by the name that a user would know it by. `functions` has the user's
    own functions, and `names` what their code mentions; those of an earlier snapshot save time.
    """

    def __init__(self, function: Any, names: Iterable[str] = ()) -> None:
        self._function, self.names = function, set(names)
        self._package = _package(getattr(function, "func", function))
        known = -1
        while len(self.names) > known:
            known = len(self.names)
            self.state: dict[str, Hashable] = {}
            self.functions: list[FunctionType] = []
            self._undo: list[Callable[[], object]] = []
            self._walk([("np.random", np.random.mtrand._rand), ("random", random._inst), ("self", function)])

    def again(self) -> "Reach":
        """A snapshot of the same function now."""
        return Reach(self._function, self.names)

    def changes(self, later: "Reach") -> list[str]:
        """The names of what differs in a later snapshot."""
        return [name for name in self.state | later.state if self.state.get(name) != later.state.get(name)]

    def restore(self) -> None:
        """Put everything back as it was."""
        for undo in self._undo:
            undo()

    def _walk(self, roots: list[tuple[str, Any]]) -> None:
        pending, seen = deque(roots), {}
        while pending:
            name, x = pending.popleft()
            if isinstance(x, (*_PLAIN, Value)):
                self._record(name, TRACED if isinstance(x, Value) else repr(x))
            elif id(x) not in seen:
                seen[id(x)] = x
                pending.extend(self._parts(name, x))

    def _record(self, name: str, token: Hashable) -> None:
        """Two functions can know different things by one name."""
        while name in self.state:
            name += " "
        self.state[name] = token

    def _parts(self, name: str, x: Any) -> _Parts:
        if isinstance(x, FunctionType):
            yield from self._of_function(x)
        elif isinstance(x, MethodType):
            yield from (("self", x.__self__), (name, x.__func__))
        elif isinstance(x, partial):
            yield from ((name, x.func), (name, x.args), *x.keywords.items())
        elif isinstance(x, property | staticmethod | classmethod):
            yield name, x.fget if isinstance(x, property) else x.__func__
        elif isinstance(x, np.vectorize | np.random.Generator):
            yield name, x.pyfunc if isinstance(x, np.vectorize) else x.bit_generator
        elif isinstance(x, _GENERATORS):
            self._record(name, RandomState(self._generator(x)))
        elif isinstance(x, np.ndarray):
            yield from self._of_array(name, np.asarray(x))
        elif isinstance(x, dict | list | tuple | deque | set):
            yield from self._of_collection(name, x)
        elif isinstance(x, Iterator) and "next" in self.names:
            self._record(name, object())  # its position cannot be seen, so it counts as changing
        elif isinstance(x, type | ModuleType):
            yield from () if self._is_library(x) else self._of_object(name, x)
        elif _package(type(x)) not in _OURS:
            yield from (*self._of_object(name, x), (type(x).__name__, type(x)))

    def _of_function(self, function: FunctionType) -> _Parts:
        if not self._is_library(function):
            self.functions.append(function)
            self.names |= (mentioned := mentions(function.__code__))
            for name in sorted(mentioned):
                value = function.__globals__.get(name, _MISSING)
                self._undo.append(partial(_put, function.__globals__, name, value))
                yield name, value
            yield f"the defaults of {function.__name__}", function.__defaults__
            yield from (
                *(function.__kwdefaults__ or {}).items(),
                *self._of_object(function.__name__, function),
            )
        for name, cell in cells(function).items():
            self._undo.append(partial(setattr, cell, "cell_contents", cell.cell_contents))
            yield name, cell.cell_contents

    def _of_object(self, name: str, x: Any) -> _Parts:
        attributes = self.names | {"__wrapped__"}
        if isinstance(x, type):
            special = (key for key, value in vars(x).items() if key[:2] == "__" and inspect.isfunction(value))
            attributes |= set(special) - {"__init__"}
            yield from ((base.__name__, base) for base in x.__bases__)
        for attribute in sorted(attributes):
            value = _own_attribute(x, attribute)
            self._undo.append(partial(_put_attribute, x, attribute, value))
            yield f"{name}.{attribute}", value

    def _of_collection(self, name: str, x: Any) -> _Parts:
        items = dict(x) if isinstance(x, dict) else dict(enumerate(x))
        if not isinstance(x, tuple):
            self._undo.append(partial(_refill, x, items))
        if all(issubclass(kind, _PLAIN) for kind in set(map(type, items.values()))):
            self._record(name, zlib.crc32(repr(items).encode()))
        else:
            self._record(name, len(items))
            yield from ((f"{name}[{key!r}]", item) for key, item in items.items())

    def _of_array(self, name: str, array: Any) -> _Parts:
        if array.flags.writeable and array.nbytes <= MOST_BYTES:
            self._undo.append(partial(np.copyto, array, array.copy()))
            if array.dtype.hasobject:
                yield name, tuple(array.flat)
            else:
                self._record(name, zlib.crc32(array.tobytes()))

    def _generator(self, x: Any) -> Hashable:
        if isinstance(x, random.SystemRandom):
            return object()
        state: Any
        if isinstance(x, np.random.BitGenerator):
            self._undo.append(partial(setattr, x, "state", state := x.state))
        elif isinstance(x, random.Random):
            self._undo.append(partial(x.setstate, state := x.getstate()))
        else:
            self._undo.append(partial(x.set_state, state := x.get_state(legacy=False)))
        return zlib.crc32(pickle.dumps(state))

    def _is_library(self, x: Any) -> bool:
        """Whether a function, class or module is Python's, or installed apart from the kernel."""
        package = _package(x)
        file: str | None
        if isinstance(x, FunctionType):
            file = x.__code__.co_filename
        else:
            file = getattr(
                x if isinstance(x, ModuleType) else sys.modules.get(x.__module__), "__file__", None
            )
        if not file or file.startswith("<frozen"):
            return package in sys.stdlib_module_names
        return package in _OURS or (package != self._package and file.startswith(_INSTALLED))


def mentions(code: CodeType) -> set[str]:
    """The globals and attributes that code, or code within it, refers to."""
    inner = (mentions(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def cells(function: FunctionType) -> dict[str, CellType]:
    """The variables that it shares with enclosing functions, where they have a value."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            found[name], _ = cell, cell.cell_contents
    return found


def _package(x: Any) -> str:
    return str(x.__name__ if isinstance(x, ModuleType) else getattr(x, "__module__", "")).partition(".")[0]


def _own_attribute(x: Any, name: str) -> Any:
    """An entry of its `__dict__`, or a slot. No property runs."""
    if hasattr(type(x), "__slots__") and inspect.ismemberdescriptor(getattr(type(x), name, None)):
        return getattr(x, name, _MISSING)
    try:
        return object.__getattribute__(x, "__dict__").get(name, _MISSING)
    except AttributeError:
        return _MISSING


def _put_attribute(x: Any, name: str, value: Any) -> None:
    if _own_attribute(x, name) is value:
        return
    if value is _MISSING:
        delattr(x, name)
    else:
        setattr(x, name, value)


def _put(names: dict[str, Any], name: str, value: Any) -> None:
    if value is _MISSING:
        names.pop(name, None)
    else:
        names[name] = value


def _refill(collection: Any, items: dict[Any, Any]) -> None:
    if isinstance(collection, dict):
        for key in collection.keys() - items.keys():
            del collection[key]
        collection.update(items)
    else:
        collection.clear()
        (collection.update if isinstance(collection, set) else collection.extend)(items.values())
