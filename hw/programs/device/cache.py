"""An in-order cache that takes an access in every cycle, however many misses are under way.

It is built as in Igehy, Eldridge and Proudfoot, "Prefetching in a Texture Cache Architecture": the tags are
checked and updated at the front, where misses are sent to memory, and the data are read and written behind a
queue that covers the memory's latency. So the tags describe the future of the data.

It is direct-mapped and writes through. A load, or a store of a whole line, takes the line's place; a store of
less changes the line only if it is there. So no store reads memory, and an entry's new tag never depends on
its old one. Stores go to memory from the front. Reads and writes on AXI are not ordered, so a table keeps the
stamp of the latest write to each of its slots, and a miss waits if that write is still under way.
"""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.elastic import ResultQueue, delay_bit, difference
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.streams import moves
from tailrace.hw.fabric.tags import look_up
from tailrace.hw.programs.device.master import FIRST_STAMP, STAMP_BITS, Master
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.progress import progress_members


class Cache(wiring.Component):
    """Serves each `access` in order. It is empty after a reset.

    Each access needs an earlier `reserve` while there was `room`, and a store also a `reserve_store` while
    there was `store_room`. One with neither `is_load` nor `is_store` is answered with junk. The `ticket` of
    each but a store comes back on `announced`, and in the next cycle its line is on `answer`. Nothing can
    hold up an answer, so the cache never waits for anything but memory.

    `fetches` is high for a cycle at each miss, and `fails` at each error response to a read or to a write.
    `is_idle` says that all accesses reserved before this cycle are served and in memory.
    """

    def __init__(self, plan: MemoryPlan, ticket_bits: int) -> None:
        self._plan = plan
        self._header = data.StructLayout(
            {"line": plan.line_address_bits, "ticket": ticket_bits, "is_load": 1, "is_store": 1}
        )
        access = data.StructLayout(
            {"header": self._header, "data": plan.line_bits, "strobe": plan.line_bytes}
        )
        super().__init__(
            {
                "room": Out(1),
                "store_room": Out(1),
                "reserve": In(1),
                "reserve_store": In(1),
                "access": In(stream.Signature(access, always_ready=True)),
                "announced": Out(stream.Signature(ticket_bits, always_ready=True)),
                "answer": Out(plan.line_bits),
                "fetches": Out(1),
                "fails": Out(2),
                "is_idle": Out(1),
                **progress_members(plan),
                "banks": Out(plan.bank.bank).array(plan.dram.banks),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        m.submodules.master = master = Master(plan)
        operation = data.StructLayout(
            {"index": plan.index_bits, "ticket": len(self.announced.payload)}
            | {"is_miss": 1, "is_store": 1, "is_kept": 1}
        )
        m.submodules.queue = queue = ResultQueue(operation, depth=plan.in_flight, burst=2)
        if plan.overlaps:
            wiring.connect(m, wiring.flipped(self.progress), master.progress)
        for inner, outer in zip(master.banks, self.banks, strict=True):
            wiring.connect(m, inner, wiring.flipped(outer))

        access = registered(m, self.access.payload, name="access")
        is_valid = delay_bit(m, self.access.valid, 1, name="is_valid", reset=True)
        header, index = access.header, _fold(access.header.line, plan.index_bits)
        stores, is_whole = is_valid & header.is_store, access.strobe.all()
        allocates = is_valid & header.is_load | stores & is_whole
        is_hit = look_up(m, header.line, index, allocates, registers=plan.ram_registers)

        # A reservation comes late in its cycle, so it counts in the next. The queue keeps a credit for it.
        was_reserved = delay_bit(m, self.reserve, 1, name="was_reserved", reset=True)
        lag = 1 + plan.ram_registers
        checked = registered(m, header, lag, name="checked")
        m.d.comb += [
            self.room.eq(queue.room),
            self.store_room.eq(master.room),
            queue.reserve.eq(was_reserved),
            master.reserve.eq(self.reserve_store),
            master.store.valid.eq(stores),
            master.store.payload.eq(Cat(header.line, access.data, access.strobe)),
            self.fails.eq(master.fails),
            queue.i.valid.eq(delay_bit(m, is_valid, lag, name="is_checked", reset=True)),
            queue.i.payload.index.eq(delay(m, index, lag, name="index")),
            queue.i.payload.ticket.eq(checked.ticket),
            queue.i.payload.is_miss.eq(checked.is_load & ~is_hit),
            queue.i.payload.is_store.eq(checked.is_store),
            queue.i.payload.is_kept.eq(is_hit | delay(m, is_whole, lag, name="is_whole")),
        ]
        m.d.sync += self.fetches.eq(queue.i.valid & queue.i.payload.is_miss)
        issued = self._fetch(m, master, header.line, stores)
        self._serve(m, queue.o, master.store, master.fills)

        reserved = Signal(range(plan.in_flight + 1))
        m.d.sync += [
            reserved.eq(reserved + difference(was_reserved, moves(queue.o))),
            self.is_idle.eq(
                ~self.reserve & ~was_reserved & (reserved == 0) & (issued == master.acknowledged)
            ),
        ]
        return m

    def _fetch(self, m: Module, master: Master, line: Value, stores: Value) -> Value:
        """Hands each miss to the master with the write that it must wait for. Gives the next stamp.

        The table is never cleared: junk in it can only make a miss wait for a write that it need not.
        """
        plan = self._plan
        issued, slot = Signal(STAMP_BITS, init=FIRST_STAMP), _fold(line, exact_log2(plan.stamp_slots))
        writes = delay_bit(m, stores, 1, name="writes_stamp", reset=True)
        written_slot = delay(m, slot, 1, name="slot")
        m.d.sync += issued.eq(issued + writes)
        stamps = memory(m, "stamps", plan.stamp_slots, en=writes, address=written_slot, word=issued)
        m.d.comb += stamps.addr.eq(slot)

        is_forwarded = delay(m, writes & (written_slot == slot), 1, name="is_forwarded")
        latest = Mux(is_forwarded, delay(m, issued, 1, name="previous"), stamps.data)
        stamp = delay(m, latest, 1, name="stamp")
        # Both are counted from the oldest write that is under way.
        place = delay(m, (stamp - master.acknowledged)[:STAMP_BITS], 1, name="place")
        under_way = delay(m, (issued - master.acknowledged)[:STAMP_BITS], 1, name="under_way")
        m.d.comb += [
            master.fetch.valid.eq(
                delay_bit(m, self.fetches, 1 - plan.ram_registers, name="is_due", reset=True)
            ),
            master.fetch.payload.line.eq(delay(m, line, 3, name="missed")),
            master.fetch.payload.is_stale.eq(place < under_way),
            master.fetch.payload.stamp.eq(delay(m, stamp, 1, name="awaited")),
        ]
        return issued

    def _serve(self, m: Module, operations: Any, stored: Any, fills: Any) -> None:
        """The data's side. A miss writes its line and reads it back in the same cycle."""
        plan, operation = self._plan, operations.payload
        m.d.comb += [
            fills.ready.eq(operations.valid & operation.is_miss),
            operations.ready.eq(fills.valid | ~operation.is_miss),
        ]
        head, tail = (Signal(range(plan.in_flight), name=name) for name in ("head", "tail"))
        following = Mux(operations.valid & operation.is_store, head + 1, head)
        m.d.sync += [head.eq(following), tail.eq(tail + stored.valid)]
        word = Cat(stored.payload.data, stored.payload.strobe)
        stores = memory(m, "stores", plan.in_flight, en=stored.valid, address=tail, word=word)
        m.d.comb += stores.addr.eq(following)

        index = delay(m, operation.index, 1, name="served")
        changes = operations.valid & operation.is_store & operation.is_kept
        strobe = Mux(changes, stores.data[plan.line_bits :], 0) | moves(fills).replicate(plan.line_bytes)
        line = Mux(operation.is_store, stores.data[: plan.line_bits], fills.payload)
        m.submodules.lines = lines = Memory(shape=plan.line_bits, depth=plan.lines, init=[])
        write = lines.write_port(granularity=8)
        read = lines.read_port(transparent_for=[write])
        m.d.comb += [
            write.addr.eq(index),
            write.en.eq(delay(m, strobe, 1, name="strobe")),
            write.data.eq(delay(m, line, 1, name="line")),
            read.addr.eq(index),
            self.announced.valid.eq(
                delay_bit(m, moves(operations) & ~operation.is_store, 2, name="is_read", reset=True)
            ),
            self.announced.payload.eq(delay(m, operation.ticket, 2, name="ticket")),
            self.answer.eq(delay(m, read.data, 1, name="answer")),
        ]


def _fold(line: Value, bits: int) -> Value:
    """The exclusive or of a line address's pieces, so that strides of powers of two spread out."""
    folded = line[:bits]
    for low in range(bits, len(line), bits):
        folded = folded ^ line[low : low + bits]
    return folded
