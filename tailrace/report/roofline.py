"""A program's lines under the roofline of its part, as in Williams, Waterman and Patterson's "Roofline"."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tailrace.hw.programs.lines import LineCost
from tailrace.hw.programs.program import Program

# Powers of ten at the ends of the axes: operations a byte, and operations a cycle.
_INTENSITIES, _SPEEDS = (-2, 4), (-2, 4)


class Dot(NamedTuple):
    """A line, with its share of the run's cycles."""

    line: LineCost
    x: float
    y: float
    share: float


class Roofline(NamedTuple):
    """Coordinates are from 0 to 1, on logarithmic axes. Ticks go by their labels."""

    roof: list[tuple[float, float]]
    dots: list[Dot]
    x_ticks: dict[str, float]
    y_ticks: dict[str, float]
    bytes_a_cycle: float
    operations_a_cycle: int


def roofline(program: Program, lines: Sequence[LineCost]) -> Roofline:
    """The roof is the banks in use, and a multiply-add for every two of the part's DSPs."""
    memory = program.design.memory
    bandwidth, peak = memory.line_bytes * memory.dram.rate, program.timing.part.dsps
    total, dots = sum(line.cycles for line in lines), []
    for line in lines:
        if line.cycles and (speed := line.operations_a_cycle):
            traffic = (line.bytes_read + line.bytes_written) / line.cycles
            intensity = speed / traffic if traffic else math.inf
            dots.append(
                Dot(line, _placed(intensity, _INTENSITIES), _placed(speed, _SPEEDS), line.cycles / total)
            )
    corners = (10.0 ** _INTENSITIES[0], peak / bandwidth, 10.0 ** _INTENSITIES[1])
    roof = [(_placed(x, _INTENSITIES), _placed(min(x * bandwidth, peak), _SPEEDS)) for x in corners]
    return Roofline(roof, dots, _ticks(_INTENSITIES), _ticks(_SPEEDS), bandwidth, peak)


def _placed(number: float, ends: tuple[int, int]) -> float:
    return min(max((math.log10(number) - ends[0]) / (ends[1] - ends[0]), 0), 1)


def _ticks(ends: tuple[int, int]) -> dict[str, float]:
    return {f"{10**k:,}": _placed(10**k, ends) for k in range(ends[0], ends[1] + 1)}
