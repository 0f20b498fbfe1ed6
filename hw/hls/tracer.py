"""The symbolic values that a user's function runs on.

A `Scalar` stands for one number, and a `Vector` is an object array of them. NumPy hands every
operation on either to `rules` or `arrays`, which express it in the few primitives that `lower` knows.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from tailrace.cores.errors import InputError
from tailrace.cores.formats import FIXED_WIDTHS, Fixed, Format, parse_format
from tailrace.cores.graph.word import width_of
from tailrace.cores.operators.fixed import constant_units
from tailrace.hw.hls.kernel import KernelGraph, Node, common_format, elementwise

# `rules` and `arrays` fill these in.
UFUNCS: dict[np.ufunc, Callable[..., Any]] = {}
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}

# A plain array cannot hold traced values, so `total += x` makes a new one. The old one is filled with this
# NaN, whose payload survives arithmetic, so that using it through another name is an error.
_LEFT_BEHIND = np.uint64(0x7FF8_7A11_7ACE_0000).view(np.float64)


class ConversionError(InputError):
    """Python asked for the number behind a traced value."""


class BranchError(InputError):
    """Python asked whether a traced value is true."""


class _Traced:
    """NumPy's two dispatch protocols."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        arrays = [as_objects(value) for value in inputs]
        if ufunc is np.matmul:
            result = np.matmul(*arrays)
        elif ufunc is np.vecdot:
            result = np.sum(wrap(arrays[0]) * arrays[1], options.get("axis", -1))
        elif ufunc not in UFUNCS or method == "at":
            raise InputError(unsupported(ufunc.__name__))
        elif options.pop("where", True) is not True:
            raise InputError(f"{ufunc.__name__} cannot take `where` here; use np.where")
        else:
            check_dtype(options.pop("dtype", None))
            result = getattr(np.frompyfunc(_folding(ufunc), ufunc.nin, 1), method)(*arrays, **options)
        if isinstance(out, Vector):
            out[...] = result
            return out
        if isinstance(out, np.ndarray) and out.dtype == np.float64:
            out[...] = _LEFT_BEHIND
        return wrap(result)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function not in FUNCTIONS:
            raise InputError(unsupported(f"{function.__module__}.{function.__name__}"))
        return wrap(FUNCTIONS[function](*args, **options))

    def astype(self, dtype: DTypeLike, *args: Any, **options: Any) -> Any:
        """A cast to binary16 or binary32. `float` keeps the kernel's format, as it keeps float64."""
        numbers = wrap(elementwise(lambda value: value * 1, as_objects(self)))
        if np.dtype(dtype) in (np.float64, object):
            return numbers
        if np.dtype(dtype).kind != "f":
            raise InputError(f"astype({np.dtype(dtype)}) cannot be traced; use np.trunc or tr.cast")
        return cast(numbers, f"binary{8 * np.dtype(dtype).itemsize}")


class Scalar(_Traced, NDArrayOperatorsMixin):
    """One number or truth value that the hardware will compute."""

    shape, ndim, size, dtype = (), 0, 1, np.dtype(object)
    real = T = property(lambda self: self)

    def __init__(self, graph: KernelGraph, node: Node) -> None:
        self.graph, self.node = graph, node

    def __repr__(self) -> str:
        return f"<traced {self.node.primitive} in {self.node.format}>"

    def __bool__(self) -> NoReturn:
        raise BranchError(
            "Python cannot branch on a traced value. Use np.where for `if`, np.maximum and np.minimum "
            "for max and min, & | ~ for and, or and not, and a fixed count for a loop"
        )

    def __float__(self) -> NoReturn:
        raise ConversionError("a traced value is no Python number")

    __index__ = __floor__ = __ceil__ = __trunc__ = __float__

    def __round__(self, digits: int | None = None) -> Any:
        return FUNCTIONS[np.round](self, digits or 0)

    def __getitem__(self, key: Any) -> Any:
        """Only `...` and None, which add axes."""
        if all(part is None or part is ... for part in (key if isinstance(key, tuple) else [key])):
            return wrap(as_objects(self)[key])
        raise InputError(
            'this value is a scalar; if an argument is a vector, say so, as in shapes={"v": (3,)}'
        )

    def __deepcopy__(self, memo: Any) -> Scalar:
        return self

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """NumPy's functions as methods, which is also how NumPy applies a ufunc to a plain object array."""
        function = vars(np).get(name)
        if not callable(function) or (function not in UFUNCS and function not in FUNCTIONS):
            raise AttributeError(f"a traced scalar has no attribute {name!r}")
        return lambda *args, **options: function(self, *args, **options)


