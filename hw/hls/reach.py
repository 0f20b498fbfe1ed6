"""What a user's function can reach: its helpers, and the data in their globals, closures and objects."""

import functools
import inspect
import pickle
import random
import sys
import sysconfig
import zlib
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from tailrace.hw.hls.values import Value

TRACED = "a traced value"
# Arrays up to this many bytes are copied, so that they can be put back.
LARGEST_COPY = 1 << 24

_LIBRARIES = ("tailrace", "numpy", "scipy", "mpmath")
_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic)
_MISSING = object()


class Reach:
    """A snapshot. Only the globals and attributes whose names the functions' code mentions are followed.

    `state` has a token for each datum, by the name that a user would know it by. `functions` has the user's
    own functions, and `names` what their code mentions.
    """

    def __init__(self, function: Any) -> None:
        self.names: set[str] = set()
        while True:
            known = len(self.names)
            self.state: dict[str, Hashable] = {}
            self.functions: list[FunctionType] = []
            self._undo: list[Callable[[], object]] = []
            self._walk([("np.random", np.random.mtrand._rand), ("random", random._inst), ("", function)])
            if len(self.names) == known:
                return

    def changes(self, later: "Reach") -> list[str]:
        """The names of what differs in a later snapshot."""
        names = [*self.state, *(name for name in later.state if name not in self.state)]
        return [name for name in names if self.state.get(name, _MISSING) != later.state.get(name, _MISSING)]

    def restore(self) -> None:
        """Put everything back as it was."""
        for undo in self._undo:
            undo()

    def _walk(self, roots: list[tuple[str, Any]]) -> None:
        pending, seen = deque(roots), {}
        while pending:
            name, x = pending.popleft()
            while name in self.state:
                name += " "
            self.state[name] = repr(x) if isinstance(x, _PLAIN) else TRACED if isinstance(x, Value) else None
            if self.state[name] is None and id(x) not in seen:
                seen[id(x)] = x
                pending.extend(self._parts(name, x))

    def _parts(self, name: str, x: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(x, FunctionType):
            yield from self._function(x)
        elif isinstance(x, MethodType):
            yield from (("self", x.__self__), (name, x.__func__))
        elif isinstance(x, functools.partial):
            yield from ((name, x.func), *((name, part) for part in x.args), *x.keywords.items())
        elif isinstance(x, property | staticmethod | classmethod):
            yield name, x.fget if isinstance(x, property) else x.__func__
        elif isinstance(x, np.random.Generator):
            yield name, x.bit_generator
        elif isinstance(x, np.random.BitGenerator | np.random.RandomState | random.Random):
            self._generator(name, x)
        elif isinstance(x, np.ndarray):
            yield from self._array(name, x)
        elif isinstance(x, dict):
            yield from ((f"{name}[{key!r}]", item) for key, item in x.items())
            self._undo.append(functools.partial(_refill, x, x.update, dict(x)))
        elif isinstance(x, list | tuple | deque | set):
            yield from self._collection(name, x)
        elif isinstance(x, Iterator) and "next" in self.names:
            self.state[name] = object()  # its position cannot be seen, so it counts as changing
        elif not isinstance(x, type | ModuleType) or not _is_library(x):
            yield from self._attributes(name or "self", x)

    def _function(self, function: FunctionType) -> Iterator[tuple[str, Any]]:
        if not _is_library(function):
            self.functions.append(function)
            mentioned = mentions(function.__code__)
            self.names |= mentioned
            for name in sorted(mentioned):
                self._undo.append(
                    functools.partial(
                        _put, function.__globals__, name, value := function.__globals__.get(name, _MISSING)
                    )
                )
                if value is not _MISSING:
                    yield name, value
            yield from ((f"a default of {function.__name__}", x) for x in function.__defaults__ or ())
            yield from (function.__kwdefaults__ or {}).items()
            yield from self._attributes(function.__name__, function)
        for name, cell in cells(function).items():
            self._undo.append(functools.partial(setattr, cell, "cell_contents", cell.cell_contents))
            yield name, cell.cell_contents

    def _attributes(self, name: str, x: Any) -> Iterator[tuple[str, Any]]:
        is_ours = str(type(x).__module__).partition(".")[0] in _LIBRARIES
        for attribute in sorted(self.names | {"__wrapped__", "pyfunc"}):
            if is_ours and attribute != "pyfunc":
                continue
            value = _own_attribute(x, attribute)
            self._undo.append(functools.partial(_put_attribute, x, attribute, value))
            if value is not _MISSING:
                yield f"{name}.{attribute}", value
        if isinstance(x, type):
            yield from (
                (f"{name}.{key}", f)
                for key, f in vars(x).items()
                if key.startswith("__") and key != "__init__" and inspect.isfunction(f)
            )
            yield from ((base.__name__, base) for base in x.__bases__)
        else:
            yield type(x).__name__, type(x)

    def _collection(self, name: str, x: Any) -> Iterator[tuple[str, Any]]:
        items = list(x)
        if not isinstance(x, tuple):
            self._undo.append(
                functools.partial(_refill, x, x.update if isinstance(x, set) else x.extend, items)
            )
        if all(issubclass(kind, _PLAIN) for kind in set(map(type, items))):
            self.state[name] = zlib.crc32(repr(items).encode())
        else:
            yield from ((f"{name}[{k}]", item) for k, item in enumerate(items))

    def _array(self, name: str, x: Any) -> Iterator[tuple[str, Any]]:
        array = np.asarray(x)
        if array.flags.writeable and array.nbytes <= LARGEST_COPY:
            self._undo.append(functools.partial(np.copyto, array, array.copy()))
        if array.dtype.hasobject:
            yield from ((f"{name}[{k}]", item) for k, item in enumerate(array.flat))
        elif array.flags.writeable:
            self.state[name] = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def _generator(self, name: str, x: Any) -> None:
        if isinstance(x, random.SystemRandom):
            self.state[name] = object()
            return
        state: Any
        put: Callable[[Any], object]
        if isinstance(x, np.random.BitGenerator):
            state, put = x.state, functools.partial(setattr, x, "state")
        else:
            state, put = (
                (x.getstate(), x.setstate)
                if isinstance(x, random.Random)
                else (x.get_state(legacy=False), x.set_state)
            )
        self.state[name] = ("random", zlib.crc32(pickle.dumps(state)))
        self._undo.append(functools.partial(put, state))


def mentions(code: CodeType) -> set[str]:
    """The globals and attributes that code, or code within it, refers to."""
    inner = (mentions(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def cells(function: FunctionType) -> dict[str, CellType]:
    """The variables that it shares with enclosing functions, where they have a value."""
    named = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    return {name: cell for name, cell in named if _is_set(cell)}


def _is_set(cell: CellType) -> bool:
    try:
        return cell.cell_contents is not _MISSING
    except ValueError:
        return False


def _is_library(x: Any) -> bool:
    """Whether a function, class or module is ours, NumPy's and its kin's, or Python's own."""
    name = str(x.__name__ if isinstance(x, ModuleType) else x.__module__)
    package = name.partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in _LIBRARIES
    file = (
        x.__code__.co_filename
        if isinstance(x, FunctionType)
        else getattr(sys.modules.get(name), "__file__", None)
    )
    return not file or file.startswith((sysconfig.get_path("stdlib"), "<frozen"))


def _own_attribute(x: Any, name: str) -> Any:
    """An entry of its `__dict__`, or a slot. No property runs."""
    if inspect.ismemberdescriptor(slot := inspect.getattr_static(type(x), name, None)) and hasattr(
        type(x), "__slots__"
    ):
        return getattr(x, name, _MISSING) if slot else _MISSING
    try:
        return object.__getattribute__(x, "__dict__").get(name, _MISSING)
    except AttributeError:
        return _MISSING


def _put_attribute(x: Any, name: str, value: Any) -> None:
    if _own_attribute(x, name) is not value:
        delattr(x, name) if value is _MISSING else setattr(x, name, value)


def _put(names: dict[str, Any], name: str, value: Any) -> None:
    if value is _MISSING:
        names.pop(name, None)
    else:
        names[name] = value


def _refill(collection: Any, add: Callable[[Any], None], items: Any) -> None:
    collection.clear()
    add(items)
