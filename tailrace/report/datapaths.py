"""The pipelines inside any hardware, and what each line of their source takes."""

import linecache
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from amaranth.hdl import Elaboratable, Fragment, Module

from tailrace.cores.graph.area import areas_by_origin
from tailrace.cores.graph.datapath import Datapath
from tailrace.cores.graph.netlist import nets_of
from tailrace.cores.graph.staging import Staging
from tailrace.cores.graph.storage import Area
from tailrace.cores.graph.word import Op
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.hardware import Hardware
from tailrace.hw.hls.kernel import Origin
from tailrace.hw.streams.area import area_of as timeline_area
from tailrace.hw.streams.floats import name_of
from tailrace.hw.streams.timeline import Timeline

MOST_ROWS = 48
"""The most rows in a drawing. With more operations, each line of source gets one row."""


@dataclass(frozen=True)
class Line:
    """`place` is empty for what no line asked for: the ports, and a pattern's own logic."""

    place: str
    text: str
    area: Area


@dataclass(frozen=True)
class Row:
    """An operation or a line, and the bits that its cells give in each stage."""

    label: str
    place: str
    bits: Counter[int]


@dataclass(frozen=True)
class Drawing:
    copies: int
    latency: int
    rows: list[Row]
    registers: list[int]  # bits, at the end of each stage
    lines: list[Line]

    @classmethod
    def of(cls, staging: Staging, copies: int) -> "Drawing":
        cells = [cell for cell in staging.netlist.cells if cell.op is not Op.INPUT]
        is_fine = len({cell.origin for cell in cells}) <= MOST_ROWS
        rows: dict[tuple[str, str, int], Counter[int]] = defaultdict(Counter)
        for cell in cells:
            origin = cell.origin
            label = "ports and sums" if origin is None else origin.operation if is_fine else "line"
            rows[label, _place(origin), origin.number if origin and is_fine else 0][staging.stage(cell)] += (
                cell.width
            )

        areas: dict[tuple[str, str], Area] = defaultdict(Area)
        for origin, area in sorted(
            areas_by_origin(staging).items(), key=lambda item: item[0][:2] if item[0] else ("", 0)
        ):
            areas[_place(origin), linecache.getline(origin.file, origin.line).strip() if origin else ""] += (
                area
            )
        return cls(
            copies,
            int(staging.latency),
            sorted(
                (Row(label, place, bits) for (label, place, _), bits in rows.items()),
                key=lambda row: min(row.bits),
            )[: 4 * MOST_ROWS],
            _registers(staging),
            [Line(place, text, area) for (place, text), area in areas.items()],
        )


def _of_timeline(timeline: Timeline) -> Drawing:
    """A turn, cycle by cycle. A unit's area is shared out among the values that it computes."""
    table, cycles = timeline.table, timeline.last + 1
    rows: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
    areas: dict[tuple[str, str], Area] = defaultdict(Area)
    shares = {value: 1 / len(own) for own in timeline.units.values() for value in own}
    for value, start in sorted(table.starts.items(), key=lambda item: item[0].origin or ("", 0)):
        origin, operator = value.origin and Origin(*value.origin), table.catalog[value]
        if operator.staging:
            label = {"bank": "sums", "circuit": "fixed point"}.get(value.op) or name_of(value) or value.op
            rows[label, _place(origin)].update(
                dict.fromkeys(range(start, min(start + max(operator.cycles, 1), cycles)), value.type.width)
            )
        text = linecache.getline(origin.file, origin.line).strip() if origin else ""
        areas[_place(origin), text] += operator.area * shares.get(value, 1)
    areas["", ""] += timeline_area(timeline) + sum(areas.values(), Area()) * -1
    held = {table.source(value): 0 for value, _ in timeline.reads()}
    for value, cycle in timeline.reads():
        held[table.source(value)] = max(held[table.source(value)], cycle)
    spans = [(table.ready[x].cycle, end, x.type.width) for x, end in held.items() if x in table.ready]
    return Drawing(
        1,
        cycles,
        sorted((Row(*key, bits) for key, bits in rows.items() if bits), key=lambda row: min(row.bits))[
            : 4 * MOST_ROWS
        ],
        [sum(width for start, end, width in spans if start <= cycle < end) for cycle in range(cycles)],
        [Line(place, text, area) for (place, text), area in areas.items()],
    )


def drawings(hardware: Hardware) -> list[Drawing]:
    """A drawing of each distinct pipeline in the hardware's core, or one of all its shared operators."""
    if isinstance(timeline := getattr(hardware, "timeline", None), Timeline):
        return [_of_timeline(timeline)]
    return [Drawing.of(staging, copies) for staging, copies in _Census().of(hardware.core()).items()]


class _Census:
    """A platform that counts datapaths, and elaborates each shared module once."""

    def __init__(self) -> None:
        self._shared: dict[Shared, Counter[Staging]] = {}
        self._open: list[Counter[Staging]] = []

    def of(self, design: Elaboratable) -> Counter[Staging]:
        self._open.append(found := Counter[Staging]())
        found.update(list(_stagings(Fragment.get(design, self))))
        return self._open.pop()

    def get_shared_instance(self, shared: Shared, *_: Any) -> Module:
        if shared not in self._shared:
            self._shared[shared] = self.of(shared.copy())
        self._open[-1].update(self._shared[shared])
        return Module()


def _stagings(fragment: Fragment) -> Iterator[Staging]:
    yield from (each.staging for each in fragment.origins or () if isinstance(each, Datapath))
    for inner, *_ in fragment.subfragments:
        yield from _stagings(inner)


def _place(origin: Origin | None) -> str:
    return f"{Path(origin.file).name}:{origin.line}" if origin and origin.file else ""


def _registers(staging: Staging) -> list[int]:
    """A net is held from its own stage to its last reader's."""
    netlist = staging.netlist
    last = dict.fromkeys(nets_of(netlist.results.values()), int(staging.latency))
    for cell in netlist.cells:
        for net in cell.nets_read:
            last[net] = max(last.get(net, 0), staging.stage(cell))
    spans = Counter(
        (staging.stage(netlist.driver[net]), end)
        for net, end in last.items()
        if not netlist.driver[net].static
    )
    return [
        sum(count for (start, end), count in spans.items() if start <= stage < end)
        for stage in range(staging.latency)
    ]
