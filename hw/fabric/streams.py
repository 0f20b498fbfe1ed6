"""Building blocks of ready/valid streams: registers, FIFOs, an arbiter and a distributor."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, Module, ShapeLike, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from tailrace.hw.fabric.delay import delay
from tailrace.hw.fabric.elastic import SHALLOW, Buffer, Fifo, ResultQueue, delay_bit, difference
from tailrace.hw.fabric.memory import memory
from tailrace.hw.fabric.mux import next_turn, select


def moves(port: Any) -> Value:
    """Whether the stream transfers a word in this cycle: `valid` and `ready`."""
    return port.valid & port.ready


def held(m: Module, value: Any, enable: Value, *, name: str, reset: bool = False) -> Any:
    """A register that takes the value in each cycle in which `enable` is high."""
    register = Signal.like(value, name=name, reset_less=not reset)
    with m.If(enable):
        m.d.sync += register.eq(value)
    return register


def through(m: Module, source: Any, **stages: wiring.Component) -> Any:
    """Connects a stream to a chain of new submodules, and returns the last one's `o`."""
    for name, stage in stages.items():
        m.submodules[name] = stage
        m.d.comb += [stage.i.valid.eq(source.valid), stage.i.payload.eq(source.payload)]
        m.d.comb += source.ready.eq(stage.i.ready)
        source = stage.o
    return source


class Register(wiring.Component):
    """A pipeline register for a stream, of one cycle. `i.ready` depends combinationally on `o.ready`."""

    def __init__(self, shape: ShapeLike) -> None:
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += [
            self.i.ready.eq(~self.o.valid | self.o.ready),
            self.o.valid.eq(held(m, self.i.valid, self.i.ready, name="is_full", reset=True)),
            self.o.payload.eq(held(m, self.i.payload, self.i.ready, name="word")),
        ]
        return m


class DeepFifo(wiring.Component):
    """A FIFO of at least `depth` words in block RAM, registered on both sides, with `LATENCY` cycles."""

    LATENCY = 5

    def __init__(self, shape: ShapeLike, *, depth: int) -> None:
        self.depth = 1 << ceil_log2(max(depth, 2))
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.queue = queue = ResultQueue(self.o.payload.shape(), depth=self.LATENCY)
        # Both counts are negated, so that the sign says whether there is any.
        free = Signal(range(-self.depth, 1), init=-self.depth)
        stored = Signal(range(-self.depth, 1))
        head, tail = (Signal(range(self.depth), name=name) for name in ("head", "tail"))
        writes, reads = delay_bit(m, moves(self.i), 1, name="writes", reset=True), stored[-1] & queue.room
        word = delay(m, Value.cast(self.i.payload), 1, name="arrival")
        entries = memory(m, "entries", self.depth, en=writes, address=tail, word=word)
        is_freed = delay_bit(m, reads, 1, name="is_freed", reset=True)
        m.d.comb += [
            self.i.ready.eq(free[-1]),
            entries.addr.eq(head),
            queue.reserve.eq(reads),
            queue.i.valid.eq(delay_bit(m, is_freed, 1, name="is_read", reset=True)),
            queue.i.payload.eq(delay(m, entries.data, 1, name="read")),
        ]
        m.d.sync += [
            free.eq(free + difference(moves(self.i), is_freed)),
            stored.eq(stored + difference(reads, writes)),
            head.eq(head + reads),
            tail.eq(tail + writes),
        ]
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        return m


def fifo(shape: ShapeLike, depth: int) -> wiring.Component:
    """A FIFO in LUT RAM or in block RAM, as suits that depth."""
    return (Fifo if depth <= SHALLOW else DeepFifo)(shape, depth=depth)


class Relay(wiring.Component):
    """A FIFO of at least `depth` words, at the far end of `stages` registers with no logic between them.

    Its credits return through as many, so no path between `i` and `o` is any longer than a stage.
    """

    def __init__(self, shape: ShapeLike, *, depth: int, stages: int) -> None:
        self._depth, self._stages = max(depth, 2 * stages + 2), stages
        super().__init__({"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))})

    def elaborate(self, platform: object) -> Module:
        m, stages = Module(), self._stages
        m.submodules.queue = queue = fifo(self.i.payload.shape(), self._depth)
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        if not stages:
            wiring.connect(m, wiring.flipped(self.i), queue.i)
            return m
        credits = Signal(range(-self._depth, 1), init=-self._depth)  # negated, so that the sign says `ready`
        returns = delay_bit(m, moves(self.o), stages, name="returns", reset=True)
        m.d.sync += credits.eq(credits + difference(moves(self.i), returns))
        m.d.comb += [
            self.i.ready.eq(credits[-1]),
            queue.i.valid.eq(delay_bit(m, moves(self.i), stages, name="arrives", reset=True)),
            queue.i.payload.eq(delay(m, Value.cast(self.i.payload), stages, name="word")),
        ]
        return m


def merge(m: Module, sources: Sequence[Any], *, name: str, packets: bool = False) -> Any:
    """Round-robin arbitration onto one buffered stream, by word or, with `packets`, up to `last`."""
    m.submodules[name] = buffer = Buffer(sources[0].payload.shape())
    turn, is_open = Signal(range(len(sources)), name=f"{name}_turn"), Signal(name=f"{name}_is_open")
    waiting = [source.valid for source in sources]
    m.d.comb += [
        buffer.i.valid.eq(select(turn, waiting)),
        buffer.i.payload.eq(select(turn, [Value.cast(source.payload) for source in sources])),
        *(source.ready.eq(buffer.i.ready & (turn == k)) for k, source in enumerate(sources)),
    ]
    if packets:
        with m.If(moves(buffer.i)):
            m.d.sync += is_open.eq(~buffer.i.payload.last)
    begins = buffer.i.valid & ~buffer.i.payload.last if packets else 0
    with m.If(buffer.i.ready & ~is_open & ~Value.cast(begins)):
        m.d.sync += turn.eq(next_turn(turn, waiting))
    return buffer.o


def deal(m: Module, source: Any, sinks: Sequence[Any], wanting: Sequence[Value], *, ends: Value) -> None:
    """Sends each packet, up to a word that `ends`, to the next sink that is `wanting` one, round-robin."""
    turn, is_dealing = Signal(range(len(sinks)), init=len(sinks) - 1), Signal()
    with m.If(~is_dealing):
        m.d.sync += [turn.eq(next_turn(turn, wanting)), is_dealing.eq(Cat(wanting).any())]
    with m.Elif(moves(source) & ends):
        m.d.sync += is_dealing.eq(0)
    m.d.comb += source.ready.eq(is_dealing & select(turn, [sink.ready for sink in sinks]))
    for k, sink in enumerate(sinks):
        m.d.comb += [sink.valid.eq(source.valid & is_dealing & (turn == k)), sink.payload.eq(source.payload)]
