"""A ufunc folded over the points of a shape."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.cores.formats import Fixed, parse_format
from tailrace.hw.programs.front.arrays.lengths import size_of
from tailrace.hw.programs.front.builder import Builder, Terms
from tailrace.hw.programs.front.dtypes import INT, DType
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers import reals
from tailrace.hw.programs.front.numbers.convert import as_scalar, convert
from tailrace.hw.programs.front.numbers.ufuncs import compute
from tailrace.hw.programs.front.objects import Scalar, Shape
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.values import SIZE, Integer, Value

EXTREMES = (np.minimum, np.maximum, np.fmin, np.fmax)


def identity(b: Builder, ufunc: np.ufunc, dtype: DType) -> Scalar:
    """What leaves the other operand of the ufunc as it is."""
    number: Any = ufunc.identity
    if ufunc in EXTREMES and not dtype.is_complex:
        ends = (dtype.range.least, dtype.range.greatest) if dtype.is_whole else (-math.inf, math.inf)
        skips_nan = ufunc in (np.fmin, np.fmax) and not dtype.is_whole and not isinstance(dtype.format, Fixed)
        number = math.nan if skips_nan else ends[ufunc in (np.minimum, np.fmin)]
    elif number is None or ufunc in EXTREMES:
        raise CompileError(f"{dtype} cannot be reduced with np.{ufunc.__name__}; write a loop")
    return convert(b, as_scalar(b, number), dtype)


def fold(
    b: Builder, ufunc: np.ufunc, shape: Shape, dtype: DType, term: Callable[[Shape], tuple[Scalar, Value]]
) -> Scalar:
    """The terms, each with the condition on which it counts, put together in that type."""
    is_half = ufunc is np.add and dtype.format == parse_format("binary16") and b.types.format is None
    inner = b.types.of(np.complex64 if dtype.is_complex else np.float32) if is_half else dtype

    def at_point(at: Shape) -> Terms:
        x, counts = term(at)
        own = _accumulator(ufunc, inner, x)
        x, neutral = convert(b, x, own), identity(b, ufunc, own)
        terms = [values.select(counts, *pair) for pair in zip(x.parts, neutral.parts, strict=True)]
        if own.kind in "iu" and ufunc is np.add:
            reach, most = terms[0].range, max(size_of(shape).range.greatest, 1)
            span = Integer(min(reach.least, 0) * most, max(reach.greatest, 1) * most)
            if own.range.holds(span):
                return Terms(terms, [span], neutral.parts, lambda x, y: [values.within(x[0] + y[0], span)])

        def combine(left: Sequence[Value], right: Sequence[Value]) -> Sequence[Value]:
            both = compute(b, ufunc, [Scalar(own, tuple(left)), Scalar(own, tuple(right))])
            return convert(b, both, own).parts

        return Terms(terms, [own.type] * len(terms), neutral.parts, combine)

    total = Scalar(dtype, tuple(b.fold(shape, at_point)))
    return convert(b, total, dtype) if is_half else total


def position_of_extreme(b: Builder, ufunc: np.ufunc, shape: Shape, term: Callable[[Shape], Scalar]) -> Scalar:
    """The flat index of the first least or greatest term, or of the first NaN."""
    last = min(max(size_of(shape).range.greatest, 1), INT.range.greatest)
    places = Integer(0, last)

    def at_point(at: Shape) -> Terms:
        x = term(at)
        dtype, x = x.dtype, convert(b, x, x.dtype)

        def holds(test: np.ufunc, *parts: Value) -> Value:
            return compute(b, test, [Scalar(dtype, (part,)) for part in parts]).value

        def combine(left: Sequence[Value], right: Sequence[Value]) -> Sequence[Value]:
            beats = holds(np.less if ufunc is np.minimum else np.greater, right[0], left[0])
            nans = [holds(np.isnan, own[0]) for own in (left, right)]
            ties = holds(np.equal, left[0], right[0]) | nans[0] & nans[1]
            wins = values.select(ties, right[1] < left[1], beats | nans[1])
            return [values.select(wins, new, old) for old, new in zip(left, right, strict=True)]

        place = values.linear((1, index * size_of(shape[k + 1 :])) for k, index in enumerate(at))
        neutral = [identity(b, ufunc, dtype).value, values.as_value(last)]
        return Terms([x.value, values.within(place, places)], [dtype.type, places], neutral, combine)

    place = b.fold(shape, at_point)[1]
    b.assume(place < size_of(shape))
    return Scalar(INT.strong, (place,))


def _accumulator(ufunc: np.ufunc, dtype: DType, term: Scalar) -> DType:
    """A fixed-point sum takes the integer bits that it needs."""
    if ufunc is not np.add or not isinstance(dtype.format, Fixed):
        return dtype
    own = term.parts[0].type
    bits = max(x.integer_bits + (not x.signed) for x in (own, dtype.format) if isinstance(x, Fixed))
    return replace(dtype, format=reals.widened(dtype.format, bits + SIZE.width, False))
