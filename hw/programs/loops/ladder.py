"""Choose the speed of all pipelines together. They share their units, so what one gains the others may use."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.ir.statements import Statement
from tailrace.hw.programs.loops.arrange import Option, area_of
from tailrace.hw.programs.loops.lower import Candidate
from tailrace.hw.programs.schedule.operators import Operator

# Less than this share of the whole run is not worth more units, or lanes for a pipeline.
LEAST_SAVING = 0.02
# For each bit that a turn loads or stores: in the ports, which the widest pipeline sets, and in each pipeline.
PORT_LUTS, OWN_LUTS = 2, 2


class Rung(NamedTuple):
    """An option for each pipeline, the estimated cycles of a run, and the area of what the choice affects."""

    chosen: dict[Statement, Option]
    cycles: float
    area: Area
    units: Counter[Operator]
    bits: int


def ladder(candidates: Mapping[Statement, Candidate], limit: Area) -> list[Rung]:
    """From the smallest design up, each time by the step that saves most cycles for its share of the limit."""

    def rung(units: Counter[Operator], bits: int, least_saving: float) -> Rung:
        """Each pipeline as fast as it can be with such a pool."""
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

    def cost(area: Area) -> float:
        return area.luts / max(limit.luts, 1) + area.dsps / max(limit.dsps, 1)

    units: Counter[Operator] = Counter()
    for candidate in candidates.values():
        units |= candidate.options[0].units
    bits = max((candidate.options[0].bits for candidate in candidates.values()), default=0)
    rungs = [rung(units, bits, float("inf"))]
    while rungs[-1].area.fits(limit):
        now, least_saving = rungs[-1], LEAST_SAVING * rungs[-1].cycles
        faster = (x for s, own in candidates.items() for x in own.options if x.cycles < now.chosen[s].cycles)
        pools = {(frozenset((now.units | x.units).items()), max(now.bits, x.bits)): x for x in faster}
        steps = [rung(now.units | x.units, max(now.bits, x.bits), least_saving / 2) for x in pools.values()]
        if not (steps := [step for step in steps if now.cycles - step.cycles > least_saving]):
            break
        rungs.append(
            min(steps, key=lambda step: (cost(step.area) - cost(now.area)) / (now.cycles - step.cycles))
        )
    return rungs
