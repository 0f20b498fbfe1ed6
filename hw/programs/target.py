"""What a program's hardware is made for."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.schedule.operators import Catalog


class FixedChain(NamedTuple):
    """A stencil coprocessor of the user's own size: `lanes` cells pass that many `steps` in every cycle.

    Its line buffers hold at least `width` cells, and it may spend `dsps` on the shifters of its adders.
    """

    lanes: int
    steps: int
    width: int
    dsps: float


@dataclass(frozen=True, kw_only=True)
class Target:
    """A part at a clock, its memory system, and the sizes to tune for.

    If it is `reproducible`, no bit of a result may depend on the first two, or on the budget.
    """

    catalog: Catalog
    memory: MemoryPlan
    estimates: Estimates
    reproducible: bool
    most_lanes: float = math.inf  # of a pipeline
    least_lanes: int = 1
    chain: FixedChain | None = None
