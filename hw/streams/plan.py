"""Schedule a machine for a part and a clock: at an interval, at the least one, or within a budget."""

import bisect
import functools
import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral

from tailrace.cores.budget import RESOURCES, Budget, budget_limit
from tailrace.cores.errors import InputError
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.timing import Timing
from tailrace.hw.programs.front.errors import located
from tailrace.hw.programs.ir import values
from tailrace.hw.programs.ir.statements import Carried
from tailrace.hw.programs.ir.values import BOOL, FALSE, Value, postorder
from tailrace.hw.programs.schedule.modulo import least_interval, schedule_at, slowest
from tailrace.hw.programs.schedule.operators import normalized
from tailrace.hw.programs.schedule.stages import Stage
from tailrace.hw.streams.area import area_of
from tailrace.hw.streams.arrays import with_delay_lines
from tailrace.hw.streams.catalog import StreamCatalog
from tailrace.hw.streams.machine import Machine, Register, Saturation, all_of
from tailrace.hw.streams.recurrences import distributed, recurrent, tightened
from tailrace.hw.streams.sums import flattened, lower_sums
from tailrace.hw.streams.taps import without_fill_tests
from tailrace.hw.streams.timeline import Timeline

LONGEST_INTERVAL = 1 << 24
DSP_PRICES = (30, None, math.inf)
"""In LUTs, as `Timing` has it. A stream takes a DSP wherever one helps, for as long as it may have more."""
LUT_MARGIN = 1.15
"""Yosys may count this much more than is predicted."""
_SPARE_UNITS = (0, 1, 3, None)


@dataclass(frozen=True)
class Plan:
    """A timeline, and its predicted area."""

    timeline: Timeline
    area: Area

    def fits(self, limit: Area) -> bool:
        """Whether Yosys's count is sure to."""
        return self.needs.fits(limit)

    @property
    def needs(self) -> Area:
        """The least budget that holds it."""
        return replace(self.area, luts=math.ceil(LUT_MARGIN * self.area.luts))


def check_interval(interval: object) -> None:
    """Refuse what is no number of cycles."""
    if (
        isinstance(interval, bool)
        or not isinstance(interval, Integral)
        or not 1 <= int(interval) <= LONGEST_INTERVAL
    ):
        raise InputError(
            f"interval is a whole number of cycles from 1 to {LONGEST_INTERVAL:,}, not {interval!r}"
        )


def plan(name: str, machine: Machine, timing: Timing, interval: int | None, budget: Budget) -> Plan:
    """Without an interval, at the least that the recurrences and any budget allow."""
    planner = _Planner(name, machine, timing, budget_limit({} if budget is None else budget, timing.part))
    found = planner.at(int(interval)) if interval else planner.fastest
    if not found:
        raise InputError(planner.refusal(int(interval or 0)))
    if budget is None or found.fits(planner.limit):
        return found
    if not interval:
        found = planner.first_that_fits(found)
    if found.fits(planner.limit):
        return found
    needs = found.needs.counts()
    short = [key for key in RESOURCES if needs[key] > getattr(planner.limit, key)] or ["luts"]
    raise InputError(
        f"{name} needs {', '.join(f'{needs[key]:,} {RESOURCES[key]}' for key in short)} at an interval of "
        f"{found.timeline.interval:,}, but the budget has "
        f"{', '.join(f'{getattr(planner.limit, key):,.0f}' for key in short)}; allow more, or use a narrower "
        f"format{' or a longer interval' * bool(interval)}"
    )