def _method(function: Any) -> Any:
    return lambda self, *args, **options: function(self, *args, **options)


class Vector(_Traced, np.ndarray):  # type: ignore[misc]
    """An array of scalars and constants."""

    all, any, clip, mean, round, std, sum, var = map(
        _method, (np.all, np.any, np.clip, np.mean, np.round, np.std, np.sum, np.var)
    )

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, _Traced):
            raise InputError("a traced value cannot select elements; use np.where on the whole array")
        return super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        """A traced mask replaces elements with a scalar."""
        if isinstance(key, _Traced):
            mask = as_objects(key)
            if np.ndim(value) or mask.shape != self.shape or not all(map(is_truth, mask.flat)):
                raise InputError("a traced value cannot select elements; use np.where on the whole array")
            key, value = ..., FUNCTIONS[np.where](key, value, self)
        super().__setitem__(key, value)


def check_dtype(dtype: DTypeLike | None) -> None:
    """Refuse a `dtype` option other than float64, which stands for the kernel's format."""
    if np.dtype(dtype) not in (np.float64, object):
        raise InputError(f"dtype={np.dtype(dtype)} cannot be traced; use tr.cast")


def as_objects(value: Any) -> Any:
    """A plain object array of scalars and constants."""
    return np.array(value, dtype=object, copy=None)


def wrap(value: Any) -> Any:
    """An object array as the user's function should see it."""
    if isinstance(value, list | tuple):
        return type(value)(map(wrap, value))
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value.view(Vector) if value.ndim else value.item()
    return value


def apply(
    primitive: str, *operands: Any, is_boolean: bool = False, commutes: bool = False, detail: Hashable = None
) -> Scalar:
    """A primitive on numbers, which are first brought to their common format."""
    graph, format = context(*operands)
    nodes = [as_number(operand, graph, holding(format, [operand])) for operand in operands]
    if commutes:
        nodes.sort(key=lambda node: node.number)
    return Scalar(graph, graph.node(primitive, tuple(nodes), format, is_boolean=is_boolean, detail=detail))


def logical(primitive: str, *operands: Any) -> Scalar:
    """A primitive on truth values."""
    graph, format = context(*operands)
    nodes = tuple(_as_truth(operand, graph, format) for operand in operands)
    return Scalar(graph, graph.node(primitive, nodes, format, is_boolean=True))


def where(condition: Any, if_true: Any, if_false: Any) -> Any:
    """np.where, on scalars and constants."""
    if not isinstance(condition, Scalar):
        return if_true if condition else if_false
    if is_truth(if_true) and is_truth(if_false):
        return logical("where", condition, if_true, if_false)
    options = (if_true, if_false)
    graph, format = context(*options) if any(isinstance(x, Scalar) for x in options) else context(condition)
    format = holding(format, options)
    nodes = (_as_truth(condition, graph, format), *(as_number(x, graph, format) for x in options))
    return Scalar(graph, graph.node("where", nodes, format))


