"""NumPy's functions of whole arrays, in terms of its ufuncs."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.hw.hls.kernel import elementwise
from tailrace.hw.hls.tracer import FUNCTIONS, as_objects, check_dtype, is_truth, where, wrap


def _on_objects(function: Callable[..., Any], arrays: int = 1) -> Callable[..., Any]:
    """NumPy's own function, which on object arrays only moves elements or calls their operators."""
    return lambda *args, **options: function(*map(as_objects, args[:arrays]), *args[arrays:], **options)


def _on_sequence(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda parts, *args, **options: function([as_objects(part) for part in parts], *args, **options)


def _reduction(ufunc: np.ufunc) -> Callable[..., Any]:
    """From the first element to the last."""

    def rule(x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
        check_dtype(dtype)
        array = as_objects(x)
        if ufunc is np.add:  # truth values are counted
            array = elementwise(lambda value: value * 1 if is_truth(value) else value, array)
        return np.frompyfunc(ufunc, 2, 1, identity=ufunc.identity).reduce(
            array, axis=axis, keepdims=keepdims, **({"initial": None} if array.size else {})
        )

    return rule


def _where(condition: Any, *options: Any) -> Any:
    if len(options) != 2:
        raise InputError("np.where needs a condition and two values here: a kernel cannot list indices")
    return np.frompyfunc(where, 3, 1)(*map(as_objects, (condition, *options)))


def _piecewise(x: Any, conditions: Any, pieces: Sequence[Any]) -> Any:
    """The last condition that holds wins, and one more piece than there are conditions is the default."""
    conditions = conditions if isinstance(conditions, list | tuple) else [conditions]
    values = [piece(x) if callable(piece) else piece for piece in pieces]
    return _select(conditions[::-1], values[: len(conditions)][::-1], *values[len(conditions) :])


def _select(conditions: Sequence[Any], choices: Sequence[Any], default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = _where(condition, choice, default)
    return default


def _clip(x: Any, a_min: Any = None, a_max: Any = None, **bounds: Any) -> Any:
    least, greatest = bounds.get("min", a_min), bounds.get("max", a_max)
    for bound, unbounded, extreme in ((least, -math.inf, np.maximum), (greatest, math.inf, np.minimum)):
        if bound is not None and not (isinstance(bound, float) and bound == unbounded):
            x = extreme(x, bound)
    return x


def _round(x: Any, decimals: int = 0) -> Any:
    return np.rint(x * 10.0**decimals) / 10.0**decimals if decimals else np.rint(x)


def _sinc(x: Any) -> Any:
    return _where(x == 0, 1, np.sin(np.pi * x) / (np.pi * x))


def _mean(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(x, axis, keepdims=keepdims)
    return total / (np.size(x) // np.size(total))


def _variance(x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    total = np.sum((x - _mean(x, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)
    return total / (np.size(x) // np.size(total) - ddof)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord in (None, "fro") or (ord == 2 and (np.ndim(x) == 1 or isinstance(axis, int))):
        return np.sqrt(np.sum(x * x, axis, keepdims=keepdims))
    if ord in (1, np.inf) and (np.ndim(x) == 1 or isinstance(axis, int)):
        return (np.sum if ord == 1 else np.max)(abs(x), axis, keepdims=keepdims)
    raise InputError(f"np.linalg.norm can be traced for vectors with ord 1, 2 or inf, not {ord!r}")


def _polyval(coefficients: Any, x: Any) -> Any:
    """Horner's rule, without NumPy's first step of 0 × x."""
    return functools.reduce(lambda total, term: total * x + term, wrap(as_objects(coefficients)))


def _filled(value: float) -> Callable[..., Any]:
    return lambda like, dtype=None: np.full(np.shape(like), value, dtype=object)


_REARRANGING: tuple[Callable[..., Any], ...] = (
    *(np.shape, np.ndim, np.size, np.copy, np.reshape, np.ravel, np.transpose, np.squeeze, np.expand_dims),
    *(np.broadcast_to, np.flip, np.roll, np.tile, np.repeat, np.take, np.split, np.diag, np.trace, np.real),
    *(np.atleast_1d, np.atleast_2d, np.moveaxis, np.swapaxes, np.diagonal, np.cumsum, np.cumprod, np.diff),
)
_BINARY: tuple[Callable[..., Any], ...] = (
    np.dot,
    np.inner,
    np.outer,
    np.cross,
    np.append,
    np.tensordot,
    np.kron,
    np.convolve,
)
_JOINING: tuple[Callable[..., Any], ...] = (np.stack, np.concatenate, np.hstack, np.vstack, np.column_stack)
FUNCTIONS.update({function: _on_objects(function) for function in _REARRANGING})
FUNCTIONS.update({function: _on_objects(function, 2) for function in _BINARY})
FUNCTIONS.update({function: _on_sequence(function) for function in _JOINING})
FUNCTIONS.update(
    {
        np.einsum: lambda subscripts, *arrays: np.einsum(subscripts, *map(as_objects, arrays)),
        np.sum: _reduction(np.add),
        np.prod: _reduction(np.multiply),
        np.max: _reduction(np.maximum),
        np.amax: _reduction(np.maximum),
        np.min: _reduction(np.minimum),
        np.amin: _reduction(np.minimum),
        np.any: _reduction(np.logical_or),
        np.all: _reduction(np.logical_and),
        np.count_nonzero: lambda x, *args, **options: np.sum(x != 0, *args, **options),
        np.vdot: lambda a, b: np.dot(as_objects(a).ravel(), as_objects(b).ravel()),
        np.linalg.cross: _on_objects(np.cross, 2),
        np.mean: _mean,
        np.var: _variance,
        np.std: lambda *args, **options: np.sqrt(_variance(*args, **options)),
        np.piecewise: _piecewise,
        np.sinc: _sinc,
        np.where: _where,
        np.select: _select,
        np.clip: _clip,
        np.round: _round,
        np.around: _round,
        np.linalg.norm: _norm,
        np.polyval: _polyval,
        np.zeros_like: _filled(0.0),
        np.empty_like: _filled(0.0),
        np.ones_like: _filled(1.0),
        np.full_like: lambda like, value, dtype=None: _filled(value)(like),
    }
)
