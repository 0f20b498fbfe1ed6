"""NumPy's reductions of small arrays, from the first element to the last. Rules are as in `arrays`."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, Float
from tailrace.hw.hls import operations
from tailrace.hw.hls.arrays import as_type
from tailrace.hw.hls.dtypes import as_count, as_real, astype, homogeneous, stored
from tailrace.hw.hls.folding import on_scalars
from tailrace.hw.hls.formulas import converted, roomy
from tailrace.hw.hls.intermediates import settled
from tailrace.hw.hls.operations import apply, truth
from tailrace.hw.hls.promotion import promoted
from tailrace.hw.hls.tracer import FUNCTIONS, as_objects, each, is_traced, refuse_stream
from tailrace.hw.hls.values import Value, is_whole
from tailrace.hw.hls.widths import working_places

# A function of the elements that are reduced to one, and of whether each of them counts.
_Combine = Callable[[Any, Any], Any]

_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)


def _along(name: str, combine: _Combine, a: Any, axis: Any, keepdims: bool, where: Any = True) -> Any:
    """`combine` of each group of elements that differ only along these axes."""
    refuse_stream(name, a)
    array = as_objects(a)
    axis = None if not array.ndim and axis in (0, -1) else axis
    axes = sorted(range(array.ndim) if axis is None else normalize_axis_tuple(axis, array.ndim))
    kept = [k for k in range(array.ndim) if k not in axes]
    shape = tuple(array.shape[k] for k in kept)
    rows, masks = (
        x.transpose(kept + axes).reshape(math.prod(shape), math.prod(array.shape[k] for k in axes))
        for x in (array, np.broadcast_to(as_objects(where), array.shape))
    )
    results = np.fromiter(map(combine, rows, masks), dtype=object, count=len(rows))
    full = tuple(1 if k in axes else length for k, length in enumerate(array.shape))
    return homogeneous(results.reshape(full if keepdims else shape))


def _term(ufunc: np.ufunc, dtype: Any) -> Callable[[Any], Any]:
    """What an element becomes before it is combined with others."""
    if ufunc in _LOGICAL:
        return lambda x: astype(truth(x), dtype)
    return as_count if dtype is None and ufunc in (np.add, np.multiply) else lambda x: astype(x, dtype)


def _fold(ufunc: np.ufunc, items: Sequence[Any], counts: Sequence[Any], initial: Any = None) -> Any:
    pairs = [(x, keeps) for x, keeps in zip(items, counts, strict=True) if isinstance(keeps, Value) or keeps]
    if initial is None and pairs and not isinstance(pairs[0][1], Value):
        (initial, _), *pairs = pairs
    elif initial is None:
        if ufunc.identity is None:
            raise InputError(f"{ufunc.__name__} of no elements is undefined; give initial=")
        initial = _like(ufunc.identity, items)
    if ufunc is np.multiply:
        return _product([initial, *(operations.where(keeps, x, _like(1, [x])) for x, keeps in pairs)])
    total, combine = initial, on_scalars(ufunc)
    for x, keeps in pairs:
        if ufunc is np.add:  # this keeps the multiplexers out of the chain
            total = combine(total, operations.where(keeps, x, _like(ufunc.identity, [x])))
        else:
            total = operations.where(keeps, combine(total, x), total)
    return total


def _product(factors: Sequence[Any]) -> Any:
    """In fixed point, a partial product keeps the places that the remaining factors can scale up."""
    kind = promoted(factors) if is_traced(factors) else None
    if kind is None or kind.is_whole or isinstance(kind.format, Float):
        return functools.reduce(on_scalars(np.multiply), factors)
    sizes = [max(math.frexp(_magnitude(x))[1], 0) for x in factors]
    total = factors[0]
    for k in range(1, len(factors)):
        guard = min(sum(sizes[k + 1 :]), 2 * kind.format.width)
        total = _step("multiply", np.multiply, total, factors[k], guard=guard)
    return settled(total)


def _magnitude(x: Any) -> Any:
    return max(map(abs, x.graph.bounds[x.node])) if isinstance(x, Value) else abs(x)


def _like(constant: Any, items: Sequence[Any]) -> Any:
    """A reduction's first value, in the elements' type if that is one of NumPy's integers or truth values."""
    return stored(constant, items[0]) if len(items) and is_whole(items[0]) else constant


def _reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    term = _term(ufunc, dtype)

    def combine(items: Sequence[Any], counts: Sequence[Any]) -> Any:
        terms = [term(x) for x in items]
        return _fold(
            ufunc, terms, counts, None if initial is None else _like(as_objects(initial).item(), terms)
        )

    return _along(f"a reduction by {ufunc.__name__}", combine, array, axis, keepdims, where)


def _accumulate(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None) -> Any:
    refuse_stream(f"a running {ufunc.__name__}", array)
    terms = as_objects(each(_term(ufunc, dtype), array))
    terms, axis = (terms.ravel(), 0) if axis is None else (terms, axis)
    return np.frompyfunc(on_scalars(ufunc), 2, 1).accumulate(terms, axis, dtype=object)


