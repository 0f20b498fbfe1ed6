"""NumPy's functions that treat each element by itself, or only move elements.

A rule has the parameters of NumPy's function that it understands, under their names and in their order.
The tracer refuses any other, and stores the result in `out`.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, Float, is_numpy_integer
from tailrace.hw.hls import formulas, operations
from tailrace.hw.hls.dtypes import astype, homogeneous, stored
from tailrace.hw.hls.folding import folding, on_scalars
from tailrace.hw.hls.intermediates import settled
from tailrace.hw.hls.intervals import can_be_undefined
from tailrace.hw.hls.kernel import ancestors
from tailrace.hw.hls.promotion import dtype as dtype_of
from tailrace.hw.hls.promotion import promoted
from tailrace.hw.hls.tracer import (
    ELEMENTWISE,
    FUNCTIONS,
    Scalar,
    as_objects,
    each,
    is_traced,
    refuse_stream,
    wrap,
)
from tailrace.hw.hls.values import Value, is_truth, is_whole
from tailrace.hw.hls.widths import SPARE_BITS


def as_type(x: Any, dtype: Any) -> Any:
    """An array or a single element in that type, or as it is for None."""
    return x if dtype is None else each(lambda item: astype(item, dtype), x)


def _call(ufunc: np.ufunc, *inputs: Any, out: Any = None, where: Any = True, dtype: Any = None) -> Any:
    if dtype is not None:
        types = (type(x) if type(x) in (int, float) else wrap(as_objects(x)).dtype for x in inputs)
        *needed, _ = ufunc.resolve_dtypes((*types, None), signature=(*[None] * ufunc.nin, np.dtype(dtype)))
        inputs = tuple(map(as_type, inputs, needed))
    result = each(on_scalars(ufunc), *inputs)
    if where is True:
        return result
    if out is None:
        raise InputError(
            f"{ufunc.__name__} with where= leaves elements undefined; give out= too, or use np.where"
        )
    return _where(where, each(functools.partial(stored, is_update=True), result, out), out)


def _outer(ufunc: np.ufunc, a: Any, b: Any, *, out: Any = None, dtype: Any = None) -> Any:
    refuse_pairs(f"{ufunc.__name__}.outer", a, b)
    first = as_objects(as_strong(a))
    return _call(ufunc, first.reshape(first.shape + (1,) * as_objects(b).ndim), as_strong(b), dtype=dtype)


def as_strong(x: Any) -> Any:
    """A Python integer as the int64 that it becomes where NumPy makes an array of each operand."""
    return np.asarray(x)[()] if type(x) is int else x


def refuse_pairs(name: str, a: Any, b: Any) -> None:
    """An outer product of two streams would pair every input with every other."""
    if all(
        isinstance(x, Value) and x.node.is_streamed for x in (as_objects(a).flat[0], as_objects(b).flat[0])
    ):
        refuse_stream(name, a)


def _where(condition: Any, *options: Any) -> Any:
    if len(options) != 2:
        raise InputError("np.where needs a condition and two values here: a kernel cannot list indices")
    return wrap(homogeneous(as_objects(each(operations.where, condition, *options))))


def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise InputError("np.select needs as many choices as conditions")
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = _where(condition, choice, default)
    return default


def _piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Any:
    """The last condition that holds wins, and one more piece than there are conditions is the default."""
    is_several = isinstance(condlist, list | tuple) or np.ndim(condlist) > np.ndim(x)
    conditions = list(condlist) if is_several else [condlist]
    if len(funclist) - len(conditions) not in (0, 1):
        raise InputError("np.piecewise needs a piece for each condition, and at most one more")
    x = wrap(as_objects(x))
    if any(np.shape(condition) not in ((), x.shape) for condition in conditions):
        raise InputError(
            "each condition of np.piecewise must have the shape of x; use np.select to broadcast"
        )

    def piece(function: Any) -> Any:
        if not callable(function):
            return each(stored, function, x)
        # A piece sees only the elements for which its condition holds, so it must treat each by itself.
        values = each(lambda item: function(wrap(as_objects(item)), *args, **kw), x)
        nodes = [
            [getattr(item, "node", item) for item in np.broadcast_to(as_objects(array), x.shape).flat]
            for array in (values, function(x.copy(), *args, **kw))
        ]
        if nodes[0] != nodes[1]:
            raise InputError("a piece of np.piecewise must treat each element by itself; use np.where")
        return each(stored, values, x)

    values = [piece(function) for function in [*funclist, 0][: len(conditions) + 1]]
    return _select(conditions[::-1], values[-2::-1], values[-1])


def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    def bounded(x: Any, bound: Any, extreme: np.ufunc) -> Any:
        if type(bound) is int and isinstance(x, Value) and is_numpy_integer(x.format) and not x.is_weak:
            limits = np.iinfo(dtype_of(x))
            if bound < limits.min if extreme is np.maximum else bound > limits.max:
                return x
        return on_scalars(extreme)(x, bound)

    for bounds, extreme in (((a_min, min), np.maximum), ((a_max, max), np.minimum)):
        for bound in bounds:
            a = a if bound is None else each(functools.partial(bounded, extreme=extreme), a, bound)
    return as_objects(a).copy()


def _round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    rule = functools.partial(formulas.round_to_decimals, decimals=decimals)
    return each(folding(lambda x: np.round(x, decimals), rule), a)


def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    def rule(item: Any) -> Any:
        format = item.format
        if isinstance(format, Fixed):
            # It gives zero and its limits by itself. Other values need the tests, which may be refused.
            if nan or posinf is not None or neginf is not None or _hides_undefined(item):
                np.isfinite(item)
            return item
        top, bottom = (
            format.largest if posinf is None else posinf,
            -format.largest if neginf is None else neginf,
        )
        finite = operations.where(np.isinf(item), operations.where(item < 0, bottom, top), item)
        return operations.where(np.isnan(item), nan, finite)

    result = each(folding(lambda item: np.nan_to_num(item, nan=nan, posinf=posinf, neginf=neginf), rule), x)
    if copy:
        return result
    x[...] = result
    return x


def _hides_undefined(x: Value) -> bool:
    """Whether fixed point may have replaced a NaN or an infinity before the last operation."""
    node = x.node
    while node.primitive == "cast":
        (node,) = node.operands
    return any(can_be_undefined(earlier, x.graph.bounds) for earlier in ancestors(node.operands))


def _polyval(p: Any, x: Any) -> Any:
    """Horner's rule, without NumPy's first step of 0 × x. Fixed point keeps the places that x scales up."""
    refuse_stream("numpy.polyval", p)
    coefficients = list(as_objects(p))

    def horner(point: Any, *terms: Any) -> Any:
        total = terms[0]
        if not is_traced([point, *terms]):
            return np.polyval(terms, point)
        format = promoted([point, *terms], keeps_whole=False).format
        size = math.frexp(
            max(map(abs, point.graph.bounds[point.node])) if isinstance(point, Value) else point
        )[1]
        for remaining, term in zip(reversed(range(len(terms) - 1)), terms[1:], strict=True):
            if isinstance(format, Float) or not is_traced([total, point]):
                total = total * point + term
                continue
            guard = min(max(size, 0) * remaining, format.width + SPARE_BITS) + len(terms).bit_length()
            total = operations.apply("multiply", total, point, commutes=True, guard=guard)
            total = operations.apply("add", total, term, commutes=True, guard=guard)
        return settled(total)

    return each(horner, x, *coefficients or [0.0])


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    """Elements have the type of `a`, unless another is given. If it is none of NumPy's, any format."""
    old = as_objects(a).flat[0]

    def element(x: Any) -> Any:
        if dtype is not None:
            return astype(x, dtype)
        if isinstance(x, Value) or dtype_of(old).kind in "biu" or isinstance(old, np.generic):
            return stored(x, old)
        return int(x) if is_whole(old) and not x % 1 else float(x)

    filled = np.broadcast_to(
        as_objects(each(element, fill_value)), np.shape(a) if shape is None else shape
    ).copy()
    is_single = not filled.ndim and not isinstance(filled.item(), Value)
    return a.constant(filled.item()) if is_single and isinstance(a, Scalar) else filled


