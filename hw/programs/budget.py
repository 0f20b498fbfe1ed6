"""Fit a program's hardware to a budget: as many lanes and units as it has room for."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from types import MappingProxyType
from typing import TypeAlias

from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.cores.parts import Part
from tailrace.hw.programs.device.area import memory_area
from tailrace.hw.programs.device.plan import LEAST_LINES, MemoryPlan
from tailrace.hw.programs.ir.statements import Block
from tailrace.hw.programs.link import Linked
from tailrace.hw.programs.loops.arrange import Target
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.loops.lower import lower
from tailrace.hw.programs.machine.area import engine_area
from tailrace.hw.programs.machine.design import Design
from tailrace.hw.programs.machine.steps import sequence
from tailrace.hw.programs.schedule.operators import Catalog

Budget: TypeAlias = Mapping[str, float] | float | None

DEFAULT_BUDGET = {"luts": 40_000, "dsps": 100}
LEAST: Budget = MappingProxyType({})
"""Asks for the smallest design instead of the fastest."""
RESOURCES = {"luts": "LUTs", "dsps": "DSPs", "brams": "block RAMs", "urams": "URAMs"}
# Yosys's count of LUTs can be this much above the prediction.
LUT_MARGIN = 1.15
# The shares of the budget that one pipeline may spend on arithmetic, from the first tried to the last.
_SHARES = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 0)
_LUTS_FOR_ARITHMETIC = 0.6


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
    part = timing.part
    limit, tried = _limit(DEFAULT_BUDGET if budget is None else budget, part), []
    for fitted in _candidates(
        linked, timing, limit, reproducible, _SHARES[-1:] if budget is LEAST else _SHARES
    ):
        if fitted.needs.fits(limit):
            return fitted
        tried.append(fitted)
    least = min(tried, key=lambda fitted: _share(fitted.needs, limit)).needs
    if budget is None and least.fits(_limit({}, part)):
        raised = Area(*map(max, vars(limit).values(), vars(least).values()))
        return next(fitted for fitted in tried if fitted.needs.fits(raised))
    limit, counts = _limit({}, part) if budget is None else limit, least.counts()
    needs = ", ".join(f"{counts[key]:,} {name}" for key, name in RESOURCES.items() if counts[key])
    has = ", ".join(
        f"{getattr(limit, key):,.0f} {name}"
        for key, name in RESOURCES.items()
        if counts[key] > getattr(limit, key)
    )
    raise InputError(
        f"{linked.name} needs at least {needs}, but {part.name if budget is None else 'the budget'} "
        f"has {has}; allow more, or use a narrower format"
    )


def _candidates(
    linked: Linked, timing: Timing, limit: Area, reproducible: bool, shares: Sequence[float]
) -> Iterator[Fitted]:
    """From the fastest to the smallest."""
    catalog, estimates = Catalog(timing), Estimates(linked.body, linked.example)
    memory = MemoryPlan.of(timing.part)
    for share in shares:
        allowance = Area(limit.luts * _LUTS_FOR_ARITHMETIC, math.inf, limit.dsps, limit.brams / 2) * share
        target = Target(
            catalog=catalog,
            estimates=estimates,
            line_bytes=memory.line_bytes,
            allowance=replace(allowance, ffs=math.inf),
            reproducible=reproducible,
        )
        ordered, flat = lower(linked.body, target)
        design = Design(
            sequence(flat, linked.registers, catalog), linked.registers, linked.code, catalog, memory
        )
        yield _with_cache(design, ordered, limit)


def _with_cache(design: Design, ordered: Block, limit: Area) -> Fitted:
    """With the largest cache for which there are memories."""
    engine, memory = engine_area(design), design.memory
    while True:
        area = engine + memory_area(design.ports, memory)
        if (area.brams <= limit.brams and area.urams <= limit.urams) or memory.lines == LEAST_LINES:
            return Fitted(replace(design, memory=memory), ordered, area)
        memory = replace(memory, cache_bytes=memory.cache_bytes // 2)


def _share(area: Area, limit: Area) -> float:
    return sum(getattr(area, key) / max(getattr(limit, key), 1) for key in ("luts", "dsps"))


def _limit(budget: Mapping[str, float] | float, part: Part) -> Area:
    """What a user's budget allows. It is never more than the part."""
    whole = Area(part.luts, part.ffs, part.dsps, part.brams, part.urams)
    if isinstance(budget, int | float) and not isinstance(budget, bool) and 0 < budget <= 1:
        return whole * float(budget)
    if not isinstance(budget, Mapping):
        raise InputError(
            f"the budget is {budget!r}; give a share of the part such as 0.5, "
            'or counts such as {"luts": 20000}'
        )
    counts = read_counts(budget, "a budget")
    return replace(whole, **{key: min(count, getattr(whole, key)) for key, count in counts.items()})


def read_counts(counts: Mapping[str, float], what: str) -> dict[str, float]:
    """A user's resources by name, checked."""
    for key, count in counts.items():
        if key not in RESOURCES:
            raise InputError(f"{what} has no {key!r}; choose from {', '.join(RESOURCES)}")
        if not isinstance(count, Real) or not count >= 0:
            raise InputError(f"{what} cannot have {count!r} {RESOURCES[key]}; give a count")
    return dict(counts)