def _total(ufunc: np.ufunc) -> Callable[..., Any]:
    def rule(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return _reduce(ufunc, a, axis, dtype, None, keepdims, initial, where)

    return rule


def _extreme(ufunc: np.ufunc) -> Callable[..., Any]:
    def rule(
        a: Any,
        axis: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return _reduce(ufunc, a, axis, None, None, keepdims, initial, where)

    return rule


def _running(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda a, axis=None, dtype=None, out=None: _accumulate(ufunc, a, axis, dtype)


def _position(beats: np.ufunc) -> Callable[..., Any]:
    """The index of the first NaN, or else of the first element that no other beats."""

    def combine(items: Sequence[Any], _: Sequence[Any]) -> Any:
        if not len(items):
            raise InputError("an empty array has no greatest or least element")
        return _tournament(beats, [(x, np.int64(k)) for k, x in enumerate(items)])[1]

    def rule(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
        axis = axis if axis is None else normalize_axis_index(axis, as_objects(a).ndim or 1)
        return _along("argmax or argmin", combine, a, axis, keepdims)

    return rule


def _tournament(beats: np.ufunc, entries: Sequence[tuple[Any, Any]]) -> tuple[Any, Any]:
    if len(entries) == 1:
        return entries[0]
    half = len(entries) // 2
    (a, i), (b, j) = _tournament(beats, entries[:half]), _tournament(beats, entries[half:])
    wins = on_scalars(beats)(b, a) | (b != b) & (a == a)
    return operations.where(wins, b, a), operations.where(wins, j, i)


def _with_room(statistic: Callable[[list[Any], Sequence[Any], int], Any]) -> _Combine:
    """A statistic of real numbers whose hidden steps cannot overflow. It takes the guard places."""

    def combine(items: Sequence[Any], counts: Sequence[Any]) -> Any:
        reals = [as_real(x) for x in items]
        if not is_traced(reals):
            return statistic(reals, counts, 0)
        format = promoted(reals, keeps_whole=False).format
        if isinstance(format, Fixed):
            return settled(statistic(reals, counts, working_places(format) + 2))
        assert isinstance(format, Float)
        working = roomy(format, len(reals))
        return converted(statistic([converted(x, working) for x in reals], counts, 0), format)

    return combine


def _step(primitive: str, ufunc: np.ufunc, *operands: Any, guard: int) -> Any:
    """An operation that keeps guard places in fixed point."""
    return apply(primitive, *operands, guard=guard) if guard and is_traced(operands) else ufunc(*operands)


def _count(counts: Sequence[Any]) -> Any:
    return sum(as_count(truth(keeps)) for keeps in counts)


def _average(items: Sequence[Any], counts: Sequence[Any], guard: int) -> Any:
    return _step("divide", np.divide, _fold(np.add, items, counts), _count(counts), guard=guard)


def _sum_of_squares(items: Sequence[Any], counts: Sequence[Any], guard: int) -> Any:
    return _fold(np.add, [_step("multiply", np.multiply, x, x, guard=guard) for x in items], counts)


def _mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    def combine(items: Sequence[Any], counts: Sequence[Any]) -> Any:
        if dtype is None and all(map(is_whole, items)):
            return (
                _average([as_count(x) for x in items], counts, 0)
                if _is_short(items)
                else _real(items, counts)
            )
        return _real(items, counts)

    _real = _with_room(lambda items, counts, _: _average(items, counts, 0))
    return as_type(_along("a mean", combine, as_type(a, dtype), axis, keepdims, where), dtype)


def _is_short(items: Sequence[Any]) -> bool:
    """Whether whole numbers can be summed as integers, which is cheaper, with no chance of wrapping."""
    return all(not isinstance(x, Value) or x.node.is_boolean or x.node.format.width <= 32 for x in items)


def _spread(*, is_root: bool) -> Callable[..., Any]:
    def rule(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
    ) -> Any:
        def statistic(items: Sequence[Any], counts: Sequence[Any], guard: int) -> Any:
            mean = _average(items, counts, guard)
            squares = _sum_of_squares([x - mean for x in items], counts, guard)
            variance = _step("divide", np.divide, squares, np.maximum(_count(counts) - ddof, 0), guard=guard)
            return np.sqrt(variance) if is_root else variance

        if dtype is not None and np.dtype(dtype).kind != "f":
            raise InputError(f"a variance cannot be traced in {np.dtype(dtype)}; use a float")
        return _along("a variance", _with_room(statistic), as_type(a, dtype), axis, keepdims, where)

    return rule


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    is_vector = (np.ndim(x) if axis is None else np.size(axis)) == 1
    if ord is None or ord == (2 if is_vector else "fro"):
        length = _with_room(lambda *arguments: np.sqrt(_sum_of_squares(*arguments)))
        return _along("a norm", length, x, axis, keepdims)
    if is_vector and ord in (1, np.inf, -np.inf):
        ufunc = {1: np.add, np.inf: np.maximum, -np.inf: np.minimum}[ord]
        return _reduce(ufunc, each(lambda item: abs(as_real(item)), x), axis, keepdims=keepdims)
    raise InputError(f"np.linalg.norm can be traced for vectors with ord 1, 2 or inf, not {ord!r}")


def _trace(
    a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None
) -> Any:
    return _reduce(np.add, np.diagonal(as_objects(a), offset, axis1, axis2), -1, dtype)


FUNCTIONS.update(
    {
        np.ufunc.reduce: _reduce,
        np.ufunc.accumulate: _accumulate,
        np.sum: _total(np.add),
        np.prod: _total(np.multiply),
        np.max: _extreme(np.maximum),
        np.amax: _extreme(np.maximum),
        np.min: _extreme(np.minimum),
        np.amin: _extreme(np.minimum),
        np.any: _extreme(np.logical_or),
        np.all: _extreme(np.logical_and),
        np.cumsum: _running(np.add),
        np.cumprod: _running(np.multiply),
        np.argmax: _position(np.greater),
        np.argmin: _position(np.less),
        np.count_nonzero: lambda a, axis=None, *, keepdims=False: np.sum(a != 0, axis, keepdims=keepdims),
        np.ptp: lambda a, axis=None, out=None, keepdims=False: (
            np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)
        ),
        np.mean: _mean,
        np.var: _spread(is_root=False),
        np.std: _spread(is_root=True),
        np.linalg.norm: _norm,
        np.trace: _trace,
    }
)
