"""Choose the speed of all statements together. They share units, so what one gains the others may use."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from functools import reduce
from operator import or_
from typing import NamedTuple

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.choices import Candidate, Choice, Resource, area_of

# Less than this share of the whole run is not worth more lanes for a pipeline.
LEAST_SAVING = 0.01
# About what it takes to start a pipeline, and to drain it.
CYCLES_A_RUN = 100


class Rung(NamedTuple):
    """A choice for each candidate, the estimated cycles of a run, and the area of what the choices affect."""

    chosen: dict[Hashable, Choice]
    cycles: float
    area: Area
    units: Counter[Resource]


def smallest(candidates: Mapping[Hashable, Candidate]) -> Rung:
    """With the fewest units, and no lanes."""
    return _rung(candidates, _pool(candidate.options[0] for candidate in candidates.values()), math.inf)


def ladder(candidates: Mapping[Hashable, Candidate], room: Area) -> list[Rung]:
    """From the smallest design up, each time by the step that saves most cycles for its share of the room."""

    def share(area: Area) -> float:
        return area.luts / max(room.luts, 1) + area.dsps / max(room.dsps, 1)

    rungs = [smallest(candidates)]
    while True:
        now = rungs[-1]
        faster = (x for s, own in candidates.items() for x in own.options if x.cycles < now.chosen[s].cycles)
        pools = {frozenset(pool.items()): pool for pool in (now.units | x.units for x in faster)}
        steps = [_rung(candidates, pool, LEAST_SAVING * now.cycles) for pool in pools.values()]
        if not (steps := [step for step in steps if step.cycles < now.cycles and step.area.fits(room)]):
            return rungs
        rungs.append(min(steps, key=lambda x: (share(x.area) - share(now.area)) / (now.cycles - x.cycles)))


def _pool(choices: Iterable[Choice]) -> Counter[Resource]:
    return reduce(or_, (choice.units for choice in choices), Counter[Resource]())


def _rung(candidates: Mapping[Hashable, Candidate], pool: Counter[Resource], least_saving: float) -> Rung:
    """Each as fast as it can be with such a pool, and wide where that saves that many cycles."""
    chosen = {}
    for key, (runs, options) in candidates.items():
        best = options[0]
        for option in options[1:]:
            is_worth = runs * (best.cycles - option.cycles) > (least_saving if option.is_wide else 0)
            if is_worth and all(pool[kind] >= count for kind, count in option.units.items()):
                best = option
        chosen[key] = best
    cycles = sum(candidates[key].runs * (option.cycles + CYCLES_A_RUN) for key, option in chosen.items())
    units = _pool(chosen.values())
    return Rung(chosen, cycles, sum((option.own for option in chosen.values()), area_of(units)), units)
