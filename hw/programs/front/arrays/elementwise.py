"""A function of scalars over arrays that broadcast: into a new array, or into one that exists."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from tailrace.hw.programs.front.arrays import masks
from tailrace.hw.programs.front.arrays.lengths import broadcast, broadcast_shape
from tailrace.hw.programs.front.arrays.operands import as_numeric, copy, element, new_array
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers import integers, ufuncs
from tailrace.hw.programs.front.numbers.convert import adopt, as_scalar, assigned, convert, is_nonzero, plain
from tailrace.hw.programs.front.objects import Numeric, Scalar, Shape, Tensor, described
from tailrace.hw.programs.ir.values import TRUE


def mapped(b: Builder, function: Callable[..., Scalar], items: Sequence[Any], name: Hashable = None) -> Any:
    """A new array, or a scalar if there is no axis.

    A function with a `name` has no check that depends on an element, so it may run where a mask is false.
    """
    operands = [as_numeric(b, item) for item in items]
    shape = broadcast_shape(b, [x.shape for x in operands])
    if not shape:
        return plain(function(*(as_scalar(b, x) for x in operands)))
    views = [_spread(b, x, shape) for x in operands]
    result = b.build(shape, lambda at: function(*(element(b, x, at) for x in views)))
    b.laid_out_like(result, operands)
    if name is not None:
        masks.remember_recipe(b, result, name, operands)
        selections = {x: masks.selection_of(b, x) for x in operands if isinstance(x, Tensor)}
        found = {x: selection for x, selection in selections.items() if selection}
        if len(found) == len(selections) and len({masks.recipe(b, s.mask) for s in found.values()}) == 1:
            dense = [found[x].dense if isinstance(x, Tensor) else x for x in operands]
            mask = next(iter(found.values())).mask
            masks.remember_selection(b, result, masks.Selection(mask, mapped(b, function, dense, name)))
    return result


def map_into(
    b: Builder, out: Tensor, function: Callable[..., Scalar], items: Sequence[Any], where: Any = True
) -> None:
    """Write the function's values, which have the array's type, as if all operands were read first."""
    condition, *views = (_apart(b, as_numeric(b, item), out) for item in (where, *items))

    def write(at: Shape) -> None:
        when = TRUE if where is True else is_nonzero(element(b, condition, at))
        b.store(out, at, function(*(element(b, x, at) for x in views)), when)

    b.changing(out)
    b.nest(out.shape, write)


def assign(b: Builder, target: Tensor, item: Any, where: Any = True) -> None:
    """`target[...] = item`."""
    is_sequence = isinstance(item, tuple | list)
    x = new_array(b, item, target.dtype) if is_sequence else as_numeric(b, item)
    if isinstance(x, Tensor) and x.layout == target.layout:
        return
    x = assigned(b, x, target.dtype) if isinstance(x, Scalar) else x
    map_into(b, target, lambda value: convert(b, value, target.dtype), [x], where)


def call_ufunc(
    b: Builder,
    ufunc: np.ufunc,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    """A ufunc with one result."""
    if len(args) == ufunc.nin + 1 and out is None:
        out = args[-1]
    elif len(args) != ufunc.nin or ufunc.nout != 1 or ufunc.signature:
        raise CompileError(f"np.{ufunc.__name__} cannot be called this way; write it with other functions")
    operands = [as_numeric(b, item) for item in args[: ufunc.nin]]
    inputs, output = ufuncs.resolve(b, ufunc, [x.dtype for x in operands], dtype)
    (out,) = out if isinstance(out, tuple) else (out,)

    def function(*xs: Scalar) -> Scalar:
        return ufuncs.compute(b, ufunc, xs, dtype)

    if ufunc not in integers.COMPARISONS and ufunc not in integers.LOGIC and inputs[0].is_whole:
        for x in operands:  # so that a Python int is checked once, and not at each element
            if isinstance(x, Scalar):
                adopt(b, x, inputs[0])
    if out is None:
        if where is not True:
            raise CompileError("where= without out= leaves elements undefined; pass out=, or use np.where")
        can_fail = ufunc is np.power and output.is_whole and isinstance(operands[1], Tensor)
        return mapped(b, function, operands, None if can_fail else (ufunc, dtype))
    check_output(out, output, casting)
    if where is not True and ufunc is np.power and output.is_whole and operands[1].shape:
        operands[1] = as_numeric(b, b.call(np.where, where, operands[1], 0))
    map_into(b, out, lambda *xs: convert(b, function(*xs), out.dtype), operands, where)
    return out


def check_output(out: Any, dtype: DType, casting: Any = "same_kind") -> None:
    """Refuse an `out` that NumPy would not write such results to."""
    if not isinstance(out, Tensor):
        raise CompileError(f"out= must be an array, not {described(out)}")
    if not np.can_cast(dtype.numpy, out.dtype.numpy, casting):
        raise CompileError(
            f"a {dtype.numpy} result cannot be written to a {out.dtype.numpy} array, as in NumPy; "
            "make the array with that dtype, or use astype"
        )


def delivered(b: Builder, result: Any, out: Any) -> Any:
    """A function's result, written to its `out` if there is one."""
    if out is None:
        return result
    check_output(out, as_numeric(b, result).dtype)
    assign(b, out, result)
    return out


def detached(b: Builder, x: Numeric, target: Tensor) -> Any:
    """The operand, or a copy if writing to the target could change it."""
    return copy(b, x) if isinstance(x, Tensor) and b.may_overlap(x, target) else x


def _apart(b: Builder, x: Numeric, out: Tensor) -> Numeric:
    """Broadcast, and safe to read while each element of `out` is written."""
    if isinstance(x, Tensor) and x.layout == out.layout:
        return x
    return _spread(b, detached(b, x, out), out.shape)


def _spread(b: Builder, x: Numeric, shape: Shape) -> Numeric:
    return x if isinstance(x, Scalar) else broadcast(b, x, shape) if x.shape else as_scalar(b, x)
