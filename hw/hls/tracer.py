"""The symbolic values that a user's function runs on.

A `Scalar` stands for one number, and a `Vector` is an object array of them. NumPy hands every operation
on either to a rule from `UFUNCS` or `FUNCTIONS`, which expresses it in the few primitives that `lower`
knows. A function or a keyword that has no rule is refused.
"""

from __future__ import annotations

import dis
import inspect
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FormatLike, numbers_of, parse_format, refuse_masked
from tailrace.hw.hls import dtypes, operations, promotion
from tailrace.hw.hls.kernel import elementwise, origin
from tailrace.hw.hls.overloads import overloadable
from tailrace.hw.hls.values import Choice, Unusable, Value, is_truth, known

# A ufunc's rule takes scalars and constants, and any other function's takes NumPy's own arguments.
# `rules`, `formulas`, `arrays`, `reductions` and `products` fill these in.
UFUNCS: dict[np.ufunc, Callable[..., Any]] = {}
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
# The functions that treat each element by itself.
ELEMENTWISE: set[Callable[..., Any]] = set()

NOT_A_VECTOR = (
    "this value is a scalar, and a kernel sees one input at a time; "
    'if an argument is a vector, say so, as in shapes={"v": (3,)}'
)
_AMBIGUOUS = (
    "an array and a row or view of it were changed in place and are both still used, which means one thing "
    "for arrays and another for single numbers; take that with .copy()"
)


class ConversionError(InputError):
    """Python asked for the number behind a traced value."""


class BranchError(InputError):
    """Python asked whether a traced value is true."""


class _NotIterableError(InputError, TypeError):
    """np.iterable expects a TypeError."""


def _method(function: Any) -> Any:
    return lambda self, *args, **options: function(self, *args, **options)