class _Planner:
    def __init__(self, name: str, machine: Machine, timing: Timing, limit: Area) -> None:
        self._name, self._timing, self.limit = name, timing, limit
        self._machine = flattened(without_fill_tests(_with_error_flags(machine)))
        self._writes = max((len(ram.writes) for ram in machine.rams), default=0)
        self._floor = max(len(machine.outputs), self._writes, 1)
        self.at = functools.cache(self._at)

    @cached_property
    def _tight(self) -> list[Machine]:
        """With shorter and shorter recurrences."""
        short = tightened(self._machine)
        shorter = distributed(short)
        return [short] if shorter.values == short.values else [short, shorter]

    def _forms(self, interval: int) -> Iterator[Machine]:
        """From the smallest to the fastest."""
        if interval > 1:
            yield self._machine
        yield from self._tight

    def _problem(self, form: Machine, interval: int, timing: Timing) -> tuple[Machine, StreamCatalog, Stage]:
        is_tight = form is not self._machine
        machine = lower_sums(form, interval, timing, is_tight=is_tight)
        if interval > 1:
            machine = with_delay_lines(machine).rewritten(lambda _, new: normalized(new))
        urgent = recurrent(machine) if is_tight else {}
        catalog = StreamCatalog(
            timing, [x for x in machine.values if x not in urgent] if interval > 1 else []
        )
        return machine, catalog, _stage(machine, catalog)

    def _at(self, interval: int) -> Plan | None:
        """With the most DSPs that the limit has."""
        found = None
        for price in DSP_PRICES if interval >= self._floor else ():
            timeline = self._timeline(interval, replace(self._timing, dsp_price=price))
            found = Plan(timeline, area_of(timeline)) if timeline else found
            if not timeline or (found and found.area.dsps <= self.limit.dsps):
                break
        return found

    def _timeline(self, interval: int, timing: Timing) -> Timeline | None:
        for form in self._forms(interval):
            machine, catalog, stage = self._problem(form, interval, timing)
            attempt = functools.partial(schedule_at, catalog, [stage], machine.need, interval)
            if attempt(None):
                return Timeline(machine, next(filter(None, map(attempt, _SPARE_UNITS))))
        return None

    @cached_property
    def _unshared(self) -> tuple[Machine, StreamCatalog, Stage]:
        return self._problem(self._tight[-1], 1, replace(self._timing, dsp_price=DSP_PRICES[0]))

    @cached_property
    def fastest(self) -> Plan:
        machine, catalog, stage = self._unshared
        interval = least_interval(catalog, [stage], machine.need, self._floor)
        while not (found := self.at(interval)):
            interval += 1 + interval // 32
        while interval > self._floor and (faster := self.at(interval - 1)):
            interval, found = interval - 1, faster
        return found

    def first_that_fits(self, found: Plan) -> Plan:
        """The fastest within the limit, or else the smallest."""
        too_short, longest = found.timeline.interval, 4 * len(found.timeline.machine.values) + 1024
        while not found.fits(self.limit) and found.timeline.interval < longest:
            too_short = found.timeline.interval
            found = self.at(2 * too_short) or self.at(3 * too_short) or found
            if found.timeline.interval == too_short:
                return found
        if not found.fits(self.limit):
            return found
        intervals = range(too_short + 1, found.timeline.interval + 1)
        at = bisect.bisect_left(
            intervals, True, key=lambda x: bool((own := self.at(x)) and own.fits(self.limit))
        )
        return self.at(intervals[at]) or found

    def refusal(self, interval: int) -> str:
        """Why that interval is too short."""
        machine, catalog, stage = self._unshared
        least, line = self.fastest.timeline.interval, None
        if least == len(machine.outputs):
            cause = f"it can yield {least} times for one input, and a word leaves a cycle"
        elif least == self._writes:
            cause = f"it writes {least} elements of one array for an input, and a RAM takes one a cycle"
        else:
            name = slowest(catalog, [stage], machine.need)
            line = next(
                (x.next.origin for x in machine.registers if x.current.detail == name and x.next.origin), None
            )
            cause = f"{name} takes that long to affect its own next value at {self._timing.mhz:g} MHz"
        message = (
            f"{self._name} needs an interval of at least {least}, not {interval}: {cause}. Allow that many "
            "cycles, or use fewer MHz, fixed point or a shorter recurrence"
        )
        return located(line, message)


def _with_error_flags(machine: Machine) -> Machine:
    """A check that fails sets a flag, as saturation does, and nothing more comes out."""
    failures: dict[str, Value] = {}
    stopped = values.symbol("stopped", BOOL)
    stops = stopped
    for check in machine.checks:
        name = check.exception.__name__ + (f"_line{check.origin.number}" if check.origin else "")
        failures[name] = failures.get(name, FALSE) | ~check.condition & ~stopped
    if not failures:
        return machine
    stops |= ~all_of(check.condition for check in machine.checks)
    return replace(
        machine,
        checks=(),
        registers=(*machine.registers, Register(stopped, FALSE, stops)),
        outputs=tuple(x._replace(when=x.when & ~stops) for x in machine.outputs),
        saturations=(*machine.saturations, *(Saturation(*pair) for pair in failures.items())),
    )


def _stage(machine: Machine, catalog: StreamCatalog) -> Stage:
    """The values go by the longest way that follows them, so that the most urgent get the units first."""
    carried = [Carried(*register, register.current) for register in machine.registers]
    for ram in machine.rams:
        loads = [x for x in machine.values if x.op == "load" and x.operands[0] is ram.token]
        operands = [ram.token, *(x for write in ram.writes for x in write), *loads]
        store = values.operation("store", operands, len(ram.writes), BOOL) if ram.writes else ram.token
        carried.append(Carried(ram.token, FALSE, store, ram.token, ram.distance))
    computed = [x for x in postorder([*machine.effects, *(c.next for c in carried)]) if x.operands]
    heights = Counter[Value]()
    for value in reversed(computed):
        heights[value] += catalog[value].cycles
        for operand in value.operands:
            heights[operand] = max(heights[operand], heights[value])
    return Stage(
        received=[*machine.inputs, machine.last],
        carried=carried,
        values=sorted(computed, key=lambda x: -heights[x]),
    )
