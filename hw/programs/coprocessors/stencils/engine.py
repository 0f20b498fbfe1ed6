"""The coprocessor's hardware: a reader and a writer around the chain of steps.

The reader sends a header for each step, then the cells of a pass, and then empty words until the next pass
may start. That need not wait for the last one's end. A word may be read again once it has been stored and a
fence has followed, so the reader asks for a fence whenever it has used up what the last one allowed.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

from amaranth import hdl
from amaranth.hdl import Cat, Module, Mux, ResetInserter, Signal
from amaranth.lib import wiring
from amaranth.utils import exact_log2

from tailrace.cores.graph.datapath import KEEP
from tailrace.cores.graph.distance import REGISTERS_AT_A_CROSSING
from tailrace.hw.fabric.delay import taps
from tailrace.hw.fabric.elastic import Buffer, ResultQueue, delay_bit, difference
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.fabric.streams import through
from tailrace.hw.programs.coprocessors.stencils.counters import GridCounters
from tailrace.hw.programs.coprocessors.stencils.formulas import read
from tailrace.hw.programs.coprocessors.stencils.plan import LEAD, StencilPlan
from tailrace.hw.programs.coprocessors.stencils.step import IS_CELLS, IS_HEADER, TimeStep
from tailrace.hw.programs.coprocessors.stencils.tables import load_table
from tailrace.hw.programs.ir.values import Value
from tailrace.hw.programs.machine.signals import flag, resized, shape_of

_WORD_COUNT = hdl.signed(37)
"""Holds the words of any pass, halos included."""


class StencilEngine(wiring.Component):
    """Streams a grid from memory through a chain of time steps and back, pass after pass."""

    def __init__(self, plan: StencilPlan) -> None:
        self._plan = plan
        super().__init__(plan.ports.signature)

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        registers = zip(plan.registers.symbols.values(), plan.ports.registers_of(self), strict=True)
        settings = {symbol: resized(register, shape_of(symbol.type)) for symbol, register in registers}
        is_starting, is_running, is_awake = Signal(), Signal(), Signal()
        is_ready = self._load_tables(m, settings, is_running)
        head = {
            "valid": Signal(name="head_valid"),
            "word": Signal(plan.step.width, name="head_word", reset_less=True),
            "is_running": is_running,
            "settings": Cat(settings[symbol] for symbol in plan.step_settings),
        }
        shared = {
            each: Shared(partial(TimeStep, each, plan.tiling, plan.family, plan.registers), "stencil_step")
            for each in dict.fromkeys(plan.steps)
        }
        tail, boundaries = head, plan.crossings // REGISTERS_AT_A_CROSSING
        for number, each in enumerate(plan.steps):
            m.submodules[f"step{number}"] = step = shared[each].instance(awake=is_awake)
            m.d.comb += [getattr(step, name).eq(value) for name, value in tail.items()]
            tail = {name: getattr(step, f"next_{name}") for name in tail}
            before, after = (k * (boundaries + 1) // len(plan.steps) for k in (number, number + 1))
            crossed = min(after, boundaries) - before
            tail = _crossing(m, tail, REGISTERS_AT_A_CROSSING * crossed, f"crossing{number}")
        tail = _crossing(
            m, {name: tail[name] for name in ("valid", "word", "is_running")}, plan.crossings, "back"
        )

        # The end of a run goes down the chain and empties it. The next run waits for that.
        begins = is_starting & ~tail["is_running"]
        m.d.sync += [
            is_starting.eq(self.start | is_starting & ~begins),
            is_running.eq(begins | is_running & ~self.done),
        ]
        m.d.comb += [
            is_awake.eq(is_starting | is_running | tail["is_running"]),
            self.progress.eq(head["valid"]),
        ]
        passes = _Passes(plan, self, settings)
        passes.build(head, tail)
        m.submodules.passes = ResetInserter(~is_ready)(passes.m)
        return m

    def _load_tables(self, m: Module, settings: dict[Value, hdl.Value], is_running: Signal) -> hdl.Value:
        """Puts the writes to each loadable table in its address's place. Gives whether passes may run."""
        plan, is_ready = self._plan, is_running
        tables = plan.stencil.loadable_tables
        ports = list(zip(plan.ports.loads, plan.ports.loads_of(self), strict=True))
        for (address, table), port in zip(tables.items(), ports[len(ports) - len(tables) :], strict=True):
            loader, setting = Module(), plan.registers(address)
            writes, is_loaded = load_table(loader, table, *port, settings[setting])
            m.submodules[f"{table.name}_loader"] = ResetInserter(~is_running)(loader)
            settings[setting] = resized(writes, shape_of(setting.type))
            is_ready = is_running & flag(m, f"{table.name}_is_loaded", is_ready & is_loaded)
        return is_ready


