"""Python's built-in functions, and questions about types."""

import ast
import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays.elementwise import mapped
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_scalar, convert, plain, to_python_int
from tailrace.hw.programs.front.objects import (
    NUMBERS,
    Bound,
    Closure,
    Deque,
    Iterator,
    Record,
    Rows,
    Scalar,
    Series,
    Source,
    Tensor,
    described,
    is_same,
    like,
    truth_value,
    whole,
)
from tailrace.hw.programs.front.python import choices, iteration
from tailrace.hw.programs.front.python.branches import branch
from tailrace.hw.programs.front.python.operators import OPERATORS, operate, truth
from tailrace.hw.programs.front.python.state import Heap, pairs
from tailrace.hw.programs.front.registry import CALLABLES, RECORDS, RULES, rule


@rule(len)
def _len(b: Builder, x: Any, /) -> Any:
    if isinstance(x, Deque) and x.maxlen is None:
        b.measured[x.length] = x.site
    if isinstance(x, Rows):
        return whole(x.length)
    if isinstance(x, Iterator | Source):
        raise CompileError(f"{described(x)} has no end, so it has no len(); count its items in the loop")
    if isinstance(x, Record) and hasattr(x.cls, "__len__"):
        return b.call(x.cls.__len__, x)
    if isinstance(x, Scalar | Record) or (isinstance(x, Tensor) and not x.shape):
        raise CompileError(f"{described(x)} has no len()")
    is_counted = isinstance(x, Tensor | Series)
    return whole(b.facts.canonical(iteration.as_series(b, x).count)) if is_counted else len(x)


@rule(bool)
def _bool(b: Builder, x: Any, /) -> Any:
    return truth_value(truth(b, x))


@rule(int)
def _int(b: Builder, x: Any, /) -> Any:
    return plain(to_python_int(b, real_scalar(b, x)))


@rule(float)
def python_float(b: Builder, x: Any, /) -> Scalar:
    """`float(x)`."""
    scalar = real_scalar(b, x)
    return convert(b, scalar, b.types.result(float, [scalar.dtype], weak=True))


@rule(complex)
def _complex(b: Builder, real: Any = 0, imag: Any = None) -> Scalar:
    parts = [as_scalar(b, real)] if imag is None else [real_scalar(b, real), real_scalar(b, imag)]
    dtype = b.types.result(complex, [x.dtype for x in parts], weak=True)
    if imag is None:
        return convert(b, parts[0], dtype)
    return Scalar(dtype, tuple(convert(b, x, dtype.real).value for x in parts))


def real_scalar(b: Builder, x: Any) -> Scalar:
    """What Python takes where it needs a real number."""
    scalar = as_scalar(b, x)
    if scalar.dtype.is_complex:
        raise CompileError("a real number is needed here, and this is complex; take .real or abs()")
    return scalar


@rule(round)
def _round(b: Builder, number: Any, ndigits: Any = None) -> Any:
    x = real_scalar(b, number)
    if ndigits is None:
        return _int(b, number if x.dtype.is_whole else b.call(np.rint, x))
    if x.dtype.weak:
        raise CompileError("Python rounds a float to decimals through text; use np.round")
    return b.call(np.round, x, ndigits)


@rule(divmod)
def _divmod(b: Builder, x: Any, y: Any, /) -> tuple[Any, Any]:
    return operate(b, OPERATORS[ast.FloorDiv], x, y), operate(b, OPERATORS[ast.Mod], x, y)


@rule(pow)
def _pow(b: Builder, base: Any, exp: Any) -> Any:
    return operate(b, OPERATORS[ast.Pow], base, exp)


@rule(dict)
def _dict(b: Builder, items: Any = (), /, **fields: Any) -> dict[Any, Any]:
    return dict(items if isinstance(items, dict) else iteration.unpacked(b, items), **fields)


@rule(slice)
def _slice(b: Builder, *ends: Any) -> slice:
    return slice(*ends)


@rule(functools.partial)
def _partial(b: Builder, function: Any, /, *args: Any, **kwargs: Any) -> Bound:
    return Bound(function, args, kwargs)


@rule(copy.copy, copy.deepcopy)
def _copy(b: Builder, x: Any) -> Any:
    if not isinstance(x, (Tensor, Scalar, *NUMBERS)):
        raise CompileError(f"{described(x)} cannot be copied this way; copy each array with .copy()")
    return b.call(np.copy, x) if isinstance(x, Tensor) else x


