"""A small hand-made engine, and what it should do: loops that add up loads and store the sums."""

import functools
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from amaranth.hdl import Cat, Module, Mux, Signal
from amaranth.lib import data, wiring

from tailrace.cores.parts import PARTS
from tailrace.hw.fabric.mux import select
from tailrace.hw.programs.device.plan import MemoryPlan
from tailrace.hw.programs.device.ports import EnginePorts, LoadPort, StorePort
from tailrace.hw.programs.device.registers import register_writes
from tailrace.hw.programs.device.top import ProgramTop
from tailrace.netlist import to_verilog
from tailrace.sim.cluster import wait
from tailrace.sim.memory_mapped import IDEAL

LOOPS = 6
PORTS = ("a", "b", "element", "line", "out", "out_line")
LOADS, STORES = PORTS[:4], PORTS[4:]
WALK = data.StructLayout({"start": 32, "stride": 32, "mask": 32, "is_used": 1, "has_gaps": 1})
LOOP = data.StructLayout({"count": 32, "element_bytes": 4, "strobe": 4, **dict.fromkeys(PORTS, WALK)})
SMALL = MemoryPlan.of(PARTS["ecp5-85k"], 512)
STRIPED = MemoryPlan.of(PARTS["ecp5-85k"], 16 << 10, banks=2)
LARGE = MemoryPlan.of(PARTS["xcvu9p"], 256 << 10, banks=4)


class Walk(NamedTuple):
    """Turn i goes to `start + (i * stride & mask)`. With gaps, some turns are not enabled."""

    start: int
    stride: int
    mask: int = 0xFFFFFFFF
    has_gaps: bool = False

    def addresses(self, count):
        turns = np.arange(count)
        is_enabled = ~(self.has_gaps & ((turns ^ turns >> 2) & 1 == 1))
        return (self.start + (turns * self.stride & self.mask)) % 2**32, is_enabled


@dataclass(frozen=True)
class Loop:
    """`out` gets `a + b + element + 1` under `strobe`; `out_line` gets `line` with that sum in each word."""

    count: int
    walks: dict[str, Walk] = field(default_factory=dict)
    element_bytes: int = 4
    strobe: int = 0xF

    def bits(self):
        walks = {
            name: {**walk._asdict(), "stride": walk.stride % 2**32, "is_used": 1}
            for name, walk in self.walks.items()
        }
        sizes = {"count": self.count, "element_bytes": (1 << self.element_bytes) - 1, "strobe": self.strobe}
        return LOOP.const(sizes | walks).as_bits()

    def apply(self, memory, line_bytes):
        """Does all its loads, and then its stores."""
        sizes = {"a": 4, "b": 4, "element": self.element_bytes, "line": line_bytes}
        loaded = {name: np.zeros((self.count, max(size, 4)), np.uint8) for name, size in sizes.items()}
        for name in self.walks.keys() & sizes.keys():
            addresses, on = self.walks[name].addresses(self.count)
            loaded[name][on, : sizes[name]] = memory[addresses[on, np.newaxis] + np.arange(sizes[name])]
        a, b, element, line = (loaded[name].view("<u4") for name in LOADS)
        total = a + b + element + np.uint32(1)
        lanes = {"out": [k for k in range(4) if self.strobe >> k & 1], "out_line": list(range(line_bytes))}
        for name, words in ("out", total), ("out_line", line ^ total):
            if name in self.walks:
                addresses, on = self.walks[name].addresses(self.count)
                for address, word in zip(addresses[on], words.view(np.uint8)[on], strict=True):
                    memory[address + np.array(lanes[name], int)] = word[lanes[name]]


def engine_ports(plan):
    word = LoadPort(32, 4, plan.depth, coalesce=True)
    line = replace(word, width=plan.line_bits, straddles=True, repeats=True)
    return EnginePorts(
        loads=(word, word, LoadPort(32, 1, plan.depth, coalesce=False), line),
        stores=(StorePort(32, plan.depth), StorePort(plan.line_bits, 16, 4)),
        registers=(*[LOOP.size] * LOOPS, 32, 32, 1),
        regions=LOOPS,
    )