def _crossing(m: Module, signals: dict[str, Any], stages: int, name: str) -> dict[str, Any]:
    """The signals so many registers later, which must stay apart to span the distance."""
    for stage in range(stages):
        later = {
            key: Signal(
                len(x), name=f"{name}_{key}{stage}", reset_less=key in ("word", "settings"), attrs=KEEP
            )
            for key, x in signals.items()
        }
        m.d.sync += [later[key].eq(x) for key, x in signals.items()]
        signals = later
    return signals


class _Passes:
    """All that is not the chain. It is in reset between runs."""

    def __init__(self, plan: StencilPlan, ports: Any, settings: Mapping[Value, hdl.Value]) -> None:
        self.m, self._plan, self._ports, self._settings = Module(), plan, ports, settings
        m = self.m
        self._begins, self._is_paused = Signal(name="begins", init=1), Signal(name="is_paused", init=1)
        self._reads, self._writes = Signal(name="reads"), Signal(name="writes")
        self._reader = GridCounters(m, plan.limits, settings, self._reads, self._begins)
        self._writer = GridCounters(m, plan.limits, settings, self._writes, self._begins)
        m.d.sync += self._begins.eq(0)

    def build(self, head: Mapping[str, Any], tail: Mapping[str, Any]) -> None:
        m, plan = self.m, self._plan
        # Counts are negated, so that the sign says whether there is any. This one is a cycle late.
        credits = Signal(range(-plan.result_depth, 2), name="credits", init=1 - plan.result_depth)
        self._feed(self._request(), credits[-1], head)
        m.d.sync += credits.eq(credits + head["valid"] - self._store(tail))

    def _order(self, is_reading: hdl.Value) -> tuple[hdl.Value, hdl.Value]:
        """Keeps each pass behind the last. Gives whether a pass may start, and whether a word be read."""
        m, plan, ports, reader = self.m, self._plan, self._ports, self._reader
        # Words that are stored and not yet read again, and those of them that a fence has followed.
        # Both counts are one short, so that the sign says whether there is none.
        ahead, allowed = (Signal(_WORD_COUNT, name=name, init=-1) for name in ("ahead", "allowed"))
        rereads, may_read = self._reads & ~reader.is_first, reader.is_first | ~allowed[-1]
        gained, is_far_ahead, pauses = Signal(hdl.signed(2)), Signal(), Signal()
        resumes, in_flight = ports.fence & ports.settled, max(plan.reading.latency, plan.store_latency)
        is_quiet = delay_bit(m, pauses, in_flight, name="is_quiet", reset=True)
        has_lead = ~ahead[-1] & ahead[exact_log2(LEAD) :].any()
        m.d.comb += pauses.eq(is_reading & ~may_read & ~ahead[-1] & ~self._is_paused)
        with m.If(ports.fence | rereads):
            m.d.sync += allowed.eq(Mux(ports.fence, ahead, allowed - 1))
        m.d.sync += [
            gained.eq(difference(self._writes, rereads)),
            ahead.eq(ahead + gained),
            is_far_ahead.eq(has_lead & read(plan.is_in_order, self._settings)),
            self._is_paused.eq(pauses | self._is_paused & ~resumes & ~self._begins),
            ports.fence.eq(is_quiet | ports.fence & ~resumes),
        ]
        return is_far_ahead | (reader.parity == self._writer.parity), may_read

    def _request(self) -> Any:
        """Asks for each word's fields. Gives the stream of its flags, its step's `active` and its masks."""
        m, plan, reader = self.m, self._plan, self._reader
        is_heading, is_reading, is_over = Signal(init=1), Signal(), Signal()
        header, chain = Signal(shape_of(plan.position.header.type)), plan.tiling.size.chain
        may_start, may_read = self._order(is_reading)
        signals = {**self._settings, **reader.signals, plan.position.header: header}
        results = plan.reading.build(m, "addresses", signals)
        addresses, enables, own = plan.split_reading(results)

        m.submodules.requested = queue = ResultQueue(2 + len(Cat(own)), depth=plan.memory.depth - 2)
        issues = queue.room & ~self._is_paused & (~is_reading | may_read)
        m.d.comb += [queue.reserve.eq(issues), self._reads.eq(issues & is_reading)]
        with m.If(issues & is_heading):
            m.d.sync += header.eq(header + 1)
            with m.If(header == chain - 1):
                m.d.sync += [header.eq(0), is_heading.eq(0), is_reading.eq(1)]
        with m.If(self._reads & reader.ends_pass):
            m.d.sync += [is_reading.eq(0), is_over.eq(reader.is_last)]
        with m.If(~is_heading & ~is_reading & ~is_over & may_start):
            m.d.sync += is_heading.eq(1)

        kinds = {"is_issued": issues, "is_cells": self._reads, "is_header": issues & is_heading}
        is_issued, is_cells, is_header = (
            delay_bit(m, bit, plan.reading.latency, name=name, reset=True) for name, bit in kinds.items()
        )
        for at, port in enumerate(plan.ports.loads_of(self._ports)[: len(addresses)]):
            m.d.comb += [
                port.request.valid.eq(is_cells if at < len(plan.stencil.sources) else is_header),
                port.request.payload.address.eq(addresses[at]),
                port.request.payload.enable.eq(enables[at]),
            ]
        m.d.comb += [queue.i.valid.eq(is_issued), queue.i.payload.eq(Cat(is_cells, is_header, *own))]
        return through(m, queue.o, arriving=Buffer(len(queue.o.payload)))

    def _feed(self, requested: Any, has_room: hdl.Value, head: Mapping[str, Any]) -> None:
        """Joins the responses into words for the chain."""
        m, plan, stencil = self.m, self._plan, self._plan.stencil
        is_cells, is_header, active = requested.payload[:3]
        words = {IS_CELLS: is_cells, IS_HEADER: is_header, plan.step.announced[stencil.active]: active}
        takes, arrived = Signal(name="takes"), []
        loaded = [
            *(source.field for source in stencil.sources),
            *(plan.step.announced[x] for x in stencil.tables),
        ]
        for at, (field, port) in enumerate(zip(loaded, plan.ports.loads_of(self._ports), strict=False)):
            is_asked, bits = (
                is_cells if at < len(stencil.sources) else is_header,
                8 * plan.ports.loads[at].granule,
            )
            lanes = range(1 if field.is_uniform else plan.step.lanes)
            words[field] = Cat(port.response.payload[lane * bits :][: field.type.width] for lane in lanes)
            arrived.append(port.response.valid | ~is_asked)
            m.d.comb += port.response.ready.eq(takes & is_asked)
        m.d.comb += [takes.eq(Cat(requested.valid, has_room, *arrived).all()), requested.ready.eq(takes)]
        # The generated fields end both words, in the same order.
        word = Cat(*(words[field] for field in plan.step.word if field in words), requested.payload[3:])
        m.d.sync += [head["valid"].eq(takes), head["word"].eq(word)]

    def _store(self, tail: Mapping[str, Any]) -> hdl.Value:
        """Queues the cells that leave the chain, and stores them. Gives how many credits return."""
        m, plan, writer, writes = self.m, self._plan, self._writer, self._writes
        fields, latency = plan.step.unpacked(tail["word"]), plan.store_latency
        states = [state.source.field for state in plan.stencil.states]
        arrives = tail["valid"] & fields[IS_CELLS]
        stored = Signal(range(-plan.result_depth, 1), name="stored")
        oldest, newest = (Signal(range(plan.result_depth), name=name) for name in ("oldest", "newest"))
        word = Cat(fields[field] for field in states)
        queue = memory(m, "results", plan.result_depth, en=arrives, address=newest, word=word)
        is_read = delay_bit(m, writes, latency - 2, name="is_read", reset=True)
        is_due = delay_bit(m, is_read, 2, name="is_due", reset=True)
        freed = Signal(2, name="freed")
        m.d.comb += queue.addr.eq(oldest)
        m.d.sync += [
            stored.eq(stored + difference(writes, arrives)),
            newest.eq(newest + arrives),
            oldest.eq(oldest + is_read),
            freed.eq((tail["valid"] & ~fields[IS_CELLS]) + is_read),
        ]

        results = plan.writing.build(m, "places", {**self._settings, **writer.signals})
        results = [taps(m, each, latency - plan.writing.latency, name="place")[-1] for each in results]
        cells, rooms, lanes = taps(m, queue.data, 1, name="cells")[1], [], plan.step.lanes
        for at, (field, port) in enumerate(zip(states, plan.ports.stores_of(self._ports), strict=True)):
            address, is_any, *kept = results[at * (lanes + 2) :][: lanes + 2]
            size, width = plan.stencil.states[at].source.array.element_bytes, field.type.width
            elements = (
                resized(cells.word_select(lane, width), shape_of(field.type)) for lane in range(lanes)
            )
            depth = plan.ports.stores[at].depth
            credits, returned = Signal(range(-depth, 1), name=f"credits{at}", init=-depth), Signal(2)
            m.d.comb += [
                port.request.valid.eq(is_due & is_any),
                port.request.payload.address.eq(address),
                port.request.payload.data.eq(Cat(resized(x, hdl.unsigned(8 * size)) for x in elements)),
                port.request.payload.strobe.eq(Cat(bit.replicate(size) for bit in kept)),
            ]
            m.d.sync += [
                returned.eq(port.retired + (is_due & ~is_any)),
                credits.eq(credits + writes - returned),
            ]
            rooms.append(credits[-1])
            cells = cells[lanes * width :]
        m.d.comb += writes.eq(Cat(stored[-1], ~self._is_paused, *rooms).all())
        ends = writes & writer.ends_pass & writer.is_last
        m.d.comb += self._ports.done.eq(delay_bit(m, ends, latency + 1, name="ends", reset=True))
        return freed