class Traced:
    """NumPy's two dispatch protocols, and the methods that go through them."""

    all, any, argmax, argmin, clip, cumprod, cumsum, dot, max, mean = map(
        _method,
        (np.all, np.any, np.argmax, np.argmin, np.clip, np.cumprod, np.cumsum, np.dot, np.max, np.mean),
    )
    min, prod, repeat, round, std, sum, take, trace, var = map(
        _method, (np.min, np.prod, np.repeat, np.round, np.std, np.sum, np.take, np.trace, np.var)
    )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(_is_foreign(x) for x in inputs):
            return NotImplemented
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if "out" in options and ufunc.nout == 1:
            (options["out"],) = options["out"]
        with _noting_refusals(self):
            if ufunc is np.multiply and isinstance(self, Vector) and np.matrix in map(type, inputs):
                raise InputError("* means two things with an np.matrix; use a plain array, and @ or *")
            if ufunc in FUNCTIONS and method == "__call__":
                return _call(name, FUNCTIONS[ufunc], inputs, options)
            if ufunc not in UFUNCS or getattr(np.ufunc, method) not in FUNCTIONS:
                raise InputError(unsupported(name))
            return _call(name, FUNCTIONS[getattr(np.ufunc, method)], (ufunc, *inputs), options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if any(hasattr(kind, "is_selection") for kind in types):
            return NotImplemented
        name = f"{function.__module__}.{function.__name__}"
        with _noting_refusals(self):
            if function not in FUNCTIONS:
                raise InputError(unsupported(name))
            return _call(name, FUNCTIONS[function], args, options)

    def conjugate(self) -> Any:
        """A real array is its own conjugate, and no copy."""
        return self

    conj = conjugate

    def astype(self, dtype: DTypeLike, *args: Any, copy: bool = True, **options: Any) -> Any:
        """In one of NumPy's types."""
        if args or options:
            raise InputError("astype takes only a type and copy= in a kernel")
        objects = as_objects(self)
        converted = elementwise(partial(dtypes.astype, target=dtype or np.float64), objects)
        is_same = all(a is b for a, b in zip(objects.flat, converted.flat, strict=True))
        return self if is_same and not copy else wrap(converted)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that NumPy would have here."""
        return np.result_type(*{promotion.dtype(x) for x in as_objects(self).flat} or [np.float64])


class Scalar(Traced, Value, NDArrayOperatorsMixin):
    """One number or truth value as the function sees it.

    If every argument is a scalar, it stands for the whole array that streams through, and `+=` changes it in
    place as it would that array.
    """

    shape, ndim = (), 0
    real = T = property(lambda self: self)
    # Each array and index at which NumPy might keep this same memory, and what was there.
    _shared: tuple[tuple[NDArray[Any], Any, Any], ...] = ()

    def __repr__(self) -> str:
        return f"<traced {self.node.primitive} in {self.format}>"

    def __bool__(self) -> NoReturn:
        cause = (
            "Python cannot branch on a traced value. Use np.where for `if`, np.maximum and np.minimum "
            "for max and min, & | ~ for and, or and not, and a fixed count for a loop"
        )
        self.graph.refusals.append((cause, origin()))
        raise BranchError(cause)

    def __float__(self) -> NoReturn:
        self.graph.refusals.append(("a traced value is no Python number; use NumPy's functions", origin()))
        self.__index__()

    def __index__(self) -> NoReturn:
        raise ConversionError("a traced value is no Python number")

    __floor__ = __ceil__ = __trunc__ = __int__ = item = tolist = __float__

    def __round__(self, digits: int | None = None) -> Any:
        return np.round(self, digits or 0)

    def __len__(self) -> NoReturn:
        raise InputError(NOT_A_VECTOR)

    def __iter__(self) -> NoReturn:
        raise _NotIterableError(NOT_A_VECTOR)

    @property
    def size(self) -> int:
        """One, unless that would be taken for the length of the stream."""
        refuse_stream("size", self)
        return 1

    def __getitem__(self, key: Any) -> Any:
        """A mask, or `...` and None, which add axes."""
        if isinstance(key, Traced):
            return FUNCTIONS[np.extract](key, self)
        if _is_everything(key):
            return self
        if not all(part is None or part is ... for part in (key if isinstance(key, tuple) else [key])):
            raise InputError(NOT_A_VECTOR)
        return wrap(self.memory()[key])

    def memory(self) -> NDArray[Any]:
        """An array without axes to take views of. Once either it or this changes, the other is refused."""
        array: NDArray[Any] = as_objects(self)
        self._shared += ((array, (), array.item()),)
        return array

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key, Traced):
            FUNCTIONS[np.putmask](self, key, value)
            return
        if not _is_everything(key) or np.ndim(value):
            raise InputError(NOT_A_VECTOR)
        new = dtypes.stored(as_objects(value).item(), self.frozen())
        for array, index, _ in self._shared if self.is_array else ():
            array[index] = Unusable(_AMBIGUOUS)
        vars(self).update(vars(new if isinstance(new, Value) else self.constant(new)), _shared=())

    @property
    def is_array(self) -> bool:
        """Whether NumPy would have an array here, which updates in place change under all its names."""
        return self.graph.takes_arrays and self.node.is_streamed

    def frozen(self) -> Scalar:
        """A copy that no update in place reaches."""
        if self.is_array and any(array[index] is not item for array, index, item in self._shared):
            raise InputError(_AMBIGUOUS)
        return replace(self)

    def constant(self, value: Any) -> Any:
        """A constant that streams as this does, and so can be masked and updated in place."""
        choice = Choice(operations.compare("is_nan", self).node, known(value), value)
        return operations.chosen(choice, self, self.format)

    def copy(self) -> Scalar:
        """The same number under a name of its own."""
        return self.frozen()

    flatten = __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Scalar:
        return self.frozen()

    def reshape(self, *shape: Any) -> Any:
        """As an array's method does."""
        return np.reshape(self, shape[0] if len(shape) == 1 else shape)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """NumPy's functions as methods, which is also how NumPy applies a ufunc to a plain object array."""
        function = vars(np).get(name)
        if not callable(function) or (function not in UFUNCS and function not in FUNCTIONS):
            raise AttributeError(f"a traced scalar has no attribute {name!r}")
        return partial(function, self)

    def __add__(self, other: Any) -> Any:
        """NumPy's sum of a plain object array calls this too, and would OR what it should count."""
        if is_truth(self) and is_truth(other):
            caller = sys._getframe(1)
            if "CALL" in dis.opname[caller.f_code.co_code[caller.f_lasti]]:
                raise InputError("truth values cannot be added up here; make an array of them with np.stack")
        return super().__add__(other)


def _update(name: str) -> Callable[[Scalar, Any], Any]:
    """An operator such as `+=`. A single number of NumPy's cannot change, so its name gets a new one."""

    def update(self: Scalar, other: Any) -> Any:
        result = getattr(NDArrayOperatorsMixin, f"__{name}__")(self, other)
        return _store(self, result) if self.is_array and isinstance(result, Scalar) else result

    return update


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
):
    setattr(Scalar, f"__i{_name}__", _update(_name))


