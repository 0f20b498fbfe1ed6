"""Credit-based flow control for datapaths that never stall: each input reserves room for its result."""

import math

from amaranth.hdl import Cat, Module, Mux, ShapeLike, Signal, Value
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from tailrace.hw.fabric.core import beat, core_members

QUEUE_LATENCY = 1
"""Cycles through an empty queue, which therefore serves as a datapath's last register."""

# A queue up to this deep is LUT RAM. A deeper one is read with a clock, so that it can be block RAM.
SHALLOW = 64


class ResultQueue(wiring.Component):
    """A FIFO with a credit counter, for the results of a pipeline that cannot stall.

    While `room` is high, the engine may set `reserve` to at most `burst`. It then owes `i` exactly that many
    words, at any later time or in the same cycle. `room` falls in the next cycle if fewer than `burst` of the
    `depth` credits are left. A word reaches `o` `QUEUE_LATENCY` cycles after `i` at the earliest, and its
    credit returns when it leaves. No output depends on an input of the same cycle, but `o`'s payload comes
    from a memory, which is slow on ECP5: at the fastest clocks, follow it with a `Buffer` before any logic.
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
        is_shallow = self.depth <= SHALLOW
        m.submodules.entries = entries = memory.Memory(
            shape=len(Value.cast(self.o.payload)),
            depth=max(self.depth, 2),
            init=[],
            attrs={"ram_style": "distributed"} if is_shallow else {},
        )
        write = entries.write_port()
        read = entries.read_port(domain="comb") if is_shallow else entries.read_port(transparent_for=[write])

        # Both counts are offset so that their sign bit is the flag, which then needs no comparator.
        shortfall = Signal(range(self.burst - self.depth - 1, self.burst), init=self.burst - self.depth - 1)
        backlog = Signal(range(-self.depth, 1))
        leaves = Signal()
        m.d.comb += leaves.eq(self.o.valid & self.o.ready)
        head, next_head = _position(m, "head", entries.depth, leaves)
        tail, _ = _position(m, "tail", entries.depth, self.i.valid)

        m.d.comb += [
            self.room.eq(shortfall[-1]),
            write.addr.eq(tail),
            write.en.eq(self.i.valid),
            write.data.eq(self.i.payload),
            read.addr.eq(head if is_shallow else next_head),
            self.o.valid.eq(backlog[-1]),
            Value.cast(self.o.payload).eq(read.data),
        ]
        m.d.sync += [
            shortfall.eq(shortfall + difference(self.reserve, leaves)),
            backlog.eq(backlog + difference(leaves, self.i.valid)),
        ]
        return m


def _position(m: Module, name: str, depth: int, advance: Value) -> tuple[Value, Value]:
    """A pointer into a circular buffer, and its value in the next cycle."""
    position = Signal(range(depth), name=name)
    following = (position + 1)[: len(position)]
    if depth != 1 << len(position):
        following = Mux(position == depth - 1, 0, following)
    following = Mux(advance, following, position)
    m.d.sync += position.eq(following)
    return position, following


def difference(up: Value, down: Value) -> Value:
    """`up - down`. For single bits it takes no adder of its own."""
    return Cat(up ^ down, ~up & down).as_signed() if len(up) == 1 else up - down


class Fifo(wiring.Component):
    """A FIFO with a ready/valid stream on each side."""

    def __init__(self, shape: ShapeLike, *, depth: int) -> None:
        self.depth = depth
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = ResultQueue(self.i.payload.shape(), depth=self.depth)
        m.d.comb += [
            self.i.ready.eq(queue.room),
            queue.reserve.eq(self.i.valid & self.i.ready),
            queue.i.valid.eq(queue.reserve),
            queue.i.payload.eq(self.i.payload),
        ]
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        return m


class Buffer(Fifo):
    """A skid buffer: it cuts every combinational path of a stream, at one word a cycle."""

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__(shape, depth=QUEUE_LATENCY + 1)


class Elastic(wiring.Component):
    """Ready/valid streams around a free-running datapath, at one word a cycle. A stall loses nothing.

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
        # A credit returns after `self.latency` cycles, and `i` is ready only while one more is free.
        self.depth = math.ceil(self.latency / spacing) + 1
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
