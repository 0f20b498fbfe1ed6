"""A design in each of several formats."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from tailrace.cores.errors import TailraceError
from tailrace.cores.formats import parse_format
from tailrace.cores.graph.storage import Area
from tailrace.explore.study import Advance, Cost, Failure, Trial
from tailrace.hw.hardware import Hardware
from tailrace.hw.programs.program import Program

_Hardware = TypeVar("_Hardware", bound=Hardware | Program)


def try_formats(
    formats: Sequence[str],
    build: Callable[..., _Hardware],
    error: Callable[[_Hardware], float],
    area: Callable[[_Hardware], Area],
    advance: Advance,
) -> list[Trial | Failure]:
    """A row for each. `build` takes `format=`."""
    rows: list[Trial | Failure] = []
    for format in list(map(parse_format, formats)):
        advance(len(rows) / len(formats), str(format))
        try:
            hardware = build(format=format)
            worst, cost = error(hardware), Cost.of(area(hardware), hardware.timing.part)
        except TailraceError as failure:
            rows.append(Failure(format=str(format), bits=format.width, reason=str(failure)))
        else:
            rows.append(
                Trial(format=str(format), bits=format.width, error=worst, hardware=hardware, cost=cost)
            )
    return rows