class Vector(Traced, np.ndarray):  # type: ignore[misc]
    """An array of scalars and constants."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key := _plain(key), Traced):
            return FUNCTIONS[np.extract](key, self)
        item = super().__getitem__(key)
        if not isinstance(item, Scalar):
            return item if isinstance(item, np.ndarray) else known(item)
        own = item.frozen()
        own._shared = ((as_objects(self), key, item),)
        return own

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(key := _plain(key), Traced):
            FUNCTIONS[np.putmask](self, key, value)
            return
        objects, new = as_objects(self), as_objects(value)
        old = next((x for x in objects.flat if not isinstance(x, Unusable)), 0.0)
        objects[key] = elementwise(lambda x: dtypes.stored(x, old), new)[()]

    def fill(self, value: Any) -> None:
        """Set every element."""
        self[...] = value

    def __pow__(self, exponent: Any, modulus: None = None) -> Any:
        """NumPy's short cuts for some exponents depend on the array's type, which it cannot see here."""
        return np.power(self, exponent)


def as_objects(value: Any) -> Any:
    """A plain object array of scalars and constants. It shares a vector's memory."""
    refuse_masked(value, "a constant")
    if isinstance(value, np.ndarray) and np.asarray(value).dtype == object:
        return np.asarray(value)
    if isinstance(value, list | tuple) and is_traced(value):
        items = elementwise(lambda x: as_objects(x).item(), np.array(value, dtype=object))
        if any(isinstance(item, list | np.ndarray) for item in items.flat):
            raise InputError("the rows of this array differ in length")
        return dtypes.homogeneous(items)
    if isinstance(value, list | tuple | range | np.ndarray):
        # Elements keep their types, on which the promotion of integers depends.
        array = np.asarray(value)
        return array.astype(object) if array.dtype == np.float64 else elementwise(lambda x: x, array)
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        return as_objects(np.asarray(value))
    single = np.empty((), dtype=object)
    single[()] = value.frozen() if isinstance(value, Scalar) else value
    return single


def wrap(value: Any) -> Any:
    """An object array as the user's function should see it."""
    if isinstance(value, list | tuple):
        return type(value)(map(wrap, value))
    if type(value) is np.ndarray and value.dtype == object:
        return value.view(Vector) if value.ndim else as_objects(value.item()).item()
    return value


def is_traced(value: Any) -> bool:
    """Whether it is a traced value, or a list or array that holds one."""
    if isinstance(value, np.ndarray) and np.asarray(value).dtype == object:
        value = list(np.asarray(value).flat)
    return any(map(is_traced, value)) if isinstance(value, list | tuple) else isinstance(value, Scalar)


def each(function: Callable[..., Any], *arrays: Any) -> Any:
    """A function of scalars and constants, on arrays that broadcast."""
    objects = np.broadcast_arrays(*map(as_objects, arrays))
    results = (function(*items) for items in zip(*(array.flat for array in objects), strict=True))
    return wrap(np.fromiter(results, dtype=object, count=objects[0].size).reshape(objects[0].shape))


@overloadable
def cast(x: Any, format: FormatLike) -> Any:
    """Round x to a format. In a kernel, operations on the result are then done in that format."""
    format = parse_format(format)
    if hasattr(x, "is_selection"):
        return x.map(partial(cast, format=format))
    if not is_traced(x):
        return numbers_of(format.encode(_plain(x)), format)[()]
    return each(partial(operations.cast, format=format), x)


