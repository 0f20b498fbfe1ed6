"""Fit a program's hardware to a budget: as many lanes and units as it has room for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from tailrace.cores.budget import Budget, budget_limit, read_counts, too_large
from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.cores.parts import Part
from tailrace.hw.hardware.settings import power_of_two, whole
from tailrace.hw.programs.coprocessors.stencils.coprocessor import bytes_a_cycle
from tailrace.hw.programs.coprocessors.stencils.strips import stencil_calls, stencil_kind
from tailrace.hw.programs.device.area import memory_area
from tailrace.hw.programs.device.plan import LEAST_LINES, MOST_BANKS, MemoryPlan
from tailrace.hw.programs.ir.statements import Block, Routine
from tailrace.hw.programs.ladder import Rung, ladder, smallest
from tailrace.hw.programs.link import Linked, link
from tailrace.hw.programs.loops.estimates import Estimates
from tailrace.hw.programs.loops.jam import jam
from tailrace.hw.programs.loops.lower import candidates, lower
from tailrace.hw.programs.machine.area import engine_area
from tailrace.hw.programs.machine.design import Design
from tailrace.hw.programs.machine.steps import sequence
from tailrace.hw.programs.schedule.operators import Catalog
from tailrace.hw.programs.split.forms import forms_of
from tailrace.hw.programs.target import FixedChain, Target

DEFAULT_BUDGET = {"luts": 40_000, "dsps": 100}
LINK_LUTS = 14_000
"""Several devices get so many more by default, for the links and the router and to find their rows."""
LEAST: Budget = MappingProxyType({})
"""Asks for the smallest design, wherever the part holds it."""
# The prediction of LUTs errs on the high side, but for the memory system, which Yosys can make this much
# larger.
LUT_MARGIN = 1.05
# Each bank is considered from this many LUTs more, and must gain a little. An ample budget gets them all.
LUTS_A_BANK, BANK_HANDICAP = 25_000, 1.01
AMPLE_LUTS, AMPLE_BRAMS = 250_000, 800
MOST_SIZES = {"lanes": 1 << 16, "least_lanes": 1 << 16, "chain": 1024, "width": 1 << 24}
# The cache of a design that only streams: the least with which its ports keep their full depth.
STREAMING_LINES = 512
# A resource is to spare below this share of its limit. A DSP is then priced at one of these, in LUTs.
SPARE, CHEAP_DSP, DEAR_DSP = 0.6, 20, 500


@dataclass(frozen=True, eq=False)
class Fitted:
    """A design, its predicted area, and the body that gives its bits in the model."""

    linked: Linked
    design: Design
    ordered: Block
    area: Area

    @property
    def needs(self) -> Area:
        """The least budget that is sure to hold it."""
        return replace(self.area, luts=math.ceil(LUT_MARGIN * self.area.luts))


class _Sizes(NamedTuple):
    """What a budget fixes besides area: the `banks`, a pipeline's most `lanes`, and a gather's `window`.

    A pipeline that can have `least_lanes` gets them, even where memory cannot feed them.

    With `chain`, a stencil has that many steps, `lanes` in each, and line buffers of `width` cells.
    """

    banks: int | None = None
    lanes: float = math.inf
    least_lanes: int = 1
    window: int | None = None
    chain: int | None = None
    width: int = 1

    @classmethod
    def apart(cls, budget: Budget, part: Part) -> tuple[Budget, "_Sizes"]:
        """The budget without them, and they."""
        if not isinstance(budget, Mapping) or budget.keys().isdisjoint(cls._fields):
            return budget, cls()
        word = part.memory.word_bytes
        ranges = {"banks": (1, min(part.memory.banks, MOST_BANKS)), "window": (2 * word, 4096 * word)}
        given: dict[str, Any] = {x: power_of_two(x, budget[x], *ranges[x]) for x in ranges.keys() & budget}
        given |= {x: whole(x, budget[x], 1, most) for x, most in MOST_SIZES.items() if x in budget}
        if "width" in given and "chain" not in given:
            raise InputError("a budget's width is that of a stencil's line buffers; give its chain too")
        return {name: count for name, count in budget.items() if name not in given} or None, cls(**given)

    def windowed(self, memory: MemoryPlan) -> MemoryPlan:
        """That plan, with any window of its own."""
        return replace(memory, window_sectors=self.window // memory.sector_bytes) if self.window else memory


def fit(routine: Routine, timing: Timing, budget: Budget, *, reproducible: bool, devices: int = 1) -> Fitted:
    """The fastest design within the budget. The default budget grows to the least that the program needs."""
    part = timing.part
    default = DEFAULT_BUDGET | {"luts": DEFAULT_BUDGET["luts"] + LINK_LUTS * (devices > 1)}
    budget, sizes = _Sizes.apart(budget, part)
    limit = budget_limit(default if budget is None else budget, part)
    forms = forms_of(routine, devices, reproducible=reproducible)
    if sizes.chain:
        return _around_chain(
            forms, timing, budget if isinstance(budget, Mapping) else {}, sizes, reproducible
        )
    plain = link(forms[0])

    def outline(linked: Linked, banks: int, dsp_price: float | None) -> _Outline:
        target = Target(
            catalog=Catalog(replace(timing, dsp_price=dsp_price, is_spread=True)),
            estimates=Estimates(linked.body, linked.example, linked.partition),
            memory=sizes.windowed(MemoryPlan.of(part, banks=banks, mhz=timing.mhz)),
            reproducible=reproducible,
            most_lanes=sizes.lanes,
            least_lanes=sizes.least_lanes,
        )
        return _Outline(linked, target, limit)

    fewest = sizes.banks or 1
    modest = outline(plain, fewest, None)
    if budget is None and modest.least.needs.fits(budget_limit({}, part)):
        limit = modest.limit = Area(*map(max, vars(limit).values(), vars(modest.least.needs).values()))
    elif modest.least.needs.dsps > limit.dsps and (
        in_luts := outline(plain, fewest, math.inf)
    ).least.needs.fits(limit):
        modest = in_luts
    if not modest.least.needs.fits(limit):
        raise _refusal(
            modest.least, part, budget_limit({}, part) if budget is None else limit, budget is None
        )
    if budget is LEAST:
        return modest.least
    outlines = []
    for banks in [sizes.banks] if sizes.banks else _bank_counts(part, limit):
        line_bytes = banks * part.memory.word_bytes
        jammed = [] if reproducible else [new for old in forms if (new := jam(old, line_bytes)) is not old]
        outlines.append(modest if banks == fewest else outline(plain, banks, modest.dsp_price))
        outlines += [outline(link(form), banks, modest.dsp_price) for form in forms[1:] + jammed]
    best, cycles = modest.least, math.inf
    for each in sorted(outlines, key=lambda each: each.hope):
        if each.hope < cycles and (found := each.fastest()) and found[1] < cycles:
            best, cycles, modest = *found, each
    # Where one resource ran out and the other is to spare, trade them.
    luts, dsps = best.needs.luts / limit.luts, best.needs.dsps / max(limit.dsps, 1)
    if best.area.dsps and min(luts, dsps) < SPARE < max(luts, dsps) and modest.dsp_price is None:
        each = outline(best.linked, best.design.memory.dram.banks, CHEAP_DSP if luts > dsps else DEAR_DSP)
        if each.hope < cycles and (found := each.fastest()) and found[1] < cycles:
            return found[0]
    return best


def _around_chain(
    forms: list[Routine], timing: Timing, counts: Mapping[str, float], sizes: _Sizes, reproducible: bool
) -> Fitted:
    """The smallest design with a stencil of these sizes, on the fewest banks that feed it.

    Only the `counts` that the budget names limit it, and its adders take DSPs only if it names those.
    """
    if not (form := next((form for form in forms if stencil_calls(form.body)), None)):
        raise InputError(
            f"a budget's chain is for a loop of time steps, and {forms[0].name} has none that suits"
        )
    linked, memory, unlimited = link(form), timing.part.memory, Area(*(math.inf for _ in fields(Area)))
    limit = replace(unlimited, **read_counts(counts, "a budget"))
    lanes = 1 if sizes.lanes == math.inf else int(sizes.lanes)
    demand = max(bytes_a_cycle(stencil_kind(call).stencil, lanes) for call in stencil_calls(linked.body))
    choices = [1 << k for k in range(min(memory.banks, MOST_BANKS).bit_length())]
    banks = sizes.banks or next((n for n in choices if n * memory.word_bytes >= demand), choices[-1])
    plan = MemoryPlan.of(
        timing.part, STREAMING_LINES * banks * memory.word_bytes, banks=banks, mhz=timing.mhz
    )
    target = Target(
        catalog=Catalog(replace(timing, is_spread=True)),
        estimates=Estimates(linked.body, linked.example, linked.partition),
        memory=sizes.windowed(plan),
        reproducible=reproducible,
        most_lanes=1,
        chain=FixedChain(lanes, sizes.chain or 1, sizes.width, counts.get("dsps", 0)),
    )
    least = _Outline(linked, target, limit).least
    if not least.needs.fits(limit):
        raise too_large(linked.name, least.needs, limit, "the budget")
    return least


class _Outline:
    """One form of a program on one memory system, at any size."""

    def __init__(self, linked: Linked, target: Target, limit: Area) -> None:
        self._linked, self._target, self.limit = linked, target, limit
        self._candidates = candidates(linked.body, target, limit)
        self.dsp_price = target.catalog.timing.dsp_price
        self._handicap = BANK_HANDICAP**target.memory.dram.banks

    @cached_property
    def hope(self) -> float:
        """The estimated cycles, if the whole budget went to what the choices affect."""
        if not all(candidate.options for candidate in self._candidates.values()):
            return math.inf
        return self._handicap * ladder(self._candidates, self.limit)[-1].cycles

    @cached_property
    def least(self) -> Fitted:
        """The smallest design."""
        return self._built(smallest(self._candidates))

    def fastest(self) -> tuple[Fitted, float] | None:
        """The best design that fits, if any does, with its estimated cycles."""
        limit, lowest = self.limit, smallest(self._candidates)
        if not self.least.needs.fits(limit):
            return None
        room = replace(limit, luts=limit.luts / LUT_MARGIN) + self.least.area * -1 + lowest.area
        room = replace(room, brams=limit.brams, urams=limit.urams)  # the cache gives way
        # A rung's area is rough, so the highest may prove too large.
        for rung in reversed(ladder(self._candidates, room)[1:]):
            if rung.area.fits(room):
                if (fitted := self._built(rung)).needs.fits(limit):
                    return fitted, self._handicap * rung.cycles
                room = replace(room, luts=rung.area.luts - max(fitted.needs.luts - limit.luts, 0) / 4)
        return self.least, self._handicap * lowest.cycles

    def _built(self, rung: Rung) -> Fitted:
        """With the largest cache for which there are memories."""
        linked, catalog, memory, limit = self._linked, self._target.catalog, self._target.memory, self.limit
        memory = replace(memory, overlaps=bool(stencil_calls(linked.body)))
        ordered, flat = lower(linked.body, rung.chosen)
        design = Design(
            sequence(flat, linked.registers, catalog), linked.registers, linked.code, catalog, memory
        )
        while True:
            shares = engine_area(design) + memory_area(design.ports, design.memory)
            area = Area(
                *(round(count, 6) for count in vars(shares).values())
            )  # shares of a unit add up to it
            if (area.brams <= limit.brams and area.urams <= limit.urams) or memory.lines == LEAST_LINES:
                return Fitted(linked, design, ordered, area)
            memory = replace(memory, cache_bytes=memory.cache_bytes // 2)
            design = replace(design, memory=memory)


def _bank_counts(part: Part, limit: Area) -> list[int]:
    """Those worth trying."""
    most = max(min(part.memory.banks, MOST_BANKS, int(limit.luts // LUTS_A_BANK)), 1)
    counts = [1 << k for k in range(most.bit_length())]
    return counts[-1:] if limit.luts >= AMPLE_LUTS and limit.brams >= AMPLE_BRAMS else counts


def _refusal(least: Fitted, part: Part, limit: Area, is_default: bool) -> InputError:
    return too_large(least.linked.name, least.needs, limit, part.name if is_default else "the budget")
