"""The ray tracer's component: its elements, what connects them, and the phases of a call."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.mux import select
from tailrace.hw.fabric.packing import from_tdata
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.fabric.streams import Relay, held, moves, through
from tailrace.hw.hls.pipeline import Pipeline
from tailrace.hw.programs.blocks.interface import ArrayPort
from tailrace.hw.programs.blocks.rays.beats import MEMORY
from tailrace.hw.programs.blocks.rays.element import Element, access_layout, ending
from tailrace.hw.programs.blocks.rays.kernel import StepKernel
from tailrace.hw.programs.blocks.rays.lane import RayLane
from tailrace.hw.programs.blocks.rays.layout import (
    DIRECTION,
    ROW_BITS,
    TOTAL_BITS,
    VISIT,
    Route,
    TracerSizes,
    flag_channel,
)
from tailrace.hw.programs.blocks.rays.sequencer import Sequencer
from tailrace.hw.programs.blocks.rays.waiting import QUEUED_STEPS, WaitingRays, waiting_port
from tailrace.hw.programs.device.ports import ADDRESS_BITS
from tailrace.hw.programs.machine.signals import flag, latch, load

REPORTS_IN_FLIGHT = 32
_QUEUE_CYCLES = (
    12  # the most that work takes, besides the geometry and the crossings, to show in an `is_busy`
)


class RayArray(wiring.Component):
    """A call reads its `visit`, and then loads the cells, traces the directions and stores the totals.

    A call that `is_poll` instead gives the logical or of all devices' `flag`s. Every wire between an element
    and anything else has `crossing` registers, so that it may pass between dies. `work` is only for
    forecasts.
    """

    def __init__(self, sizes: TracerSizes, kernel: StepKernel, geometry: Pipeline, crossing: int) -> None:
        self._sizes, self._kernel, self._geometry, self._crossing = sizes, kernel, geometry, crossing
        entries, links = sizes.elements_a_word * sizes.lanes, sizes.links(kernel.ray.format.width)
        channels = links.channels if links else ()
        super().__init__(
            {
                "start": In(1),
                "done": Out(1),
                "progress": Out(1),
                "results": Out(1),
                "cells": Out(ArrayPort(kernel.cell_bits * entries)),
                "schedule": Out(ArrayPort(ROW_BITS)),
                "waiting": Out(waiting_port(sizes, kernel)),
                "totals": Out(ArrayPort(TOTAL_BITS * entries, stores=1)),
                **{name: In(ADDRESS_BITS) for name in ("visit", "cells_at", "totals_at", "words")},
                "gain": In(64),
                "work": In(48),
                "is_poll": In(1),
                "flag": In(1),
                **{f"send_{each.name}": Out(stream.Signature(each.sent)) for each in channels},
                **{f"receive_{each.name}": In(stream.Signature(each.received)) for each in channels},
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, sizes, kernel = Module(), self._sizes, self._kernel
        m.submodules.sequencer = sequencer = Sequencer(sizes, kernel, self._geometry)
        m.submodules.waiting = waiting = WaitingRays(sizes, kernel)
        elements = self._elements(m, sequencer, waiting)
        rows, is_quiet = self.schedule.loads[0], Signal()

        is_reading = latch(m, "is_reading", set=self.start, clear=rows.response.valid)
        visit = held(m, VISIT(from_tdata(VISIT, rows.response.payload)), is_reading, name="header")
        has_read = flag(m, "has_read", is_reading & rows.response.valid)
        begins = has_read & ~self.is_poll
        _requests(
            m, "rows", rows.request, (self.start, self.visit, Const(1)), (begins, visit.first_row, visit.rows)
        )
        _requests(m, "cells", self.cells.loads[0].request, (begins, self.cells_at, self.words))

        # Each of these waits for the elements to fall quiet. Reports begin where the cells' walk has wrapped.
        cells, reports = self.cells.loads[0].response, Signal()
        address, part, is_last = self._walk(m, visit, cells.valid | reports)
        is_settling = latch(m, "is_settling", set=cells.valid & is_last, clear=is_quiet)
        is_tracing = latch(m, "is_tracing", set=is_settling & is_quiet, clear=is_quiet)
        is_reporting = latch(m, "is_reporting", set=is_tracing & is_quiet, clear=reports & is_last)
        is_busy = self._is_busy(m, elements, sequencer.is_busy | waiting.is_busy)
        untaken = Signal.like(visit.rows, name="untaken_rows")
        load(m, untaken, (begins, visit.rows), (moves(sequencer.directions), untaken - 1))
        quiet = Signal(range(-1, patience := self._geometry.latency + 2 * self._crossing + _QUEUE_CYCLES + 1))
        waits = (is_settling | is_tracing & (untaken == 0)) & ~is_busy & ~is_quiet
        m.d.sync += quiet.eq(Mux(waits, quiet - 1, patience - 1))
        m.d.comb += [
            is_quiet.eq(quiet[-1]),
            cells.ready.eq(1),
            rows.response.ready.eq(is_reading | is_tracing & sequencer.directions.ready),
            sequencer.directions.valid.eq(is_tracing & rows.response.valid),
            sequencer.directions.payload.eq(from_tdata(DIRECTION, rows.response.payload)),
            sequencer.visit.eq(visit),
            sequencer.gain.eq(self.gain),
            waiting.visit.eq(visit),
            waiting.rewinds.eq(has_read),
        ]
        wiring.connect(m, sequencer.loads, waiting.loads)
        wiring.connect(m, sequencer.stores, waiting.stores)
        wiring.connect(m, waiting.memory.loads[0], wiring.flipped(self.waiting.loads[0]))
        wiring.connect(m, waiting.memory.stores[0], wiring.flipped(self.waiting.stores[0]))

        m.submodules.reported = queue = ResultQueue(
            len(self.totals.stores[0].payload.data), depth=REPORTS_IN_FLIGHT
        )
        m.d.comb += [reports.eq(is_reporting & queue.room), queue.reserve.eq(reports)]
        self._access(m, elements, Cat(cells.valid, reports, address), part, queue.i)
        has_stored = self._store(m, visit, queue.o, is_tracing & is_quiet)
        m.d.sync += self.done.eq(has_stored | self._poll(m, visit, has_read & self.is_poll))
        m.d.sync += self.progress.eq(Cat(moves(x.tasks) for x in elements).any())
        return m

    def _is_busy(self, m: Module, elements: Sequence[Any], others: Value) -> Value:
        own = delay(m, Cat(each.is_busy for each in elements), self._crossing, name="busy_elements")
        return flag(m, "is_busy", own.any() | others)

    def _elements(self, m: Module, sequencer: Sequencer, waiting: WaitingRays) -> list[Any]:
        """Adds them, with the queues that bring their tasks and their rays."""
        sizes, kernel, passages = self._sizes, self._kernel, list(self._sizes.passages())
        lane, kinds, elements = Shared(partial(RayLane, kernel, sizes), "lane"), [], list[Any]()

        def relay(name: str, source: Any, sink: Any, depth: int = 2) -> None:
            queue = Relay(sink.payload.shape(), depth=depth, stages=self._crossing)
            wiring.connect(m, through(m, source, **{name: queue}), sink)

        for k in range(len(sizes.places)):
            if k < sizes.count:
                inflows = [*(each.heading for each in passages if each.receiver == k), MEMORY]
                outflows = [*(each.heading for each in passages if each.sender == k), MEMORY]
                kinds.append(Shared(partial(Element, kernel, sizes, lane, inflows, outflows), f"element{k}"))
            m.submodules[f"element{k}"] = element = kinds[k % sizes.count].instance()
            elements.append(element)
            relay(f"tasks{k}", sequencer.tasks[k], element.tasks, QUEUED_STEPS)
            relay(f"loaded{k}", waiting.inflows[k], getattr(element, f"inflow{MEMORY}"), sizes.queue_depth)
            if self._crossing:
                relay(f"stored{k}", getattr(element, f"outflow{MEMORY}"), waiting.outflows[k])
            else:
                wiring.connect(m, getattr(element, f"outflow{MEMORY}"), waiting.outflows[k])
        for heading, sender, receiver, channel in passages:
            rays = getattr(elements[sender], f"outflow{heading}")
            if channel:
                send, receive = getattr(self, f"send_{channel}"), getattr(self, f"receive_{channel}")
                m.d.comb += [
                    send.payload.data.eq(rays.payload),
                    send.valid.eq(rays.valid),
                    rays.ready.eq(send.ready),
                ]
                rays = receive  # whose `last` lies above the rays, and is dropped
            relay(f"inbox{receiver}_{heading}", rays, getattr(elements[receiver], f"inflow{heading}"))
        return elements

    def _walk(self, m: Module, visit: Any, advances: Value) -> tuple[Value, Value, Value]:
        """The address of each word of cells in turn, its number at that address, and whether it is last."""
        sizes, (x, y, z) = self._sizes, visit.extent
        counts = {"part": (sizes.words_an_address, Const(sizes.words_an_address))}
        counts |= {
            "group": (sizes.block // sizes.lanes, z[exact_log2(sizes.lanes) :]),
            "y": (sizes.block, y),
            "x": (sizes.block, x),
        }
        counters, carry = [], Const(1)
        for name, (most, count) in counts.items():
            counters.append(counter := Signal(range(most), name=f"walk_{name}"))
            is_last = counter == delay(m, count - 1, 1, name=f"last_{name}")
            with m.If(advances & carry):
                m.d.sync += counter.eq(Mux(is_last, 0, counter + 1))
            carry &= is_last
        return Cat(counters[1:]), counters[0], carry

    def _access(self, m: Module, elements: Sequence[Any], given: Value, part: Value, reported: Any) -> None:
        """Passes each access and its cells from copy to copy. A report gathers their totals on the way."""
        sizes, kernel, crossing, together = (
            self._sizes,
            self._kernel,
            self._crossing,
            self._sizes.elements_a_word,
        )
        access, earlier = access_layout(sizes)(given), list[Value]()
        entries = data.ArrayLayout(
            data.ArrayLayout(8 * kernel.field_type.itemsize, kernel.columns), together * sizes.lanes
        )
        cells = Cat(
            entry[k][: field.format.width]
            for entry in entries(self.cells.loads[0].response.payload)
            for k, field in enumerate(kernel.fields)
        )
        for copy in range(sizes.copies):
            cells = delay(
                m, held(m, cells, access.stores, name=f"cells{copy}"), crossing, name=f"far_cells{copy}"
            )
            part = delay(m, part, 1 + crossing, name=f"part{copy}")
            flags = (
                delay_bit(m, access[x], 1 + crossing, name=f"{x}{copy}", reset=True)
                for x in ("stores", "reports")
            )
            access = access.shape()(
                Cat(*flags, delay(m, access.address, 1 + crossing, name=f"address{copy}"))
            )
            own = elements[copy * sizes.count :][: sizes.count]
            for k, element in enumerate(own):
                is_own = part == k // together
                m.d.comb += element.access.eq(
                    Cat(access.stores & is_own, access.reports & is_own, access.address)
                )
                m.d.comb += element.cells.eq(cells.word_select(k % together, len(cells) // together))
            m.d.comb += [element.earlier.eq(total) for element, total in zip(own, earlier, strict=False)]
            earlier = [
                delay(m, x.totals.as_value(), crossing, name=f"totals{copy}_{k}") for k, x in enumerate(own)
            ]
        latency = ending(kernel) + 1 + crossing
        words = [Cat(earlier[k : k + together]) for k in range(0, sizes.count, together)]
        m.d.comb += [
            reported.valid.eq(delay_bit(m, access.reports, latency, name="has_reported", reset=True)),
            reported.payload.eq(select(delay(m, part, latency, name="reported_part"), words)),
        ]

    def _store(self, m: Module, visit: Any, reported: Any, begins: Value) -> Value:
        """Stores the totals, with those of earlier passes. Returns whether the last goes now."""
        store, (earlier,) = self.totals.stores[0], self.totals.loads
        _requests(m, "totals", earlier.request, (begins & visit.adds, self.totals_at, self.words))
        index, left = (
            Signal(ADDRESS_BITS, name=name, reset_less=True) for name in ("totals_index", "totals_left")
        )
        load(m, index, (self.start, self.totals_at), (moves(store), index + 1))
        load(m, left, (self.start, self.words), (moves(store), left - 1))
        layout = data.ArrayLayout(TOTAL_BITS, len(reported.payload) // TOTAL_BITS)
        takes = (
            reported.valid & (earlier.response.valid | ~visit.adds) & (is_free := ~store.valid | store.ready)
        )
        ours = held(m, layout(reported.payload), is_free, name="new_totals")
        theirs = held(m, layout(Mux(visit.adds, earlier.response.payload, 0)), is_free, name="earlier_totals")
        m.d.comb += [
            reported.ready.eq(takes),
            earlier.response.ready.eq(takes),
            store.valid.eq(held(m, takes, is_free, name="has_totals", reset=True)),
            store.payload.index.eq(index),
            store.payload.data.eq(Cat((a + b)[:TOTAL_BITS] for a, b in zip(ours, theirs, strict=True))),
        ]
        return moves(store) & (left == 1)

    def _poll(self, m: Module, visit: Any, begins: Value) -> Value:
        """Passes the flags along each axis and back. Returns whether that ends now."""
        with m.If(self.start):
            m.d.sync += self.results.eq(self.is_poll & self.flag)
        for heading in self._sizes.linked_headings:
            receive, send = (getattr(self, f"{way}_{flag_channel(heading)}") for way in ("receive", "send"))
            for name, ours, theirs, face in (
                ("receives", receive.ready, receive.valid, heading ^ 1),
                ("sends", send.valid, send.ready, heading),
            ):
                has_cable = visit.routes[face] == Route.NEIGHBOUR
                is_turn = latch(m, f"{name}_flag{heading}", set=begins, clear=theirs | ~has_cable)
                m.d.comb += ours.eq(is_turn & has_cable)
                begins = is_turn & (theirs | ~has_cable)
            m.d.comb += [send.payload.data.eq(self.results), send.payload.last.eq(1)]
            with m.If(moves(receive) & receive.payload.data[0]):
                m.d.sync += self.results.eq(1)
        return begins


def _requests(m: Module, name: str, request: Any, *runs: tuple[Value, Value, Value]) -> None:
    """Asks for consecutive words. Each run is a pulse that starts it, its first index, and its count."""
    later = Signal(range(-1, 1 << ADDRESS_BITS), name=f"{name}_later", init=-1)
    load(
        m,
        request.payload,
        *((starts, first) for starts, first, _ in runs),
        (moves(request), request.payload + 1),
    )
    load(m, later, *((starts, count - 1) for starts, _, count in runs), (moves(request), later - 1))
    m.d.comb += request.valid.eq(~later[-1])
