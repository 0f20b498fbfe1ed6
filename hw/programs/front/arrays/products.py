"""Products of arrays. Each is a contraction: a sum over some labelled axes, for each point of the others."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace.hw.programs.front.arrays import folds
from tailrace.hw.programs.front.arrays.elementwise import call_ufunc, delivered
from tailrace.hw.programs.front.arrays.lengths import as_axes, broadcast, broadcast_length, same_length
from tailrace.hw.programs.front.arrays.operands import as_numeric, as_tensor, element
from tailrace.hw.programs.front.arrays.reshaping import flat
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.dtypes import DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import convert, plain, static_integer
from tailrace.hw.programs.front.numbers.ufuncs import compute
from tailrace.hw.programs.front.objects import Numeric, Scalar, Shape, Tensor
from tailrace.hw.programs.front.registry import rule
from tailrace.hw.programs.ir.values import TRUE, Value

_MISMATCH = "the axes that a product sums over differ in length"


class _Factor(NamedTuple):
    array: Numeric
    labels: Sequence[Hashable]


def _contract(
    b: Builder, factors: Sequence[_Factor], kept: Sequence[Hashable], dtype: DType | None = None
) -> Any:
    """The product of the factors, summed over the labels that are not kept. Lengths of 1 broadcast."""
    lengths: dict[Hashable, Value] = {}
    for x, labels in factors:
        for label, length in zip(labels, x.shape, strict=True):
            lengths[label] = broadcast_length(b, lengths.get(label, length), length)
    spread = [
        _Factor(broadcast(b, x, tuple(lengths[k] for k in labels)) if isinstance(x, Tensor) else x, labels)
        for x, labels in factors
    ]
    own = dtype or b.types.promoted(*(x.dtype.strong for x, _ in factors))
    summed = [label for label in lengths if label not in kept]

    def product(at: Shape) -> Scalar:
        places = dict(zip([*kept, *summed], at, strict=True))
        xs = [element(b, x, tuple(places[label] for label in labels)) for x, labels in spread]
        first, *others = (x if own.is_complex or x.dtype == own else convert(b, x, own) for x in xs)
        for other in others:
            first = compute(b, np.multiply, [first, other], own.numpy)
        return first

    def total(at: Shape) -> Scalar:
        shape = tuple(lengths[label] for label in summed)
        return folds.fold(b, np.add, shape, own, lambda k: (product(at + k), TRUE)) if summed else product(at)

    return b.build(tuple(lengths[label] for label in kept), total) if kept else plain(total(()))


def _tensordot(b: Builder, x: Numeric, y: Numeric, pairs: Sequence[tuple[int, int]]) -> Any:
    ours: list[Hashable] = [("x", k) for k in range(len(x.shape))]
    theirs: list[Hashable] = [("y", k) for k in range(len(y.shape))]
    for j, k in pairs:
        same_length(b, x.shape[j], y.shape[k], _MISMATCH)
        theirs[k] = ours[j]
    kept = [label for label in ours + theirs if (label in ours) != (label in theirs)]
    return _contract(b, [_Factor(x, ours), _Factor(y, theirs)], kept)


@rule(np.matmul, np.linalg.matmul)
def matmul(b: Builder, x1: Any, x2: Any, out: Any = None) -> Any:
    """`x1 @ x2`."""
    x, y = as_numeric(b, x1), as_numeric(b, x2)
    if not x.shape or not y.shape:
        raise CompileError("@ needs arrays, and one operand is a scalar; use *")
    same_length(b, x.shape[-1], y.shape[-2:][0], _MISMATCH)
    ours = [*range(2 - len(x.shape), 0), "row", "sum"][-len(x.shape) :]
    theirs = [*range(2 - len(y.shape), 0), "sum", "column"][: len(y.shape)]
    labels = [*range(2 - max(len(x.shape), len(y.shape)), 0), "row", "column"]
    kept = [label for label in labels if label in ours + theirs]
    return delivered(b, _contract(b, [_Factor(x, ours), _Factor(y, theirs)], kept), out)


@rule(np.dot)
def _dot(builder: Builder, /, a: Any, b: Any, out: Any = None) -> Any:
    x, y = as_numeric(builder, a), as_numeric(builder, b)
    pairs = [(len(x.shape) - 1, max(len(y.shape) - 2, 0))] if x.shape and y.shape else []
    return delivered(builder, _tensordot(builder, x, y, pairs), out)


@rule(np.inner)
def _inner(b: Builder, x1: Any, x2: Any, /) -> Any:
    x, y = as_numeric(b, x1), as_numeric(b, x2)
    return _tensordot(b, x, y, [(len(x.shape) - 1, len(y.shape) - 1)] if x.shape and y.shape else [])


@rule(np.vdot)
def _vdot(b: Builder, x1: Any, x2: Any, /) -> Any:
    x, y = (flat(b, as_tensor(b, item)) for item in (x1, x2))
    return _tensordot(b, call_ufunc(b, np.conjugate, x) if x.dtype.is_complex else x, y, [(0, 0)])


@rule(np.vecdot, np.linalg.vecdot)
def _vecdot(b: Builder, x1: Any, x2: Any, /, *, axis: Any = -1) -> Any:
    x, y = (b.call(np.moveaxis, item, axis, -1) for item in (x1, x2))
    same_length(b, x.shape[-1], y.shape[-1], _MISMATCH)
    x = call_ufunc(b, np.conjugate, x) if x.dtype.is_complex else x
    return _einsum(b, "...i,...i", x, y)


@rule(np.outer, np.linalg.outer)
def _outer(builder: Builder, /, a: Any, b: Any, out: Any = None) -> Any:
    x, y = (flat(builder, as_tensor(builder, item)) for item in (a, b))
    return delivered(builder, _tensordot(builder, x, y, []), out)


@rule(np.tensordot, np.linalg.tensordot)
def _tensordot_rule(builder: Builder, /, a: Any, b: Any, axes: Any = 2) -> Any:
    x, y = as_numeric(builder, a), as_numeric(builder, b)
    if not isinstance(axes, tuple | list):
        count = static_integer(builder, axes, "axes")
        axes = range(-count, 0), range(count)
    ours, theirs = (as_axes(builder, own, len(z.shape)) for own, z in zip(axes, (x, y), strict=True))
    return _tensordot(builder, x, y, list(zip(ours, theirs, strict=True)))


@rule(np.einsum)
def _einsum(
    b: Builder, subscripts: Any, /, *operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False
) -> Any:
    """Two factors at a time, from the left: the order is the compiler's, whatever `optimize` says."""
    if not isinstance(subscripts, str):
        raise CompileError("einsum needs its subscripts as a string, such as 'ij,jk->ik'")
    arrays = [as_numeric(b, item) for item in operands]
    rank = np.ndim(np.einsum(subscripts, *(np.ones((1,) * len(x.shape)) for x in arrays)))
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    factors = [
        _Factor(x, _labels(own, len(x.shape))) for x, own in zip(arrays, inputs.split(","), strict=True)
    ]
    once = "".join(sorted(letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1))
    kept = _labels(output if arrow else "..." + once, rank)
    own = b.types.promoted(*(x.dtype.strong for x in arrays)) if dtype is None else b.types.of(dtype)
    x, labels = factors[0]
    if len(factors) == 1 and isinstance(x, Tensor) and kept and set(kept) == set(labels) and dtype is None:
        along = [{k: 1 for k, mine in enumerate(labels) if mine == label} for label in kept]
        lengths = [[same_length(b, x.shape[min(ks)], x.shape[k], _MISMATCH) for k in ks][-1] for ks in along]
        return delivered(b, x.view(list(zip(lengths, along, strict=True))), out)
    while len(factors) > 2:
        needed = {*kept, *(label for _, labels in factors[2:] for label in labels)}
        between = [
            label for label in dict.fromkeys([*factors[0].labels, *factors[1].labels]) if label in needed
        ]
        factors[:2] = [_Factor(as_numeric(b, _contract(b, factors[:2], between, own)), between)]
    return delivered(b, _contract(b, factors, kept, own), out)


def _labels(subscript: str, rank: int) -> list[Hashable]:
    """The axes under an ellipsis are numbered from their end, as broadcasting aligns them."""
    before, _, after = subscript.partition("...")
    return [*before, *range(len(before) + len(after) - rank, 0), *after]
