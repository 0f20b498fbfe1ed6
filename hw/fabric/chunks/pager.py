"""A page cache between an AXI4 manager and a distant store, with its pages, or *chunks*, in device memory.

Two tables translate a burst's address: the first gives the slot into which that chunk was last fetched, and
the second says what the slot holds now. A read of a chunk that is not there fetches it by DMA. A write goes
through to the store without waiting for it, and also to the slot if the chunk has one; so no chunk is ever
dirty. A prefetch script in the store names chunks and slots ahead of need. It affects only speed.
"""

import enum
from typing import Any

from amaranth.hdl import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from tailrace.hw.fabric.chunks.paging import (
    COUNT_BITS,
    ENTRY,
    QUEUE_DEPTH,
    RESPONSES,
    SERIAL_BITS,
    SETTINGS,
    STATUS,
    PagerPlan,
)
from tailrace.hw.fabric.delay import delay, registered
from tailrace.hw.fabric.dram import LENGTH_BITS
from tailrace.hw.fabric.elastic import Buffer, Fifo, delay_bit, difference
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.streams import Register, fifo, held, moves, through


class Pager(wiring.Component):
    """Serves `inner`'s bursts, none of which may cross a chunk, in order and at up to one a cycle.

    A write is acknowledged once later reads will see it. The script is followed from a reset until `stops`,
    and `settings` keep still meanwhile. `is_idle` says that the store has all writes, and owes no read.
    Error responses are not passed on to `inner`: watch the two buses for them.
    """

    def __init__(self, plan: PagerPlan) -> None:
        self._plan = plan
        super().__init__(
            {
                "inner": In(plan.bank.bank),
                "store": Out(plan.bank.bank),
                "memory": Out(plan.bank.bank),
                "settings": In(SETTINGS),
                "stops": In(1),
                "is_idle": Out(1),
                "status": Out(STATUS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan = Module(), self._plan
        m.submodules.table = table = _PageTable(plan)
        m.submodules.script = script = _ScriptReader(plan)
        m.submodules.mover = mover = _Mover(plan)
        for name in "store", "memory":
            wiring.connect(m, getattr(mover, name), wiring.flipped(getattr(self, name)))
        wiring.connect(m, mover.script, script.words)
        inner, found = self.inner, table.o.payload
        for own, outer in (mover.r, inner.read.r), (mover.w, inner.write.w), (mover.b, inner.write.b):
            wiring.connect(m, own, wiring.flipped(outer))

        ar, aw, is_changing = inner.read.ar, inner.write.aw, Signal()
        is_ready = table.o.valid & Mux(found.is_present, found.has_arrived, found.burst.is_write)
        m.d.comb += [
            table.i.valid.eq(ar.valid | aw.valid),
            table.i.payload.eq(Cat(Mux(aw.valid, aw.payload, ar.payload), aw.valid)),
            aw.ready.eq(table.i.ready),
            ar.ready.eq(table.i.ready & ~aw.valid),
            mover.access.valid.eq(is_ready & ~is_changing),
            mover.access.payload.eq(found),
            table.o.ready.eq(moves(mover.access)),
            table.replays.eq(is_changing),
            table.arrives.eq(mover.arrives),
            script.settings.eq(self.settings),
            script.used.eq(Mux(table.o.valid & found.is_present, found.number, 0)),
        ]
        self._allocate(m, table, script, mover, is_changing)
        m.d.sync += self.is_idle.eq(mover.is_idle & ~is_changing)
        with m.If(table.o.valid):
            m.d.sync += self.status.awaits_reads.eq(~is_ready)
        return m

    def _allocate(self, m: Module, table: Any, script: Any, mover: Any, is_changing: Signal) -> None:
        """Starts one fetch at a time: of more script, or else of its next entry, or else for a miss.

        Meanwhile no access is served. A fetch waits while it might overtake a write to its chunk.
        """
        plan, found, entry = self._plan, table.o.payload, script.entries.payload
        is_miss = table.o.valid & ~found.is_present & ~found.burst.is_write
        is_free, spare = ~is_changing & mover.fetch.ready, Signal(plan.slot_bits)
        m.d.comb += [
            script.requests.ready.eq(is_free & ~self.stops),
            script.entries.ready.eq(script.requests.ready & ~script.requests.valid),
        ]
        follows = moves(script.requests) | moves(script.entries)
        misses = is_free & is_miss & ~follows & (script.is_paused | self.stops)
        with m.If(misses):
            m.d.sync += spare.eq(Mux(spare + 1 >= self.settings.spare, 0, spare + 1))

        fetch, is_checked = Signal(_fetch_layout(plan), reset_less=True), Signal()
        number = held(m, Mux(follows, entry.number, 0), ~is_changing, name="number")
        with m.If(~is_changing):
            scripted = Mux(script.requests.valid, script.requests.payload, entry.chunk)
            m.d.sync += [
                is_changing.eq(follows | misses),
                fetch.chunk.eq(Mux(follows, scripted, found.burst.addr[plan.offset_bits :])),
                fetch.slot.eq(Mux(follows, entry.slot, spare)),
                fetch.is_script.eq(moves(script.requests)),
            ]
        with m.Elif(is_checked):
            m.d.sync += is_changing.eq(0)
        is_stale = mover.is_writing & (mover.lowest <= fetch.chunk) & (fetch.chunk <= mover.highest)
        m.d.sync += [
            is_checked.eq(is_changing & ~is_checked & ~is_stale),
            self.status.awaits_writes.eq(is_changing & is_stale | self.stops & mover.is_writing),
            self.status.misses.eq(misses),
        ]
        m.d.comb += [
            mover.fetch.valid.eq(is_checked),
            mover.fetch.payload.eq(fetch),
            table.enters.valid.eq(is_checked & ~fetch.is_script),
            table.enters.payload.eq(Cat(fetch.chunk, fetch.slot, number)),
        ]


def _burst_layout(plan: PagerPlan) -> data.StructLayout:
    return data.StructLayout({"addr": plan.bank.address_bits, "len": LENGTH_BITS, "is_write": 1})


def _found_layout(plan: PagerPlan) -> data.StructLayout:
    """A burst with its slot, and the `number` of the script's entry that filled that, or else 0."""
    fields = {"slot": plan.slot_bits, "number": COUNT_BITS, "is_present": 1, "has_arrived": 1}
    return data.StructLayout({"burst": _burst_layout(plan), **fields})


def _fetch_layout(plan: PagerPlan) -> data.StructLayout:
    return data.StructLayout({"chunk": plan.chunk_bits, "slot": plan.slot_bits, "is_script": 1})


class _PageTable(wiring.Component):
    """Looks up each burst of `i`, in a pipeline that cannot stall.

    If `o` is not taken at once, or at `replays`, all bursts that have not been taken are looked up again. A
    chunk `enters` the tables only during a replay, and `arrives` later, in the same order.
    """

    _LATENCY = 6

    def __init__(self, plan: PagerPlan) -> None:
        self._plan = plan
        entry = data.StructLayout({"chunk": plan.chunk_bits, "slot": plan.slot_bits, "number": COUNT_BITS})
        super().__init__(
            {
                "i": In(stream.Signature(_burst_layout(plan))),
                "o": Out(stream.Signature(_found_layout(plan))),
                "replays": In(1),
                "enters": In(stream.Signature(entry, always_ready=True)),
                "arrives": In(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, found = Module(), self._plan, self.o.payload
        burst, new, enters = self._queue(m), self.enters.payload, self.enters.valid
        # Fetches from `first` on are this run's, and those before `arrived` are in device memory.
        serial, first, arrived = (
            Signal(SERIAL_BITS, init=1, name=name, reset_less=True) for name in ("serial", "first", "arrived")
        )
        has_begun = delay_bit(m, Const(1), 1, name="has_begun", reset=True)
        m.d.sync += [serial.eq(serial + enters), arrived.eq(arrived + self.arrives)]
        with m.If(~has_begun):
            m.d.sync += [first.eq(serial), arrived.eq(serial)]

        chunk, entries = burst.addr[plan.offset_bits :], 1 << plan.index_bits
        slots = memory(m, "slots", entries, en=enters, address=new.chunk[: plan.index_bits], word=new.slot)
        owners = memory(
            m, "owners", plan.slots, en=enters, address=new.slot, word=Cat(new.chunk, new.number, serial)
        )
        slot = delay(m, slots.data, 1, name="slot")
        layout = data.StructLayout({"chunk": plan.chunk_bits, "number": COUNT_BITS, "serial": SERIAL_BITS})
        owner, late = registered(m, layout(owners.data), name="owner"), registered(m, burst, 4, name="late")
        m.d.comb += [slots.addr.eq(chunk), owners.addr.eq(slot)]
        m.d.sync += [
            found.burst.eq(late),
            found.slot.eq(delay(m, slot, 2, name="late_slot")),
            found.number.eq(owner.number),
            found.is_present.eq((owner.chunk == late.addr[plan.offset_bits :]) & (owner.serial >= first)),
            found.has_arrived.eq(owner.serial < arrived),
        ]
        return m

    def _queue(self, m: Module) -> Any:
        """Keeps each burst until it is taken. Gives the one that begins its lookup."""
        layout = self.i.payload.shape()
        m.submodules.bursts = bursts = Memory(
            shape=layout.size, depth=QUEUE_DEPTH, init=[], attrs={"ram_style": "distributed"}
        )
        write, read = bursts.write_port(), bursts.read_port(domain="comb")
        head, issued, tail = (Signal(range(2 * QUEUE_DEPTH), name=x) for x in ("head", "issued", "tail"))
        valid, issues = Signal(self._LATENCY), issued != tail
        m.d.comb += [
            self.i.ready.eq((head ^ tail) != QUEUE_DEPTH),
            write.en.eq(moves(self.i)),
            write.addr.eq(tail),
            write.data.eq(self.i.payload),
            read.addr.eq(issued),
            self.o.valid.eq(valid[-1]),
        ]
        m.d.sync += [tail.eq(tail + moves(self.i)), head.eq(head + moves(self.o))]
        with m.If(self.replays | self.o.valid & ~self.o.ready):
            m.d.sync += [issued.eq(head), valid.eq(0)]
        with m.Else():
            m.d.sync += [issued.eq(issued + issues), valid.eq(Cat(issues, valid))]
        return registered(m, layout(read.data), name="burst")


class _ScriptReader(wiring.Component):
    """`requests` the script's chunks as it has room for their `words`, and offers each entry when it is due.

    Entries are numbered from 1. One is due once the highest number that has been `used` is within its lead.
    It `is_paused` if it has ended, or if its next entry is known not to be due.
    """

    def __init__(self, plan: PagerPlan) -> None:
        self._plan = plan
        super().__init__(
            {
                "settings": In(SETTINGS),
                "used": In(COUNT_BITS),
                "requests": Out(stream.Signature(plan.chunk_bits)),
                "words": In(stream.Signature(plan.bank.word_bits)),
                "entries": Out(stream.Signature(data.StructLayout({**ENTRY.members, "number": COUNT_BITS}))),
                "is_paused": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, count = Module(), self._plan, self.settings.entries
        words = through(m, self.words, buffer=fifo(plan.bank.word_bits, plan.script_words))
        m.submodules.head = head = Register(ENTRY)
        requested, taken, reached = (Signal(COUNT_BITS, name=x) for x in ("requested", "taken", "reached"))
        place = taken[: exact_log2(plan.bank.word_bits // ENTRY.size)]
        chunk_entries, room = plan.chunk_entries, (plan.script_words // plan.chunk - 1) * plan.chunk_entries
        is_ahead = (taken - reached)[:COUNT_BITS] > head.o.payload.lead + 1
        m.d.comb += [
            head.i.valid.eq(words.valid & (taken != count) & ~head.o.valid),
            head.i.payload.eq(words.payload.word_select(place, ENTRY.size)),
            words.ready.eq(head.i.valid & place.all()),
            head.o.ready.eq(moves(self.entries)),
            self.entries.payload.eq(Cat(head.o.payload, taken)),
            self.requests.payload.eq(self.settings.script + requested[exact_log2(chunk_entries) :]),
        ]
        has_room, used = (requested - taken)[:COUNT_BITS] <= room, delay(m, self.used, 1, name="used")
        is_known = delay_bit(m, Const(1), 1, name="has_begun", reset=True)
        m.d.sync += [
            taken.eq(taken + head.i.valid),
            requested.eq(requested + Mux(moves(self.requests), chunk_entries, 0)),
            reached.eq(Mux(is_known & (used > reached), used, reached)),
            self.requests.valid.eq((requested < count) & has_room & ~moves(self.requests)),
            self.entries.valid.eq(head.o.valid & ~is_ahead & ~moves(self.entries)),
            self.is_paused.eq(Mux(head.o.valid, is_ahead, taken == count)),
        ]
        return m


class _Write(enum.IntEnum):
    """The kinds of write burst: a chunk on its way into a slot, and a user's with and without a slot."""

    FILL = 0
    PRESENT = 1
    ABSENT = 2


class _Mover(wiring.Component):
    """The DMA engine, and the data path of each `access`, whose words and response are on `r`, `w` and `b`.

    Each `fetch` needs a cycle with `ready` since the last, and then goes to its slot or to `script`. A chunk
    `arrives` when device memory has all of it. While it `is_writing`, the writes that the store has not
    acknowledged lie within the chunks from `lowest` to `highest`.
    """

    def __init__(self, plan: PagerPlan) -> None:
        self._plan, reads, writes = plan, plan.bank.read_bus.members, plan.bank.write_bus.members
        super().__init__(
            {
                "access": In(stream.Signature(_found_layout(plan))),
                "fetch": In(stream.Signature(_fetch_layout(plan))),
                "r": reads["r"].flip(),
                "w": writes["w"].flip(),
                "b": writes["b"].flip(),
                "script": Out(stream.Signature(plan.bank.word_bits)),
                "store": Out(plan.bank.bank),
                "memory": Out(plan.bank.bank),
                **dict.fromkeys(("arrives", "is_writing", "is_idle"), Out(1)),
                **dict.fromkeys(("lowest", "highest"), Out(plan.chunk_bits)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, plan, access = Module(), self._plan, self.access.payload
        loads, stores, copies = (
            _queued(m, name, channel, QUEUE_DEPTH)
            for name, channel in (
                ("loads", self.memory.read.ar),
                ("stores", self.memory.write.aw),
                ("copies", self.store.write.aw),
            )
        )
        m.submodules.routes = routes = Fifo(1, depth=QUEUE_DEPTH)  # whether each user's write has a slot
        m.submodules.sources = sources = Fifo(1, depth=QUEUE_DEPTH)  # whether each of `stores` is a fill
        m.submodules.awaited = awaited = Fifo(_Write, depth=RESPONSES)
        may_store = stores.ready & sources.i.ready & awaited.i.ready
        writes, reads = (moves(self.access) & (access.burst.is_write == bit) for bit in (1, 0))
        fill, words, is_fetching = self._fetch(m, reads)
        translated = Cat(access.burst.addr[: plan.offset_bits], access.slot)
        m.d.comb += [
            self.access.ready.eq(
                Mux(access.burst.is_write, may_store & copies.ready & routes.i.ready, loads.ready)
            ),
            loads.valid.eq(reads),
            loads.payload.addr.eq(translated),
            loads.payload.len.eq(access.burst.len),
            copies.valid.eq(writes),
            copies.payload.eq(Cat(access.burst.addr, access.burst.len)),
            routes.i.valid.eq(writes),
            routes.i.payload.eq(access.is_present),
            fill.ready.eq(may_store & ~writes),
            stores.valid.eq(writes & access.is_present | moves(fill)),
            stores.payload.addr.eq(Mux(writes, translated, Cat(Const(0, plan.offset_bits), fill.payload))),
            stores.payload.len.eq(Mux(writes, access.burst.len, plan.chunk - 1)),
            sources.i.valid.eq(stores.valid),
            sources.i.payload.eq(~writes),
            awaited.i.valid.eq(writes | moves(fill)),
            awaited.i.payload.eq(
                Mux(writes, Mux(access.is_present, _Write.PRESENT, _Write.ABSENT), _Write.FILL)
            ),
            self.is_idle.eq(~is_fetching & ~awaited.o.valid & ~self.is_writing),
        ]
        wiring.connect(m, wiring.flipped(self.memory.read.r), wiring.flipped(self.r))
        self._route(m, routes.o, sources.o, words)
        self._respond(m, awaited.o)
        self._track(m, writes, access.burst.addr[plan.offset_bits :])
        return m

    def _fetch(self, m: Module, reads: Value) -> tuple[Any, Any, Value]:
        """Gives the slot of each chunk as it begins to come, its words, and whether any is on its way."""
        plan, fetch = self._plan, self.fetch.payload
        requests = _queued(m, "requests", self.store.read.ar, 2)
        m.submodules.coming = coming = fifo(plan.slot_bits + 1, plan.ahead)
        arrivals = through(m, self.store.read.r, arrivals=Buffer(self.store.read.r.payload.shape()))
        fill = stream.Signature(plan.slot_bits).create(path=("fill",))
        words = stream.Signature(arrivals.payload.shape()).create(path=("words",))
        is_script, is_begun = coming.o.payload[-1], Signal()
        entered, ended = (Signal(range(4 * plan.ahead + 16), name=name) for name in ("entered", "ended"))
        has_word = arrivals.valid & coming.o.valid & (ended != self._vacated(m, entered, reads))
        m.d.comb += [
            self.fetch.ready.eq(requests.ready & coming.i.ready),
            requests.valid.eq(self.fetch.valid),
            requests.payload.addr.eq(Cat(Const(0, plan.offset_bits), fetch.chunk)),
            requests.payload.len.eq(plan.chunk - 1),
            coming.i.valid.eq(self.fetch.valid),
            coming.i.payload.eq(Cat(fetch.slot, fetch.is_script)),
            fill.valid.eq(has_word & ~is_script & ~is_begun),
            fill.payload.eq(coming.o.payload),
            words.valid.eq(has_word & is_begun),
            words.payload.eq(arrivals.payload),
            self.script.valid.eq(has_word & is_script),
            self.script.payload.eq(arrivals.payload.data),
            arrivals.ready.eq(moves(words) | moves(self.script)),
            coming.o.ready.eq(arrivals.ready & arrivals.payload.last),
        ]
        m.d.sync += [
            entered.eq(entered + self.fetch.valid),
            ended.eq(ended + coming.o.ready),
            is_begun.eq(moves(fill) | is_begun & ~coming.o.ready),
        ]
        return fill, words, entered != ended

    def _vacated(self, m: Module, entered: Value, reads: Value) -> Value:
        """The count of fetches whose slots no read of an evicted chunk can still be on its way from."""
        ends = moves(self.memory.read.r) & self.memory.read.r.payload.last
        unanswered, older = Signal(16), Signal(16)
        m.d.sync += [
            unanswered.eq(unanswered + difference(reads, ends)),
            older.eq(Mux(older == 0, unanswered, older) - ends),
        ]
        sampled = held(m, entered, older == 0, name="sampled", reset=True)
        return held(m, sampled, older == 0, name="vacated", reset=True)

    def _route(self, m: Module, routes: Any, sources: Any, words: Any) -> None:
        """A user's words go to the store, and take turns with fills at device memory, a burst at a time."""
        near, far = _queued(m, "near", self.memory.write.w, 2), _queued(m, "far", self.store.write.w, 2)
        is_filling, is_own = sources.valid & sources.payload, sources.valid & ~sources.payload
        filled = Cat(words.payload.data, Const(1).replicate(self._plan.bank.word_bytes), words.payload.last)
        m.d.comb += [
            self.w.ready.eq(routes.valid & far.ready & (~routes.payload | is_own & near.ready)),
            routes.ready.eq(moves(self.w) & self.w.payload.last),
            far.valid.eq(moves(self.w)),
            far.payload.eq(self.w.payload),
            words.ready.eq(is_filling & near.ready),
            near.valid.eq(moves(words) | moves(self.w) & routes.payload),
            near.payload.eq(Mux(sources.payload, filled, self.w.payload)),
            sources.ready.eq(near.valid & near.payload.last),
        ]

    def _respond(self, m: Module, awaited: Any) -> None:
        response, is_fill = self.memory.write.b, awaited.payload == _Write.FILL
        is_absent = awaited.payload == _Write.ABSENT
        is_answered, is_taken = awaited.valid & (is_absent | response.valid), is_fill | self.b.ready
        m.d.comb += [
            self.b.valid.eq(is_answered & ~is_fill),
            response.ready.eq(awaited.valid & ~is_absent & is_taken),
            awaited.ready.eq(is_answered & is_taken),
        ]
        m.d.sync += self.arrives.eq(is_answered & is_fill)

    def _track(self, m: Module, writes: Value, chunk: Value) -> None:
        """The range grows until the store has acknowledged every write."""
        response, backlog = self.store.write.b, Signal(range(-1 << COUNT_BITS - 1, 1))  # negated
        m.d.sync += backlog.eq(backlog + difference(response.valid, writes))
        m.d.comb += [response.ready.eq(1), self.is_writing.eq(backlog[-1])]
        for bound, is_beyond in (self.lowest, chunk < self.lowest), (self.highest, chunk > self.highest):
            with m.If(writes & (is_beyond | ~self.is_writing)):
                m.d.sync += bound.eq(chunk)


def _queued(m: Module, name: str, channel: Any, depth: int) -> Any:
    """Puts a queue before one of a bus's channels, and gives the queue's input."""
    m.submodules[name] = queue = Fifo(channel.payload.shape(), depth=depth)
    wiring.connect(m, queue.o, wiring.flipped(channel))
    return queue.i
