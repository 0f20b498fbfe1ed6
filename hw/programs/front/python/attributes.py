"""`x.name`, for whatever x is."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import FunctionType
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays import functions, reshaping, views
from tailrace.hw.programs.front.arrays.elementwise import assign
from tailrace.hw.programs.front.arrays.lengths import same_length
from tailrace.hw.programs.front.arrays.operands import as_numeric, as_tensor
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_scalar, convert, plain, to_python_int
from tailrace.hw.programs.front.objects import (
    Bound,
    Deque,
    Record,
    Rows,
    Scalar,
    Tensor,
    described,
    is_static,
)
from tailrace.hw.programs.front.python import choices, deques, iteration, lists, subscripts
from tailrace.hw.programs.front.python.frames import marked
from tailrace.hw.programs.front.python.imports import CONSTANT, check_mutable, imported
from tailrace.hw.programs.front.registry import LIBRARY, RULES, rule
from tailrace.hw.programs.ir.values import FALSE, TRUE

_REDUCTIONS = ("all", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "trace", "var")
_VIEWS = ("diagonal", "ravel", "squeeze", "swapaxes")
_ELEMENTWISE = ("clip", "conj", "conjugate", "round")
_OTHERS = ("argsort", "cumprod", "cumsum", "dot", "nonzero", "repeat", "searchsorted", "take")
_SAME_AS_FUNCTIONS = _REDUCTIONS + _VIEWS + _ELEMENTWISE + _OTHERS
_PROPERTIES: dict[str, Callable[[Builder, Any], Any]] = {
    "shape": functions.shape,
    "ndim": lambda b, x: len(x.shape),
    "size": lambda b, x: b.call(np.size, x),
    "dtype": lambda b, x: x.dtype.numpy,
    "itemsize": lambda b, x: x.dtype.numpy.itemsize,
    "T": views.transpose,
    "mT": lambda b, x: b.call(np.matrix_transpose, x),
    "real": views.real,
    "imag": views.imag,
    "flat": lambda b, x: _flat(b, as_tensor(b, x)),
}
_READING = ("copy", "get", "items", "keys", "values", "_asdict", "_replace")
_CHANGING = ("append", "clear", "extend", "insert", "pop", "reverse", "setdefault", "update")


@dataclass(frozen=True)
class Parent:
    """What `super()` gives in a method of that class."""

    cls: type
    instance: Any

    def method(self, name: str) -> Any:
        """That of the next class which has one."""
        order = getattr(self.instance, "cls", type(self.instance)).__mro__
        found = next(vars(own)[name] for own in order[order.index(self.cls) + 1 :] if name in vars(own))
        return Bound(_do_nothing, ()) if found is object.__init__ else Bound(found, (self.instance,))


def _do_nothing() -> None:
    """In the program's language."""


def _index(items: Any, wanted: Any, /) -> int:
    """In the program's language."""
    for place, item in enumerate(items):
        if item == wanted:
            return place
    raise ValueError("the item is not among them")


def _count(items: Any, wanted: Any, /) -> int:
    """In the program's language."""
    return sum(1 if item == wanted else 0 for item in items)


def _sort(items: Any, /, *, reverse: Any = False) -> None:
    """In the program's language."""
    items[:] = sorted(items, reverse=reverse)


_SEARCHING = {"index": _index, "count": _count}


@rule(getattr)
def get_attribute(b: Builder, x: Any, name: str, /, *default: Any) -> Any:
    """`x.name`."""
    if default and not _has_attribute(b, x, name):
        return default[0]
    if isinstance(x, Parent):
        return x.method(name)
    if isinstance(x, Tensor | Scalar):
        return _of_number(b, x, name)
    if isinstance(x, tuple | list | Rows) and name in _SEARCHING and not is_static(x):
        return Bound(_SEARCHING[name], (x,))
    if isinstance(x, list) and name == "sort" and b.is_stream:
        return Bound(_sort, (x,))
    if isinstance(x, Deque):
        return deques.attribute(x, name)
    if isinstance(x, Rows) and name in ("append", "extend"):
        return Bound(_container_method, (x, name))
    if isinstance(x, Rows) and name in ("copy", "pop"):
        return Bound(lists.copied if name == "copy" else lists.pop, (x,))
    if type(x) is Record:
        return _of_record(b, x, name)
    if isinstance(x, np.ufunc) and name in functions.UFUNC_METHODS:
        return Bound(_ufunc_method, (name, x))
    if isinstance(x, tuple | list | dict):
        if name in _READING + _CHANGING and hasattr(x, name):
            return Bound(_container_method, (x, name))
        if name in getattr(x, "_fields", ()):
            return getattr(x, name)
    if not is_static(x):
        raise CompileError(f"{described(x)} has no attribute '{name}' in a program; use an array")
    return imported(b, getattr(x, name))