def _extreme(beats: type) -> Callable[..., Any]:
    def pick(b: Builder, best: Any, item: Any, key: Any) -> Any:
        """The first, unless the second beats it."""
        if key is None and all(isinstance(x, (Scalar, *NUMBERS)) for x in (best, item)):
            x, y = as_scalar(b, best), as_scalar(b, item)
            if x.dtype == y.dtype and x.dtype.is_whole:
                return whole(
                    (b.facts.maximum if beats is ast.Gt else b.facts.minimum)(x.value, y.value), x.dtype
                )
        ranks = (item, best) if key is None else (b.call(key, item), b.call(key, best))
        wins = truth(b, operate(b, OPERATORS[beats], *ranks))
        return choices.settled(b, branch(b, wins, lambda: item, lambda: best))

    def extreme(b: Builder, *args: Any, key: Any = None) -> Any:
        if len(args) == 1 and isinstance(args[0], Iterator | Source):
            return b.call(_best, args[0], Bound(pick, (), {"key": key}))
        series = iteration.as_series(b, args[0] if len(args) == 1 else args)
        if series.is_unrolled and not series.is_filtered and series.count.constant:
            return functools.reduce(lambda x, y: pick(b, x, y, key), iteration.unpacked(b, series))
        return b.call(_best, series, Bound(pick, (), {"key": key}))

    RULES[pick] = pick
    return extreme


RULES.update({max: _extreme(ast.Gt), min: _extreme(ast.Lt)})


# These are in the program's language.


def _best(items: Any, pick: Any) -> Any:
    best = None
    for item in items:
        best = item if best is None else pick(best, item)
    if best is None:
        raise ValueError("an empty sequence has no least or greatest item")
    return best


def _sum(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def _prod(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def _any(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


def _all(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def _reduce(function: Any, items: Any, result: Any = None, /) -> Any:
    for item in items:
        result = item if result is None else function(result, item)
    return result


def _interpreted(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda b, *args, **kwargs: b.call(function, *args, **kwargs)


_IN_PYTHON: dict[Any, Any] = {sum: _sum, math.prod: _prod, any: _any, all: _all, functools.reduce: _reduce}
RULES.update({function: _interpreted(own) for function, own in _IN_PYTHON.items()})


def _stand_in(x: Any) -> Any:
    """An object of the host's that has the same type."""
    match x:
        case Tensor():
            return np.zeros((1,) * len(x.shape), x.dtype.numpy)
        case Scalar():
            return x.dtype.python(0)
        case Rows():
            return [x.kind.dtype.python(0)]
        case Closure() | Bound():
            return _stand_in
        case tuple() | list():
            return like(x, [_stand_in(part) for part in x])
    return x


@rule(type)
def _type(b: Builder, x: Any, /) -> Any:
    return (x.original or x.cls) if isinstance(x, Record) else type(_stand_in(x))


@rule(isinstance)
def _isinstance(b: Builder, x: Any, kinds: Any, /) -> bool:
    if not isinstance(x, Record):
        return isinstance(_stand_in(x), kinds)
    known = [x.cls, x.original, *(own for own, cls in RECORDS.items() if cls is x.cls and not x.original)]
    return any(issubclass(cls, kinds) for cls in known if cls)


def _by_type(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda b, *args, **kwargs: function(*_stand_in(args), **kwargs)


_QUESTIONS = (callable, issubclass, np.result_type, np.iscomplexobj, np.isrealobj, np.isscalar, np.iterable)
RULES.update({function: _by_type(function) for function in (*_QUESTIONS, np.finfo, np.iinfo, np.can_cast)})


def _to_type(kind: type) -> Callable[..., Any]:
    def cast(b: Builder, x: Any, /) -> Any:
        return b.call(np.asarray, x, kind)

    return cast


RULES.update({np.dtype(code).type: _to_type(np.dtype(code).type) for code in "?bhilqBHILQefdFD"})


def _vectorized(b: Builder, function: np.vectorize, *args: Any) -> Any:
    if function.signature or function.excluded:
        raise CompileError("np.vectorize takes no signature or excluded here; write a loop")
    return b.call(_each, function.pyfunc, function.otypes and np.dtype(function.otypes[0]), *args)


def _each(b: Builder, function: Any, dtype: Any, /, *args: Any) -> Any:
    """NumPy hands the function Python's numbers."""

    def at_element(*xs: Scalar) -> Scalar:
        result = as_scalar(b, choices.settled(b, b.call(function, *(b.call(np.ndarray.item, x) for x in xs))))
        return convert(b, result, result.dtype.strong if dtype is None else b.types.of(dtype))

    heap, changes = Heap(b), b.changes
    before = heap.read()
    result = mapped(b, at_element, args)
    if changes != b.changes or not all(is_same(x, y) for _, x, y in pairs(before, heap.read())):
        raise CompileError("a function for np.vectorize cannot change arrays or variables; write a loop")
    return result


RULES[_each] = _each
RULES[np.vectorize] = lambda b, pyfunc, otypes=None: Bound(_each, (pyfunc, otypes and np.dtype(otypes[0])))
CALLABLES[np.vectorize] = _vectorized
