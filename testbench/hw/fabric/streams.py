"""Small cores, and a bench that drives any core in Amaranth's simulator."""

import random
from dataclasses import dataclass, field

from amaranth.hdl import ClockDomain, Module, Signal
from amaranth.lib import data, memory, wiring
from amaranth.sim import Simulator

from tailrace.hw.fabric.core import TablePort, core_members
from tailrace.hw.fabric.elastic import Elastic


class Increment(wiring.Component):
    """x + 1, of every word or only of those with `last`."""

    def __init__(self, width=12, *, latency=3, only_last=False, spacing=1):
        self.layout = data.StructLayout({"x": width})
        self.cycles, self.only_last, self.spacing = latency, only_last, spacing
        super().__init__(core_members(self.layout, self.layout))

    def elaborate(self, platform):
        m = Module()
        m.submodules.elastic = elastic = Elastic(
            self.layout, self.layout, latency=self.cycles, spacing=self.spacing
        )
        wiring.connect(m, wiring.flipped(self.i), elastic.i)
        wiring.connect(m, elastic.o, wiring.flipped(self.o))
        value = elastic.operands.payload.data.x + 1
        for _ in range(self.cycles):
            stage = Signal(self.layout.size, reset_less=True)
            m.d.sync += stage.eq(value)
            value = stage
        m.d.comb += elastic.result.x.eq(value)
        if self.only_last:
            m.d.comb += elastic.yields.eq(elastic.operands.payload.last)
        return m


class Lookup(wiring.Component):
    """y = wide[x] + narrow[x] + offset + scale[0] + scale[1], to 72 bits."""

    takes = data.StructLayout({"x": 3})
    gives = data.StructLayout({"y": 72})

    def __init__(self):
        super().__init__(
            core_members(
                self.takes,
                self.gives,
                parameters=data.StructLayout({"offset": 40, "scale": data.ArrayLayout(9, 2)}),
                init={"offset": 0x12_0000_0034, "scale": [1, 2]},
                tables={"narrow": TablePort(depth=8, width=12), "wide": TablePort(depth=5, width=70)},
            )
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.elastic = elastic = Elastic(self.takes, self.gives, latency=1)
        wiring.connect(m, wiring.flipped(self.i), elastic.i)
        wiring.connect(m, elastic.o, wiring.flipped(self.o))
        total = self.parameters.offset + sum(self.parameters.scale)
        for name in "narrow", "wide":
            port = getattr(self.tables, name)
            m.submodules[name] = table = memory.Memory(shape=len(port.data), depth=8, init=[])
            write, read = table.write_port(), table.read_port()
            m.d.comb += [write.addr.eq(port.addr), write.data.eq(port.data), write.en.eq(port.en)]
            m.d.comb += read.addr.eq(elastic.operands.payload.data.x)
            total += read.data
        m.d.comb += elastic.result.y.eq(total)
        return m


@dataclass
class Trace:
    received: list = field(default_factory=list)
    accepted_at: list = field(default_factory=list)
    received_at: list = field(default_factory=list)


def exchange(core, words, count, *, gaps=0.0, stalls=0.0):
    """Sends (bits, last) pairs until `count` come back, after a reset with words in flight and stalled."""
    rng = random.Random(1)
    trace = Trace()
    m = Module()
    m.domains.sync = sync = ClockDomain()
    m.submodules.core = core
    width = core.i.payload.data.shape().size
    i, o = core.i, core.o

    async def bench(ctx):
        for cycle in range(25):
            ctx.set(i.valid, cycle % 3 > 0)
            ctx.set(i.payload.as_value(), rng.getrandbits(width + 1))
            ctx.set(sync.rst, cycle == 24)
            await ctx.tick()
        ctx.set(sync.rst, 0)
        offering, stalled = False, None
        for cycle in range(40 * (len(words) + count) + 200):
            sent = len(trace.accepted_at)
            offering = offering or (sent < len(words) and rng.random() >= gaps)
            bits, last = words[sent] if offering else (rng.getrandbits(width), rng.getrandbits(1))
            ctx.set(i.valid, offering)
            ctx.set(i.payload.as_value(), bits | int(last) << width)
            ready_before = ctx.get(i.ready)
            taking = not stalls or (rng.random() >= stalls and cycle % 150 < 100)
            ctx.set(o.ready, taking)
            assert ctx.get(i.ready) == ready_before, "one ready depends on the other"
            shown = (
                (ctx.get(o.payload.data.as_value()), ctx.get(o.payload.last)) if ctx.get(o.valid) else None
            )
            assert stalled in (None, shown), "the output changed while stalled"
            stalled = None if taking else shown
            if offering and ready_before:
                trace.accepted_at.append(cycle)
                offering = False
            if taking and shown:
                trace.received.append(shown)
                trace.received_at.append(cycle)
            await ctx.tick()
            if len(trace.received) >= count and len(trace.accepted_at) == len(words):
                break
        assert len(trace.received) == count
        ctx.set(i.valid, 0)
        for _ in range(40):
            assert not ctx.get(o.valid), "a word too many"
            await ctx.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return trace


def to_pairs(words, last):
    return [
        (int.from_bytes(word.tobytes(), "little"), int(flag)) for word, flag in zip(words, last, strict=True)
    ]


PACES = [{}, {"gaps": 0.6}, {"stalls": 0.6}, {"gaps": 0.3, "stalls": 0.3}]
