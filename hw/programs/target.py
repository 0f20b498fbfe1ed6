"""What a program's hardware is made for."""

import math
from dataclasses import dataclass

from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.schedule.operators import Catalog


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
