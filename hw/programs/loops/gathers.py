"""Find the loads of a turn that data scatters over one array, so that one port with lanes serves them all."""

import math
from collections import defaultdict
from functools import cache

import numpy as np
from numpy.typing import NDArray

from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.ir.statements import Load, Store
from tailrace.hw.programs.ir.values import FALSE, Value
from tailrace.hw.programs.loops.space import Space

MISS_SHARE = 1 / 64
"""Of the elements of a gather: those that are taken to miss its window. A sorted mesh's do about so."""


def miss_rate(indices: NDArray[np.int64], element_bytes: int, memory: MemoryPlan) -> float:
    """The share of a gather's indices, in the order of their use, whose sector is not in its window."""
    sectors = np.ravel(indices) * element_bytes // memory.sector_bytes
    by_place = sectors[np.argsort((sectors % memory.window_sectors).astype(np.uint16), kind="stable")]
    return int(np.count_nonzero(np.diff(by_place, prepend=-1))) / max(len(sectors), 1)


def gathers(space: Space, index: Value) -> list[tuple[Load, ...]]:
    """The batches of two or more loads whose addresses jump with that index, and not with each other."""
    loads = {x.result: x for x in space.statements if isinstance(x, Load)}
    variables = {x for carried in space.carried for x in (carried.current, carried.final)}
    variables |= {reduction.result for reduction in space.reductions}
    written = {x.array.memory for x in space.positions if isinstance(x, Store)}

    @cache
    def depth(load: Load) -> float:
        """The loads that it waits for, one after another; no number of them if it waits for a variable."""
        values = (*load.indices, load.when, *(check.condition for check in space.checks_on(load)))
        used = {symbol for value in values for symbol in value.symbols}
        return (
            math.inf
            if used & variables
            else max((1 + depth(loads[x]) for x in used & loads.keys()), default=0)
        )

    batches: dict[tuple[object, ...], list[Load]] = defaultdict(list)
    for load in loads.values():
        place = space.positions[load]
        is_chosen = place.irregular.symbols & loads.keys() and not space.is_steady(place.irregular, index)
        is_read_only = load.array.memory not in written
        if is_chosen and is_read_only and place.stride(index) is FALSE and depth(load) < math.inf:
            batches[load.array.memory, load.array.element_bytes, depth(load)].append(load)
    return [tuple(batch) for batch in batches.values() if len(batch) > 1]
