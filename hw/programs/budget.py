"""Fit a program's hardware to a budget: as many lanes and units as it has room for."""

import math
from dataclasses import dataclass, replace
from types import MappingProxyType

from tailrace.cores.budget import RESOURCES, Budget, budget_limit
from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.hw.programs.device.area import memory_area
from tailrace.hw.programs.device.plan import LEAST_LINES, MemoryPlan
from tailrace.hw.programs.ir.statements import Block
from tailrace.hw.programs.link import Linked
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.loops.ladder import Rung, ladder, smallest
from tailrace.hw.programs.loops.lower import candidates, lower
from tailrace.hw.programs.machine.area import engine_area
from tailrace.hw.programs.machine.design import Design
from tailrace.hw.programs.machine.steps import sequence
from tailrace.hw.programs.schedule.operators import Catalog
from tailrace.hw.programs.target import Target

DEFAULT_BUDGET = {"luts": 40_000, "dsps": 100}
LEAST: Budget = MappingProxyType({})
"""Asks for the smallest design, wherever the part holds it."""
# The prediction of LUTs errs on the high side, but for the memory system, which Yosys can make this much
# larger.
LUT_MARGIN = 1.05


@dataclass(frozen=True, eq=False)
class Fitted:
    """A design, its predicted area, and the body that gives its bits in the model."""

    design: Design
    ordered: Block
    area: Area

    @property
    def needs(self) -> Area:
        """The least budget that is sure to hold it."""
        return replace(self.area, luts=math.ceil(LUT_MARGIN * self.area.luts))


def fit(linked: Linked, timing: Timing, budget: Budget, *, reproducible: bool) -> Fitted:
    """The fastest design within the budget. The default budget grows to the least that the program needs."""
    part, catalog, memory = timing.part, Catalog(timing), MemoryPlan.of(timing.part)
    limit = budget_limit(DEFAULT_BUDGET if budget is None else budget, part)
    estimates = Estimates(linked.body, linked.example)
    target = Target(catalog=catalog, estimates=estimates, memory=memory, reproducible=reproducible)
    nests = candidates(linked.body, target, limit)

    def build(rung: Rung) -> Fitted:
        ordered, flat = lower(linked.body, rung.chosen)
        steps = sequence(flat, linked.registers, catalog)
        return _with_cache(Design(steps, linked.registers, linked.code, catalog, memory), ordered, limit)

    best = build(lowest := smallest(nests))
    least = best.needs
    if budget is None and least.fits(budget_limit({}, part)):
        limit = Area(*map(max, vars(limit).values(), vars(least).values()))
    if least.fits(limit):
        room = replace(limit, luts=limit.luts / LUT_MARGIN) + best.area * -1 + lowest.area
        # A rung's area is rough, so the highest may prove too large.
        for rung in () if budget is LEAST else reversed(ladder(nests, room)[1:]):
            if rung.area.fits(room):
                if (fitted := build(rung)).needs.fits(limit):
                    return fitted
                room = replace(room, luts=rung.area.luts - (fitted.needs.luts - limit.luts) / 4)
        return best
    limit, counts = budget_limit({}, part) if budget is None else limit, least.counts()
    short = [key for key in RESOURCES if counts[key] > getattr(limit, key)]
    needs = ", ".join(f"{counts[key]:,} {RESOURCES[key]}" for key in dict.fromkeys(["luts", "dsps", *short]))
    has = ", ".join(f"{getattr(limit, key):,.0f} {RESOURCES[key]}" for key in short) or "too few flip-flops"
    raise InputError(
        f"{linked.name} needs at least {needs}, but {part.name if budget is None else 'the budget'} "
        f"has {has}; allow more, or use a narrower format"
    )


def _with_cache(design: Design, ordered: Block, limit: Area) -> Fitted:
    """With the largest cache for which there are memories."""
    engine, memory = engine_area(design), design.memory
    while True:
        shares = engine + memory_area(design.ports, memory)
        area = Area(*(round(count, 6) for count in vars(shares).values()))  # shares of a unit add up to it
        if (area.brams <= limit.brams and area.urams <= limit.urams) or memory.lines == LEAST_LINES:
            return Fitted(replace(design, memory=memory), ordered, area)
        memory = replace(memory, cache_bytes=memory.cache_bytes // 2)
