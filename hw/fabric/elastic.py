"""Back-pressure for datapaths that never stall: room for a result is reserved before its work starts."""

import math

from amaranth.hdl import Cat, Module, Mux, ShapeLike, Signal, Value
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.core import beat, core_members

QUEUE_LATENCY = 2
"""Cycles through an empty queue: one to write its memory and one to read it."""


class ResultQueue(wiring.Component):
    """A FIFO with a credit counter, for an engine that cannot stop once it has started.

    While `room` is high, the engine may set `reserve` to at most `burst`. It then owes `i` exactly that many
    words, at any later time or in the same cycle. `room` falls in the next cycle if fewer than `burst` of the
    `depth` credits are left. A credit returns when its word reaches `o`, `QUEUE_LATENCY` cycles after `i` at
    the earliest. `room` and `o` come straight from registers. In a deep queue, `o`'s is that of a block RAM,
    which is slow on ECP5: at the fastest clocks, follow it with a `Buffer` before any logic.
    """

    def __init__(self, shape: ShapeLike, *, depth: int, burst: int = 1) -> None:
        if not 1 <= burst <= depth:
            raise ValueError(f"a queue of depth {depth} cannot take bursts of {burst}")
        self.depth = depth
        self.burst = burst
        super().__init__(
            {
                "room": Out(1),
                "reserve": In(range(burst + 1)),
                "i": In(stream.Signature(shape, always_ready=True)),
                "o": Out(stream.Signature(shape)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # No entry is read in the cycle in which it is written; the attribute spares the logic for that case.
        m.submodules.entries = entries = memory.Memory(
            shape=len(Value.cast(self.o.payload)),
            depth=max(self.depth, 2),
            init=[],
            attrs={"no_rw_check": 1},
        )
        write, read = entries.write_port(), entries.read_port()

        # Both counts are offset so that their sign bit is the flag, which then needs no comparator.
        shortfall = Signal(range(self.burst - self.depth - 1, self.burst), init=self.burst - self.depth - 1)
        backlog = Signal(range(-self.depth, 1))
        stored = backlog[-1]
        advance = ~self.o.valid | self.o.ready

        m.d.comb += [
            self.room.eq(shortfall[-1]),
            write.en.eq(self.i.valid),
            write.data.eq(self.i.payload),
            read.en.eq(stored & advance),
            Value.cast(self.o.payload).eq(read.data),
        ]
        m.d.sync += [
            shortfall.eq(shortfall + _difference(self.reserve, read.en)),
            backlog.eq(backlog + _difference(read.en, write.en)),
            self.o.valid.eq(stored | ~advance),
        ]
        for port in write, read:
            position = Signal.like(port.addr, name="position")
            following = position + 1
            if entries.depth != 1 << len(position):
                following = Mux(position == entries.depth - 1, 0, following)
            m.d.comb += port.addr.eq(position)
            with m.If(port.en):
                m.d.sync += position.eq(following)
        return m


def _difference(up: Value, down: Value) -> Value:
    """`up - down`. For single bits it takes no adder of its own."""
    return Cat(up ^ down, ~up & down).as_signed() if len(up) == 1 else up - down


class Buffer(wiring.Component):
    """Cuts every combinational path through a stream, at one word a cycle and `QUEUE_LATENCY` cycles."""

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = ResultQueue(self.i.payload.shape(), depth=QUEUE_LATENCY)
        m.d.comb += [
            self.i.ready.eq(queue.room),
            queue.reserve.eq(self.i.valid & self.i.ready),
            queue.i.valid.eq(queue.reserve),
            queue.i.payload.eq(self.i.payload),
        ]
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        return m


class Elastic(wiring.Component):
    """Makes a stream of a free-running datapath, at one word a cycle, and loses nothing when `o` stalls.

    The datapath reads `operands`, which is valid in the cycle in which `i` accepts a word, and drives
    `result` exactly `latency` cycles later. The result leaves `o` with that word's `last`, `self.latency`
    cycles after the word was accepted if nothing stalls.

    Where only some words have a result, drive `yields` along with `operands`; left alone, it is high. If such
    words are at least `spacing` cycles apart, say so, and the queue shrinks. Closer ones are safe, but slow.
    """

    def __init__(self, takes: data.Layout, gives: data.Layout, *, latency: int, spacing: int = 1) -> None:
        if latency < 0 or spacing < 1:
            raise ValueError(f"a latency of {latency} with a spacing of {spacing} is impossible")
        self.latency = latency + QUEUE_LATENCY
        # A credit is away for `self.latency - 1` cycles, and `i` is ready only while one more is at hand.
        self.depth = math.ceil((self.latency - 1) / spacing) + 1
        super().__init__(
            {
                **core_members(takes, gives),
                "operands": Out(stream.Signature(beat(takes), always_ready=True)),
                "yields": In(1, init=1),
                "result": In(gives),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = ResultQueue(self.o.payload.shape(), depth=self.depth)
        cycles = self.latency - QUEUE_LATENCY
        m.d.comb += [
            self.i.ready.eq(queue.room),
            self.operands.valid.eq(self.i.valid & self.i.ready),
            self.operands.payload.eq(self.i.payload),
            queue.reserve.eq(self.operands.valid & self.yields),
            queue.i.valid.eq(delay_bit(m, queue.reserve, cycles, name="valid_line", reset=True)),
            queue.i.payload.last.eq(delay_bit(m, self.i.payload.last, cycles, name="last_line", reset=False)),
            queue.i.payload.data.eq(self.result),
        ]
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        return m


def delay_bit(m: Module, bit: Value, cycles: int, *, name: str, reset: bool) -> Value:
    """`bit` as it was `cycles` cycles ago. Without `reset`, the line fits shift-register LUTs."""
    if cycles == 0:
        return bit
    line = Signal(cycles, name=name, reset_less=not reset)
    m.d.sync += line.eq(Cat(bit, line[:-1]))
    return line[-1]
