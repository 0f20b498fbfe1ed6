"""What each line of a program costs, and what limits its speed."""

import linecache
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from tailrace.cores.graph.storage import Area
from tailrace.hw.programs.forecast import Forecast
from tailrace.hw.programs.ir.rewrite import values_in
from tailrace.hw.programs.ir.values import Line, postorder
from tailrace.hw.programs.machine.area import areas_by_line
from tailrace.hw.programs.machine.design import Design
from tailrace.hw.programs.machine.steps import Call, Compute, Pipeline, Read, Repeat, Write, walk_steps

Limit: TypeAlias = Literal["memory", "arithmetic", "recurrence", "links"]

# A pipeline that keeps the memory system this busy would not gain from more arithmetic.
MEMORY_BOUND = 0.75


class Counts(Protocol):
    """What the device counted for one of its regions."""

    @property
    def cycles(self) -> int: ...
    @property
    def bytes_read(self) -> int: ...
    @property
    def bytes_written(self) -> int: ...


@dataclass(frozen=True, kw_only=True)
class LineCost:
    """One line of the user's source. Cycles and DRAM traffic are from simulated RTL; the rest is predicted.

    A line has a share of each unit that it uses, and so may have a fraction of a DSP.

    `limit` says what bounds the part of the line that took longest, and `variable` names a recurrence. If
    that part is a pipeline, a turn of `lanes` elements starts every `interval` cycles. A line whose work is
    done in another line's pipeline has that line's number in `fused_into`, and its cycles are counted there.
    """

    file: str
    line: int
    source: str
    cycles: int
    bytes_read: int
    bytes_written: int
    luts: int
    dsps: float
    operations_a_cycle: float
    limit: Limit
    variable: str | None = None
    lanes: int | None = None
    interval: int | None = None
    fused_into: int | None = None

    @property
    def reason(self) -> str:
        """The limit in words."""
        return f"recurrence through {self.variable}" if self.variable else self.limit


def line_costs(
    design: Design, regions: Sequence[Counts], forecast: Forecast, devices: int = 1
) -> list[LineCost]:
    """Each line that has hardware, in the order of the source, from each region's counts on all devices."""
    areas = areas_by_line(design)
    parts: dict[Line | None, list[tuple[Pipeline | Call | None, Counts]]] = defaultdict(list)
    for region, counts in zip(design.regions, regions, strict=False):
        step = region if isinstance(region, Pipeline | Call) else None
        parts[region.origin if isinstance(region, Pipeline | Call) else region].append((step, counts))
    hosts = {value.origin: p for p in design.pipelines for s in p.schedule.stages for value in s.table.starts}
    costs = []
    for line in sorted(line for line in {*areas, *parts} if line):
        own = [counts for _, counts in parts[line]]
        host = None if any(step for step, _ in parts[line]) else hosts.get(line)
        longest = max(parts[line], key=lambda part: part[1].cycles, default=None)
        step = host or (longest[0] if longest else None)
        pipeline = step if isinstance(step, Pipeline) else None
        if longest and isinstance(step, Call):
            limit, variable = _coprocessor_limit(design, step, longest[1], devices), None
        else:
            limit, variable = _pipeline_limit(pipeline) if pipeline else _sequencer_limit(design, line)
        area = areas.get(line, Area())
        cost = LineCost(
            file=line.file,
            line=line.number,
            source=linecache.getline(*line).strip(),
            cycles=sum(counts.cycles for counts in own),
            bytes_read=sum(counts.bytes_read for counts in own),
            bytes_written=sum(counts.bytes_written for counts in own),
            luts=round(area.luts),
            dsps=round(area.dsps, 1),
            operations_a_cycle=forecast.line_operations[line] / max(forecast.line_cycles[line], 1),
            limit=limit,
            variable=variable,
            lanes=pipeline.loop.arrangement.lanes if pipeline else None,
            interval=pipeline.schedule.interval if pipeline else None,
            fused_into=host.origin.number if host and host.origin else None,
        )
        costs.append(cost)
    return costs


def _coprocessor_limit(design: Design, call: Call, counts: Counts, devices: int) -> Limit:
    if call.invoke.coprocessor.ports.links:
        return "links"
    lines = (counts.bytes_read + counts.bytes_written) / (design.memory.line_bytes * devices)
    return "memory" if lines >= MEMORY_BOUND * counts.cycles else "arithmetic"


def _pipeline_limit(pipeline: Pipeline) -> tuple[Limit, str | None]:
    schedule, arrangement = pipeline.schedule, pipeline.loop.arrangement
    pace = arrangement.pace(arrangement.target.estimates)
    if pace.lines >= MEMORY_BOUND * schedule.interval * pace.turns:
        return "memory", None
    return ("recurrence", schedule.recurrence) if schedule.recurrence else ("arithmetic", None)


def _sequencer_limit(design: Design, line: Line) -> tuple[Limit, str | None]:
    """The sequencer waits for each load, and for each value that the next turn of a loop needs."""
    steps = [step for step in walk_steps(design.steps) if step.origin == line]
    if any(isinstance(step, Read | Write) for step in steps):
        return "memory", None
    # A step holds all that is known by then, also what other lines ask for.
    computed = {x for step in steps if isinstance(step, Compute) for x in step.values if x.origin == line}
    loops = [step for step in walk_steps(design.steps) if isinstance(step, Repeat)]
    for carried in (carried for loop in reversed(loops) for carried in loop.carried[1:]):
        path = [value for value in postorder(values_in(carried.next)) if carried.current in value.symbols]
        if computed.intersection(path):
            return "recurrence", carried.current.detail
    return "arithmetic", None
