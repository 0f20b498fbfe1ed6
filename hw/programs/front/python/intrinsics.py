"""The rules for what the library uses beyond NumPy."""

from dataclasses import replace
from typing import Any

import numpy as np

from tailrace.cores.formats import Fixed
from tailrace.hw.programs.front import intrinsics
from tailrace.hw.programs.front.arrays.elementwise import mapped
from tailrace.hw.programs.front.arrays.lengths import as_shape
from tailrace.hw.programs.front.builder import Builder
from tailrace.hw.programs.front.errors import CompileError
from tailrace.hw.programs.front.numbers.convert import as_scalar, convert, narrowed, rounded, static_integer
from tailrace.hw.programs.front.objects import Scalar, Shape, Tensor, is_static, whole
from tailrace.hw.programs.front.python import choices
from tailrace.hw.programs.front.python.host import exported
from tailrace.hw.programs.front.python.imports import imported
from tailrace.hw.programs.front.python.operators import truth
from tailrace.hw.programs.front.registry import rule
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.statements import Loop


@rule(intrinsics.build)
def _build(b: Builder, shape: Any, element: Any, dtype: Any = None) -> Any:
    def at_point(at: Shape) -> Scalar:
        x = as_scalar(b, choices.settled(b, b.call(element, *map(whole, at))))
        keeps_format = dtype is None or np.dtype(dtype) == x.dtype.numpy
        return convert(b, x, x.dtype.strong if keeps_format else b.types.of(dtype))

    return b.build(as_shape(b, shape), at_point)


@rule(intrinsics.fixed)
def _fixed(b: Builder, number: Any) -> Any:
    return number if is_static(number) else number.dtype.python(static_integer(b, number, "this argument"))


@rule(intrinsics.is_constant)
def _is_constant(b: Builder, value: Any) -> bool:
    return is_static(exported(b, value))


@rule(intrinsics.assume)
def _assume(b: Builder, condition: Any) -> None:
    b.assume(truth(b, condition))


@rule(intrinsics.ran_by_rows)
def _ran_by_rows(b: Builder, starts: Any) -> None:
    done = b.region.statements
    if isinstance(starts, Tensor) and done and isinstance(loop := done[-1], Loop):
        done[-1] = replace(loop, row_starts=starts.array)


@rule(intrinsics.refuse)
def _refuse(b: Builder, message: str) -> None:
    raise CompileError(message)


@rule(intrinsics.on_host)
def _on_host(b: Builder, function: Any, *constants: Any) -> Any:
    return imported(b, function(*exported(b, constants)))


@rule(intrinsics.multiply_high)
def _multiply_high(b: Builder, first: Any, second: Any) -> Any:
    dtype = b.types.of(np.uint64)
    x, y = (narrowed(as_scalar(b, item).value, dtype) for item in (first, second))
    return whole(x * y >> 64, dtype)


@rule(intrinsics.make_complex)
def _make_complex(b: Builder, real: Any, imaginary: Any) -> Any:
    def pair(x: Scalar, y: Scalar) -> Scalar:
        dtype = b.types.promoted(x.dtype, y.dtype, b.types.of(complex, weak=True)).strong
        return Scalar(dtype, tuple(convert(b, part, dtype.real).value for part in (x, y)))

    return mapped(b, pair, [real, imaginary], intrinsics.make_complex)


@rule(intrinsics.fraction)
def _fraction(b: Builder, numerator: Any, bits: int, dtype: Any) -> Scalar:
    own = b.types.of(dtype)
    assert own.format is not None
    exact = values.bits(as_scalar(b, numerator).value, Fixed(0, bits, signed=False))
    return Scalar(own, (rounded(exact, own.format),))
