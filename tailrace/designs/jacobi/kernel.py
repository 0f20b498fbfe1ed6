"""The program."""

from collections.abc import Callable
from dataclasses import replace

from tailrace import Fixed, InputError, cast
from tailrace.designs.jacobi.grids import Grid
from tailrace.kit import Format


def program_for(format: Format) -> Callable[[Grid, int], None]:
    """In fixed point the mean is exact until its one rounding, and cannot overflow."""
    working = format
    if isinstance(format, Fixed):
        working = replace(
            format, integer_bits=format.integer_bits + 2, fraction_bits=format.fraction_bits + 2
        )
    elif format.exponent_bits < 3:
        raise InputError(f"{format} lacks the range for a mean of four; widen its exponent")

    def jacobi(u: Grid, steps: int) -> None:
        for _ in range(steps):
            below, above, left, right = u[2:, 1:-1], u[:-2, 1:-1], u[1:-1, :-2], u[1:-1, 2:]
            u[1:-1, 1:-1] = (cast(below, working) + above + left + right) * 0.25

    return jacobi
