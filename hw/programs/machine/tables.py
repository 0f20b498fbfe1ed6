"""The table ports of an engine, and the load port that fills them all."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from amaranth import hdl
from amaranth.hdl import Cat, Const, Signal
from amaranth.lib import data, stream
from amaranth.utils import ceil_log2

from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit
from tailrace.hw.fabric.shared import Shared
from tailrace.hw.fabric.streams import Register, merge, moves, through
from tailrace.hw.programs.device.ports import ADDRESS_BITS
from tailrace.hw.programs.device.tables import LINES_BITS, MISS, Table
from tailrace.hw.programs.ir.statements import TableLoad
from tailrace.hw.programs.machine.pool import Pool, Reader
from tailrace.hw.programs.machine.signals import any_of, flag, resized
from tailrace.hw.programs.schedule.stages import Access


class Tables:
    """Pipelines add their uses, and `connect` then builds the rest, before the pool's."""

    def __init__(self, pool: Pool) -> None:
        self._pool, design = pool, pool.design
        kinds = {x: Shared(partial(Table, x, design.memory), f"table_{x.width}") for x in design.table_ports}
        self.ports: list[Any] = [kinds[port].instance() for port in design.table_ports]
        self._requests = [
            {name: pool.bus(f"table{k}_{name}", field.width) for name, field in port.request}
            for k, port in enumerate(design.table_ports)
        ]
        self.flushes = [pool.bus(f"table{k}_flush", len(table.lag)) for k, table in enumerate(self.ports)]
        self.takers: list[list[hdl.Value]] = [[] for _ in self.ports]
        self.field = cache(self._field)

    def request(self, number: int, select: hdl.Value, access: Access, read: Reader) -> None:
        """A word's request. Its key counts words through memory, so the rows of one array do not collide.

        The last word of a row may lie close to the first of the next, which therefore gets a far key.
        """
        load, buses = access.first, self._requests[number]
        assert isinstance(load, TableLoad)
        address, bits = resized(read(access.address), hdl.unsigned(ADDRESS_BITS)), len(buses["key"].payload)
        key = resized(address[access.bytes.bit_length() - 1 :], hdl.unsigned(bits))
        buses["address"].drive(select, address)
        buses["key"].drive(select, Cat(key[:-1], key[-1] ^ read(load.begins_row)))
        buses["lines"].drive(select, -(-access.bytes // self._pool.design.memory.line_bytes))
        buses["enable"].drive(select, read(load.when))

    def connect(self) -> None:
        """Call this once all pipelines are there."""
        m = self._pool.m
        for k, (table, buses, takers) in enumerate(zip(self.ports, self._requests, self.takers, strict=True)):
            m.submodules[f"table{k}"] = table
            m.d.comb += [
                table.flush.eq(self.flushes[k].valid),
                table.lag.eq(self.flushes[k].payload),
                table.request.valid.eq(buses["address"].valid),
                *(table.request.payload[name].eq(bus.payload) for name, bus in buses.items()),
                table.response.ready.eq(any_of(takers)),
            ]
        if self.ports:
            self._fill(self._pool.fill_port, self._misses(self.ports))

    def _field(self, number: int, start: int, shape: hdl.Shape) -> hdl.Value:
        """Some bits of a table's word."""
        return resized(self.ports[number].word[start : start + shape.width], shape)

    def _misses(self, tables: Sequence[Any]) -> Any:
        """Those of all tables in turn, each with its table's number."""
        m, sources = self._pool.m, []
        layout = data.StructLayout({**MISS.members, "table": ceil_log2(max(len(tables), 2))})
        for k, table in enumerate(tables):
            own = through(m, table.misses, **{f"table{k}_miss": Register(MISS)})
            sources.append(source := stream.Signature(layout).create(path=(f"table{k}_numbered",)))
            m.d.comb += [
                source.valid.eq(own.valid),
                source.payload.eq(Cat(own.payload, Const(k, layout["table"].width))),
                own.ready.eq(source.ready),
            ]
        return merge(m, sources, name="table_misses")

    def _fill(self, port: Any, misses: Any) -> None:
        """Requests a line of a missed word in each cycle, and hands each to its table as it comes."""
        m, memory = self._pool.m, self._pool.design.memory
        tag = data.StructLayout({"line": LINES_BITS, "is_last": 1, "table": len(misses.payload.table)})
        m.submodules.fill_tags = tags = ResultQueue(tag, depth=memory.depth)
        word, line = Signal(misses.payload.shape(), name="fill_word"), Signal(LINES_BITS, name="fill_line")
        is_busy, is_last = Signal(name="fill_is_busy"), Signal(name="fill_is_last")
        asks = is_busy & tags.room
        m.d.comb += [tags.reserve.eq(asks), misses.ready.eq(~is_busy | asks & is_last)]
        with m.If(misses.ready):
            m.d.sync += [is_busy.eq(misses.valid), word.eq(misses.payload), line.eq(0)]
            m.d.sync += is_last.eq(misses.payload.lines == 1)
        with m.Elif(asks):
            m.d.sync += [word.address.eq(word.address + memory.line_bytes), line.eq(line + 1)]
            m.d.sync += [word.lines.eq(word.lines - 1), is_last.eq(word.lines == 2)]
        has_asked = flag(m, "fill_has_asked", asks)
        m.d.comb += [
            port.request.valid.eq(has_asked),
            port.request.payload.address.eq(delay(m, word.address, 1, name="fill_address")),
            port.request.payload.enable.eq(1),
            tags.i.valid.eq(has_asked),
            tags.i.payload.eq(delay(m, Cat(line, is_last, word.table), 1, name="fill_tag")),
            port.response.ready.eq(1),
            tags.o.ready.eq(port.response.valid),
        ]
        comes = delay_bit(m, moves(port.response), 1, name="fill_comes", reset=True)
        own, bits = (
            registered(m, tags.o.payload, name="fill_own"),
            delay(m, port.response.payload, 1, name="fill"),
        )
        for k, table in enumerate(self.ports):
            m.d.comb += [
                table.fill.valid.eq(comes & (own.table == k)),
                table.fill.payload.eq(Cat(own.line, own.is_last, bits)),
            ]
