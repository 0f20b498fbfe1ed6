"""The DMA engine, which copies an array between device memory and its room, several rows at a time."""

import functools
from typing import Any, NamedTuple

from amaranth import hdl
from amaranth.hdl import Cat, Const, Module, Signal

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.elastic import delay_bit
from tailrace.hw.programs.coprocessors.products.core import semaphore
from tailrace.hw.programs.coprocessors.products.walker import Level, Points, Walker
from tailrace.hw.programs.coprocessors.resident.encoding import TransferFields, transfer_widths
from tailrace.hw.programs.coprocessors.resident.plan import TILE_STAGE, Plan
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import LoadPort, StorePort
from tailrace.hw.programs.ir.values import ADDRESS, BOOL, Integer, minimum, symbol, within, wrap

STORE_DEPTH = 32
"""Requests that may be on their way from the grid, or wait in a store port."""


class Step(NamedTuple):
    """A group of rows of one `tile`, from that `lane` on. It is written from the `rows`, or read."""

    writes: hdl.Value
    reads: hdl.Value
    tile: hdl.Value
    lane: hdl.Value
    rows: list[hdl.Value]
    is_done: hdl.Value


class Transfers:
    """It has a load port and a store port for each row of a group."""

    def __init__(self, plan: Plan, memory: MemoryPlan) -> None:
        self._plan, self._depth, self._size = plan, memory.depth, plan.units.element_bytes
        width = 8 * self._size * plan.side
        self.loads = (LoadPort(width, self._size, memory.depth, coalesce=True, straddles=True),) * plan.group
        self.stores = (StorePort(width, STORE_DEPTH, self._size),) * plan.group
        widths = transfer_widths(plan)._asdict()
        self._given = TransferFields(**{x: symbol(x, Integer.of(n, signed=False)) for x, n in widths.items()})

        *_, address, stride, rows, columns, base, pitch = self._given
        row, column = (symbol(name, Integer(0, plan.length - 1)) for name in ("row", "column"))
        ends = symbol("ends_rows", BOOL), symbol("ends_row", BOOL)
        self._levels = [
            Level(row, ends[0], rows, step=plan.group),
            Level(column, ends[1], columns, step=plan.side),
        ]
        tile = base + (row >> plan.side_bits) * pitch + (column >> plan.side_bits)
        self._tags = (
            wrap(tile, Integer.of(plan.address_bits, signed=False)),
            row & plan.side - 1,
            within(minimum(columns - column, plan.side), Integer(0, plan.side)),
            ends[0] & ends[1],
        )
        first = address + row * stride + self._size * column
        self._accesses = [
            (wrap(first + k * stride, ADDRESS), (row + k < rows) & (columns > 0)) for k in range(plan.group)
        ]

    @functools.cached_property
    def walker(self) -> Walker:
        """Its counters."""
        requests = [x for access in self._accesses for x in access]
        outputs, timing = [*self._tags, *requests], self._plan.units.timing
        return Walker((), self._levels, outputs, timing, requests=requests, depth=self._depth)

    def place(
        self, m: Module, core: Any, given: TransferFields[hdl.Value], begins: hdl.Value, read: list[Signal]
    ) -> Step:
        """Drives the core's ports. The rows that a step has `read` come a cycle after their tile."""
        side, size, width, latency = (
            self._plan.side,
            self._size,
            self._plan.units.element.width,
            TILE_STAGE + 1,
        )
        parameters = dict(zip(self._given, given, strict=True))
        steps, requests = self.walker.place(m, "transfer", Points(begins, Signal(), {}), parameters)
        tile, lane, count, is_final = (steps.signals[x] for x in self._tags)
        loads, stores = (
            [getattr(core, f"{x}_{k}") for k in range(self._plan.group)] for x in ("load", "store")
        )
        writes, reads = Signal(name="transfer_writes"), Signal(name="transfer_reads")
        rooms = [
            semaphore(m, f"store{k}_room", STORE_DEPTH, STORE_DEPTH, take=reads, give=port.retired)
            for k, port in enumerate(stores)
        ]
        m.d.comb += [
            writes.eq(Cat(steps.valid, [port.response.valid for port in loads]).all()),
            reads.eq(Cat(steps.valid, given.stores, rooms).all()),
            steps.ready.eq(writes | reads),
        ]
        is_stored = delay_bit(m, reads, latency, name="transfer_stores", reset=True)
        count = delay(m, count, latency - 1, name="transfer_count")
        for k, ((address, enable), load, store) in enumerate(zip(self._accesses, loads, stores, strict=True)):
            is_row = delay(m, steps.signals[enable], latency - 1, name=f"store{k}_is_row")
            strobes = delay(m, Cat(is_row & (count > at) for at in range(side)), 1, name=f"store{k}_strobes")
            padded = (Cat(read[k].word_select(at, width), Const(0, 8 * size - width)) for at in range(side))
            m.d.comb += [
                load.request.valid.eq(requests.valid & given.loads),
                load.request.payload.address.eq(requests.signals[address]),
                load.request.payload.enable.eq(requests.signals[enable]),
                load.response.ready.eq(writes),
                store.request.valid.eq(is_stored),
                store.request.payload.address.eq(
                    delay(m, steps.signals[address], latency, name=f"store{k}_address")
                ),
                store.request.payload.strobe.eq(Cat(bit.replicate(size) for bit in strobes)),
                store.request.payload.data.eq(Cat(padded)),
            ]
        rows = [
            Cat(x.response.payload.word_select(at, 8 * size)[:width] for at in range(side)) for x in loads
        ]
        is_done = delay_bit(m, steps.ready & is_final, latency, name="transfer_ends", reset=True)
        # An array without elements has no room, though its walk has a step.
        return Step(writes & steps.signals[self._accesses[0][1]], reads, tile, lane, rows, is_done)