def _filled(value: int) -> Callable[..., Any]:
    return lambda a, dtype=None, *, shape=None: _full_like(a, value, dtype, shape=shape)


def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    """As in NumPy, truth values differ by `!=`."""
    refuse_stream("numpy.diff", a)
    rows = np.moveaxis(as_objects(a), axis, 0)
    if n < 0:
        raise InputError(f"the order of np.diff cannot be {n}")

    def edge(x: Any) -> list[Any]:
        if x is None or not n:
            return []
        objects = as_objects(x)
        return [
            np.moveaxis(objects, axis, 0) if objects.ndim else np.broadcast_to(objects, (1, *rows.shape[1:]))
        ]

    if ends := edge(prepend) + edge(append):
        rows = homogeneous(np.concatenate([*edge(prepend), rows, *ends[len(edge(prepend)) :]]))
    difference = on_scalars(np.not_equal if all(map(is_truth, rows.flat)) else np.subtract)
    for _ in range(n):
        rows = as_objects(each(difference, rows[1:], rows[:-1]))
    return np.moveaxis(rows, 0, axis)


def _moving(function: Callable[..., Any], *, mixes_inputs: bool) -> Callable[..., Any]:
    """NumPy's own function, which on an object array only moves elements, and makes the views that it would.

    A streamed scalar is its own flat view. A function that `mixes_inputs` cannot take one.
    """

    def rule(a: Any, *args: Any, **options: Any) -> Any:
        if mixes_inputs:
            refuse_stream(f"numpy.{function.__name__}", a)
        result = function(a.memory() if isinstance(a, Scalar) else as_objects(a), *args, **options)
        is_flat = isinstance(result, np.ndarray) and result.ndim <= 1 and function is not np.expand_dims
        return a if isinstance(a, Scalar) and a.is_array and is_flat and result.size == 1 else result

    return rule


