"""The diffuse field on the device: sweeps of all directions, until every cell is resolved."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tailrace.kit.rays import RayTracer, Schedule

DARK, BRIGHT = np.int16(-30_000), np.int16(30_000)
"""Binary exponents below and above that of any intensity."""


class Sweeps(NamedTuple):
    """The sweeps that a medium may need: for each frequency, each band of its sources at ever finer scales.

    A sweep's cells begin at `mesh`, and its frequency's brightness at `frequency`. It is `needed` while any
    cell's J may be below 2 to that, and `resolves` those whose J is at least 2 to that.
    """

    mesh: NDArray[np.int32]
    frequency: NDArray[np.int32]
    gain: NDArray[np.float64]
    needed: NDArray[np.int16]
    resolves: NDArray[np.int16]


def diffuse_field(tracer: RayTracer) -> Callable[..., Any]:
    """The program around that tracer."""

    def art(
        cells: NDArray[Any],
        brightness: NDArray[np.int16],
        schedule: Schedule,
        sweeps: Sweeps,
        least: np.uint64,
        room: int,
    ) -> Any:
        """The totals of the sweeps that were needed, and which those are.

        Each cell's J, at each frequency, is known to be at least 2 to its `brightness`. A total is resolved
        from `least` on. One that has wrapped may seem less, but an earlier sweep has resolved its cell.
        """
        totals, end = np.empty(room, np.uint64), 0
        is_swept, dimmest = np.empty(len(sweeps.gain), np.bool_), DARK
        for k, (mesh, frequency, gain, needed, resolves) in enumerate(zip(*sweeps, strict=True)):
            is_swept[k] = is_needed = needed == BRIGHT or tracer.anywhere(dimmest < needed, schedule)
            if is_needed:
                start, end = end, end + schedule.size
                tracer.sweep(cells, schedule, totals, gain, mesh, start)
                known = brightness[frequency : frequency + schedule.size]
                known[:] = brighter = np.maximum(known, np.where(totals[start:end] < least, DARK, resolves))
                dimmest = brighter.min()
        return totals[:end], is_swept

    return art