def cast(x: Any, format: Format | str) -> Any:
    """Round x to a format. In a kernel, operations on the result are then done in that format."""
    format = parse_format(format)
    objects = as_objects(x) if not isinstance(x, np.ndarray) or x.dtype == object else None
    traced = [] if objects is None else [value for value in objects.flat if isinstance(value, Scalar)]
    if objects is None or not traced:
        return format.decode(format.encode(x))[()]
    graph = traced[0].graph

    def convert(value: Any) -> Scalar:
        value = value if isinstance(value, Scalar) else cast(value, format)
        exact = Scalar(graph, as_number(value, graph, holding(format, [value])))
        return Scalar(graph, as_number(exact, graph, format))

    return wrap(elementwise(convert, objects))


def is_truth(value: Any) -> bool:
    """Whether it is a truth value, traced or constant."""
    return value.node.is_boolean if isinstance(value, Scalar) else isinstance(value, bool | np.bool_)


def context(*operands: Any) -> tuple[KernelGraph, Format]:
    """The graph of the traced operands, and their common format. Truth values yield to numbers."""
    traced = [operand for operand in operands if isinstance(operand, Scalar)]
    if any(scalar.graph is not traced[0].graph for scalar in traced):
        raise InputError("a traced value was kept from another kernel; compute it from this one's arguments")
    numbers = [scalar for scalar in traced if not scalar.node.is_boolean] or traced
    return traced[0].graph, common_format(scalar.node.format for scalar in numbers)


def holding(format: Format, values: Iterable[Any]) -> Format:
    """The format, with the integer bits and sign that the constants and truth values among these need."""
    if not isinstance(format, Fixed):
        return format
    constants = [1 if is_truth(x) else x for x in values if is_truth(x) or isinstance(x, Real)]
    for value in constants:
        if not abs(value) < 2.0 ** (FIXED_WIDTHS[-1] - 1 - format.fraction_bits):
            raise InputError(
                f"no fixed-point format like {format} holds the constant {value}; use a Float format"
            )
    units = [*format.limits, *(constant_units(float(value), format) for value in constants)]
    width = width_of(min(units), max(units))
    return replace(format, integer_bits=width - format.fraction_bits, signed=min(units) < 0)


def as_number(value: Any, graph: KernelGraph, format: Format) -> Node:
    """The node of a traced value or constant, in a format that is `holding` it."""
    if not isinstance(value, Scalar):
        if not isinstance(value, Real | np.bool_):
            raise InputError(f"{value!r} is not a real number, so it cannot be a constant of a kernel")
        if abs(np.float64(value)).tobytes() == _LEFT_BEHIND.tobytes():
            raise InputError(
                "a plain array was updated in place with traced values, and is used through another name; "
                "make it with np.zeros_like(an argument), or return the new array"
            )
        # In hexadecimal, -0.0 differs from 0.0 and NaN equals itself.
        return graph.node("constant", (), format, detail=float(value).hex())
    if value.node.is_boolean:
        return graph.node("where", (value.node, *(as_number(bit, graph, format) for bit in (1, 0))), format)
    return value.node if value.node.format == format else graph.node("cast", (value.node,), format)


def _as_truth(value: Any, graph: KernelGraph, format: Format) -> Node:
    if not isinstance(value, Scalar):
        return graph.node("constant", (), format, is_boolean=True, detail=bool(value))
    node: Node = (value if value.node.is_boolean else value != 0).node
    return node


def _folding(ufunc: np.ufunc) -> Callable[..., Any]:
    """The ufunc's rule, or NumPy itself where no operand is traced."""

    def rule(*operands: Any) -> Any:
        operands = tuple(x.item() if isinstance(x, np.ndarray) else x for x in operands)
        return (UFUNCS[ufunc] if any(isinstance(x, Scalar) for x in operands) else ufunc)(*operands)

    return rule


def unsupported(name: str) -> str:
    """The message for a function that has no rule."""
    return (
        f"{name} cannot be traced. Write it with arithmetic, np.where and functions such as "
        "sqrt, exp, log, sin, arctan2, tanh, erf and ndtr"
    )
