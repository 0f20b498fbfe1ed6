"""One cell's update."""

from dataclasses import replace
from functools import cache
from typing import Any

from tailrace.cores.errors import InputError
from tailrace.cores.formats import Fixed, Format
from tailrace.hw.hls.trace import Tracing
from tailrace.hw.hls.tracer import cast
from tailrace.hw.patterns.stencil.kernel import StencilKernel


@cache
def update(format: Format) -> StencilKernel:
    """The mean of four neighbours. In fixed point it is exact until its one rounding, and cannot overflow."""
    working = format
    if isinstance(format, Fixed):
        working = replace(
            format, integer_bits=format.integer_bits + 2, fraction_bits=format.fraction_bits + 2
        )
    elif format.exponent_bits < 3:
        raise InputError(f"{format} lacks the range for a mean of four; widen its exponent")

    def jacobi(u: Any) -> Any:
        return (cast(u[1, 0], working) + u[-1, 0] + u[0, -1] + u[0, 1]) * 0.25

    return StencilKernel.trace(Tracing(jacobi, format, {}, {}))
