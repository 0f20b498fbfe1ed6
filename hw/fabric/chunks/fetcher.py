"""Chunks by id, fetched into device memory long before they are used."""

from typing import Any

from amaranth.hdl import Cat, Module, Mux, ShapeLike, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.chunks.plan import FIRST_SERIAL, REGION, RETURN, SERIAL_BITS, SLOT_BITS, PortPlan
from tailrace.hw.fabric.chunks.store import ID_BITS
from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.elastic import Buffer, difference
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.streams import fifo, held, moves

_LENT_BITS = 20  # of a count of handles, which is more than all queues hold


class Fetcher(wiring.Component):
    """Turns each id on `i` into a handle on `o`, in order, at one a cycle. Up to `ahead` wait in between.

    A chunk that must be fetched takes the next slot of the region, which is a ring, and so evicts the oldest.
    With `is_cached`, a directory finds a chunk again while it is among the latest half of the ring. Requests
    may fill the other half, so no slot is overwritten while a handle to it is out. Each handle must come back
    on one of the `returns`, in any order. It rests while `clear` is high.

    Each fetch has a serial number. None is given twice, even after a reset, so no memory that is keyed by
    serials ever needs clearing.
    """

    def __init__(
        self, plan: PortPlan, payload: ShapeLike, *, slots: int, ahead: int, is_cached: bool, users: int
    ) -> None:
        self._slots, self._ahead, self._is_cached = slots, ahead, is_cached
        self._index_bits, self._in_place = exact_log2(slots), plan.in_place
        # `age` is how many chunks were fetched from this one on, before it was asked for again.
        self._waiting = data.StructLayout(
            {"has_chunk": 1, "is_miss": 1, "age": self._index_bits * is_cached, "payload": payload}
        )
        asked = data.StructLayout({"has_chunk": 1, "id": ID_BITS, "payload": payload})
        self._serial = Signal(SERIAL_BITS, init=FIRST_SERIAL, name="next_serial", reset_less=True)
        self._issues = Signal(name="issues")
        super().__init__(
            {
                "clear": In(1),
                "region": In(REGION),
                "channel": Out(plan.channel),
                "i": In(stream.Signature(asked)),
                "o": Out(stream.Signature(plan.handle(payload))),
                "returns": In(data.ArrayLayout(RETURN, users)),
                "is_starved": Out(1),
                "is_moving": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, channel = Module(), self.channel
        m.submodules.waiting = waiting = fifo(self._waiting, self._ahead)
        m.submodules.requests = requests = Buffer(channel.requests.payload.shape())
        wiring.connect(m, requests.o, wiring.flipped(channel.requests))

        # It is negative while the ring has room.
        shortfall = Signal(range(-self._slots, 1), reset_less=True)
        flows, is_full, is_miss = Signal(), Signal(), Signal()
        asked, serial = self._look_up(m, flows, is_full, is_miss)
        may_fetch = shortfall[-1] & requests.i.ready
        m.d.comb += [
            flows.eq(~is_full | waiting.i.ready & (~is_miss | may_fetch)),
            self.i.ready.eq(flows),
            waiting.i.valid.eq(is_full & (~is_miss | may_fetch)),
            waiting.i.payload.has_chunk.eq(asked.has_chunk),
            waiting.i.payload.is_miss.eq(is_miss),
            waiting.i.payload.age.eq(Mux(is_miss, 0, self._serial - serial)),
            waiting.i.payload.payload.eq(asked.payload),
            self._issues.eq(is_full & is_miss & may_fetch & waiting.i.ready),
            requests.i.valid.eq(self._issues),
            requests.i.payload.eq(asked.id),
            channel.region.eq(self.region),
            channel.serial.eq(self._serial),
            self.is_moving.eq(moves(self.i) | moves(self.o) | channel.arrivals.valid),
        ]
        with m.If(self._issues):
            m.d.sync += self._serial.eq(self._serial + 1)
        released = self._release(m, self._hand_out(m, waiting.o))
        with m.If(self.clear):
            m.d.sync += shortfall.eq(-1 - (self.region.mask >> self._is_cached))
        with m.Else():
            m.d.sync += shortfall.eq(shortfall - released + self._issues)
        return m

    def _slot(self, serial: Value) -> Value:
        return (self.region.base + (serial[: self._index_bits] & self.region.mask))[:SLOT_BITS]

    def _look_up(self, m: Module, flows: Value, is_full: Value, is_miss: Value) -> tuple[Any, Value]:
        """Drives the stage that decides. Gives its word of `i` and, unless that is a miss, the serial."""
        asked, is_valid, is_hit, serial = self.i.payload, self.i.valid, 0, self._serial
        if self._is_cached:
            entry = data.StructLayout({"id": ID_BITS - self._index_bits, "serial": SERIAL_BITS})
            m.submodules.directory = directory = Memory(shape=entry.size, depth=self._slots, init=[])
            write, read = directory.write_port(), directory.read_port()
            m.d.comb += [read.addr.eq(asked.id), read.en.eq(flows)]
            for stage in range(2):
                asked = held(m, asked, flows, name=f"asked{stage}")
                is_valid = held(m, is_valid, flows, name=f"is_valid{stage}", reset=True)
            found = entry(held(m, read.data, flows, name="found"))
            is_hit = (found.id == asked.id[self._index_bits :]) & (found.serial >= self._oldest(m))
            serial = held(m, found.serial, flows, name="serial")
        decided = held(m, asked, flows, name="decided")
        m.d.comb += [
            is_full.eq(held(m, is_valid, flows, name="is_decided", reset=True)),
            is_miss.eq(held(m, asked.has_chunk & ~Value.cast(is_hit), flows, name="misses")),
        ]
        if self._is_cached:
            m.d.comb += [
                write.en.eq(self._issues),
                write.addr.eq(decided.id),
                write.data.eq(Cat(decided.id[self._index_bits :], self._serial)),
            ]
        return decided, serial

    def _oldest(self, m: Module) -> Value:
        """The earliest serial that may be used again. The lookup sees it a fetch late, so it spares one."""
        oldest = Signal(SERIAL_BITS, reset_less=True)
        growth = Signal(range(-1, self._slots), reset_less=True)
        with m.If(self.clear):
            m.d.sync += [oldest.eq(self._serial), growth.eq((self.region.mask >> 1) - 1)]
        with m.Elif(self._issues & growth[-1]):
            m.d.sync += oldest.eq(oldest + 1)
        with m.Elif(self._issues):
            m.d.sync += growth.eq(growth - 1)
        return oldest

    def _hand_out(self, m: Module, waiting: Any) -> Value:
        """Drives `o` but for its epoch, and gives whether that handle's chunk was fetched for it."""
        # It is negative while chunks have arrived whose handles are still waiting.
        arrived, fetched = Signal(range(-self._slots, 1)), Signal(SERIAL_BITS, reset_less=True)
        flows = ~self.o.valid | self.o.ready
        is_here = waiting.valid & (~waiting.payload.is_miss | arrived[-1])
        passes = is_here & flows & waiting.payload.is_miss
        m.d.comb += waiting.ready.eq(is_here & flows)
        m.d.sync += [
            arrived.eq(arrived + difference(passes, self.channel.arrivals.valid)),
            self.is_starved.eq(waiting.valid & ~is_here),
        ]
        with m.If(self.clear):
            m.d.sync += fetched.eq(self._serial)
        with m.Elif(passes):
            m.d.sync += fetched.eq(fetched + 1)

        arrivals, handle = self.channel.arrivals, self.o.payload
        landing = Signal(self._index_bits, reset_less=True)
        with m.If(self.clear):
            m.d.sync += landing.eq(self._serial)
        with m.Elif(arrivals.valid):
            m.d.sync += landing.eq(landing + 1)
        sizes = Value.cast(arrivals.payload)
        table = memory(m, "sizes", self._slots, en=arrivals.valid, address=landing, word=sizes)
        head, serial, is_valid = waiting.payload, (fetched - waiting.payload.age)[:SERIAL_BITS], is_here
        for stage in range(3):
            head, serial = (
                held(m, head, flows, name=f"head{stage}"),
                held(m, serial, flows, name=f"its{stage}"),
            )
            is_valid = held(m, is_valid, flows, name=f"has_head{stage}", reset=True)
            if stage == 0:
                m.d.comb += [table.addr.eq(serial), table.en.eq(flows)]
            elif stage == 1 and not self._in_place:
                m.d.comb += handle.slot.eq(held(m, self._slot(serial), flows, name="slot"))
        entry = Cat(handle.words, handle.tail, *[handle.slot] * self._in_place)
        m.d.comb += [
            self.o.valid.eq(is_valid),
            entry.eq(held(m, table.data, flows, name="size")),
            handle.has_chunk.eq(head.has_chunk),
            handle.serial.eq(serial),
            handle.payload.eq(head.payload),
        ]
        return head.is_miss

    def _release(self, m: Module, is_miss: Value) -> Value:
        """How many slots become free in this cycle.

        Handles are lent in two epochs by turns. When all of the earlier one are back, the slots that were
        fetched in it are free, and the present one ends.
        """
        epoch, is_settled, has_lent = self.o.payload.epoch, Signal(), Signal(2)
        lends = moves(self.o)
        lent = [Signal(_LENT_BITS, name=f"lent{k}") for k in range(2)]
        for k, count in enumerate(lent):
            back = sum(each.valid & (each.epoch == k) for each in self.returns)
            m.d.sync += count.eq(
                count - delay(m, Mux(self.clear, 0, back), 1, name=f"back{k}") + (lends & (epoch == k))
            )
        turns = is_settled & has_lent.any()
        m.d.sync += is_settled.eq(~turns & Mux(epoch, lent[0] == 0, lent[1] == 0))

        present, earlier, released = (
            Signal(range(self._slots + 1), name=name, reset_less=True)
            for name in ("present", "earlier", "released")
        )
        parity = Signal()
        m.d.comb += epoch.eq(parity)
        m.d.sync += [
            released.eq(0),
            present.eq(present + (lends & is_miss)),
            has_lent[0].eq(has_lent[0] | lends),
        ]
        with m.If(self.clear):
            m.d.sync += [Cat(present, earlier, has_lent, *lent).eq(0)]
        with m.Elif(turns):
            m.d.sync += [
                parity.eq(~parity),
                released.eq(earlier),
                earlier.eq(present + (lends & is_miss)),
                present.eq(0),
                has_lent.eq(Cat(0, has_lent[0] | lends)),
            ]
        return released