def _joining(function: Callable[..., Any]) -> Callable[..., Any]:
    def rule(arrays: Any, axis: Any = ..., out: Any = None, *, dtype: Any = None) -> Any:
        parts = [as_objects(part) for part in arrays]
        return as_type(homogeneous(function(parts) if axis is ... else function(parts, axis)), dtype)

    return rule


def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
    refuse_stream("numpy.take", a)
    if is_traced(indices):
        raise InputError("a traced value cannot be an index; use np.where or np.select on the whole array")
    return np.take(as_objects(a), indices, axis, mode=mode)


def _diag(v: Any, k: int = 0) -> Any:
    refuse_stream("numpy.diag", v)
    objects = as_objects(v)
    if objects.ndim != 1:
        return np.diag(objects, k)
    return np.where(
        np.diag(np.ones(len(objects), bool), k), np.diag(objects, k), as_objects(np.zeros_like(v)[0])
    )


def _size(a: Any, axis: Any = None) -> int:
    refuse_stream("numpy.size", a)
    return np.size(as_objects(a), axis)


def _copyto(dst: Any, src: Any, *, where: Any = True) -> None:
    if not hasattr(dst, "__array_function__") or type(dst) is np.ndarray:
        raise InputError("a plain array cannot hold traced values; make it with np.zeros_like(an argument)")
    dst[...] = _where(where, each(functools.partial(stored, is_update=True), src, dst), dst)


_VIEWS: tuple[Callable[..., Any], ...] = (
    *(np.shape, np.ndim, np.reshape, np.ravel, np.transpose, np.squeeze, np.expand_dims, np.broadcast_to),
    *(np.atleast_1d, np.atleast_2d, np.moveaxis, np.swapaxes, np.real),
)
_REORDERING: tuple[Callable[..., Any], ...] = (np.flip, np.roll, np.tile, np.repeat, np.split, np.diagonal)
_JOINING: tuple[Callable[..., Any], ...] = (np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack)
_ELEMENTWISE: dict[Callable[..., Any], Callable[..., Any]] = {
    np.where: _where,
    np.clip: _clip,
    np.round: _round,
    np.around: _round,
    np.sinc: lambda x: each(folding(np.sinc, formulas.sinc), x),
    np.nan_to_num: _nan_to_num,
    np.polyval: _polyval,
    np.copy: lambda a: as_objects(a).copy(),
    np.zeros_like: _filled(0),
    np.ones_like: _filled(1),
    np.full_like: _full_like,
}
ELEMENTWISE.update(_ELEMENTWISE)
FUNCTIONS.update(_ELEMENTWISE)
FUNCTIONS.update({function: _moving(function, mixes_inputs=False) for function in _VIEWS})
FUNCTIONS.update({function: _moving(function, mixes_inputs=True) for function in _REORDERING})
FUNCTIONS.update({function: _joining(function) for function in _JOINING})
FUNCTIONS.update(
    {
        np.ufunc.__call__: _call,
        np.ufunc.outer: _outer,
        np.divmod: lambda x1, x2: (np.floor_divide(x1, x2), np.remainder(x1, x2)),
        np.astype: lambda x, dtype, *, copy=True: x.astype(dtype, copy=copy),
        np.append: lambda arr, values, axis=None: homogeneous(
            np.append(as_objects(arr), as_objects(values), axis)
        ),
        np.empty_like: _filled(0),
        np.select: _select,
        np.piecewise: _piecewise,
        np.copyto: _copyto,
        np.diff: _diff,
        np.diag: _diag,
        np.take: _take,
        np.size: _size,
    }
)
