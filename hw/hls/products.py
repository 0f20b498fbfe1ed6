"""NumPy's sums of products. In fixed point each is exact until its one rounding.

NumPy's own code decides what is multiplied by what, on object arrays of `_Term`. Rules are written as in
`arrays`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tailrace.cores.errors import InputError
from tailrace.hw.hls.arrays import as_strong, as_type, refuse_pairs
from tailrace.hw.hls.dtypes import homogeneous
from tailrace.hw.hls.folding import on_scalars
from tailrace.hw.hls.intermediates import settled
from tailrace.hw.hls.kernel import elementwise
from tailrace.hw.hls.operations import apply
from tailrace.hw.hls.tracer import FUNCTIONS, as_objects, is_traced, refuse_stream
from tailrace.hw.hls.values import is_truth


@dataclass(frozen=True, eq=False)
class _Term:
    """An element, or a sum of products so far. A bare number beside it is the 0 or 1 that NumPy starts from.

    Constants keep `guard` more places, since the errors of all the terms add up.
    """

    value: Any
    guard: int

    def __mul__(self, other: Any) -> _Term:
        if not isinstance(other, _Term):
            return self
        a, b = self.value, other.value
        if not is_traced([a, b]) or (is_truth(a) and is_truth(b)):
            return _Term(on_scalars(np.multiply)(a, b), self.guard)
        return _Term(apply("multiply", a, b, commutes=True, guard=self.guard, is_exact=True), self.guard)

    def __add__(self, other: Any) -> _Term:
        return self._step(np.add, other) if isinstance(other, _Term) else self

    def __sub__(self, other: _Term) -> _Term:
        return self._step(np.subtract, other)

    def __neg__(self) -> _Term:
        return _Term(-self.value, self.guard)

    def conjugate(self) -> _Term:
        return self

    __radd__, __rmul__ = __add__, __mul__

    def _step(self, ufunc: np.ufunc, other: _Term) -> _Term:
        return _Term(on_scalars(ufunc)(self.value, other.value), self.guard)


def _contract(name: str, function: Callable[..., Any], *arrays: Any, dtype: Any = None) -> Any:
    for array in arrays:
        refuse_stream(name, array)
    objects = [as_objects(as_type(as_strong(array), dtype)) for array in arrays]
    guard = (min(array.size for array in objects) - 1).bit_length()
    result = function(*(elementwise(lambda x: _Term(x, guard), array) for array in objects))
    return homogeneous(elementwise(lambda x: settled(getattr(x, "value", x)), as_objects(result)))


def _of_two(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function whose other arguments only say which elements meet."""
    return lambda a, b, /, *args, **options: _contract(
        function.__name__, lambda *terms: function(*terms, *args, **options), a, b
    )


def _vecdot(
    a: Any, b: Any, *, axis: int = -1, keepdims: bool = False, dtype: Any = None, out: Any = None
) -> Any:
    def vecdot(*terms: Any) -> Any:
        x, y = (np.moveaxis(array, axis, -1) for array in terms)
        if x.shape[-1] != y.shape[-1]:
            raise InputError(f"np.vecdot needs vectors of one length, not {x.shape[-1]} and {y.shape[-1]}")
        total = np.sum(x * y, -1, keepdims=keepdims)
        return np.moveaxis(total, -1, axis) if keepdims else total

    return _contract("vecdot", vecdot, a, b, dtype=dtype)


def _einsum(*operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False) -> Any:
    """Operands follow the subscripts, or alternate with lists of them."""
    at = range(1, len(operands)) if isinstance(operands[0], str) else range(0, len(operands) - 1, 2)

    def einsum(*terms: Any) -> Any:
        given = dict(zip(at, terms, strict=True))
        return np.einsum(*(given.get(k, x) for k, x in enumerate(operands)), optimize=optimize)

    return _contract("einsum", einsum, *(operands[k] for k in at), dtype=dtype)


def _outer(a: Any, b: Any, out: Any = None) -> Any:
    refuse_pairs("numpy.outer", a, b)
    return FUNCTIONS[np.ufunc.outer](np.multiply, *(as_objects(as_strong(x)).ravel() for x in (a, b)))


FUNCTIONS.update(
    {
        np.inner: _of_two(np.inner),
        np.cross: _of_two(np.cross),
        np.tensordot: _of_two(np.tensordot),
        np.kron: _of_two(np.kron),
        np.convolve: _of_two(np.convolve),
        np.linalg.cross: lambda x1, x2, *, axis=-1: _contract(
            "cross", lambda a, b: np.cross(a, b, axis=axis), x1, x2
        ),
        np.dot: lambda a, b, out=None: _contract("dot", np.dot, a, b),
        np.vdot: lambda a, b: _contract("vdot", lambda x, y: np.dot(x.ravel(), y.ravel()), a, b),
        np.matmul: lambda a, b, *, out=None, dtype=None: _contract("matmul", np.matmul, a, b, dtype=dtype),
        np.vecdot: _vecdot,
        np.einsum: _einsum,
        np.outer: _outer,
    }
)