def refuse_stream(name: str, x: Any) -> None:
    """Refuse an operation on a whole array, if NumPy would have the whole stream where x is one number."""
    array = as_objects(x)
    if array.size == 1 and isinstance(item := array.item(), Value) and item.node.is_streamed:
        raise InputError(
            f"{name} works on a whole array, but a kernel sees one input at a time. If the argument is a "
            'vector, say so, as in shapes={"v": (3,)}; else use tr.reduce or tr.scan, or pass the figure '
            "as a keyword-only parameter. For a whole program, use tr.program or give --inputs"
        )


def unsupported(name: str) -> str:
    """The message for a function that has no rule."""
    return (
        f"{name} cannot be traced. Write it with arithmetic, np.where and functions such as "
        "sqrt, exp, log, sin, arctan2, tanh, erf and ndtr, or use tr.tabulate for a function of one variable"
    )


@contextmanager
def _noting_refusals(x: Traced) -> Iterator[None]:
    """A refusal counts even if the function catches it, since NumPy would not have raised it."""
    try:
        yield
    except InputError as error:
        items = np.asarray(x).flat if isinstance(x, np.ndarray) else [x]
        for value in (item for item in items if isinstance(item, Value)):
            value.graph.refusals.append((str(error), origin()))
            break
        raise


def _call(name: str, rule: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    """A rule lists the arguments that it understands. If `out` is among them, the result is stored there."""
    signature = _signature(rule)
    if not any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values()):
        for keyword in options.keys() - signature.parameters.keys():
            known_ones = ", ".join(
                f"{p.name}=" for p in signature.parameters.values() if p.default is not p.empty
            )
            raise InputError(
                f"{name} cannot take {keyword}= in a kernel; it takes {known_ones or 'no option'}"
            )
    try:
        bound = signature.bind(*args, **options)
    except TypeError as error:
        raise InputError(f"{name} cannot take these arguments in a kernel: {error}") from None
    result, out = wrap(rule(*bound.args, **bound.kwargs)), bound.arguments.get("out")
    return result if out is None else _store(out, result)


_signature = cache(inspect.signature)


def _store(out: Any, result: Any) -> Any:
    """The result, written over the old contents of `out`."""
    if not isinstance(out, Traced | np.ndarray):
        raise InputError(f"out= takes an array, not {out!r}")
    if np.broadcast_shapes(np.shape(result), out.shape) != out.shape:  # type: ignore[union-attr]
        raise InputError(f"a result of shape {np.shape(result)} does not fit into {out.shape}")  # type: ignore[union-attr]
    new = each(partial(dtypes.stored, is_update=True), result, out)
    if not isinstance(out, Traced) and is_traced(new):
        _expect_death(out, promotion.traced(as_objects(new).ravel())[0])
        return new
    out[...] = new  # type: ignore[index]
    return out


def _expect_death(array: NDArray[Any], value: Value) -> None:
    """A plain array cannot hold traced values, so `total += x` makes a new one and binds the name to that.

    That is right only if nothing else refers to the old one, in which case it is freed on this very line.
    """
    refusals, here = value.graph.refusals, origin()
    refusal = (
        "a plain array is updated in place with traced values, and still has another name; "
        "make it with np.zeros_like(an argument), or assign the result to a name",
        here,
    )
    refusals.append(refusal)
    owner = array.base if isinstance(array.base, np.ndarray) else array

    def withdraw() -> None:
        if origin() == here:
            refusals.remove(refusal)

    weakref.finalize(owner, withdraw).atexit = False


def _plain(value: Any) -> Any:
    """A vector that holds only constants as an ordinary array."""
    return (
        np.array(as_objects(value).tolist()) if isinstance(value, Vector) and not is_traced(value) else value
    )


def _is_everything(key: Any) -> bool:
    return key is ... or (isinstance(key, slice | tuple) and key in (slice(None), ()))


def _is_foreign(x: Any) -> bool:
    return hasattr(type(x), "is_selection")
