"""Choose the speed of all pipelines together. They share units, so what one gains the others may use."""

import math
from collections import Counter
from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import NamedTuple

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.ir.statements import Statement
from tailrace.hw.programs.loops.arrange import Option, area_of
from tailrace.hw.programs.loops.lower import Candidate
from tailrace.hw.programs.schedule.operators import Operator

# Less than this share of the whole run is not worth more lanes for a pipeline.
LEAST_SAVING = 0.01
# For each bit that a turn loads or stores: in the ports, which the widest pipeline sets, and in each
# pipeline.
PORT_LUTS, OWN_LUTS = 2, 2


class Rung(NamedTuple):
    """An option for each pipeline, the estimated cycles of a run, and the area of what the choice affects."""

    chosen: dict[Statement, Option]
    cycles: float
    area: Area
    units: Counter[Operator]
    bits: int


def smallest(candidates: Mapping[Statement, Candidate]) -> Rung:
    """With the fewest units, and no lanes."""
    least = [candidate.options[0] for candidate in candidates.values()]
    units = reduce(or_, (option.units for option in least), Counter[Operator]())
    return _rung(candidates, units, max((option.bits for option in least), default=0), math.inf)


def ladder(candidates: Mapping[Statement, Candidate], room: Area) -> list[Rung]:
    """From the smallest design up, each time by the step that saves most cycles for its share of the room."""

    def share(area: Area) -> float:
        return area.luts / max(room.luts, 1) + area.dsps / max(room.dsps, 1)

    rungs = [smallest(candidates)]
    while True:
        now = rungs[-1]
        faster = (x for s, own in candidates.items() for x in own.options if x.cycles < now.chosen[s].cycles)
        pools = {(frozenset((now.units | x.units).items()), max(now.bits, x.bits)): x for x in faster}
        steps = [
            _rung(candidates, now.units | x.units, max(now.bits, x.bits), LEAST_SAVING * now.cycles)
            for x in pools.values()
        ]
        if not (steps := [step for step in steps if step.cycles < now.cycles and step.area.fits(room)]):
            return rungs
        rungs.append(min(steps, key=lambda x: (share(x.area) - share(now.area)) / (now.cycles - x.cycles)))


def _rung(
    candidates: Mapping[Statement, Candidate], units: Counter[Operator], bits: int, least_saving: float
) -> Rung:
    """Each pipeline as fast as it can be with such a pool, with lanes where they save that many cycles."""
    chosen = {}
    for statement, (points, options) in candidates.items():
        best = options[0]
        for option in options[1:]:
            saving = points * (best.cycles - option.cycles)
            is_worth = saving > (least_saving if option.arrangement.lanes > 1 else 0)
            best = option if is_worth and option.bits <= bits and option.units <= units else best
        chosen[statement] = best
    cycles = sum(candidates[statement].points * option.cycles for statement, option in chosen.items())
    wiring = Area(luts=PORT_LUTS * bits + OWN_LUTS * sum(option.bits for option in chosen.values()))
    return Rung(chosen, cycles, area_of(units) + wiring, units, bits)