class Engine(wiring.Component):
    """Runs its loops in turn, `rounds` times, with a fence after each. Loop k is region k."""

    def __init__(self, plan):
        self.plan, self.ports = plan, engine_ports(plan)
        super().__init__(self.ports.signature)

    def elaborate(self, platform):
        m, ports = Module(), self.ports
        *loops, rounds, status, hangs = ports.registers_of(self)
        loop, turn, is_looping, begins = Signal(LOOP), Signal(32), Signal(), Signal()
        asked, taken, waiting = Signal(32), Signal(32), Signal(range(self.plan.depth + 1))
        asks, takes = Signal(), Signal()
        m.d.comb += [loop.eq(select(self.region, loops)), self.status.eq(status), self.progress.eq(takes)]

        def walk(name, steps, count):
            offset, own = Signal(32, name=f"{name}_offset"), loop[name]
            m.d.sync += offset.eq(Mux(begins, 0, offset + Mux(steps, own.stride, 0)))
            return own.start + (offset & own.mask), own.is_used & ~(own.has_gaps & (count[0] ^ count[2]))

        values, may_take = [], [waiting != 0, ~hangs]
        for name, port in zip(LOADS, ports.loads_of(self), strict=True):
            address, is_enabled = walk(name, asks, asked)
            m.d.sync += [
                port.request.valid.eq(asks & loop[name].is_used),
                port.request.payload.address.eq(address),
                port.request.payload.enable.eq(is_enabled),
            ]
            m.d.comb += port.response.ready.eq(takes & loop[name].is_used)
            may_take.append(port.response.valid | ~loop[name].is_used)
            values.append(Mux(walk(name, takes, taken)[1], port.response.payload, 0))
        a, b, element, line = values
        total = (a + b + (element & Cat(bit.replicate(8) for bit in loop.element_bytes)) + 1)[:32]
        words = (total, loop.strobe), (line ^ total.replicate(len(line) // 32), -1)
        for name, port, kind, (word, strobe) in zip(
            STORES, ports.stores_of(self), ports.stores, words, strict=True
        ):
            (address, is_enabled), stores = walk(name, takes, taken), takes & loop[name].is_used
            unretired = Signal(range(kind.depth + 1), name=f"{name}_unretired")
            may_take.append(unretired != kind.depth)
            m.d.sync += [
                unretired.eq(unretired + stores - port.retired),
                port.request.valid.eq(stores),
                port.request.payload.address.eq(address),
                port.request.payload.data.eq(word),
                port.request.payload.strobe.eq(Mux(is_enabled, strobe, 0)),
            ]

        ends = self.fence & self.settled
        is_last = self.region == LOOPS - 1
        m.d.comb += [
            asks.eq(is_looping & (asked != loop.count) & (waiting != self.plan.depth)),
            takes.eq(Cat(may_take).all()),
            begins.eq(self.start | ends),
        ]
        m.d.sync += [
            asked.eq(Mux(begins, 0, asked + asks)),
            taken.eq(Mux(begins, 0, taken + takes)),
            waiting.eq(waiting + asks - takes),
            self.done.eq(0),
        ]
        with m.If(self.start):
            m.d.sync += is_looping.eq(1)
        with m.Elif(is_looping & (taken == loop.count)):
            is_over = is_last & (turn == rounds - 1)
            m.d.sync += [is_looping.eq(0), self.fence.eq(~is_over), self.done.eq(is_over)]
        with m.Elif(ends):
            m.d.sync += [is_looping.eq(1), self.fence.eq(0), turn.eq(turn + is_last)]
            m.d.sync += self.region.eq(Mux(is_last, 0, self.region + 1))
        return m


@functools.cache
def verilog(plan, pager=None):
    return to_verilog(ProgramTop(Engine(plan), engine_ports(plan), plan, pager), "adder")


def registers(plan, loops, *, rounds=1, status=1, hangs=False, base=0):
    """Fewer loops than `LOOPS` are followed by empty ones."""
    padded = [*loops, *[Loop(0)] * (LOOPS - len(loops))]
    return register_writes(
        engine_ports(plan), [*map(Loop.bits, padded), rounds, status, hangs], [base] * plan.dram.banks
    )


def expected(plan, bank, loops, *, rounds=1, status=1):
    memory = np.frombuffer(bank, np.uint8).copy()
    for loop in loops * rounds:
        loop.apply(memory, plan.line_bytes)
    memory[:4].view("<u4")[0] = status
    return memory.tobytes()


def random_bank(size, seed=0):
    return bytes(256) + np.random.default_rng(seed).bytes(size - 256)


def random_loops(plan, rng, span, longest):
    """Loops over the four arrays of `span` bytes from address `span`. None reads an array that it writes."""
    loops = []
    for _ in range(LOOPS):
        arrays, element_bytes = span * (1 + rng.permutation(4)), int(rng.choice([1, 2, 4]))
        sizes = 4, 4, element_bytes, plan.line_bytes, 4, plan.line_bytes
        walks = {}
        for name, size, array in zip(PORTS, sizes, [*rng.choice(arrays[:2], 4), *arrays[2:]], strict=True):
            stride = size * int(rng.choice([1, 1, -1, 0, 3, 16, rng.integers(1 << 20)]))
            mask = (span >> int(rng.choice([0, 0, 3]))) - 1
            if "line" in name:  # which may start anywhere, and must end in their array
                array, stride = array + 4 * rng.integers(8), stride + 4 * int(rng.choice([0, 0, -1, 1, -3]))
                mask >>= 1
            if rng.random() < 0.7:
                walks[name] = Walk(int(array), stride, mask, rng.random() < 0.3)
        strobe = int(rng.choice([0xF, 0xF, rng.integers(16)]))
        loops.append(
            Loop(int(rng.choice([1, 3, *rng.integers(longest, size=3)])), walks, element_bytes, strobe)
        )
    return loops


def run(device, banks, registers, conditions=IDEAL, **options):
    device.start(banks, registers, conditions)
    wait({0: device}, **options)
    return device.outcome()
