"""What the library's functions share: work along an axis, or on each element."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np

from tailrace.hw.programs.front.intrinsics import build, fixed, refuse

Array: TypeAlias = Any
"""An array or a scalar of a program, or NumPy's own."""


def axis_of(a: Array, axis: int) -> int:
    """The axis, counted from the first."""
    axis = fixed(axis)
    if not -a.ndim <= axis < a.ndim:
        refuse(f"axis {axis} is out of bounds for an array of {a.ndim} dimensions")
    return int(axis % a.ndim)


def axes_of(a: Array, axis: int | tuple[int, ...] | None) -> tuple[int, ...]:
    """One axis, several or all, counted from the first."""
    if axis is None:
        return tuple(range(a.ndim))
    return tuple([axis_of(a, one) for one in several(axis)])


def several(items: Any) -> tuple[Any, ...]:
    """One item, or a short sequence of them, as a tuple."""
    return tuple(items) if isinstance(items, (tuple, list)) else (items,)


def any_of(conditions: Iterable[Any]) -> Any:
    """Python's `any` of a few conditions, but with no branches."""
    found = False
    for condition in conditions:
        found = found | condition
    return found


def all_of(conditions: Iterable[Any]) -> Any:
    """Python's `all`, likewise."""
    return not any_of(not condition for condition in conditions)


def replaced(items: tuple[Any, ...], at: int, item: Any) -> tuple[Any, ...]:
    """The tuple with another item at one place."""
    return (*items[:at], item, *items[at + 1 :])


def part(a: Array, axis: int, index: Any) -> Array:
    """The array, indexed along one axis."""
    return a[(*[slice(None)] * axis, index)]


def along(a: Array, axis: int, length: int, element: Callable[[Array, int], Any]) -> Array:
    """A new array with rows of that length along an axis. Each is `element(old row, index)`."""
    return build(
        replaced(a.shape, axis, length),
        lambda *at: element(a[replaced(at, axis, slice(None))], at[axis]),
        a.dtype,
    )


def each(function: Callable[..., Any], dtype: Any, *operands: Array) -> Array:
    """A function of scalars, for scalars or for arrays of one shape."""
    if np.ndim(operands[0]) == 0:
        return function(*[np.asarray(x)[()] for x in operands])
    return build(operands[0].shape, lambda *at: function(*[x[at] for x in operands]), dtype)


def inexact(a: Array) -> Array:
    """As an array of floats or complex numbers. Integers and truth values become float64."""
    a = np.asarray(a)
    return a if a.dtype.kind in "fc" else a.astype(np.float64)


def squared_magnitude(a: Array) -> Array:
    """|a|², with no square root."""
    return a.real * a.real + a.imag * a.imag if np.iscomplexobj(a) else a * a