@rule(setattr)
def set_attribute(b: Builder, x: Any, name: str, item: Any, /) -> None:
    """`x.name = item`."""
    if isinstance(x, Record):
        check_mutable(b, x)
        if isinstance(own := getattr(x.cls, name, None), property):
            b.call(own.fset, x, item)
        else:
            x.fields[name] = marked(b, name, item) if b.is_stream else item
    elif isinstance(x, Tensor) and name == "shape":
        reshaping.set_shape(b, x, item)
    elif isinstance(x, Tensor) and name in ("real", "imag"):
        assign(b, _PROPERTIES[name](b, x), item)
    else:
        raise CompileError(f".{name} of {described(x)} cannot be assigned to: {CONSTANT}")


@rule(hasattr)
def _has_attribute(b: Builder, x: Any, name: str, /) -> bool:
    if isinstance(x, Record):
        return name in x.fields or hasattr(x.original or x.cls, name)
    return hasattr(
        np.ndarray if isinstance(x, Tensor) else x.dtype.python if isinstance(x, Scalar) else x, name
    )


def _of_number(b: Builder, x: Tensor | Scalar, name: str) -> Any:
    if name in _PROPERTIES:
        return _PROPERTIES[name](b, x)
    method = getattr(np.ndarray, name, None) or (
        isinstance(x, Scalar) and getattr(x.dtype.python, name, None)
    )
    if method in RULES or method in LIBRARY:
        return Bound(method, (x,))
    if name in _SAME_AS_FUNCTIONS:
        is_python = name == "conjugate" and x.dtype.weak
        return Bound(_python_conjugate if is_python else getattr(np, name), (x,))
    raise CompileError(f"{described(x)} has no .{name} in a program; write it with NumPy's other functions")


def _of_record(b: Builder, x: Record, name: str) -> Any:
    if name in x.fields:
        return choices.bound(b, x.fields[name], name)
    own = inspect.getattr_static(x.cls, name, x)
    if own is x:
        raise CompileError(f"{(x.original or x.cls).__name__} has no .{name} in a program")
    if isinstance(own, property):
        return b.call(own.fget, x)
    return Bound(own, (x,)) if isinstance(own, FunctionType) else imported(b, getattr(x.cls, name))


def _flat(b: Builder, x: Tensor) -> Tensor:
    view = reshaping.flat(b, x)
    return view if view.array.memory is x.array.memory else replace(view, writeable=False)


def _python_conjugate(z: Any) -> Any:
    """In the program's language."""
    return complex(z.real, -z.imag) if isinstance(z, complex) else z


@rule(np.ndarray.item)
def _item(b: Builder, a: Any) -> Any:
    x = as_numeric(b, a)
    for length in x.shape:
        same_length(b, length, TRUE, "only an array of size 1 has one item")
    scalar = b.load(x, [FALSE] * len(x.shape)) if isinstance(x, Tensor) else x
    if scalar.dtype.kind in "iu":
        return plain(to_python_int(b, scalar))
    python = {"b": bool, "f": float, "c": complex}[scalar.dtype.kind]
    return plain(convert(b, scalar, b.types.result(python, [scalar.dtype], weak=True)))


@rule(np.ndarray.tolist)
def _tolist(b: Builder, a: Any) -> Any:
    if not as_numeric(b, a).shape:
        return _item(b, as_scalar(b, a))
    series = iteration.as_series(b, a)
    return iteration.as_list(b, replace(series, item=lambda index: _tolist(b, series.item(index))))


def _ufunc_method(b: Builder, name: str, ufunc: np.ufunc, /, *args: Any, **kwargs: Any) -> Any:
    return functions.UFUNC_METHODS[name](b, ufunc, *args, **kwargs)


def _container_method(b: Builder, container: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    if name in _CHANGING:
        check_mutable(b, container)
    if name in ("append", "extend"):
        (given,) = args
        for item in [given] if name == "append" else iteration.unpacked(b, given):
            if isinstance(container, Rows):
                lists.append(b, container, item)
            else:
                lists.note_change(b, container, item)
                container.append(item)
        return None
    if name == "get" and subscripts.varies(b, args[0]):
        return subscripts.look_up(b, container, *(*args, None)[:2])
    if name != "update" and not is_static(args[:1]):
        raise CompileError(f"the first argument of {name} must be known at compile time")
    result = getattr(container, name)(*args, **kwargs)
    return tuple(result) if name in ("items", "keys", "values") else result


RULES.update({own: own for own in (_ufunc_method, _container_method, lists.copied, lists.pop)})
